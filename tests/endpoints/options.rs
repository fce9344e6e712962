//! Changing options, and the settings of listeners.

use std::io::{Read, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use zestmq::security::{AllowKeys, SecretKey, Security};
use zestmq::{Address, AttachError, EventKind, Options, Pull, Push, blocking};
use zestmq_tests::events::{connect_failed, wait_for};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::wire::Wire;
use zestmq_tests::{ANY_PORT, both_flavours};

both_flavours!(
    the_accept_filter_comes_before_any_byte,
    an_adopted_listener_serves_libzmq,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    a_device_confines_connections,
);

/// The warnings that `action` logs.
fn warnings(action: impl FnOnce()) -> String {
    let (log, mut text) = (Arc::new(tempfile::tempfile().unwrap()), String::new());
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(tracing::Level::WARN)
        .with_writer(log.clone());
    tracing::subscriber::with_default(subscriber.finish(), action);
    (&*log).rewind().and_then(|()| (&*log).read_to_string(&mut text)).unwrap();
    text
}

#[test]
fn an_endpoint_that_keeps_its_security_is_named() {
    let curve = || Security::curve_server(SecretKey::generate(), AllowKeys::new([]));
    let pull = blocking::Pull::new();
    pull.bind(ANY_PORT).unwrap();
    assert_eq!(warnings(|| pull.update_options(|it| it.security(curve()))), "");
    assert_eq!(warnings(|| pull.update_options(|it| it.recv_hwm(5))), "");

    let mut secured = [(); 8].map(|()| pull.bind(ANY_PORT).unwrap().to_string());
    secured.sort();
    let said = warnings(|| pull.update_options(|it| it.security(curve())));
    let places = secured.map(|it| said.find(&format!("{it} keeps its earlier security")));
    assert!(places.iter().all(Option::is_some) && places.is_sorted(), "{said}");
}

#[test]
fn one_endpoint_cannot_have_what_belongs_to_the_socket() {
    let push = blocking::Push::new();
    let said = push.bind_with(ANY_PORT, |it| it.send_hwm(1)).unwrap_err().to_string();
    assert!(
        said.contains(ANY_PORT) && said.contains("send_hwm belongs to the whole socket"),
        "{said}"
    );
    let said = push.connect_with("inproc://a", |it| it.linger(None)).unwrap_err().to_string();
    assert!(said.contains("linger belongs to the whole socket"), "{said}");
}

async fn the_accept_filter_comes_before_any_byte() {
    let is_open = Arc::new(AtomicBool::new(false));
    let gate = is_open.clone();
    let filter =
        move |peer: &Address| peer.ip().unwrap().is_loopback() && gate.load(Ordering::SeqCst);
    let pull = Pull::with_options(Options::default().accept_filter(filter));
    let (mut events, endpoint) = (pull.events(), pull.bind(ANY_PORT).await.unwrap());
    assert_eq!(Wire::connect(&endpoint).await.closed().await, b"");
    wait_for(&mut events, |kind| matches!(kind, EventKind::AcceptFailed(_))).await;

    is_open.store(true, Ordering::SeqCst);
    Wire::connect(&endpoint).await.handshake("PUSH").await;
}

async fn an_adopted_listener_serves_libzmq() {
    let (pull, libzmq) = (Pull::new(), Libzmq::start());
    let serve = async |endpoint| {
        let push = libzmq.socket("PUSH").await;
        push.connect(&endpoint).await;
        push.send(["adopted"]).await;
        assert_eq!(pull.recv().await.unwrap(), "adopted".into());
        pull.unbind(endpoint).unwrap();
    };
    serve(pull.adopt(std::net::TcpListener::bind("127.0.0.1:0").unwrap()).unwrap()).await;
    let idle = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    assert!(matches!(pull.adopt(idle), Err(AttachError::Adopt(_))));
    #[cfg(unix)]
    {
        let place = zestmq_tests::Place::ipc();
        let path = &place.endpoint()["ipc://".len()..];
        let ipc = pull.adopt(std::os::unix::net::UnixListener::bind(path).unwrap()).unwrap();
        assert_eq!(ipc.to_string(), place.endpoint());
        serve(ipc).await;
        assert!(std::fs::exists(path).unwrap());
        assert!(matches!(pull.adopt(tempfile::tempfile().unwrap()), Err(AttachError::Adopt(_))));
    }
}

async fn a_device_confines_connections() {
    let on = |device: &str| Options::default().device(device);
    let (pull, push) = (Pull::with_options(on("lo")), Push::with_options(on("lo")));
    let endpoint = pull.bind(ANY_PORT).await.unwrap();
    push.connect(&endpoint).unwrap();
    push.wait_for_peers(1).await.unwrap();

    assert!(Pull::with_options(on("absent")).bind(ANY_PORT).await.is_err());
    let push = Push::with_options(on("absent"));
    let mut events = push.events();
    push.connect(&endpoint).unwrap();
    connect_failed(&mut events).await;
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_adopted_listener_heeds_the_device() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let pull = zestmq::blocking::Pull::with_options(Options::default().device("nonesuch0"));
    assert!(pull.adopt(listener).unwrap_err().to_string().contains("No such device"));
}
