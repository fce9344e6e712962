//! What the original's own tests leave out. `compat/suites/zeromq` runs these on the original too,
//! where all of `kept` must pass. `gained` is for the drop-in alone.

use std::future::Future;
use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::Receiver;
use futures::future::join;
use zeromq::__async_rt::{self as rt, task::timeout};
use zeromq::prelude::*;
use zeromq::util::PeerIdentity;
use zeromq::*;

const MOMENT: Duration = Duration::from_millis(50);

async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), future).await.expect("no progress")
}

async fn bound<S: Socket>() -> (S, String) {
    let mut socket = S::new();
    let endpoint = socket.bind("tcp://127.0.0.1:0").await.unwrap();
    (socket, endpoint.to_string())
}

/// Two sockets that both know of their connection, and the endpoint that the first has bound.
async fn linked<A: Socket, B: Socket>(mut client: B) -> (A, B, String) {
    let (mut server, endpoint) = bound::<A>().await;
    let mut events = server.monitor();
    client.connect(&endpoint).await.unwrap();
    arrival(&mut events).await;
    (server, client, endpoint)
}

async fn arrival(events: &mut Receiver<SocketEvent>) -> PeerIdentity {
    loop {
        match soon(events.next()).await.unwrap() {
            SocketEvent::Accepted(_, peer) | SocketEvent::Connected(_, peer) => return peer,
            _ => {}
        }
    }
}

async fn frames(socket: &mut impl SocketRecv) -> Vec<Bytes> {
    soon(socket.recv()).await.unwrap().into_vec()
}

fn named<S: Socket>(name: &[u8]) -> S {
    let mut options = SocketOptions::default();
    options.peer_identity(PeerIdentity::try_from(name).unwrap());
    S::with_options(options)
}

fn addressed(to: &[u8], body: &'static str) -> ZmqMessage {
    ZmqMessage::try_from(vec![Bytes::copy_from_slice(to), body.into()]).unwrap()
}

/// An endpoint that no other test can come to own while it is unbound.
fn private_endpoint() -> String {
    let name: String = PeerIdentity::new().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("ipc://{}", std::env::temp_dir().join(name).display())
}

mod kept {
    use super::*;

    #[test]
    fn endpoints_parse_and_print() {
        for (text, printed) in [
            ("tcp://10.0.0.1:80", Some("tcp://10.0.0.1:80")),
            ("tcp://::1:80", Some("tcp://[::1]:80")),
            ("tcp://[::1]:80", Some("tcp://[::1]:80")),
            ("tcp://a_b.example:0", Some("tcp://a_b.example:0")),
            ("ipc://a/b:c", Some("ipc://a/b:c")),
            ("tcp://host", None),
            ("tcp://:80", None),
            ("tcp://host:+80", None),
            ("tcp://host:65536", None),
            ("TCP://host:80", None),
            ("inproc://name", None),
            ("ipc://", None),
        ] {
            let parsed = text.parse::<Endpoint>().ok();
            assert_eq!(parsed.map(|endpoint| endpoint.to_string()).as_deref(), printed, "{text}");
        }
        assert_eq!("[1.2.3.4]".parse::<Host>().unwrap(), Host::Domain("[1.2.3.4]".into()));
    }

    #[test]
    fn values_convert() {
        assert_eq!("XSUB".parse::<SocketType>().unwrap() as usize, 10);
        assert!(SocketType::REQ.compatible(SocketType::ROUTER));
        assert!(!SocketType::REQ.compatible(SocketType::DEALER));
        assert_eq!("".parse::<PeerIdentity>().unwrap().len(), 16);
        assert!(matches!(PeerIdentity::try_from(vec![1; 256]), Err(ZmqError::PeerIdentity)));
        assert!(ZmqMessage::try_from(Vec::<Bytes>::new()).is_err());
        assert!(Vec::<u8>::try_from(addressed(b"two", "frames")).is_err());
        assert!(String::try_from(ZmqMessage::from(vec![0xff])).is_err());
    }

    #[rt::test]
    async fn a_send_with_no_peer_is_handed_back() {
        async fn check<S: Socket + SocketSend>() {
            match soon(bound::<S>().await.0.send("mine".into())).await {
                Err(ZmqError::ReturnToSender { message, .. }) => {
                    assert_eq!(message.into_vec(), ["mine"]);
                }
                outcome => panic!("{outcome:?}"),
            }
        }
        check::<PushSocket>().await;
        check::<DealerSocket>().await;
        check::<ReqSocket>().await;
        check::<RepSocket>().await;
    }

