//! RADIO, DISH and DGRAM over unicast UDP.

use tokio::net::UdpSocket;
use zestmq::security::Security;
use zestmq::{
    AttachError, Dgram, DiscardReason, Dish, DropReason, EventKind, Limit, Options, Pub, Radio,
    SendError, blocking,
};
use zestmq_tests::events::wait_for;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{both_flavours, frames, isolated, payload, recv, until};

both_flavours!(
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    libzmqs_radio_reaches_our_dish,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    our_radio_reaches_libzmqs_dish,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    dgrams_converse_with_libzmq,
    malformed_datagrams_are_counted,
    the_size_limit_applies_to_what_arrives,
    what_libzmq_would_cut_or_abort_on_is_refused,
    a_datagram_that_the_system_refuses_is_counted,
    each_type_has_its_role,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    a_radio_follows_its_name,
    the_accept_filter_judges_each_datagram,
    a_wildcard_takes_both_ip_versions,
    unbinding_and_closing_free_the_port,
    a_bind_at_the_peer_limit_says_so_and_waits_for_room,
);

const LOOPBACKS: [&str; 2] = ["127.0.0.1", "[::1]"];
/// With a group of two bytes, the largest that fits.
const SIZES: [usize; 3] = [0, 300, 8189];

async fn libzmqs_radio_reaches_our_dish() {
    for host in LOOPBACKS {
        let (radio, dish) = (Libzmq::with_drafts().socket("RADIO").await, Dish::new());
        dish.join("tv").unwrap();
        radio.set("IPV6", i32::from(host.contains(':'))).await;
        radio.connect(dish.bind(format!("udp://{host}:*")).await.unwrap()).await;
        for size in SIZES {
            radio.send(["tv2", "unwanted"]).await;
            radio.send([&b"tv"[..], &payload(size)]).await;
            assert_eq!(recv(&dish).await, [b"tv".into(), payload(size)]);
        }
        assert_eq!(dish.stats().discarded_for(DiscardReason::Unwanted).messages(), 3);
    }
}

/// libzmq cannot say which port it was given, so this has a network in which any is free.
async fn our_radio_reaches_libzmqs_dish() {
    if !isolated("") {
        return;
    }
    for (port, host) in (5555..).zip(LOOPBACKS) {
        let (radio, dish) = (Radio::new(), Libzmq::with_drafts().socket("DISH").await);
        dish.set("IPV6", i32::from(host.contains(':'))).await;
        dish.join("tv").await;
        dish.bind(format!("udp://{host}:{port}")).await;
        until_bound(port).await;
        radio.connect(format!("udp://{host}:{port}")).unwrap();
        for size in SIZES {
            assert_eq!(radio.publish("tv", payload(size)).await.unwrap().taken(), 1);
            assert_eq!(dish.recv().await, [b"tv".into(), payload(size)]);
        }
        assert_eq!(radio.close().await.stats().sent().messages(), 3);
    }
}

/// libzmq binds in the background.
pub async fn until_bound(port: u16) {
    let tables =
        || ["udp", "udp6"].map(|it| std::fs::read_to_string(format!("/proc/net/{it}")).unwrap());
    until(|| tables().concat().contains(&format!(":{port:04X} "))).await;
}

async fn dgrams_converse_with_libzmq() {
    let (ours, theirs) = (Dgram::new(), Libzmq::with_drafts().socket("DGRAM").await);
    let address =
        format!("127.0.0.1:{}", ours.bind("udp://127.0.0.1:0").await.unwrap().port().unwrap());
    theirs.bind("udp://127.0.0.1:*").await;
    for size in [0, 300, 8192] {
        theirs.send([address.as_bytes(), &payload(size)]).await;
        let message = ours.recv().await.unwrap();
        assert!(message[0].starts_with(b"127.0.0.1:") && message[1] == payload(size));
        ours.send(message).await.unwrap();
        assert_eq!(theirs.recv().await, [format!("{address}\0").into(), payload(size)]);
    }
}

