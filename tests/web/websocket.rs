//! `ws://` and `wss://` against libzmq.

use std::time::Duration;

use zestmq::security::{AllowAny, AllowPasswords, SecretKey, Security};
use zestmq::{Cause, Options, Pull, Push};
use zestmq_tests::any::{DRAFT_PAIRINGS, EitherSocket, Library, PAIRINGS, converse_in_every_way};
use zestmq_tests::events::{disconnected, handshake_failed};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::relay::{Fault, Relay};
use zestmq_tests::{Place, both_flavours, numbered, payload, recv};

use crate::tls_options;

both_flavours!(
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    every_pairing_converses,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    every_pairing_converses_inside_tls,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    plain_and_curve_work_in_both_roles,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    a_burst_of_small_messages_reaches_libzmq_inside_tls,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    closing_loses_nothing,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    heartbeats_keep_a_live_peer_and_drop_a_dead_one,
    a_ttl_reaches_the_peer,
    both_ends_name_a_wrong_mechanism,
);

fn ws() -> Place {
    Place::over_tcp("ws")
}

async fn converse_in_both_roles(
    options: Options,
    scheme: &str,
    prepare: impl AsyncFn(&EitherSocket),
) {
    let (ours, theirs) = (Library::zestmq(options), Library::Libzmq(Libzmq::with_drafts()));
    let pairings = [&PAIRINGS[..], &DRAFT_PAIRINGS].concat();
    for libraries in [[&ours, &theirs], [&theirs, &ours], [&ours, &ours]] {
        converse_in_every_way(libraries, &pairings, || Place::over_tcp(scheme), &prepare).await;
    }
}

async fn every_pairing_converses() {
    converse_in_both_roles(Options::default(), "ws", async |_| {}).await;
}

async fn every_pairing_converses_inside_tls() {
    let (authority, server, options) = tls_options();
    converse_in_both_roles(options, "wss", async |socket| {
        socket.set_if_libzmq("WSS_CERT_PEM", &server.certificate).await;
        socket.set_if_libzmq("WSS_KEY_PEM", &server.key).await;
        socket.set_if_libzmq("WSS_TRUST_PEM", &authority.pem()).await;
    })
    .await;
}

async fn plain_and_curve_work_in_both_roles() {
    let libzmq = Libzmq::with_drafts();
    // libzmq's REQ and DISH hang up on a user id.
    libzmq.authenticate(|_| Ok(String::new())).await;
    let (theirs, (public, secret)) =
        (Library::Libzmq(libzmq.clone()), libzmq.curve_keypair().await);
    let ours = |security| Library::zestmq(Options::default().security(security));
    let key = || secret.parse::<SecretKey>().unwrap();
    let passwords = AllowPasswords::new([("user", "secret")]);
    let cases: [(_, &[(&str, &str)], &str); 4] = [
        (
            ours(Security::plain_server(passwords)),
            &[("PLAIN_USERNAME", "user"), ("PLAIN_PASSWORD", "secret")],
            "",
        ),
        (ours(Security::plain_client("user", "secret").unwrap()), &[], "PLAIN_SERVER"),
        (
            ours(Security::curve_server(key(), AllowAny)),
            &[
                ("CURVE_SERVERKEY", &public),
                ("CURVE_PUBLICKEY", &public),
                ("CURVE_SECRETKEY", &secret),
            ],
            "",
        ),
        (
            ours(Security::curve_client(key().public_key(), key())),
            &[("CURVE_SECRETKEY", &secret)],
            "CURVE_SERVER",
        ),
    ];
    for (ours, settings, switch) in cases {
        let prepare = async |socket: &EitherSocket| {
            for (option, value) in settings {
                socket.set_if_libzmq(option, *value).await;
            }
            if !switch.is_empty() {
                socket.set_if_libzmq(switch, 1).await;
            }
        };
        let pairings =
            [("REQ", "ROUTER"), ("XPUB", "SUB"), ("CLIENT", "SERVER"), ("RADIO", "DISH")];
        converse_in_every_way([&ours, &theirs], &pairings, ws, &prepare).await;
        converse_in_every_way([&theirs, &ours], &pairings, ws, &prepare).await;
    }
}

