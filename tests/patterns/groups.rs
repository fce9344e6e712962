//! RADIO and DISH over connections.

use std::time::Duration;

use zestmq::{Cause, DiscardReason, Dish, JoinError, Options, Radio, SendError};
use zestmq_tests::events::disconnected;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::relay::{Fault, Relay};
use zestmq_tests::wire::{Frame, Wire, WireListener, command, message};
use zestmq_tests::{Place, both_flavours, frames, recv, until};

both_flavours!(
    a_group_matches_whole,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    libzmq_joins_and_leaves,
    a_dish_sends_commands_and_checks_what_comes,
    a_radio_takes_only_valid_joins,
    a_group_that_libzmq_cannot_take_is_refused,
    a_late_member_gets_its_groups_last_value,
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    libzmqs_dish_is_never_pinged,
    our_dish_is_pinged,
);

async fn a_group_matches_whole() {
    for place in Place::all() {
        let (radio, dish) = (Radio::new(), Dish::new());
        radio.bind(&place).await.unwrap();
        dish.connect(&place).unwrap();
        assert_eq!(
            [dish.join(""), dish.join(""), dish.leave("tv")],
            [Ok(true), Ok(false), Ok(false)]
        );
        radio.wait_for_subscribers("", 1).await.unwrap();
        // With the empty group alone, a publisher of topics would send everything by lane.
        for _ in 0..100 {
            assert_eq!(radio.publish("", "in").await.unwrap().taken(), 1);
            assert_eq!(recv(&dish).await, frames(["", "in"]));
        }
        assert_eq!(radio.publish("tv", "out").await.unwrap().taken(), 0);
        dish.join("tv").unwrap();
        radio.wait_for_subscribers("tv", 1).await.unwrap();
        for (group, taken) in [("t", 0), ("tv2", 0), ("tv", 1)] {
            assert_eq!(radio.publish(group, "x").await.unwrap().taken(), taken);
        }
        assert_eq!(recv(&dish).await, frames(["tv", "x"]));
    }
}

async fn libzmq_joins_and_leaves() {
    let (radio, dish) = (Radio::new(), Libzmq::with_drafts().socket("DISH").await);
    dish.connect(radio.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    let longest = "g".repeat(255);
    dish.join(&longest).await;
    radio.wait_for_subscribers(&longest, 1).await.unwrap();
    radio.publish(longest.as_str(), "x").await.unwrap();
    assert_eq!(dish.recv().await, frames([&longest[..], "x"]));
    dish.leave(&longest).await;
    until(|| radio.topic_count() == 0).await;
}

async fn a_dish_sends_commands_and_checks_what_comes() {
    let (listener, dish) = (WireListener::bind("tcp://127.0.0.1:0").await, Dish::new());
    dish.join("tv").unwrap();
    dish.connect(listener.endpoint()).unwrap();
    let mut radio = listener.accept().await.handshake("RADIO").await;
    assert_eq!(radio.read_frame().await, Frame::command("JOIN", b"tv"));
    for parts in [&["tv"][..], &["tv", "a", "b"], &["tv2", "a"], &["tv", "good"]] {
        radio.write(&message(parts)).await;
    }
    assert_eq!(recv(&dish).await, frames(["tv", "good"]));
    let discarded = [DiscardReason::Malformed, DiscardReason::Unwanted]
        .map(|it| dish.stats().discarded_for(it).messages());
    assert_eq!(discarded, [2, 1]);
    dish.leave("tv").unwrap();
    assert_eq!(radio.read_frame().await, Frame::command("LEAVE", b"tv"));
}

async fn a_radio_takes_only_valid_joins() {
    let radio = Radio::new();
    let mut dish =
        Wire::connect(radio.bind("tcp://127.0.0.1:0").await.unwrap()).await.handshake("DISH").await;
    let ignored = [
        message(["\x01a"]),
        command("SUBSCRIBE", b"b"),
        command("JOIN", &[b'c'; 256]),
        command("JOIN", b"d\0"),
    ];
    dish.write(&[ignored.concat(), command("JOIN", b"tv")].concat()).await;
    radio.wait_for_subscribers("tv", 1).await.unwrap();
    assert_eq!(radio.topic_count(), 1);
}

async fn a_group_that_libzmq_cannot_take_is_refused() {
    for group in ["g".repeat(256), "a\0b".into()] {
        assert_eq!(Dish::new().join(&group), Err(JoinError::InvalidGroup));
        assert!(matches!(Radio::new().publish(group, "x").await, Err(SendError::InvalidGroup(_))));
    }
}

async fn a_late_member_gets_its_groups_last_value() {
    let (radio, dish) = (Radio::new(), Dish::new());
    radio.set_last_value_cache(1 << 20);
    for group in ["t", "tv", "tv2"] {
        radio.publish(group, "cached").await.unwrap();
    }
    dish.join("tv").unwrap();
    dish.connect(radio.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    assert_eq!(recv(&dish).await, frames(["tv", "cached"]));
    assert_eq!(radio.stats().accepted().messages(), 1);
}

fn pinging_radio() -> Radio {
    let options = Options::default().heartbeat_interval(Duration::from_millis(1));
    Radio::with_options(options.heartbeat_timeout(Duration::from_millis(500)))
}

async fn libzmqs_dish_is_never_pinged() {
    for place in [Place::tcp(), Place::over_tcp("ws")] {
        let (radio, dish) = (pinging_radio(), Libzmq::with_drafts().socket("DISH").await);
        radio.bind(&place).await.unwrap();
        dish.set("HEARTBEAT_IVL", 1).await;
        dish.set("HEARTBEAT_TIMEOUT", 600_000).await;
        dish.join("tv").await;
        dish.connect(&place).await;
        radio.wait_for_subscribers("tv", 1).await.unwrap();
        assert_eq!(dish.recv_within(Duration::from_millis(100)).await, None);
        radio.publish("tv", "still there").await.unwrap();
        assert_eq!(dish.recv().await, frames(["tv", "still there"]));
    }
}

async fn our_dish_is_pinged() {
    let (radio, dish) = (pinging_radio(), Dish::new());
    let (mut events, relay) =
        (radio.events(), Relay::to(radio.bind("tcp://127.0.0.1:0").await.unwrap()).await);
    dish.connect(relay.endpoint()).unwrap();
    radio.wait_for_peers(1).await.unwrap();
    relay.set_both(Fault::Stall);
    assert!(matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout));
}
