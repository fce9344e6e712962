//! Which handshakes succeed, and how the others are explained.

use std::io::ErrorKind;

use zestmq::security::{AllowAny, Security};
use zestmq::{Cause, Event, EventKind, Options, ProtocolError, Pull, Push, SocketType};
use zestmq_tests::events::{self, next_failure};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{Wire, greeting, ready};
use zestmq_tests::{Place, both_flavours, frames, millis};

both_flavours!(
    zmtp_3_0_and_later_versions_work,
    older_versions_are_named,
    a_refused_connection_is_named,
    a_wrong_socket_type_is_named,
    a_wrong_mechanism_is_named,
    libzmq_is_given_the_time_to_name_its_mechanism,
);

async fn zmtp_3_0_and_later_versions_work() {
    let options =
        Options::default().heartbeat_interval(millis(1)).heartbeat_timeout(millis(200_000));
    let (push, endpoint, mut events): (Push, _, _) = listening(options).await;
    let mut old = Wire::connect(&endpoint).await.handshake_with([3, 0], &ready("PULL")).await;
    events::ready(&mut events).await;
    for version in [[3, 1], [3, 9], [4, 0]] {
        let mut peer = Wire::connect(&endpoint).await.handshake_with(version, &ready("PULL")).await;
        assert!(peer.read_frame().await.data_of("PING").is_some());
        drop(peer);
        next_failure(&mut events).await;
    }
    // Version 3.0 has no pings, and one would have come before this.
    push.send("first").await.unwrap();
    assert_eq!(old.recv().await, frames(["first"]));
}

async fn older_versions_are_named() {
    let options = Options::default().security(Security::null(AllowAny));
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
    let openings: [(u8, &[u8]); 3] = [
        (1, b"\x01\x00"),
        (1, b"\xFF\0\0\0\0\0\0\x01\x00\x00"),
        (2, b"\xFF\0\0\0\0\0\0\0\x01\x7F\x01\x08\0\0"),
    ];
    for (version, opening) in openings {
        let mut peer = Wire::connect(&endpoint).await;
        peer.write(opening).await;
        let (cause, event) = next_failure(&mut events).await;
        assert!(matches!(cause, Cause::Protocol(ProtocolError::OldVersion(v)) if v == version));
        assert!(event.to_string().contains(&format!("ZMTP {version}.0")), "{event}");
    }
}

async fn a_refused_connection_is_named() {
    let (push, nobody) = (Push::new(), Place::tcp());
    let mut events = push.events();
    push.connect(&nobody).unwrap();
    let (cause, event) = next_failure(&mut events).await;
    assert!(matches!(event.kind(), EventKind::ConnectFailed(_)));
    assert!(matches!(cause, Cause::Io(error) if error.kind() == ErrorKind::ConnectionRefused));
    assert_eq!(event.endpoint().to_string(), nobody.endpoint());
}

/// Checks that the event is a failed handshake with an address, and returns the reason.
fn handshake_error(event: &Event) -> Option<&ProtocolError> {
    assert!(event.address().unwrap().ip().unwrap().is_loopback());
    match event.kind() {
        EventKind::HandshakeFailed(Cause::Protocol(error)) => Some(error),
        _ => None,
    }
}

async fn a_wrong_socket_type_is_named() {
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
    let mut dealer = Wire::connect(&endpoint).await;
    dealer.write(&[greeting([3, 1], "NULL"), ready("DEALER")].concat()).await;
    let expected =
        ProtocolError::IncompatibleSocket { ours: SocketType::Pull, theirs: "DEALER".into() };
    assert_eq!(handshake_error(&next_failure(&mut events).await.1), Some(&expected));
}

async fn a_wrong_mechanism_is_named() {
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
    let mut peer = Wire::connect(&endpoint).await;
    peer.write(&greeting([3, 1], "CURVE")).await;
    let expected = ProtocolError::MechanismMismatch { ours: "NULL", theirs: "CURVE".into() };
    assert_eq!(handshake_error(&next_failure(&mut events).await.1), Some(&expected));
}

/// libzmq hangs up as soon as it sees a mismatch, so any one attempt may end with no explanation.
async fn libzmq_is_given_the_time_to_name_its_mechanism() {
    let libzmq = Libzmq::start();
    let is_mismatch = |event: &Event| {
        matches!(handshake_error(event), Some(ProtocolError::MechanismMismatch { .. }))
    };
    let server = libzmq.socket("PUSH").await;
    server.set("PLAIN_SERVER", 1).await;
    let pull = Pull::new();
    let mut events = pull.events();
    pull.connect(server.bind("tcp://127.0.0.1:0").await).unwrap();
    let mut named = 0;
    for _ in 0..4 {
        named += usize::from(is_mismatch(&next_failure(&mut events).await.1));
    }
    assert!(named > 0, "never named to a dialler");

    let options = Options::default().security(Security::plain_server(AllowAny));
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
    named = 0;
    for _ in 0..10 {
        let client = libzmq.socket("PUSH").await;
        client.connect(&endpoint).await;
        named += usize::from(is_mismatch(&next_failure(&mut events).await.1));
    }
    assert!(named > 5, "named to a listener {named} times in 10");
}
