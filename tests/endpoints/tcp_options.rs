//! TCP options, as the kernel reports them of the socket's own connections.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::process::Command;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use socket2::Socket;
use zestmq::{Cause, Options, Pull, Push};
use zestmq_tests::events::{self, next_failure};
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::Wire;
use zestmq_tests::{both_flavours, isolated, millis};

both_flavours!(
    options_reach_both_ends_of_a_connection,
    keepalive_is_on_unless_turned_off,
    the_listen_backlog_reaches_the_listener,
    an_unanswered_connect_times_out,
    handshakes_larger_than_the_buffers_cross,
);

/// Copies of the descriptors at the accepting and the dialling end of one connection.
async fn both_ends(options: Options) -> [Socket; 2] {
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(options.clone()).await;
    let push = Push::with_options(options);
    push.connect(&endpoint).unwrap();
    events::ready(&mut events).await;
    let listener: SocketAddr = endpoint.trim_start_matches("tcp://").parse().unwrap();
    let this_process = pidfd_open(getpid(), PidfdFlags::empty()).unwrap();
    let connections = (0..100)
        .filter_map(|number| pidfd_getfd(&this_process, number, PidfdGetfdFlags::empty()).ok())
        .map(Socket::from)
        .filter(|socket| match (socket.local_addr(), socket.peer_addr()) {
            (Ok(local), Ok(peer)) => [local, peer].contains(&listener.into()),
            _ => false,
        });
    // A copy takes the lowest free number, where the search may meet it again.
    let mut ends: Vec<Socket> = Vec::new();
    for end in connections {
        if ends.iter().all(|it| it.local_addr().unwrap() != end.local_addr().unwrap()) {
            ends.push(end);
        }
    }
    ends.try_into().unwrap()
}

async fn options_reach_both_ends_of_a_connection() {
    if !isolated("") {
        return;
    }
    let options = Options::default()
        .tcp_keepalive_idle(millis(41_000))
        .tcp_keepalive_interval(millis(7000))
        .tcp_keepalive_probes(3)
        .send_buffer(10_000)
        .recv_buffer(20_000)
        .tos(0x28);
    for end in both_ends(options).await {
        assert_eq!(end.tcp_keepalive_time().unwrap(), millis(41_000));
        assert_eq!(end.tcp_keepalive_interval().unwrap(), millis(7000));
        assert_eq!(end.tcp_keepalive_retries().unwrap(), 3);
        // Linux doubles buffer sizes.
        assert_eq!(end.send_buffer_size().unwrap(), 20_000);
        assert_eq!(end.recv_buffer_size().unwrap(), 40_000);
        assert_eq!(end.tos_v4().unwrap(), 0x28);
    }
}

async fn keepalive_is_on_unless_turned_off() {
    if !isolated("") {
        return;
    }
    for end in both_ends(Options::default()).await {
        assert!(end.keepalive().unwrap() && end.tcp_nodelay().unwrap());
        let probing = end.tcp_keepalive_interval().unwrap() * end.tcp_keepalive_retries().unwrap();
        assert!(end.tcp_keepalive_time().unwrap() + probing < millis(60_000));
    }
    for end in both_ends(Options::default().tcp_keepalive(false)).await {
        assert!(!end.keepalive().unwrap());
    }
}

async fn the_listen_backlog_reaches_the_listener() {
    if !isolated("") {
        return;
    }
    let _bound: (Pull, _, _) = listening(Options::default().listen_backlog(37)).await;
    let listing = Command::new("ss").arg("-Hltn").output().expect("ss, from iproute2").stdout;
    let listing = String::from_utf8(listing).unwrap();
    assert_eq!(listing.split_whitespace().take(3).collect::<Vec<_>>(), ["LISTEN", "0", "37"]);
}

async fn an_unanswered_connect_times_out() {
    // A listener whose queue is full ignores new connections.
    let listener = Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    listener.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    listener.listen(0).unwrap();
    let endpoint = format!("tcp://{}", listener.local_addr().unwrap().as_socket().unwrap());
    let _filler = Wire::connect(&endpoint).await;

    let push = Push::with_options(Options::default().connect_timeout(millis(50)));
    let mut events = push.events();
    push.connect(&endpoint).unwrap();
    for _ in 0..2 {
        let (cause, event) = next_failure(&mut events).await;
        assert!(matches!(cause, Cause::Io(it) if it.kind() == ErrorKind::TimedOut), "{event}");
    }
}

async fn handshakes_larger_than_the_buffers_cross() {
    let mut metadata = zestmq::Metadata::default();
    metadata.insert("X-Large", &zestmq_tests::payload(60_000));
    for place in zestmq_tests::Place::tcp_and_ipc() {
        let options = Options::default().metadata(metadata.clone()).handshake_timeout(None);
        let options = options.send_buffer(0).recv_buffer(4096);
        let (pull, push) = (Pull::with_options(options.clone()), Push::with_options(options));
        push.connect(pull.bind(&place).await.unwrap()).unwrap();
        push.send("through").await.unwrap();
        assert_eq!(pull.recv().await.unwrap().property("X-Large").map(<[u8]>::len), Some(60_000));
    }
}
