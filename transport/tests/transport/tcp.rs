use std::io::ErrorKind;

use zestmq_transport::{Address, Listener, Settings, dial};

use crate::{accept, bind, bind_with, connect, link};

fn port_of(listener: &Listener) -> u16 {
    listener.endpoint().port().unwrap()
}

/// A port that refuses connections, and that nobody else takes while the socket is kept. Only
/// Linux lets a second socket share it, so elsewhere it is let go.
fn closed_port() -> (Option<socket2::Socket>, u16) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    (cfg!(target_os = "linux").then_some(socket), port)
}

#[tokio::test]
async fn a_bind_reports_an_endpoint_that_can_be_dialled() {
    for (endpoint, host) in [
        ("tcp://127.0.0.1:*", "127.0.0.1"),
        ("tcp://localhost:0", "127.0.0.1"),
        ("tcp://[::1]:0", "[::1]"),
        ("tcp://*:0", "0.0.0.0"),
    ] {
        let mut listener = bind(endpoint).await.unwrap();
        assert_eq!(listener.endpoint().to_string(), format!("tcp://{host}:{}", port_of(&listener)));
        link(&mut listener).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_wildcard_and_an_interface_listen_on_both_ip_versions() {
    for endpoint in ["tcp://*:0", "tcp://lo:0"] {
        let mut listener = bind(endpoint).await.unwrap();
        for host in ["127.0.0.1", "::1"] {
            let _stream = connect(&format!("tcp://[{host}]:{}", port_of(&listener))).await.unwrap();
            assert_eq!(accept(&mut listener).await.address.ip(), host.parse().ok());
        }
    }
}

#[tokio::test]
async fn failures_keep_their_kind() {
    let taken = bind("tcp://127.0.0.1:0").await.unwrap();
    for (endpoint, kind) in [
        (taken.endpoint().to_string().as_str(), ErrorKind::AddrInUse),
        (&format!("tcp://localhost:{}", port_of(&taken)), ErrorKind::AddrInUse),
        (&format!("tcp://*:{}", port_of(&taken)), ErrorKind::AddrInUse),
        ("tcp://203.0.113.1:0", ErrorKind::AddrNotAvailable),
        // The empty label makes the resolver give up without asking a server.
        ("tcp://no..such:0", ErrorKind::NotFound),
        ("tcp://[fe80::1%nosuch]:0", ErrorKind::NotFound),
        ("tcp://127.0.0.1:0;127.0.0.1:1", ErrorKind::InvalidInput),
        ("inproc://name", ErrorKind::Unsupported),
    ] {
        assert_eq!(bind(endpoint).await.unwrap_err().kind(), kind, "{endpoint}");
    }
    let (_reserved, port) = closed_port();
    for (host, kind) in [
        ("127.0.0.1", ErrorKind::ConnectionRefused),
        ("no..such", ErrorKind::NotFound),
        ("[::1]:0;127.0.0.1", ErrorKind::AddrNotAvailable),
        ("*", ErrorKind::InvalidInput),
    ] {
        let error = connect(&format!("tcp://{host}:{port}")).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{host}");
    }
}

#[tokio::test]
async fn ipv6_can_be_turned_off() {
    let settings = Settings { ipv6: false, ..Settings::default() };
    let error = bind_with("tcp://[::1]:0", &settings).await.unwrap_err();
    assert!(error.to_string().contains("IPv6 is turned off"), "{error}");
    let listener = bind("tcp://[::1]:0").await.unwrap();
    assert_eq!(dial(listener.endpoint(), &settings).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_connection_comes_from_its_source_address() {
    let mut listener = bind("tcp://127.0.0.1:0").await.unwrap();
    let (_reserved, source) = closed_port();
    let endpoint = format!("tcp://localhost:{source};127.0.0.1:{}", port_of(&listener));
    let _stream = connect(&endpoint).await.unwrap();
    assert_eq!(accept(&mut listener).await.address, Address::Tcp(([127, 0, 0, 1], source).into()));
}

#[tokio::test]
async fn a_socket_that_reached_itself_is_refused_and_frees_the_port() {
    let (_reserved, port) = closed_port();
    let error = connect(&format!("tcp://127.0.0.1:{port};127.0.0.1:{port}")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
    bind(&format!("tcp://127.0.0.1:{port}")).await.unwrap();
}

#[tokio::test]
async fn a_port_can_be_bound_again_while_its_connections_wind_down() {
    let mut listener = bind("tcp://127.0.0.1:0").await.unwrap();
    let endpoint = listener.endpoint().to_string();
    for _ in 0..20 {
        let (_dialled, accepted) = link(&mut listener).await;
        drop((accepted, listener));
        listener = bind(&endpoint).await.unwrap();
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_address_that_stays_silent_times_out() {
    let settings = Settings {
        backlog: 0,
        connect_timeout: Some(std::time::Duration::from_millis(50)),
        ..Settings::default()
    };
    let listener = bind_with("tcp://127.0.0.1:0", &settings).await.unwrap();
    // Linux ignores the requests that come once the backlog is full.
    let mut waiting = Vec::new();
    let error = loop {
        match dial(listener.endpoint(), &settings).await {
            Ok(stream) if waiting.len() < 8 => waiting.push(stream),
            outcome => break outcome.unwrap_err(),
        }
    };
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_device_must_exist() {
    let on = |device: &str| Settings { device: Some(device.to_owned()), ..Settings::default() };
    link(&mut bind_with("tcp://127.0.0.1:0", &on("lo")).await.unwrap()).await;
    let error = bind_with("tcp://127.0.0.1:0", &on("nosuch")).await.unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::ENODEV));
}

#[tokio::test]
async fn an_adopted_listener_goes_on_listening_for_its_other_owner() {
    let original = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("tcp://{}", original.local_addr().unwrap());
    let shared = original.try_clone().unwrap().into();
    let mut listener = Listener::adopt(shared, &Settings::default()).unwrap();
    assert_eq!(listener.endpoint().to_string(), endpoint);
    link(&mut listener).await;
    drop(listener);
    connect(&endpoint).await.unwrap();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn only_a_listening_socket_is_adopted() {
    let error = Listener::adopt(closed_port().0.unwrap().into(), &Settings::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_type_of_service_suits_the_wildcard_and_its_peers() {
    let settings = Settings { tos: Some(0x28), ..Settings::default() };
    link(&mut bind_with("tcp://*:0", &settings).await.unwrap()).await;
}

#[cfg(windows)]
#[tokio::test]
async fn a_listener_neither_shares_its_port_nor_holds_it_for_old_connections() {
    use std::os::windows::io::BorrowedSocket;

    let listener = bind("tcp://*:0").await.unwrap();
    let socket = unsafe { BorrowedSocket::borrow_raw(listener.descriptor() as _) };
    let socket = socket2::SockRef::from(&socket);
    assert!(!socket.reuse_address().unwrap() && !socket.exclusive_address().unwrap());
}