async fn a_burst_of_small_messages_reaches_libzmq_inside_tls() {
    let ((authority, _, options), place) = (tls_options(), Place::over_tcp("wss"));
    let (push, pull) = (Push::with_options(options), Libzmq::with_drafts().socket("PULL").await);
    push.bind(&place).await.unwrap();
    pull.set("WSS_TRUST_PEM", &authority.pem()).await;
    pull.connect(&place).await;
    push.wait_for_peers(1).await.unwrap();
    for _ in 0..150 {
        push.try_send(payload(100)).unwrap();
    }
    assert_eq!(pull.recv_many(150).await, vec![[payload(100)]; 150]);
}

async fn closing_loses_nothing() {
    for library in [Library::zestmq(Options::default()), Library::Libzmq(Libzmq::with_drafts())] {
        let (place, push, pull) = (ws(), Push::new(), library.open("PULL").await);
        pull.bind(&place).await;
        push.connect(&place).unwrap();
        for message in numbered(0..500) {
            push.send(message).await.unwrap();
        }
        assert_eq!(push.close().await.unsent(), 0);
        for message in numbered(0..500) {
            assert_eq!(pull.recv().await, message);
        }
    }
}

async fn heartbeats_keep_a_live_peer_and_drop_a_dead_one() {
    let (place, push) = (ws(), Libzmq::with_drafts().socket("PUSH").await);
    let options = Options::default()
        .heartbeat_interval(Duration::from_millis(1))
        .heartbeat_ttl(Duration::from_secs(60));
    let pull = Pull::with_options(options.heartbeat_timeout(Duration::from_secs(1)));
    let (mut events, relay) = (pull.events(), Relay::to(place.beneath()).await);
    push.set("HEARTBEAT_IVL", 1).await;
    push.set("HEARTBEAT_TIMEOUT", 1000).await;
    push.bind(&place).await;
    pull.connect(relay.endpoint().replace("tcp", "ws")).unwrap();
    pull.wait_for_peers(1).await.unwrap();
    assert!(
        tokio::time::timeout(Duration::from_millis(1500), disconnected(&mut events)).await.is_err()
    );
    push.send(["alive"]).await;
    assert_eq!(recv(&pull).await, [b"alive"]);
    // libzmq would hang up too, which the relay keeps to itself.
    relay.set_both(Fault::Stall);
    assert!(matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout));
}

async fn a_ttl_reaches_the_peer() {
    let (place, pull) = (ws(), Pull::new());
    let options = Options::default()
        .heartbeat_interval(Duration::from_millis(300))
        .heartbeat_ttl(Duration::from_millis(100));
    let (mut events, push) = (pull.events(), Push::with_options(options));
    pull.bind(&place).await.unwrap();
    push.connect(&place).unwrap();
    assert!(matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout));
}

async fn both_ends_name_a_wrong_mechanism() {
    let (pull, push) = (
        Pull::with_options(Options::default().security(Security::plain_server(AllowAny))),
        Push::new(),
    );
    let (mut bound, mut dialled) = (pull.events(), push.events());
    push.connect(pull.bind("ws://127.0.0.1:0").await.unwrap()).unwrap();
    let said = handshake_failed(&mut bound).await.to_string();
    assert!(said.ends_with("must be ZWS2.0/PLAIN, not \"ZWS2.0/NULL,ZWS2.0\""), "{said}");
    assert!(handshake_failed(&mut dialled).await.to_string().ends_with("400 Bad Request"));
}

#[test]
fn a_client_can_write_while_its_thread_ends() {
    struct LastWords(std::cell::OnceCell<zestmq::blocking::Push>);

    impl Drop for LastWords {
        fn drop(&mut self) {
            let push = self.0.get().unwrap();
            push.try_send("last").unwrap();
            _ = push.close();
        }
    }

    // Made first, and so dropped after whatever the first write sets up.
    thread_local!(static WORDS: LastWords = const { LastWords(std::cell::OnceCell::new()) });
    zestmq_tests::within_deadline(|| {
        let pull = zestmq::blocking::Pull::new();
        let endpoint = pull.bind("ws://127.0.0.1:0").unwrap();
        let speak = move |words: &LastWords| {
            let push = words.0.get_or_init(zestmq::blocking::Push::new);
            push.connect(endpoint).unwrap();
            push.wait_for_peers(1).unwrap();
            push.send("first").unwrap();
            push.flush().unwrap();
        };
        std::thread::spawn(|| WORDS.with(speak)).join().unwrap();
        assert_eq!([pull.recv().unwrap(), pull.recv().unwrap()], ["first".into(), "last".into()]);
    });
}
