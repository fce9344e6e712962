//! Multicast, only ever in a network that the test has made.

use std::time::Duration;

use zestmq::{Dgram, Dish, Options, Radio};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{both_flavours, frames, isolated, recv};

both_flavours!(
    every_member_hears_either_library,
    another_group_on_the_port_is_not_heard,
    loop_can_be_turned_off,
    a_member_hears_nothing_but_its_group,
    a_broadcast_is_heard,
);

/// One interface, whose cable leads nowhere.
const NETWORK: &str = "
    ip link add lan type veth peer name nowhere
    ip address add 192.0.2.1/24 dev lan
    ip address add fd00::1/64 dev lan nodad
    ip link set nowhere up
    ip link set lan up
    ip route add 224.0.0.0/4 dev lan";

async fn member(endpoint: &str) -> Dish {
    let dish = Dish::new();
    dish.join("tv").unwrap();
    dish.bind(endpoint).await.unwrap();
    dish
}

async fn every_member_hears_either_library() {
    if !isolated(NETWORK) {
        return;
    }
    let libzmq = Libzmq::with_drafts();
    for endpoint in [
        "udp://239.0.0.1:5555",
        "udp://lan;239.0.0.2:5556",
        "udp://192.0.2.1;239.0.0.3:5557",
        "udp://lan;[ff15::1]:5558",
    ] {
        let (their_radio, their_dish) = (libzmq.socket("RADIO").await, libzmq.socket("DISH").await);
        for socket in [&their_radio, &their_dish] {
            socket.set("IPV6", i32::from(endpoint.contains('['))).await;
        }
        their_dish.join("tv").await;
        their_dish.bind(endpoint).await;
        let radio = Radio::new();
        radio.connect(endpoint).unwrap();
        // libzmq joins in the background, and the link takes a moment to come up.
        while their_dish.recv_within(Duration::from_millis(10)).await.is_none() {
            radio.publish("tv", "probe").await.unwrap();
        }
        let ours = [member(endpoint).await, member(endpoint).await];
        radio.publish("tv", "ours").await.unwrap();
        while their_dish.recv().await != frames(["tv", "ours"]) {}
        their_radio.connect(endpoint).await;
        their_radio.send(["tv", "theirs"]).await;
        for dish in &ours {
            while recv(dish).await != frames(["tv", "ours"]) {}
            assert_eq!(recv(dish).await, frames(["tv", "theirs"]), "{endpoint}");
        }
    }
}

async fn another_group_on_the_port_is_not_heard() {
    if !isolated(NETWORK) {
        return;
    }
    let (first, second, sender) =
        (member("udp://239.0.0.1:5555").await, Dgram::new(), Dgram::new());
    second.bind("udp://239.0.0.2:5555").await.unwrap();
    sender.bind("udp://*:0").await.unwrap();
    sender.send(("239.0.0.2:5555", "\x02tvsecond")).await.unwrap();
    sender.send(("239.0.0.1:5555", "\x02tvfirst")).await.unwrap();
    assert_eq!(recv(&second).await[1], b"\x02tvsecond");
    assert_eq!(recv(&first).await, frames(["tv", "first"]));
}

async fn loop_can_be_turned_off() {
    if !isolated(NETWORK) {
        return;
    }
    let endpoint = "udp://239.0.0.1:5555";
    let dish = member(endpoint).await;
    for (is_on, body) in [(false, "unheard"), (true, "heard")] {
        let radio = Radio::with_options(Options::default().multicast_loop(is_on));
        radio.connect(endpoint).unwrap();
        radio.publish("tv", body).await.unwrap();
        assert_eq!(radio.close().await.stats().sent().messages(), 1);
    }
    assert_eq!(recv(&dish).await, frames(["tv", "heard"]));
}

async fn a_member_hears_nothing_but_its_group() {
    if !isolated(NETWORK) {
        return;
    }
    for (group, unicast) in [
        ("udp://239.0.0.1:5555", "udp://127.0.0.1:5555"),
        ("udp://lan;[ff15::1]:5556", "udp://[::1]:5556"),
        ("udp://lan;[ff02::17]:5557", "udp://127.0.0.1:5557"),
    ] {
        let (dish, intruder, radio) = (member(group).await, Radio::new(), Radio::new());
        intruder.connect(unicast).unwrap();
        intruder.publish("tv", "unicast").await.unwrap();
        assert_eq!(intruder.close().await.stats().sent().messages(), 1);
        radio.connect(group).unwrap();
        // The link takes a moment to come up.
        let first = loop {
            radio.publish("tv", "multicast").await.unwrap();
            if let Ok(first) = tokio::time::timeout(Duration::from_millis(10), recv(&dish)).await {
                break first;
            }
        };
        assert_eq!(first, frames(["tv", "multicast"]), "{group}");
    }
}

async fn a_broadcast_is_heard() {
    if !isolated(NETWORK) {
        return;
    }
    let (dish, radio, dgram) = (member("udp://*:5555").await, Radio::new(), Dgram::new());
    radio.connect("udp://192.0.2.255:5555").unwrap();
    radio.publish("tv", "radio").await.unwrap();
    assert_eq!(recv(&dish).await, frames(["tv", "radio"]));
    dgram.bind("udp://*:0").await.unwrap();
    dgram.send(("192.0.2.255:5555", "\x02tvdgram")).await.unwrap();
    assert_eq!(recv(&dish).await, frames(["tv", "dgram"]));
}
