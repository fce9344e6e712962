//! A connection breaks, and both ends live.

use zestmq::kind::{Receives, Sends};
use zestmq::security::{AllowAny, Security};
use zestmq::{Cause, Client, Dealer, Pull, Push, Rep, Req, Router, Server, rpc};
use zestmq_tests::events::disconnected;
use zestmq_tests::options::curve_pair;
use zestmq_tests::relay::{Direction, Fault};
use zestmq_tests::tls::Authority;
use zestmq_tests::{both_flavours, until};

use crate::*;

both_flavours!(
    seven_resets_lose_nothing_whichever_end_bound,
    every_transport_and_mechanism_resumes,
    shared_memory_resumes,
    a_cut_at_any_byte_of_an_opening_loses_nothing,
    a_router_keeps_the_routing_id_and_a_req_gets_its_reply,
    replies_to_a_peer_that_is_away_wait_for_it,
    a_sender_that_is_closing_resumes,
    a_call_outlives_a_cut,
    an_idle_session_sends_nothing,
);

/// Each cut destroys what the relay holds, and some of what the kernels do.
async fn stream_through_cuts(
    (sender, receiver): (&Socket<impl Sends>, &Socket<impl Receives>),
    relay: &Relay,
    (total, size): (usize, usize),
) {
    let reading = async {
        for part in 0..8 {
            expect(receiver, part * total / 8..(part + 1) * total / 8).await;
            relay.cut();
        }
    };
    tokio::join!(send_all(sender, 0..total, size), reading);
    sender.confirmed().await.unwrap();
    let stats = sender.stats();
    assert_eq!((stats.sent().messages(), stats.pending()), (total as u64, 0));
    assert_eq!(receiver.stats().received().messages(), total as u64);
}

async fn seven_resets_lose_nothing_whichever_end_bound() {
    for sender_binds in [false, true] {
        let (push, pull) = (Push::with_options(patient()), Pull::with_options(patient()));
        let relay =
            if sender_binds { relayed(&pull, &push).await } else { relayed(&push, &pull).await };
        stream_through_cuts((&push, &pull), &relay, (20_000, 500)).await;
        assert!(relay.traffic().opened > 1);
    }
}

async fn every_transport_and_mechanism_resumes() {
    let authority = Authority::named("test");
    let tls = patient()
        .tls_server(authority.issue("127.0.0.1").server(None))
        .tls_client(authority.client(None));
    let plain = [Security::plain_server(AllowAny), Security::plain_client("me", "word").unwrap()];
    let curve = curve_pair();
    let open = [Security::default(), Security::default()];
    let cases = [
        ("tcp", &plain),
        ("tcp", &curve),
        ("tls", &open),
        ("ws", &open),
        ("ws", &curve),
        ("wss", &plain),
    ];
    for (scheme, [server, client]) in cases {
        let place = Place::over_tcp(scheme);
        let options = |security: &Security| {
            tls.clone().security(security.clone()).recv_hwm(5).recv_buffer(4 * KIB)
        };
        let (pull, relay) = (
            bound::<zestmq::kind::Pull>(&place, options(server)).await,
            Relay::to(place.beneath()).await,
        );
        let push: Push = dialling(
            relay.endpoint().replace("tcp", scheme)
                + if scheme.starts_with("ws") { "/feed" } else { "" },
            options(client),
        );
        stream_through_cuts((&push, &pull), &relay, (200, 2 * KIB)).await;
    }
}

/// A relay cannot pass descriptors, so here the heartbeat does the cutting.
async fn shared_memory_resumes() {
    if !cfg!(target_os = "linux") {
        return;
    }
    let place = Place::shm();
    let pull: Pull = bound(&place, patient().recv_hwm(2)).await;
    let push: Push = dialling(&place, patient().heartbeat_interval(Duration::from_millis(200)));
    let mut events = push.events();
    send_all(&push, 0..100, 100 * KIB).await;
    assert!(matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout));
    expect(&pull, 0..100).await;
    push.confirmed().await.unwrap();
}

