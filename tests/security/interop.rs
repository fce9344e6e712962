//! Every socket type under PLAIN and CURVE against libzmq, in both roles.

use std::time::Duration;

use zestmq::kind::{self, Kind, Publishes, Receives, Sends, Subscribes};
use zestmq::security::{AllowKeys, AllowPasswords, Security};
use zestmq::{EventKind, Message, Options, Socket};
use zestmq_tests::events::wait_for;
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::relay::{Direction, Relay};
use zestmq_tests::{ANY_PORT, Frames, Place, both_flavours, frames, payload};

use crate::{PASSWORD, Theirs, USER, client_key, curve_client, plain_client, secured, server_key};

both_flavours!(
    pipelines,
    pairs_and_dealers,
    requests_and_replies,
    we_subscribe,
    libzmq_subscribes,
    large_messages_and_bursts,
    both_answer_pings,
    a_new_connection_has_new_keys_and_the_old_subscriptions,
);

/// One mechanism, one role for each library, and one side to bind.
struct Case {
    libzmq: Libzmq,
    ours: Security,
    theirs: Theirs,
    we_bind: bool,
}

/// In every case the server admits only the right credentials.
async fn cases() -> Vec<Case> {
    let libzmq = Libzmq::start();
    let key = client_key().public_key();
    let known = [frames([USER, PASSWORD]), frames([key.as_bytes()])];
    libzmq
        .authenticate(move |asked| known.contains(&asked.credentials).then(String::new).ok_or(400))
        .await;
    let passwords = AllowPasswords::new([(USER, PASSWORD)]);
    let curve_server = Security::curve_server(server_key(), AllowKeys::new([key]));
    let roles = [
        (plain_client(USER, PASSWORD), Theirs::PlainServer),
        (Security::plain_server(passwords), Theirs::PlainClient(PASSWORD)),
        (curve_client(client_key()), Theirs::CurveServer(server_key())),
        (curve_server, Theirs::CurveClient(client_key())),
    ];
    let both_ways = roles.into_iter().flat_map(|role| [(role.clone(), true), (role, false)]);
    let case = |((ours, theirs), we_bind)| Case { libzmq: libzmq.clone(), ours, theirs, we_bind };
    both_ways.map(case).collect()
}

impl Case {
    async fn join<K: Kind>(&self, their_type: &str) -> (Socket<K>, libzmq::Socket) {
        println!("{} with {their_type} as {:?}, we bind: {}", K::TYPE, self.theirs, self.we_bind);
        let ours = secured::<K>(self.ours.clone());
        let theirs = self.theirs.open(&self.libzmq, their_type).await;
        let mut events = ours.events();
        if self.we_bind {
            theirs.connect(ours.bind(ANY_PORT).await.unwrap()).await;
        } else {
            ours.connect(theirs.bind(ANY_PORT).await).unwrap();
        }
        let ended = |kind: &_| matches!(kind, EventKind::Ready | EventKind::HandshakeFailed(_));
        let event = wait_for(&mut events, ended).await;
        assert!(event.cause().is_none(), "{event}");
        (ours, theirs)
    }
}

/// Frames on both sides of the long header's threshold, with and without CURVE's 33 bytes.
fn sample() -> Frames {
    [b"topic".to_vec()].into_iter().chain([0, 1, 222, 223, 255, 256, 70_000].map(payload)).collect()
}

fn message(parts: &Frames) -> Message {
    let mut message = Message::default();
    parts.iter().for_each(|part| message.push(part.clone()));
    message
}

async fn recv<K: Receives>(ours: &Socket<K>) -> Frames {
    frames(ours.recv().await.unwrap().frames())
}

async fn outwards<K: Sends>(ours: &Socket<K>, theirs: &libzmq::Socket) {
    ours.send(message(&sample())).await.unwrap();
    assert!(theirs.recv().await == sample());
}

async fn inwards<K: Receives>(ours: &Socket<K>, theirs: &libzmq::Socket) {
    theirs.send(sample()).await;
    assert!(recv(ours).await == sample());
}

async fn pipelines() {
    for case in cases().await {
        let (push, pull) = case.join::<kind::Push>("PULL").await;
        outwards(&push, &pull).await;
        let (pull, push) = case.join::<kind::Pull>("PUSH").await;
        inwards(&pull, &push).await;
    }
}

async fn pairs_and_dealers() {
    for case in cases().await {
        let (ours, theirs) = case.join::<kind::Pair>("PAIR").await;
        outwards(&ours, &theirs).await;
        inwards(&ours, &theirs).await;
        let (ours, theirs) = case.join::<kind::Dealer>("DEALER").await;
        inwards(&ours, &theirs).await;
        outwards(&ours, &theirs).await;
    }
}

