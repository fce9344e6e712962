//! Names, IP versions, socket files and descriptors.

use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{fs, thread};

use zestmq::{AttachError, Cause, EndpointErrorKind, Pull, Push};
use zestmq_tests::events::{connect_failed, disconnected};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::eager;
use zestmq_tests::{ANY_PORT, Place, both_flavours, frames, isolated, recv};

both_flavours!(
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    an_ipv4_only_peer_reaches_a_bind_to_localhost,
    ipv6_needs_no_option,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    ipv4_works_on_a_host_without_ipv6,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    a_name_is_resolved_anew_and_every_address_is_tried,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    a_slow_resolver_stalls_nothing_else,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_crashed_process_leaves_a_path_that_can_be_bound,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_live_socket_and_other_files_are_left_alone,
    #[cfg_attr(windows, ignore = "needs Unix")]
    closing_removes_only_its_own_file,
    an_overlong_path_is_named_with_the_limit,
    an_address_is_free_once_close_or_unbind_returns,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    child_processes_inherit_no_descriptor,
);

/// Checks that a default libzmq socket that connects to `endpoint` reaches `pull`.
async fn assert_libzmq_reaches(pull: &Pull, endpoint: impl std::fmt::Display) {
    let push = Libzmq::start().socket("PUSH").await;
    push.connect(endpoint).await;
    push.send(["hello"]).await;
    assert_eq!(recv(pull).await, frames(["hello"]));
}

/// Checks that a new zestmq socket that connects to `endpoint` reaches `pull`, and returns it.
async fn assert_reaches(pull: &Pull, endpoint: impl std::fmt::Display) -> Push {
    let push = Push::with_options(eager());
    push.connect(endpoint).unwrap();
    push.send("hello").await.unwrap();
    assert_eq!(recv(pull).await, frames(["hello"]));
    push
}

fn path_of(place: &Place) -> &str {
    place.endpoint().strip_prefix("ipc://").unwrap()
}

async fn an_ipv4_only_peer_reaches_a_bind_to_localhost() {
    // Here the resolver puts ::1 first.
    if isolated("") {
        let pull = Pull::new();
        let endpoint = pull.bind("tcp://localhost:5555").await.unwrap();
        assert_libzmq_reaches(&pull, "tcp://localhost:5555").await;
        assert_libzmq_reaches(&pull, endpoint).await;
        assert_reaches(&pull, "tcp://[::1]:5555").await;
    }
}

async fn ipv6_needs_no_option() {
    let pull = Pull::new();
    assert_reaches(&pull, pull.bind("tcp://[::1]:0").await.unwrap()).await;
}

async fn ipv4_works_on_a_host_without_ipv6() {
    if isolated("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6") {
        assert!(Pull::new().bind("tcp://[::1]:0").await.is_err());
        for host in ["*", "localhost", "lo", "127.0.0.1"] {
            let pull = Pull::new();
            let port = pull.bind(format!("tcp://{host}:0")).await.unwrap().port().unwrap();
            assert_reaches(&pull, format!("tcp://localhost:{port}")).await;
        }
    }
}

/// Keeps an isolated test's resolver to `/etc/hosts`.
const FILES_ONLY: &str = r#"file=$(mktemp); echo 'hosts: files' > "$file"
mount --bind "$file" /etc/nsswitch.conf; rm "$file""#;

async fn a_name_is_resolved_anew_and_every_address_is_tried() {
    if isolated(FILES_ONLY) {
        let push = Push::with_options(eager());
        let mut events = push.events();
        push.connect("tcp://moving:5555").unwrap();
        let cause = connect_failed(&mut events).await;
        assert!(
            matches!(&cause, Cause::Io(error) if error.kind() == ErrorKind::NotFound),
            "{cause}"
        );
        // The one address that listens is at each end of the list in turn.
        for (live, hosts) in [(2, [2, 3]), (5, [4, 5]), (6, [7, 6])] {
            let pull = Pull::new();
            pull.bind(format!("tcp://127.0.0.{live}:5555")).await.unwrap();
            fs::write("/etc/hosts", hosts.map(|host| format!("127.0.0.{host} moving\n")).concat())
                .unwrap();
            push.send("hello").await.unwrap();
            assert_eq!(recv(&pull).await, frames(["hello"]));
            _ = pull.close().await;
            disconnected(&mut events).await;
        }
    }
}

