//! Heartbeats find dead links, and leave live ones alone.

use std::time::Duration;

use tokio::time::{Instant, advance, pause, resume, sleep};
use zestmq::{Cause, Options, Pub, Pull, Push, RecvError, Rep, Sub};
use zestmq_tests::events::{self, assert_no_failure, next_failure};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::relay::{Direction, Fault, Relay};
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{Frame, MORE, Wire, WireListener, command, frame, message};
use zestmq_tests::{Flavour, KIB, Place, both_flavours, frames, millis, payload, until};

both_flavours!(
    a_subscriber_behind_a_silent_link_redials_and_resubscribes,
    a_sender_behind_a_stalled_link_redials_and_keeps_its_queue,
    a_trickling_link_delivers_whole_messages,
    pings_are_answered_and_change_nothing,
    libzmq_gets_its_pongs_while_the_application_is_busy,
    a_peer_is_dropped_when_its_own_ttl_runs_out,
    a_dead_connection_is_reset_so_that_its_tail_cannot_come_late,
);

/// So long that nothing times out before the test moves the clock.
const INTERVAL: Duration = Duration::from_secs(1000);

fn heartbeats(timeout: Duration) -> Options {
    Options::default().heartbeat_interval(millis(50)).heartbeat_timeout(timeout)
}

/// Moves the clock of a `current_thread` runtime, and lets its tasks and sockets catch up.
async fn skip(time: Duration) {
    pause();
    advance(time).await;
    resume();
    for _ in 0..3 {
        sleep(millis(1)).await;
    }
}

async fn a_subscriber_behind_a_silent_link_redials_and_resubscribes() {
    let publisher = Libzmq::start().socket("XPUB").await;
    publisher.set("XPUB_VERBOSE", 1).await;
    let relay = Relay::to(publisher.bind("tcp://127.0.0.1:0").await).await;
    let sub = Sub::with_options(heartbeats(millis(2000)));
    let mut events = sub.events();
    sub.subscribe("news").unwrap();
    sub.connect(relay.endpoint()).unwrap();
    assert_eq!(publisher.recv().await, frames([b"\x01news"]));

    relay.set_both(Fault::Discard);
    assert!(matches!(next_failure(&mut events).await.0, Cause::HeartbeatTimeout));
    relay.set_both(Fault::None);
    relay.cut();
    while publisher.recv().await != frames([b"\x01news"]) {}
    // The cut may also have hit the first new connection.
    while sub.try_recv() != Ok("news again".into()) {
        publisher.send(["news again"]).await;
    }
}