    #[rt::test]
    async fn failures_keep_their_variants() {
        let (mut router, endpoint) = bound::<RouterSocket>().await;
        let mut events = router.monitor();
        let in_use = PullSocket::new().bind(&endpoint).await;
        let kind = std::io::ErrorKind::AddrInUse;
        assert!(matches!(in_use, Err(ZmqError::Network(error)) if error.kind() == kind));
        assert!(matches!(router.bind("nonsense").await, Err(ZmqError::Endpoint(_))));
        assert!(matches!(router.send(addressed(b"nobody", "")).await, Err(ZmqError::Other(_))));
        assert!(matches!(router.unbind(Endpoint::Ipc(None)).await, Err(ZmqError::NoSuchBind(_))));
        assert!(matches!(
            soon(PullSocket::new().connect(&endpoint)).await,
            Err(ZmqError::Other(_))
        ));
        assert!(matches!(soon(events.next()).await, Some(SocketEvent::AcceptFailed(_))));
    }

    #[rt::test]
    async fn a_connect_that_timed_out_can_be_made_again() {
        let (endpoint, mut options) = (private_endpoint(), SocketOptions::default());
        options.no_connect_timeout();
        let (mut push, mut pull) = (PushSocket::with_options(options), PullSocket::new());
        assert!(timeout(MOMENT, push.connect(&endpoint)).await.is_err());
        pull.bind(&endpoint).await.unwrap();
        soon(push.connect(&endpoint)).await.unwrap();
        push.send("second try".into()).await.unwrap();
        assert_eq!(frames(&mut pull).await, ["second try"]);
        pull.close().await;
    }

    #[rt::test]
    async fn any_socket_announces_its_identity() {
        let (mut pull, endpoint) = bound::<PullSocket>().await;
        let (mut events, mut push) = (pull.monitor(), named::<PushSocket>(b"worker"));
        push.connect(&endpoint).await.unwrap();
        assert_eq!(&*arrival(&mut events).await, b"worker");
    }

    #[rt::test]
    async fn the_newest_holder_of_an_identity_gets_its_messages() {
        let name = b"\0id";
        let (mut router, endpoint) = bound::<RouterSocket>().await;
        let mut events = router.monitor();
        // A peer that hangs after its handshake, as the old connection of a restarted one does.
        let mut old = std::net::TcpStream::connect(&endpoint["tcp://".len()..]).unwrap();
        let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".to_vec();
        greeting.resize(64, 0);
        let ready = b"\x04\x2c\x05READY\x0bSocket-Type\0\0\0\x06DEALER\x08Identity\0\0\0\x03";
        old.write_all(&[&greeting[..], ready, name].concat()).unwrap();
        arrival(&mut events).await;

        let mut new = named::<DealerSocket>(name);
        new.connect(&endpoint).await.unwrap();
        new.send("from".into()).await.unwrap();
        assert_eq!(frames(&mut router).await, [&name[..], b"from"]);
        router.send(addressed(name, "to")).await.unwrap();
        assert_eq!(frames(&mut new).await, ["to"]);
    }

    #[rt::test]
    async fn the_monitor_names_peers_as_the_router_does() {
        let (mut router, endpoint) = bound::<RouterSocket>().await;
        let (mut events, mut dealer) = (router.monitor(), DealerSocket::new());
        dealer.connect(&endpoint).await.unwrap();
        let peer = arrival(&mut events).await;
        router.send(addressed(&peer, "welcome")).await.unwrap();
        assert_eq!(frames(&mut dealer).await, ["welcome"]);

        router.backend().peer_disconnected(&peer);
        assert!(router.send(addressed(&peer, "dismissed")).await.is_err());
    }

    #[rt::test]
    async fn connections_outlive_an_unbind() {
        let (mut rep, mut req, endpoint) = linked::<RepSocket, _>(ReqSocket::new()).await;
        rep.unbind(endpoint.parse().unwrap()).await.unwrap();
        assert!(rep.binds().is_empty());
        req.send("still there".into()).await.unwrap();
        assert_eq!(frames(&mut rep).await, ["still there"]);
    }

    #[rt::test]
    async fn a_rep_may_skip_a_reply() {
        let (mut rep, mut ignored, endpoint) = linked::<RepSocket, _>(ReqSocket::new()).await;
        ignored.send("first".into()).await.unwrap();
        assert_eq!(frames(&mut rep).await, ["first"]);
        let mut served = ReqSocket::new();
        served.connect(&endpoint).await.unwrap();
        served.send("second".into()).await.unwrap();
        assert_eq!(frames(&mut rep).await, ["second"]);
        rep.send("reply".into()).await.unwrap();
        assert_eq!(frames(&mut served).await, ["reply"]);
    }

