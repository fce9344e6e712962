//! What authenticators see, what they grant, and what happens when they misbehave.

use std::future::{Ready, pending, ready};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use zestmq::security::{
    Admission, AllowAddresses, AllowAny, AllowKeys, AllowPasswords, Applicant, Authenticator,
    Credentials, Refusal, Security,
};
use zestmq::{Cause, EventKind, Metadata, Options, ProtocolError, Pull, Push};
use zestmq_tests::events::wait_for;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{Place, both_flavours, within_deadline};

use crate::{
    PASSWORD, Server, Theirs, USER, client_key, curve_client, failure, plain_client, secured,
    server_key,
};

both_flavours!(
    messages_carry_what_was_granted,
    a_peer_cannot_grant_itself_anything,
    each_refusal_reaches_the_client_in_its_own_way,
    libzmq_tries_again_after_a_temporary_refusal,
    a_slow_authenticator_stalls_nobody_else,
    an_authenticator_that_never_answers_times_out,
    address_ranges_admit_only_their_members,
    an_ipc_peer_is_in_no_address_range,
    both_of_two_must_admit,
    an_authenticator_for_another_mechanism_admits_nobody,
);

fn passwords() -> AllowPasswords {
    AllowPasswords::new([(USER, PASSWORD)])
}

fn addresses(range: &str) -> AllowAddresses {
    AllowAddresses::new([range]).unwrap()
}

async fn is_denied(server: Security, client: Security) -> bool {
    let [cause, _] = Server::start(server).await.refuses(client).await;
    matches!(cause, Cause::NotAdmitted(Refusal::Denied))
}

async fn messages_carry_what_was_granted() {
    let describe = |applicant: Applicant| async move {
        let user = match applicant.credentials() {
            Credentials::Plain(login) => login.password().escape_ascii().to_string(),
            Credentials::Curve(key) => key.to_string(),
            other => format!("{other:?}"),
        };
        Ok(Admission::user(user).property("From", applicant.address().ip().unwrap().to_string()))
    };
    let key = client_key().public_key().to_string();
    let cases = [
        (Security::null(describe), Theirs::Null, "Null"),
        (Security::plain_server(describe), Theirs::PlainClient(PASSWORD), PASSWORD),
        (Security::curve_server(server_key(), describe), Theirs::CurveClient(client_key()), &key),
    ];
    let libzmq = Libzmq::start();
    for (security, theirs, user) in cases {
        let server = Server::start(security).await;
        let push = theirs.open(&libzmq, "PUSH").await;
        push.connect(&server.endpoint).await;
        for size in [1, 1_000, 100_000] {
            push.send([vec![0; size]]).await;
            let message = server.pull.recv().await.unwrap();
            assert_eq!(message.user_id(), Some(user));
            assert_eq!(message.granted("from"), Some(&b"127.0.0.1"[..]));
        }
    }
}

async fn a_peer_cannot_grant_itself_anything() {
    let server = Server::start(Security::curve_server(server_key(), AllowAny)).await;
    let mut claims = Metadata::default();
    claims.insert("User-Id", b"root");
    claims.insert("Role", b"owner");
    let options = Options::default().security(curve_client(client_key())).metadata(claims);
    let push = Push::with_options(options);
    push.connect(&server.endpoint).unwrap();
    push.send("hello").await.unwrap();
    let message = server.pull.recv().await.unwrap();
    assert_eq!((message.user_id(), message.granted("Role")), (None, None));
    assert_eq!(message.property("Role"), Some(&b"owner"[..]));
}

async fn each_refusal_reaches_the_client_in_its_own_way() {
    let cases = [
        (Refusal::Denied, Some("400")),
        (Refusal::Failed, Some("500")),
        (Refusal::Temporary, None),
    ];
    for (refusal, reason) in cases {
        let security = Security::curve_server(server_key(), move |_| ready(Err(refusal)));
        let [here, there] = Server::start(security).await.refuses(curve_client(client_key())).await;
        assert!(matches!(here, Cause::NotAdmitted(given) if given == refusal), "{here}");
        match (there, reason) {
            (Cause::Protocol(ProtocolError::Refused(told)), Some(due)) => assert_eq!(told, due),
            (Cause::ClosedByPeer, None) => {}
            other => panic!("{other:?}"),
        }
    }
}

async fn libzmq_tries_again_after_a_temporary_refusal() {
    let attempts = AtomicUsize::new(0);
    let third_time = move |_| match attempts.fetch_add(1, Ordering::SeqCst) {
        0 | 1 => ready(Err(Refusal::Temporary)),
        earlier => ready(Ok(Admission::user(earlier.to_string()))),
    };
    let server = Server::start(Security::plain_server(third_time)).await;
    let push = Theirs::PlainClient(PASSWORD).open(&Libzmq::start(), "PUSH").await;
    push.connect(&server.endpoint).await;
    push.send(["patient"]).await;
    assert_eq!(server.pull.recv().await.unwrap().user_id(), Some("2"));
}