#[test]
fn a_silent_link_is_given_up_after_interval_plus_timeout() {
    Flavour::CurrentThread.run(|| async {
        let options =
            Options::default().heartbeat_interval(INTERVAL).heartbeat_timeout(INTERVAL * 3);
        let (_pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
        let mut silent = Wire::connect(&endpoint).await.handshake("PUSH").await;
        events::ready(&mut events).await;
        let start = Instant::now();
        skip(INTERVAL).await;
        assert!(silent.read_frame().await.data_of("PING").is_some());
        skip(INTERVAL * 3 - INTERVAL / 5).await;
        assert_no_failure(&mut events);
        skip(INTERVAL / 5).await;
        assert!(matches!(next_failure(&mut events).await.0, Cause::HeartbeatTimeout));
        assert!(start.elapsed() < INTERVAL * 4 + INTERVAL / 5);
    });
}

async fn a_sender_behind_a_stalled_link_redials_and_keeps_its_queue() {
    let (pull, endpoint, _): (Pull, _, _) = listening(Options::default()).await;
    let relay = Relay::to(&endpoint).await;
    let push = Push::with_options(heartbeats(millis(2000)).send_buffer(16 * KIB));
    let mut events = push.events();
    push.connect(relay.endpoint()).unwrap();
    events::ready(&mut events).await;
    relay.set_both(Fault::Stall);
    for number in 0..200u8 {
        push.send(([number], payload(50 * KIB))).await.unwrap();
    }
    assert!(matches!(next_failure(&mut events).await.0, Cause::HeartbeatTimeout));
    let stats = push.stats();
    assert!(stats.dropped().messages() == 0 && stats.queued().messages() > 100, "{stats:?}");

    relay.cut();
    relay.set_both(Fault::None);
    for number in 0..200 {
        assert!(pull.recv().await.unwrap() == ([number], payload(50 * KIB)).into());
    }
}

#[test]
fn a_receiver_paused_at_its_hwm_neither_drops_its_peer_nor_is_dropped() {
    // The timeout is the default one: the interval, which leaves a late ping no slack.
    Flavour::CurrentThread.run(|| async {
        let options = Options::default().heartbeat_interval(INTERVAL).send_hwm(5).recv_hwm(5);
        let options = options.send_buffer(16 * KIB).recv_buffer(16 * KIB);
        let (pull, endpoint, mut pull_events): (Pull, _, _) = listening(options.clone()).await;
        let push = Push::with_options(options);
        let mut push_events = push.events();
        push.connect(&endpoint).unwrap();
        let sender = push.clone();
        tokio::spawn(async move {
            for number in 0..100u8 {
                sender.send(([number], payload(20 * KIB))).await.unwrap();
            }
        });
        until(|| pull.stats().unread().messages() >= 5).await;
        for _ in 0..100 {
            skip(INTERVAL / 10).await;
        }
        assert!(push.stats().accepted().messages() < 100, "the link was never full");
        for number in 0..100u8 {
            assert_no_failure(&mut pull_events);
            assert_no_failure(&mut push_events);
            assert_eq!(pull.recv().await.unwrap()[0], [number]);
        }
    });
}

#[test]
fn a_paused_receiver_pings_often_enough_for_a_peer_with_the_same_settings() {
    Flavour::CurrentThread.run(|| async {
        let options = Options::default().heartbeat_interval(INTERVAL).recv_hwm(1);
        let (pull, endpoint, _): (Pull, _, _) = listening(options).await;
        let mut peer = Wire::connect(&endpoint).await.handshake("PUSH").await;
        peer.write(&message(["fills the queue"])).await;
        until(|| pull.stats().unread().messages() == 1).await;
        for _ in 0..10 {
            skip(INTERVAL * 3 / 4).await;
            assert!(peer.read_frame().await.data_of("PING").is_some());
        }
    });
}

#[test]
fn any_byte_counts_as_life() {
    Flavour::CurrentThread.run(|| async {
        let options = Options::default().heartbeat_interval(INTERVAL);
        let (pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
        let mut slow = Wire::connect(&endpoint).await.handshake("PUSH").await;
        for byte in message(["no pong", "ever"]) {
            skip(INTERVAL / 3).await;
            assert_no_failure(&mut events);
            slow.write(&[byte]).await;
        }
        assert_eq!(pull.recv().await.unwrap(), ["no pong", "ever"].into());
    });
}

async fn a_trickling_link_delivers_whole_messages() {
    let (publisher, endpoint, _): (Pub, _, _) = listening(heartbeats(INTERVAL)).await;
    let relay = Relay::to(&endpoint).await;
    relay.set_both(Fault::Trickle);
    let sub = Sub::with_options(heartbeats(INTERVAL));
    sub.subscribe("topic").unwrap();
    sub.connect(relay.endpoint()).unwrap();
    publisher.wait_for_subscribers("topic", 1).await.unwrap();
    for size in [0, 1, 255, 256, 1000] {
        publisher.publish("topic", payload(size)).await.unwrap();
        assert_eq!(sub.recv().await.unwrap(), ("topic", payload(size)).into());
    }
    assert!(relay.traffic().bytes[Direction::FromTarget as usize] > 1512);
}

async fn pings_are_answered_and_change_nothing() {
    let (rep, endpoint, _): (Rep, _, _) = listening(Options::default()).await;
    let mut peer = Wire::connect(&endpoint).await.handshake("REQ").await;
    let ping = async |peer: &mut Wire, context: &[u8]| {
        peer.write(&command("PING", &[&[0, 0], context].concat())).await;
        assert_eq!(peer.read_frame().await, Frame::command("PONG", context));
    };
    ping(&mut peer, b"idle").await;
    peer.write(&frame(MORE, b"")).await;
    ping(&mut peer, b"between frames").await;
    assert_eq!(rep.try_recv(), Err(RecvError::Empty));
    peer.write(&frame(0, b"request")).await;
    assert_eq!(rep.recv().await.unwrap(), "request".into());
    ping(&mut peer, b"reply owed").await;
    rep.send("reply").await.unwrap();
    assert_eq!(peer.recv().await, frames(["", "reply"]));
    assert_eq!(rep.stats().received().messages(), 1);
}

async fn libzmq_gets_its_pongs_while_the_application_is_busy() {
    let (rep, endpoint, mut events): (Rep, _, _) = listening(Options::default()).await;
    let relay = Relay::to(&endpoint).await;
    let req = Libzmq::start().socket("REQ").await;
    req.set("HEARTBEAT_IVL", 10).await;
    req.set("HEARTBEAT_TIMEOUT", 60_000).await;
    req.connect(relay.endpoint()).await;
    req.send(["request"]).await;
    assert_eq!(rep.recv().await.unwrap(), "request".into());
    let back = Direction::FromTarget as usize;
    let twenty_pongs = relay.traffic().bytes[back] + 20 * command("PONG", b"").len();
    relay.wait_for(|traffic| traffic.bytes[back] >= twenty_pongs).await;
    rep.send("reply").await.unwrap();
    assert_eq!(req.recv().await, frames(["reply"]));
    assert_no_failure(&mut events);
}

async fn a_peer_is_dropped_when_its_own_ttl_runs_out() {
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
    let mut peer = Wire::connect(&endpoint).await.handshake("PUSH").await;
    let start = Instant::now();
    peer.write(&command("PING", &[0, 2])).await;
    assert!(matches!(next_failure(&mut events).await.0, Cause::HeartbeatTimeout));
    assert!(start.elapsed() >= millis(200));
}

async fn a_dead_connection_is_reset_so_that_its_tail_cannot_come_late() {
    let listener = WireListener::bind(Place::tcp()).await;
    let push = Push::with_options(heartbeats(millis(500)).redial_interval(None));
    let mut events = push.events();
    push.connect(listener.endpoint()).unwrap();
    for _ in 0..1000 {
        push.send(payload(KIB)).await.unwrap();
    }
    let mut deaf = listener.accept().await.handshake("PULL").await;
    assert!(matches!(next_failure(&mut events).await.0, Cause::HeartbeatTimeout));
    let written = push.stats().sent().bytes() as usize;
    assert!(deaf.closed().await.len() < written, "all {written} bytes still came");
}