async fn requests_and_replies() {
    async fn we_ask<K: Sends + Receives>(case: &Case, their_type: &str) {
        let (ours, theirs) = case.join::<K>(their_type).await;
        ours.send(message(&sample())).await.unwrap();
        theirs.send(theirs.recv().await).await;
        assert!(recv(&ours).await == sample());
    }
    async fn we_echo<K: Sends + Receives>(case: &Case, their_type: &str) {
        let (ours, theirs) = case.join::<K>(their_type).await;
        theirs.send(sample()).await;
        ours.send(ours.recv().await.unwrap()).await.unwrap();
        assert!(theirs.recv().await == sample());
    }
    for case in cases().await {
        we_ask::<kind::Req>(&case, "REP").await;
        we_ask::<kind::Dealer>(&case, "ROUTER").await;
        we_echo::<kind::Rep>(&case, "REQ").await;
        we_echo::<kind::Router>(&case, "DEALER").await;
    }
}

async fn we_subscribe() {
    async fn with<K: Subscribes>(case: &Case) {
        let (ours, xpub) = case.join::<K>("XPUB").await;
        ours.subscribe("top").unwrap();
        assert_eq!(xpub.recv().await, frames(["\x01top"]));
        xpub.send(["other"]).await;
        inwards(&ours, &xpub).await;
        ours.unsubscribe("top").unwrap();
        assert_eq!(xpub.recv().await, frames(["\0top"]));
    }
    for case in cases().await {
        with::<kind::Sub>(&case).await;
        with::<kind::XSub>(&case).await;
    }
}

async fn libzmq_subscribes() {
    async fn publish<K: Publishes>(ours: &Socket<K>, theirs: &libzmq::Socket) {
        ours.wait_for_subscribers("topic", 1).await.unwrap();
        ours.send("other").await.unwrap();
        outwards(ours, theirs).await;
    }
    for case in cases().await {
        // libzmq's XSUB subscribes with a message, and its SUB with a command.
        let (publisher, xsub) = case.join::<kind::Pub>("XSUB").await;
        xsub.send(["\x01top"]).await;
        publish(&publisher, &xsub).await;

        let (xpub, sub) = case.join::<kind::XPub>("SUB").await;
        sub.set("SUBSCRIBE", "top").await;
        assert_eq!(recv(&xpub).await, frames(["\x01top"]));
        publish(&xpub, &sub).await;
        sub.set("UNSUBSCRIBE", "top").await;
        assert_eq!(recv(&xpub).await, frames(["\0top"]));
    }
}

async fn large_messages_and_bursts() {
    let small = (0..500).map(|number| frames([number.to_string()]));
    let burst: Vec<Frames> = small.clone().chain([vec![payload(1 << 20)]]).chain(small).collect();
    for case in cases().await.into_iter().filter(|case| case.we_bind) {
        let (ours, theirs) = case.join::<kind::Pair>("PAIR").await;
        let send = async {
            for parts in &burst {
                ours.send(message(parts)).await.unwrap();
            }
        };
        assert!(tokio::join!(send, theirs.recv_many(burst.len())).1 == burst);
        let receive = async {
            for parts in &burst {
                assert!(recv(&ours).await == *parts);
            }
        };
        tokio::join!(theirs.send_all(burst.clone()), receive);
    }
}

async fn both_answer_pings() {
    for case in cases().await {
        // The relay fixes who binds, so the flag chooses who pings instead.
        let we_ping = case.we_bind;
        let options = Options::default()
            .security(case.ours)
            .heartbeat_interval(we_ping.then_some(Duration::from_millis(2)))
            .heartbeat_timeout(Duration::from_secs(600));
        let ours = zestmq::Pair::with_options(options);
        let theirs = case.theirs.open(&case.libzmq, "PAIR").await;
        theirs.set("HEARTBEAT_IVL", if we_ping { 0 } else { 2 }).await;
        theirs.set("HEARTBEAT_TIMEOUT", 600_000).await;
        let relay = Relay::to(theirs.bind(ANY_PORT).await).await;
        ours.connect(relay.endpoint()).unwrap();
        outwards(&ours, &theirs).await;

        // The side that does not ping has nothing to send but its answers.
        let answers = if we_ping { Direction::FromTarget } else { Direction::ToTarget } as usize;
        let before = relay.traffic().bytes[answers];
        relay.wait_for(|traffic| traffic.bytes[answers] > before + 100).await;
        inwards(&ours, &theirs).await;
        outwards(&ours, &theirs).await;
        assert_eq!(relay.traffic().opened, 1);
    }
}

async fn a_new_connection_has_new_keys_and_the_old_subscriptions() {
    for case in cases().await.into_iter().filter(|case| !case.we_bind) {
        let place = Place::ipc_of_libzmq();
        let sub = secured::<kind::Sub>(case.ours);
        sub.subscribe("top").unwrap();
        let xpub = case.theirs.open(&case.libzmq, "XPUB").await;
        xpub.set("XPUB_VERBOSE", 1).await;
        let relay = Relay::to(xpub.bind(&place).await).await;
        sub.connect(relay.endpoint()).unwrap();
        for _ in 0..3 {
            while xpub.recv().await != frames(["\x01top"]) {}
            inwards(&sub, &xpub).await;
            relay.cut();
        }
    }
}
