//! Peers that speak ZMTP differently from today's libzmq.

use std::time::Duration;

use zestmq::security::{AllowAny, SecretKey, Security};
use zestmq::{Cause, Options, ProtocolError, Pub, Pull, Router, Sub, XPub};
use zestmq_tests::events::{disconnected, handshake_failed};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::relay::{Fault, Relay};
use zestmq_tests::wire::{self, Frame, LONG, MORE, Wire};
use zestmq_tests::{ANY_PORT, both_flavours, frames, payload, recv};

both_flavours!(
    a_3_0_publisher_gets_subscriptions_as_messages,
    a_later_version_gets_subscriptions_as_commands,
    both_forms_of_subscription_work_in_any_version,
    what_libzmq_tolerates_is_tolerated,
    a_peer_that_waits_for_the_whole_greeting_gets_it,
    libzmq_is_understood_one_byte_at_a_time,
    a_3_0_peer_is_pinged_once_it_has_pinged,
    a_2_0_peer_has_a_name_and_no_pings,
    a_2_0_peer_subscribes_by_messages,
    no_security_is_given_up_for_a_2_0_peer,
);

async fn publisher_for(sub: &Sub, version: [u8; 2]) -> Wire {
    let wire = Wire::connect(sub.bind(ANY_PORT).await.unwrap()).await;
    wire.handshake_with(version, &wire::ready("PUB")).await
}

async fn a_3_0_publisher_gets_subscriptions_as_messages() {
    let sub = Sub::new();
    sub.subscribe("early").unwrap();
    let mut publisher = publisher_for(&sub, [3, 0]).await;
    assert_eq!(publisher.recv().await, frames(["\x01early"]));
    for topic in [payload(254), payload(255)] {
        sub.subscribe(&topic).unwrap();
        sub.unsubscribe(&topic).unwrap();
        assert_eq!(publisher.recv().await, [[&[1], &topic[..]].concat()]);
        assert_eq!(publisher.recv().await, [[&[0], &topic[..]].concat()]);
    }
    publisher.write(&wire::message(["early", "news"])).await;
    assert_eq!(recv(&sub).await, frames(["early", "news"]));
}

async fn a_later_version_gets_subscriptions_as_commands() {
    for version in [[3, 1], [3, 2], [4, 0]] {
        let sub = Sub::new();
        sub.subscribe("a").unwrap();
        let mut publisher = publisher_for(&sub, version).await;
        assert_eq!(publisher.read_frame().await, Frame::command("SUBSCRIBE", b"a"));
        sub.unsubscribe("a").unwrap();
        assert_eq!(publisher.read_frame().await, Frame::command("CANCEL", b"a"));
    }
}

async fn both_forms_of_subscription_work_in_any_version() {
    let as_messages = [wire::message(["\x01a"]), wire::message(["\x00a"])];
    let as_commands = [wire::command("SUBSCRIBE", b"a"), wire::command("CANCEL", b"a")];
    for version in [[3, 0], [3, 1]] {
        let xpub = XPub::new();
        let wire = Wire::connect(xpub.bind(ANY_PORT).await.unwrap()).await;
        let mut sub = wire.handshake_with(version, &wire::ready("SUB")).await;
        for [subscribe, cancel] in [&as_messages, &as_commands] {
            sub.write(subscribe).await;
            assert_eq!(recv(&xpub).await, frames(["\x01a"]));
            xpub.send("apple").await.unwrap();
            assert_eq!(sub.recv().await, frames(["apple"]));
            sub.write(cancel).await;
            assert_eq!(recv(&xpub).await, frames(["\x00a"]));
            assert_eq!(xpub.send("apple").await.unwrap().taken(), 0);
        }
    }
}

async fn what_libzmq_tolerates_is_tolerated() {
    let (ours, theirs) = (Pull::new(), Libzmq::start().socket("PULL").await);
    let mut peers = Vec::new();
    for endpoint in [ours.bind(ANY_PORT).await.unwrap().to_string(), theirs.bind(ANY_PORT).await] {
        let nameless = wire::command("READY", &wire::properties(&[("X-Extra", b"1")]));
        let mut peer = Wire::connect(endpoint).await.handshake_with([3, 1], &nameless).await;
        peer.write(&wire::command("UNKNOWN", b"data")).await;
        peer.write(&[wire::frame(LONG | MORE, b"long"), wire::frame(0x80, b"reserved")].concat())
            .await;
        peers.push(peer);
    }
    assert_eq!(theirs.recv().await, frames(["long", "reserved"]));
    assert_eq!(recv(&ours).await, frames(["long", "reserved"]));
}

