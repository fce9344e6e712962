//! PING and PONG.

use std::time::Duration;

use zestmq::{Cause, Options, Pull, Push};
use zestmq_tests::events::{disconnected, ready};
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::relay::{Direction, Fault, Relay};
use zestmq_tests::wire::{self, Frame, MORE, Wire};
use zestmq_tests::{ANY_PORT, both_flavours, frames, recv};

both_flavours!(
    we_answer_the_pings_of_libzmq,
    libzmq_answers_our_pings,
    libzmq_honours_our_ttl,
    we_honour_the_ttl_of_libzmq,
    a_silent_libzmq_is_dropped,
    a_ping_may_come_between_frames,
    a_long_ttl_is_cut_to_what_libzmq_can_count,
    a_zmtp_3_0_peer_is_never_pinged,
);

const OFTEN: Duration = Duration::from_millis(5);
const HOUR: Duration = Duration::from_secs(3600);

fn pinging() -> Options {
    Options::default().heartbeat_interval(OFTEN).heartbeat_timeout(HOUR)
}

async fn pinging_libzmq() -> libzmq::Socket {
    let push = Libzmq::start().socket("PUSH").await;
    push.set("HEARTBEAT_IVL", 5).await;
    push.set("HEARTBEAT_TIMEOUT", 3_600_000).await;
    push
}

/// Joins the sockets through a relay, and waits until heartbeats have gone both ways many times.
async fn beat(pull: &Pull, push: &libzmq::Socket) -> Relay {
    let mut events = pull.events();
    let relay = Relay::to(push.bind(ANY_PORT).await).await;
    pull.connect(relay.endpoint()).unwrap();
    ready(&mut events).await;
    let before = relay.traffic().bytes;
    relay.wait_for(|traffic| (0..2).all(|way| traffic.bytes[way] > before[way] + 150)).await;
    relay
}

async fn assert_link_survives_heartbeats(pull: Pull, push: libzmq::Socket) {
    let relay = beat(&pull, &push).await;
    push.send(["first"]).await;
    assert_eq!(recv(&pull).await, frames(["first"]));
    assert_eq!(relay.traffic().opened, 1);
}

async fn we_answer_the_pings_of_libzmq() {
    assert_link_survives_heartbeats(Pull::new(), pinging_libzmq().await).await;
}

async fn libzmq_answers_our_pings() {
    let push = Libzmq::start().socket("PUSH").await;
    assert_link_survives_heartbeats(Pull::with_options(pinging().heartbeat_ttl(HOUR)), push).await;
}

async fn libzmq_honours_our_ttl() {
    let pull = Pull::with_options(pinging().heartbeat_ttl(Duration::from_millis(300)));
    let push = Libzmq::start().socket("PUSH").await;
    let relay = beat(&pull, &push).await;
    relay.set_both(Fault::Stall);
    push.wait_for("DISCONNECTED").await;
}

/// Waits until `pull` drops `push` for the silence of a stalled relay.
async fn assert_times_out(pull: Pull, push: libzmq::Socket) {
    let mut events = pull.events();
    let relay = beat(&pull, &push).await;
    relay.set(Direction::FromTarget, Fault::Stall);
    assert!(matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout));
}

async fn we_honour_the_ttl_of_libzmq() {
    let push = pinging_libzmq().await;
    push.set("HEARTBEAT_TTL", 300).await;
    assert_times_out(Pull::new(), push).await;
}

async fn a_silent_libzmq_is_dropped() {
    let pull = Pull::with_options(pinging().heartbeat_timeout(Duration::from_millis(300)));
    assert_times_out(pull, Libzmq::start().socket("PUSH").await).await;
}

async fn a_ping_may_come_between_frames() {
    let pull = Pull::new();
    let mut push = Wire::connect(pull.bind(ANY_PORT).await.unwrap()).await.handshake("PUSH").await;
    push.write(&[wire::frame(MORE, b"before"), wire::command("PING", b"\0\0context")].concat())
        .await;
    assert_eq!(push.read_frame().await, Frame::command("PONG", b"context"));
    push.write(&wire::frame(0, b"after")).await;
    assert_eq!(recv(&pull).await, frames(["before", "after"]));
}

async fn a_long_ttl_is_cut_to_what_libzmq_can_count() {
    let pull = Pull::with_options(pinging().heartbeat_ttl(HOUR));
    let mut push = Wire::connect(pull.bind(ANY_PORT).await.unwrap()).await.handshake("PUSH").await;
    assert_eq!(push.read_frame().await.data_of("PING").unwrap()[..2], 655_u16.to_be_bytes());
}

async fn a_zmtp_3_0_peer_is_never_pinged() {
    let push = Push::with_options(pinging());
    let endpoint = push.bind(ANY_PORT).await.unwrap();
    let mut old = Wire::connect(&endpoint).await.handshake_with([3, 0], &wire::ready("PULL")).await;
    // A newer peer's pings show that several intervals have passed.
    let mut new = Wire::connect(&endpoint).await.handshake("PULL").await;
    for _ in 0..5 {
        assert!(new.read_frame().await.data_of("PING").is_some());
        new.write(&wire::command("PONG", b"")).await;
    }
    for _ in 0..2 {
        push.send("data").await.unwrap();
    }
    assert_eq!(old.recv().await, frames(["data"]));
}