/// Not under `both_flavours!`, which fails a test on any panic.
#[test]
fn a_panicking_authenticator_admits_nobody_and_harms_nothing() {
    let calls = AtomicUsize::new(0);
    let unreliable = move |_| {
        let call = calls.fetch_add(1, Ordering::SeqCst);
        assert_ne!(call, 0, "panics before making its future");
        async move {
            assert_ne!(call, 1, "panics in its future");
            Ok(Admission::default())
        }
    };
    let test = async {
        let mut server = Server::start(Security::null(unreliable)).await;
        for _ in 0..2 {
            let [cause, _] = server.refuses(Security::default()).await;
            assert!(matches!(cause, Cause::NotAdmitted(Refusal::Failed)), "{cause}");
        }
        server.admits(Security::default()).await;
    };
    within_deadline(|| tokio::runtime::Runtime::new().unwrap().block_on(test));
}

async fn a_slow_authenticator_stalls_nobody_else() {
    let (questions, mut asked) = mpsc::unbounded_channel();
    let ask_the_test = move |applicant: Applicant| {
        let (answer, answered) = oneshot::channel();
        match applicant.credentials() {
            Credentials::Plain(login) if login.username() == b"slow" => {
                questions.send(answer).unwrap()
            }
            _ => answer.send(()).unwrap(),
        }
        async { answered.await.map(|()| Admission::default()).or(Err(Refusal::Failed)) }
    };
    let server = Server::start(Security::plain_server(ask_the_test)).await;
    let _slow = server.client(plain_client("slow", ""), "late").await;
    let answer = asked.recv().await.unwrap();
    server.admits(plain_client("quick", "")).await;
    answer.send(()).unwrap();
    assert_eq!(&server.pull.recv().await.unwrap()[0], b"late");
}

async fn an_authenticator_that_never_answers_times_out() {
    let (guards, mut entered) = mpsc::unbounded_channel();
    let silent = move |_| {
        let (guard, dropped) = oneshot::channel::<()>();
        let _ = guards.send(dropped);
        async move {
            let _guard = guard;
            pending().await
        }
    };
    let options = Options::default().security(Security::null(silent));
    let mut server =
        Server::with_options(options.handshake_timeout(Duration::from_millis(50))).await;
    // It redials, since on a loaded machine an attempt can time out before it is judged.
    let push = Push::new();
    push.connect(&server.endpoint).unwrap();
    push.send("unjudged").await.unwrap();
    entered.recv().await.unwrap().await.unwrap_err();
    let cause = failure(&mut server.events).await;
    assert!(matches!(cause, Cause::HandshakeTimeout), "{cause}");
    assert!(server.pull.try_recv().is_err());
}

async fn address_ranges_admit_only_their_members() {
    for range in ["127.0.0.1", " 127.0.0.0/8 ", "127.9.9.9/8", "::ffff:127.0.0.1", "0.0.0.0/0"] {
        Server::start(Security::null(addresses(range))).await.admits(Security::default()).await;
    }
    for range in ["127.0.0.2", "127.0.1.0/24", "::1", "::/0"] {
        assert!(is_denied(Security::null(addresses(range)), Security::default()).await, "{range}");
    }
    for text in ["localhost", "127.0.0.0/33", ""] {
        let error = AllowAddresses::new(["::1", text]).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{text:?} is neither")));
    }
}

async fn an_ipc_peer_is_in_no_address_range() {
    let everywhere = AllowAddresses::new(["0.0.0.0/0", "::/0"]).unwrap();
    let (pull, push, place): (Pull, _, _) =
        (secured(Security::null(everywhere)), Push::new(), Place::ipc());
    let mut events = pull.events();
    push.connect(pull.bind(&place).await.unwrap()).unwrap();
    let event = wait_for(&mut events, |kind| matches!(kind, EventKind::HandshakeFailed(_))).await;
    assert!(matches!(event.cause(), Some(Cause::NotAdmitted(Refusal::Denied))), "{event}");
}

async fn both_of_two_must_admit() {
    fn tag(value: &'static str) -> impl Fn(Applicant) -> Ready<Result<Admission, Refusal>> {
        move |_| ready(Ok(Admission::default().property("Last", value).property(value, "yes")))
    }
    let all = tag("a").and(passwords()).and(addresses("127.0.0.1")).and(tag("b"));
    let mut server = Server::start(Security::plain_server(all)).await;
    server.refuses(plain_client(USER, "wrong")).await;
    let message = server.admits(plain_client(USER, PASSWORD)).await;
    assert_eq!(message.user_id(), Some(USER));
    assert_eq!(["a", "Last"].map(|name| message.granted(name).unwrap()), [&b"yes"[..], b"b"]);

    let elsewhere = Security::plain_server(passwords().and(addresses("127.0.0.2")));
    assert!(is_denied(elsewhere, plain_client(USER, PASSWORD)).await);
}

async fn an_authenticator_for_another_mechanism_admits_nobody() {
    let keys = AllowKeys::new([client_key().public_key()]);
    assert!(is_denied(Security::plain_server(keys), plain_client(USER, PASSWORD)).await);
    assert!(is_denied(Security::null(passwords()), Security::default()).await);
}

#[test]
fn debug_output_holds_no_secret() {
    let all = [plain_client(USER, PASSWORD), curve_client(client_key())];
    let text = format!("{:?} {:?}", all.map(|it| Options::default().security(it)), passwords());
    for secret in [PASSWORD, "111, 112", "2, 2, 2", &client_key().to_z85()] {
        assert!(!text.contains(secret), "{text}");
    }
    assert!(text.contains(USER) && text.contains(&client_key().public_key().to_string()));
}
