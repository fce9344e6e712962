//! Wrong credentials and interference deliver nothing, and each is reported for what it is.

use zestmq::security::{AllowAny, AllowKeys, AllowPasswords, Refusal, SecretKey, Security};
use zestmq::{Cause, EventKind, ProtocolError, Pull, Push};
use zestmq_tests::events::wait_for;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::wire::{self, Wire, WireListener};
use zestmq_tests::{ANY_PORT, both_flavours};

use crate::{
    PASSWORD, Server, Theirs, USER, client_key, curve_client, failure, plain_client, secured,
    server_key,
};

both_flavours!(
    wrong_credentials_are_denied,
    a_wrong_server_key_fails_at_hello,
    mechanisms_must_match,
    libzmq_is_told_of_its_refusal,
    we_are_told_of_libzmqs_refusal,
    a_client_is_not_downgraded,
    data_before_the_handshake_ends_is_not_delivered,
    disturbed_boxes_end_the_connection,
);

/// A PLAIN and a CURVE server, each with the client that it admits.
fn guarded() -> [(Security, Security); 2] {
    let passwords = AllowPasswords::new([(USER, PASSWORD)]);
    let keys = AllowKeys::new([client_key().public_key()]);
    [
        (Security::plain_server(passwords), plain_client(USER, PASSWORD)),
        (Security::curve_server(server_key(), keys), curve_client(client_key())),
    ]
}

#[track_caller]
fn protocol_error(cause: Cause) -> ProtocolError {
    let Cause::Protocol(error) = cause else { panic!("{cause:?}") };
    error
}

async fn wrong_credentials_are_denied() {
    let logins = [(USER, "open sesamE"), (USER, "open"), (USER, ""), ("guest", PASSWORD)];
    let intruders = [
        logins.map(|(username, password)| plain_client(username, password)).to_vec(),
        vec![curve_client(SecretKey::generate())],
    ];
    for ((server, client), intruders) in guarded().into_iter().zip(intruders) {
        let mut server = Server::start(server).await;
        for intruder in intruders {
            let [here, there] = server.refuses(intruder).await;
            assert!(matches!(here, Cause::NotAdmitted(Refusal::Denied)), "{here}");
            assert_eq!(protocol_error(there), ProtocolError::Refused("400".into()));
        }
        server.admits(client).await;
    }
}

async fn a_wrong_server_key_fails_at_hello() {
    let mut server = Server::start(Security::curve_server(SecretKey::generate(), AllowAny)).await;
    let [here, there] = server.refuses(curve_client(client_key())).await;
    assert_eq!(protocol_error(here), ProtocolError::Cryptographic("HELLO"));
    assert!(matches!(there, Cause::ClosedByPeer), "{there}");
}

async fn mechanisms_must_match() {
    let [plain, curve] = guarded();
    let all = [(Security::default(), Security::default()), plain, curve];
    let mismatch =
        |ours, theirs: &str| ProtocolError::MechanismMismatch { ours, theirs: theirs.into() };
    for (server, _) in &all {
        let ours = server.mechanism_name();
        let mut server = Server::start(server.clone()).await;
        for (_, client) in all.iter().filter(|(_, client)| client.mechanism_name() != ours) {
            let theirs = client.mechanism_name();
            let errors = server.refuses(client.clone()).await.map(protocol_error);
            assert_eq!(errors, [mismatch(ours, theirs), mismatch(theirs, ours)]);
        }
    }
}

async fn libzmq_is_told_of_its_refusal() {
    let libzmq = Libzmq::start();
    let [plain, curve] = guarded();
    let cases = [
        // libzmq's PLAIN client knows only its own server's misspelling of ERROR.
        (&plain, Theirs::PlainClient("wrong"), None),
        (&curve, Theirs::CurveClient(SecretKey::generate()), Some(400)),
        (&curve, Theirs::Null, None),
    ];
    for ((server, client), theirs, status) in cases {
        let mut server = Server::start(server.clone()).await;
        let push = theirs.open(&libzmq, "PUSH").await;
        push.connect(&server.endpoint).await;
        let _ = push.try_send(["unwelcome"]).await;
        let cause = failure(&mut server.events).await;
        assert_eq!(matches!(cause, Cause::NotAdmitted(_)), !matches!(theirs, Theirs::Null));
        if let Some(status) = status {
            assert_eq!(push.wait_for("HANDSHAKE_FAILED_AUTH").await.value, status);
        }
        push.wait_for("DISCONNECTED").await;
        server.admits(client.clone()).await;
    }
}