    #[rt::test]
    async fn a_req_keeps_turns_and_hears_that_its_peer_left() {
        let (mut rep, mut req, _) = linked::<RepSocket, _>(ReqSocket::new()).await;
        assert!(matches!(req.recv().await, Err(ZmqError::Other(_))));
        req.send("asked".into()).await.unwrap();
        assert!(matches!(req.send("again".into()).await, Err(ZmqError::ReturnToSender { .. })));
        frames(&mut rep).await;
        drop(rep);
        assert!(matches!(soon(req.recv()).await, Err(ZmqError::NoMessage)));
    }

    #[rt::test]
    async fn a_cancelled_recv_ends_the_request_only_in_0_6() {
        let (_rep, mut req, _) = linked::<RepSocket, _>(ReqSocket::new()).await;
        req.send("asked".into()).await.unwrap();
        assert!(timeout(MOMENT, req.recv()).await.is_err());
        let is_0_6 = env!("CARGO_PKG_VERSION_MINOR") == "6";
        assert_eq!(req.send("again".into()).await.is_ok(), is_0_6);
    }

    #[rt::test]
    async fn an_xpub_reports_repeats_and_drops_nothing() {
        let (mut xpub, mut sub, _) = linked::<XPubSocket, _>(SubSocket::new()).await;
        for _ in 0..2 {
            sub.subscribe("").await.unwrap();
            assert_eq!(frames(&mut xpub).await, ["\x01"]);
        }
        // More than a queue and the kernel hold together.
        let (count, body) = (100, Bytes::from(vec![7; 1 << 20]));
        let publish = async {
            for _ in 0..count {
                xpub.send(body.clone().into()).await.unwrap();
            }
        };
        let receive = async {
            rt::task::sleep(MOMENT).await;
            for _ in 0..count {
                assert_eq!(frames(&mut sub).await[0].len(), body.len());
            }
        };
        join(publish, receive).await;
    }

    #[rt::test]
    async fn the_proxy_captures_both_directions() {
        let (front, mut client, _) = linked::<DealerSocket, _>(DealerSocket::new()).await;
        let (back, mut server, _) = linked::<DealerSocket, _>(DealerSocket::new()).await;
        let (capture, mut log, _) = linked::<PushSocket, _>(PullSocket::new()).await;
        let exchange = Box::pin(async {
            client.send("out".into()).await.unwrap();
            assert_eq!(frames(&mut server).await, ["out"]);
            server.send("back".into()).await.unwrap();
            assert_eq!(frames(&mut client).await, ["back"]);
            assert_eq!([frames(&mut log).await, frames(&mut log).await], [["out"], ["back"]]);
        });
        let proxy = Box::pin(proxy(front, back, Some(Box::new(capture))));
        let first = futures::future::select(exchange, proxy).await;
        assert!(matches!(first, futures::future::Either::Left(_)));
    }
}

mod gained {
    use super::*;

    #[rt::test]
    async fn a_connection_returns_by_itself_and_only_once() {
        let (endpoint, mut push) = (private_endpoint(), PushSocket::new());
        let mut pull = PullSocket::new();
        pull.bind(&endpoint).await.unwrap();
        push.connect(&endpoint).await.unwrap();
        let mut redials = push.monitor();
        for _ in 0..3 {
            pull.close().await;
            pull = PullSocket::new();
            let accepted = pull.monitor();
            pull.bind(&endpoint).await.unwrap();
            arrival(&mut redials).await;
            soon(push.connect(&endpoint)).await.unwrap();
            push.send("again".into()).await.unwrap();
            assert_eq!(frames(&mut pull).await, ["again"]);
            drop(pull.monitor());
            let accepted: Vec<_> = accepted.collect().await;
            let is_arrival = |event: &&SocketEvent| matches!(event, SocketEvent::Accepted(..));
            assert_eq!(accepted.iter().filter(is_arrival).count(), 1, "{accepted:?}");
        }
    }

    #[rt::test]
    async fn a_full_queue_holds_the_sender_until_its_peer_leaves() {
        let (pull, mut push, _) = linked::<PullSocket, _>(PushSocket::new()).await;
        let (body, mut sent) = (Bytes::from(vec![7; 1 << 20]), 0);
        while timeout(MOMENT, push.send(body.clone().into())).await.is_ok() {
            sent += 1;
            assert!(sent < 250, "the queues have no bound");
        }
        let send_on = async { while push.send(body.clone().into()).await.is_ok() {} };
        soon(join(send_on, pull.close())).await;
    }

    #[cfg(feature = "tokio-runtime")]
    #[rt::test]
    async fn what_is_sent_before_a_close_outlives_the_runtime() {
        const SIZE: usize = 32 << 20;
        let (mut pull, endpoint) = bound::<PullSocket>().await;
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let mut push = PushSocket::new();
                push.connect(&endpoint).await.unwrap();
                push.send(vec![7; SIZE].into()).await.unwrap();
                push.close().await;
            });
        });
        assert_eq!(frames(&mut pull).await[0].len(), SIZE);
    }
}