async fn malformed_datagrams_are_counted() {
    let (dish, plain) = (Dish::new(), UdpSocket::bind("127.0.0.1:0").await.unwrap());
    dish.join("tv").unwrap();
    plain
        .connect(("127.0.0.1", dish.bind("udp://127.0.0.1:0").await.unwrap().port().unwrap()))
        .await
        .unwrap();
    let largest = [&b"\x02tv"[..], &payload(65_504)].concat();
    for datagram in [&b""[..], b"\x03tv", b"\xff", &largest] {
        plain.send(datagram).await.unwrap();
    }
    assert_eq!(recv(&dish).await, [&b"tv"[..], &largest[3..]]);
    let stats = dish.stats();
    assert_eq!(
        (stats.received().messages(), stats.discarded_for(DiscardReason::Malformed).messages()),
        (4, 3)
    );
}

async fn the_size_limit_applies_to_what_arrives() {
    let dgram = Dgram::with_options(Options::default().max_message_size(4));
    let port = dgram.bind("udp://127.0.0.1:0").await.unwrap().port().unwrap();
    let plain = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for datagram in ["12345", "1234"] {
        plain.send_to(datagram.as_bytes(), ("127.0.0.1", port)).await.unwrap();
    }
    assert_eq!(&dgram.recv().await.unwrap()[1], b"1234");
    assert_eq!(dgram.stats().discarded_for(DiscardReason::Malformed).messages(), 1);
}

async fn what_libzmq_would_cut_or_abort_on_is_refused() {
    let (radio, dish, dgram) = (Radio::new(), Dish::new(), Dgram::new());
    let endpoint = dish.bind("udp://127.0.0.1:0").await.unwrap();
    radio.connect(&endpoint).unwrap();
    let too_large = |error| matches!(error, SendError::TooLarge(_, Limit::Datagram(8192)));
    assert!(too_large(radio.publish("tv", payload(8190)).await.unwrap_err()));
    assert!(too_large(dgram.send(("127.0.0.1:9", payload(8193))).await.unwrap_err()));
    assert!(matches!(radio.publish("g".repeat(128), "").await, Err(SendError::InvalidGroup(_))));
    assert!(matches!(dgram.send(("no address", "")).await, Err(SendError::Unroutable(_))));
    radio.disconnect(&endpoint).unwrap();
    assert_eq!(radio.publish("tv", payload(8190)).await.unwrap().taken(), 0);
}

async fn a_datagram_that_the_system_refuses_is_counted() {
    let dgram = Dgram::new();
    let own =
        format!("127.0.0.1:{}", dgram.bind("udp://127.0.0.1:0").await.unwrap().port().unwrap());
    dgram.send(("[::1]:9", "of the other family")).await.unwrap();
    dgram.send((own.clone(), "to itself")).await.unwrap();
    assert_eq!(recv(&dgram).await, frames([&own[..], "to itself"]));
    let stats = dgram.close().await.stats().clone();
    assert_eq!(
        (stats.sent().messages(), stats.dropped_for(DropReason::Unroutable).messages()),
        (1, 1)
    );
}

async fn each_type_has_its_role() {
    let (udp, secure) = (
        "udp://127.0.0.1:9",
        Options::default().security(Security::plain_client("a", "b").unwrap()),
    );
    for outcome in [
        Radio::new().bind(udp).await.map(drop),
        Dish::new().connect(udp),
        Dgram::new().connect(udp),
        Dgram::new().bind("tcp://127.0.0.1:0").await.map(drop),
        Pub::new().connect(udp),
        Radio::with_options(secure).connect(udp),
    ] {
        assert!(matches!(outcome, Err(AttachError::Incompatible { .. })), "{outcome:?}");
    }
}

async fn unbinding_and_closing_free_the_port() {
    if !isolated("") {
        return;
    }
    let (first, second, endpoint) = (Dgram::new(), Dgram::new(), "udp://127.0.0.1:5555");
    first.bind(endpoint).await.unwrap();
    assert!(matches!(second.bind(endpoint).await, Err(AttachError::Bind { .. })));
    first.unbind(endpoint).unwrap();
    second.bind(endpoint).await.unwrap();
    first.bind("udp://*:5556").await.unwrap();
    for _ in 0..100 {
        first.try_send(("127.0.0.1:5555", "queued at the close")).unwrap();
    }
    assert_eq!(first.close().await.unsent(), 0);
    Dgram::new().bind("udp://*:5556").await.unwrap();
    for _ in 0..100 {
        assert_eq!(recv(&second).await, frames(["127.0.0.1:5556", "queued at the close"]));
    }
}