async fn a_peer_that_waits_for_the_whole_greeting_gets_it() {
    let pull = Pull::new();
    let greeting = Wire::connect(pull.bind(ANY_PORT).await.unwrap()).await.read(64).await;
    assert_eq!((greeting[0], &greeting[9..]), (0xFF, &wire::greeting([3, 1], "NULL")[9..]));
}

async fn libzmq_is_understood_one_byte_at_a_time() {
    let (pull, push) = (Pull::new(), Libzmq::start().socket("PUSH").await);
    let relay = Relay::to(pull.bind(ANY_PORT).await.unwrap()).await;
    relay.set_both(Fault::Trickle);
    push.connect(relay.endpoint()).await;
    let message = [0, 255, 256, 1].map(payload);
    push.send(&message).await;
    assert_eq!(recv(&pull).await, message);
}

fn pinging() -> Options {
    Options::default().heartbeat_interval(Duration::from_millis(1))
}

async fn a_3_0_peer_is_pinged_once_it_has_pinged() {
    let pull = Pull::with_options(pinging());
    let mut events = pull.events();
    let wire = Wire::connect(pull.bind(ANY_PORT).await.unwrap()).await;
    let mut frozen = wire.handshake_with([3, 0], &wire::ready("PUSH")).await;
    frozen.write(&wire::command("PING", b"\0\0")).await;
    assert!(matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout));
}

/// The greeting of a socket whose type has this number.
fn greeting_2_0(socket_type: u8, identity: &str) -> Vec<u8> {
    [&b"\xFF\0\0\0\0\0\0\0\x01\x7F\x01"[..], &[socket_type], &wire::message([identity])].concat()
}

async fn a_2_0_peer_has_a_name_and_no_pings() {
    let router = Router::with_options(pinging());
    router.set_routing_id("srv").unwrap();
    let mut dealer = Wire::connect(router.bind(ANY_PORT).await.unwrap()).await;
    dealer.write(&[greeting_2_0(5, "old"), wire::message(["a", "b"])].concat()).await;
    assert_eq!(dealer.read(17).await[9..], *b"\x7F\x03\x06\x00\x03srv");
    assert_eq!(recv(&router).await, frames(["old", "a", "b"]));

    // Had it been pinged, it would have lost its connection before this one did.
    let mut events = router.events();
    let _frozen =
        Wire::connect(router.bind(ANY_PORT).await.unwrap()).await.handshake("DEALER").await;
    disconnected(&mut events).await;
    router.send(("old", "reply")).await.unwrap();
    assert_eq!(dealer.recv().await, frames(["reply"]));
}

async fn a_2_0_peer_subscribes_by_messages() {
    let sub = Sub::new();
    sub.subscribe("ab").unwrap();
    let mut old = Wire::connect(sub.bind(ANY_PORT).await.unwrap()).await;
    old.write(&greeting_2_0(1, "")).await;
    assert_eq!(old.read(19).await[11..], *b"\x02\0\0\x00\x03\x01ab");

    let publisher = Pub::new();
    let mut old = Wire::connect(publisher.bind(ANY_PORT).await.unwrap()).await;
    old.write(&[greeting_2_0(2, ""), wire::message(["\x01ab"])].concat()).await;
    publisher.wait_for_subscribers("abc", 1).await.unwrap();
    publisher.send("abc").await.unwrap();
    assert_eq!(old.read(19).await[11..], *b"\x01\0\0\x00\x03abc");
}

async fn no_security_is_given_up_for_a_2_0_peer() {
    let key = SecretKey::generate;
    for security in [
        Security::null(AllowAny),
        Security::plain_server(AllowAny),
        Security::plain_client("me", "secret").unwrap(),
        Security::curve_server(key(), AllowAny),
        Security::curve_client(key().public_key(), key()),
    ] {
        let pull = Pull::with_options(Options::default().security(security));
        let mut events = pull.events();
        let mut old = Wire::connect(pull.bind(ANY_PORT).await.unwrap()).await;
        old.write(&[greeting_2_0(8, ""), wire::message(["intruder"])].concat()).await;
        assert!(matches!(
            handshake_failed(&mut events).await,
            Cause::Protocol(ProtocolError::OldVersion(2))
        ));
        assert!(pull.try_recv().is_err());
    }
}