async fn we_are_told_of_libzmqs_refusal() {
    let libzmq = Libzmq::start();
    libzmq.authenticate(|_| Err(400)).await;
    let cases = [
        (plain_client(USER, PASSWORD), Theirs::PlainServer, true),
        (curve_client(client_key()), Theirs::CurveServer(server_key()), true),
        (curve_client(client_key()), Theirs::CurveServer(SecretKey::generate()), false),
    ];
    for (ours, theirs, is_told) in cases {
        let theirs = theirs.open(&libzmq, "PUSH").await;
        let pull: Pull = secured(ours);
        let mut events = pull.events();
        pull.connect(theirs.bind(ANY_PORT).await).unwrap();
        match failure(&mut events).await {
            Cause::ClosedByPeer if !is_told => {}
            Cause::Protocol(ProtocolError::Refused(reason)) if is_told => assert_eq!(reason, "400"),
            cause => panic!("{cause}"),
        }
    }
}

async fn a_client_is_not_downgraded() {
    for (_, client) in guarded() {
        let impostor = WireListener::bind(ANY_PORT).await;
        let push: Push = secured(client);
        push.connect(impostor.endpoint()).unwrap();
        push.send("secret").await.unwrap();
        let mut wire = impostor.accept().await;
        wire.write(&[wire::greeting([3, 1], "NULL"), wire::ready("PULL")].concat()).await;
        assert!(wire.closed().await.len() <= 64, "more than a greeting was sent");
    }
}

async fn data_before_the_handshake_ends_is_not_delivered() {
    let [plain, curve] = guarded();
    let hello = wire::command("HELLO", b"\x05admin\x0bopen sesame");
    let cases = [
        (&plain, vec![], "HELLO"),
        (&plain, wire::ready("PUSH"), "HELLO"),
        (&plain, hello, "INITIATE"),
        (&curve, vec![], "HELLO"),
        (&curve, wire::ready("PUSH"), "HELLO"),
    ];
    for ((server, client), commands, due) in cases {
        let greeting = wire::greeting([3, 1], server.mechanism_name());
        let mut server = Server::start(server.clone()).await;
        let mut wire = Wire::connect(&server.endpoint).await;
        wire.write(&[greeting, commands, wire::message(["early"])].concat()).await;
        assert_eq!(
            protocol_error(failure(&mut server.events).await),
            ProtocolError::Unexpected(due)
        );
        server.admits(client.clone()).await;
    }
}

async fn next_frame(wire: &mut Wire) -> Vec<u8> {
    let frame = wire.read_frame().await;
    wire::frame(frame.flags, &frame.body)
}

/// Carries an honest CURVE handshake, and returns the server's side and the client's three boxes.
async fn intercept(server: &Server) -> (Wire, [Vec<u8>; 3]) {
    let listener = WireListener::bind(ANY_PORT).await;
    let push: Push = secured(curve_client(client_key()));
    push.update_options(|options| options.extensions(false));
    push.connect(listener.endpoint()).unwrap();
    let (mut near, mut far) = (listener.accept().await, Wire::connect(&server.endpoint).await);
    far.write(&near.read(64).await).await;
    near.write(&far.read(64).await).await;
    for _ in 0..2 {
        far.write(&next_frame(&mut near).await).await;
        near.write(&next_frame(&mut far).await).await;
    }
    let mut boxes = ["first", "second", "third"].map(Vec::from);
    for sealed in &mut boxes {
        let text = sealed.clone();
        push.send(text.clone()).await.unwrap();
        *sealed = next_frame(&mut near).await;
        assert!(!sealed.windows(text.len()).any(|window| window == text));
    }
    (far, boxes)
}

async fn disturbed_boxes_end_the_connection() {
    type Disturbance = fn(&mut [Vec<u8>; 3]);
    let cases: [(Disturbance, _); 4] = [
        (|boxes| boxes[1] = boxes[0].clone(), ProtocolError::Replay),
        (|boxes| boxes.swap(1, 2), ProtocolError::Replay),
        (|boxes| *boxes[1].last_mut().unwrap() ^= 1, ProtocolError::Cryptographic("MESSAGE")),
        (|boxes| boxes[1] = wire::message(["plain"]), ProtocolError::Unexpected("MESSAGE")),
    ];
    let [_, (security, client)] = guarded();
    for (disturb, error) in cases {
        let mut server = Server::start(security.clone()).await;
        let (mut wire, mut boxes) = intercept(&server).await;
        disturb(&mut boxes);
        wire.write(&boxes.concat()).await;
        let event = wait_for(&mut server.events, |kind| matches!(kind, EventKind::Disconnected(_)));
        assert_eq!(protocol_error(event.await.cause().unwrap().clone()), error);
        assert_eq!(&server.pull.recv().await.unwrap()[0], b"first");
        assert!(server.pull.try_recv().is_err());
        server.admits(client.clone()).await;
    }
}