#[test]
fn blocking_sockets_send_what_was_queued_before_the_socket_opened() {
    let (radio, dish) = (blocking::Radio::new(), blocking::Dish::new());
    dish.join("tv").unwrap();
    radio
        .connect(format!(
            "udp://localhost:{}",
            dish.bind("udp://localhost:0").unwrap().port().unwrap()
        ))
        .unwrap();
    radio.publish("tv", "early").unwrap();
    assert_eq!(radio.close().unsent(), 0);
    assert_eq!(&dish.recv().unwrap()[1], b"early");
}

async fn a_wildcard_takes_both_ip_versions() {
    if !isolated("") {
        return;
    }
    let dgram = Dgram::new();
    assert_eq!(dgram.bind("udp://*:5555").await.unwrap().to_string(), "udp://0.0.0.0:5555");
    for host in LOOPBACKS {
        let plain = UdpSocket::bind(format!("{host}:5556")).await.unwrap();
        plain.send_to(b"a", format!("{host}:5555")).await.unwrap();
        let message = dgram.recv().await.unwrap();
        assert_eq!(&message[0], format!("{host}:5556").as_bytes());
        dgram.send(message).await.unwrap();
        assert_eq!(plain.recv(&mut [0; 2]).await.unwrap(), 1);
    }
}

async fn a_bind_at_the_peer_limit_says_so_and_waits_for_room() {
    let dgram = Dgram::with_options(Options::default().max_peers(1));
    let mut events = dgram.events();
    let first = dgram.bind("udp://127.0.0.1:0").await.unwrap();
    let second = dgram.bind("udp://127.0.0.1:0").await.unwrap();
    wait_for(&mut events, |kind| matches!(kind, EventKind::AcceptFailed(_))).await;
    let plain = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    plain.send_to(b"held", ("127.0.0.1", second.port().unwrap())).await.unwrap();
    dgram.unbind(first).unwrap();
    assert_eq!(&dgram.recv().await.unwrap()[1], b"held");
}

async fn a_radio_follows_its_name() {
    if !isolated("") {
        return;
    }
    let radio = Radio::with_options(Options::default().redial_interval(None));
    let mut events = radio.events();
    for address in ["127.0.0.2", "127.0.0.3"] {
        let dish = Dish::new();
        dish.join("tv").unwrap();
        dish.bind(format!("udp://{address}:5555")).await.unwrap();
        std::fs::write("/etc/hosts", format!("{address} dish.test\n")).unwrap();
        if radio.peers().is_empty() {
            radio.connect("udp://dish.test:5555").unwrap();
        }
        wait_for(&mut events, |kind| matches!(kind, EventKind::Ready)).await;
        radio.publish("tv", address).await.unwrap();
        assert_eq!(recv(&dish).await, frames(["tv", address]));
    }
}

async fn the_accept_filter_judges_each_datagram() {
    let (stranger, friend) =
        (UdpSocket::bind("127.0.0.1:0").await, UdpSocket::bind("127.0.0.1:0").await);
    let (stranger, friend) = (stranger.unwrap(), friend.unwrap());
    let known = zestmq::Address::Udp(friend.local_addr().unwrap());
    let dgram = Dgram::with_options(Options::default().accept_filter(move |peer| *peer == known));
    let place = ("127.0.0.1", dgram.bind("udp://127.0.0.1:0").await.unwrap().port().unwrap());
    stranger.send_to(b"stranger", place).await.unwrap();
    friend.send_to(b"friend", place).await.unwrap();
    assert_eq!(recv(&dgram).await[1], b"friend");
    assert_eq!(dgram.stats().discarded_for(DiscardReason::Unwanted).messages(), 1);
}