async fn a_slow_resolver_stalls_nothing_else() {
    // As a pipe, the hosts file holds up each look-up for as long as the test keeps it open.
    let pipe = r#"pipe=$(mktemp -u); mkfifo "$pipe"; mount --bind "$pipe" /etc/hosts; rm "$pipe""#;
    if isolated(&format!("{FILES_ONLY}\n{pipe}")) {
        let (push, pull) =
            (Push::with_options(eager().immediate(true).redial_interval(None)), Pull::new());
        push.connect("tcp://slow:5555").unwrap();
        let binding = tokio::spawn(async { Pull::new().bind("tcp://slow:5555").await });
        tokio::task::yield_now().await;

        push.connect(pull.bind(ANY_PORT).await.unwrap()).unwrap();
        push.send("meanwhile").await.unwrap();
        assert_eq!(recv(&pull).await, frames(["meanwhile"]));
        assert_eq!(push.close().await.unsent(), 0);
        assert!(!binding.is_finished());

        // Lets every look-up end, or the runtime would wait for them.
        thread::spawn(|| while fs::OpenOptions::new().write(true).open("/etc/hosts").is_ok() {});
        assert!(matches!(binding.await.unwrap(), Err(AttachError::Bind { .. })));
    }
}

async fn a_crashed_process_leaves_a_path_that_can_be_bound() {
    let (place, libzmq) = (Place::ipc(), Libzmq::start());
    let doomed = libzmq.socket("PULL").await;
    doomed.bind(&place).await;
    libzmq.kill();
    assert!(fs::exists(path_of(&place)).unwrap());
    let pull = Pull::new();
    assert_libzmq_reaches(&pull, pull.bind(&place).await.unwrap()).await;
}

async fn a_live_socket_and_other_files_are_left_alone() {
    let (live, file, pull) = (Place::ipc(), Place::ipc(), Pull::new());
    pull.bind(&live).await.unwrap();
    fs::write(path_of(&file), "precious").unwrap();
    for place in [&live, &file] {
        let intruder = Pull::new();
        let error = intruder.bind(place).await.unwrap_err();
        assert!(error.to_string().contains(place.endpoint()), "{error}");
        assert!(
            matches!(error, AttachError::Bind { cause, .. } if cause.kind() == ErrorKind::AddrInUse)
        );
        _ = intruder.close().await;
    }
    assert_eq!(fs::read_to_string(path_of(&file)).unwrap(), "precious");
    assert_reaches(&pull, &live).await;
}

async fn closing_removes_only_its_own_file() {
    let (kept, taken, pull) = (Place::ipc(), Place::ipc(), Pull::new());
    pull.bind(&kept).await.unwrap();
    pull.bind(&taken).await.unwrap();
    let usurper = Libzmq::start().socket("PULL").await;
    usurper.bind(&taken).await;
    _ = pull.close().await;
    assert_eq!([&kept, &taken].map(|place| fs::exists(path_of(place)).unwrap()), [false, true]);
}

async fn an_overlong_path_is_named_with_the_limit() {
    let (endpoint, pull) = (format!("ipc:///{}", "long".repeat(30)), Pull::new());
    for error in [pull.bind(&endpoint).await.unwrap_err(), pull.connect(&endpoint).unwrap_err()] {
        let message = error.to_string();
        assert!(message.contains(&endpoint) && message.contains("107"), "{message}");
        assert!(
            matches!(error, AttachError::Endpoint(it) if it.kind() == EndpointErrorKind::PathTooLong)
        );
    }
}

async fn an_address_is_free_once_close_or_unbind_returns() {
    // Each child shares the listener for a moment, between its fork and its exec.
    let running = Arc::new(());
    let still_running = Arc::downgrade(&running);
    thread::spawn(move || {
        while cfg!(unix) && still_running.strong_count() > 0 {
            Command::new("true").status().unwrap();
        }
    });
    for place in Place::all() {
        for _ in 0..50 {
            let pull = Pull::new();
            pull.bind(&place).await.unwrap();
            let first = assert_reaches(&pull, &place).await;
            pull.unbind(&place).unwrap();
            pull.bind(&place).await.unwrap();
            let second = assert_reaches(&pull, &place).await;
            _ = pull.close().await;
            drop((first, second));
        }
    }
}

async fn child_processes_inherit_no_descriptor() {
    fn sockets_of_a_child() -> usize {
        let listing =
            Command::new("ls").args(["-l", "/proc/self/fd"]).stdin(Stdio::null()).output();
        let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
        assert!(listing.contains("/dev/null"), "{listing}");
        listing.matches("socket:").count()
    }
    let before = sockets_of_a_child();
    for place in Place::tcp_and_ipc() {
        let pull = Pull::new();
        let _push = assert_reaches(&pull, pull.bind(&place).await.unwrap()).await;
        assert_eq!(sockets_of_a_child(), before);
    }
}