async fn a_cut_at_any_byte_of_an_opening_loses_nothing() {
    let [near, far] = [(); 2].map(|()| {
        Dealer::with_options(patient().redial_interval(Duration::ZERO).redial_max(Duration::ZERO))
    });
    let relay = relayed(&near, &far).await;
    // From the end of the handshake to well into the messages.
    let cuts = [Direction::ToTarget, Direction::FromTarget]
        .map(|way| (110..240).map(move |offset| (way, offset)));
    for (number, (way, offset)) in cuts.into_iter().flatten().enumerate() {
        relay.set_both(Fault::Discard);
        for socket in [&near, &far] {
            socket.send(numbered(number, 200)).await.unwrap();
        }
        let closed = relay.traffic().closed;
        relay.cut_and_set(way, Fault::CutAfter(offset));
        relay.wait_for(|traffic| traffic.closed >= closed + 2).await;
        relay.set_both(Fault::None);
        assert_eq!([next(&near).await, next(&far).await], [number; 2]);
    }
    for socket in [&near, &far] {
        socket.confirmed().await.unwrap();
        assert!(socket.try_recv().is_err());
    }
}

async fn a_router_keeps_the_routing_id_and_a_req_gets_its_reply() {
    let (req, router) = (Req::with_options(patient()), Router::with_options(patient()));
    let (relay, mut events) = (relayed(&req, &router).await, router.events());
    let mut askers = Vec::new();
    for lost in [Direction::ToTarget, Direction::FromTarget] {
        relay.set(lost, Fault::Discard);
        let answering = async {
            if lost == Direction::ToTarget {
                until(|| req.stats().pending() == 1).await;
                relay.cut_and_mend();
            }
            let request = router.recv().await.unwrap();
            askers.push((request[0].to_vec(), request.peer()));
            router.send(request).await.unwrap();
            if lost == Direction::FromTarget {
                router.flush().await.unwrap();
                relay.cut_and_mend();
            }
        };
        assert_eq!(&tokio::join!(req.request("ask"), answering).0.unwrap()[0], b"ask");
        wait_for(&mut events, |kind| matches!(kind, EventKind::Resumed)).await;
    }
    assert_eq!(askers[0], askers[1]);
}

async fn replies_to_a_peer_that_is_away_wait_for_it() {
    let (req, rep) = (Req::with_options(patient()), Rep::with_options(patient()));
    let relay = relayed(&req, &rep).await;
    req.send("ask").await.unwrap();
    let request = rep.recv().await.unwrap();
    sever(&relay, &rep).await;
    assert_eq!(rep.send_reporting(request).await.unwrap().taken(), 1);
    relay.set_both(Fault::None);
    assert_eq!(&req.recv().await.unwrap()[0], b"ask");

    let (client, server) = (Client::with_options(patient()), Server::with_options(patient()));
    let relay = relayed(&client, &server).await;
    client.send("ask").await.unwrap();
    let request = server.recv().await.unwrap();
    sever(&relay, &server).await;
    server.send(request).await.unwrap();
    relay.set_both(Fault::None);
    assert_eq!(&client.recv().await.unwrap()[0], b"ask");
}

async fn a_sender_that_is_closing_resumes() {
    let (push, pull) = (Push::with_options(patient().linger(None)), Pull::with_options(patient()));
    let relay = relayed(&push, &pull).await;
    relay.set_both(Fault::Discard);
    send_all(&push, 0..100, 0).await;
    push.flush().await.unwrap();
    let mending = async {
        relay.cut_and_mend();
        expect(&pull, 0..100).await;
    };
    assert_eq!(tokio::join!(push.close(), mending).0.unsent(), 0);
}

async fn a_call_outlives_a_cut() {
    let (client, server) =
        (rpc::Client::with_options(patient()), rpc::Server::with_options(patient()));
    let relay = Relay::to(server.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    client.connect(relay.endpoint()).unwrap();
    let answering = async {
        let (request, mut events) = (server.next().await.unwrap(), server.events());
        relay.cut();
        disconnected(&mut events).await;
        request.reply("answer").await.unwrap();
    };
    assert_eq!(
        &tokio::join!(async { client.call("ask").await }, answering).0.unwrap()[0],
        b"answer"
    );
}

async fn an_idle_session_sends_nothing() {
    let (push, pull) = (Push::new(), Pull::new());
    let relay = relayed(&push, &pull).await;
    send_all(&push, 0..2, 0).await;
    // Without being asked, and with one left unread.
    expect(&pull, 0..1).await;
    until(|| push.stats().pending() == 1 && push.stats().queued().messages() == 0).await;
    let before = relay.traffic().bytes;
    tokio::time::sleep(Duration::from_millis(300)).await;
    // At most the word that the second has arrived.
    assert!(relay.traffic().bytes[0] == before[0] && relay.traffic().bytes[1] <= before[1] + 23);
    expect(&pull, 1..2).await;
    until(|| push.stats().pending() == 0).await;
}
