//! Messages that wait too long in a send queue.

use std::time::Duration;

use tokio::time::sleep;
use zestmq::rpc::{Client, Server};
use zestmq::{Cause, DropReason, Notice, Policy, Pull, Push, Req, RequestError, Stats};
use zestmq_tests::relay::{Direction, Fault, Relay};
use zestmq_tests::{both_flavours, payload, until};

use crate::*;

const BRIEF: Duration = Duration::from_millis(20);
const MINUTE: Duration = Duration::from_secs(60);

both_flavours!(
    expiry_makes_room_and_lets_a_close_end,
    what_a_failed_connection_hands_back_expires_too,
    a_request_or_a_call_that_expires_fails,
);

fn expired(stats: &Stats) -> u64 {
    assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued());
    stats.dropped_for(DropReason::Expired).messages()
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_returns_gets_only_what_is_fresh() {
    let (push, place) =
        (Push::with_options(Options::default().send_expiry(10 * MINUTE)), Place::inproc());
    push.connect(&place).unwrap();
    for minute in 0..25 {
        push.send(minute.to_string()).await.unwrap();
        sleep(MINUTE).await;
    }
    sleep(MINUTE / 2).await;
    assert_eq!((expired(&push.stats()), push.stats().queued().messages()), (16, 9));
    let pull = Pull::new();
    pull.bind(&place).await.unwrap();
    for minute in 16..25 {
        assert_eq!(number(&pull.recv().await.unwrap()[0]), minute);
    }
    sleep(60 * MINUTE).await;
    assert_eq!(expired(&push.stats()), 16);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_is_told_and_what_is_kept_expires_too() {
    let (publisher, place) = (Pub::with_options(tight().send_expiry(MINUTE)), Place::inproc());
    publisher.set_policy(Policy::LatestPerTopic);
    publisher.bind(&place).await.unwrap();
    let sub = subscriber(&publisher, &place, tight()).await;
    sub.set_notices(true);
    publish(&publisher, 50, 50).await;
    sleep(2 * MINUTE).await;
    publisher.send(update(0, 50)).await.unwrap();
    let messages = Vec::from_iter(std::iter::from_fn(|| sub.try_recv().ok()));
    let [.., notice, fresh] = &messages[..] else { panic!("{messages:?}") };
    let notice = notice.notice();
    assert!(matches!(notice, Some(Notice::Missed { count: 40, reason: DropReason::Expired, .. })));
    assert_eq!((messages.len(), number(&fresh[1]), expired(&publisher.stats())), (12, 50, 40));
}

async fn expiry_makes_room_and_lets_a_close_end() {
    let (push, place) = (Push::with_options(tight().send_expiry(BRIEF).linger(None)), Place::tcp());
    push.connect(&place).unwrap();
    for _ in 0..25 {
        push.send("stale").await.unwrap();
    }
    assert_eq!(expired(push.close().await.stats()), 25);
}

async fn what_a_failed_connection_hands_back_expires_too() {
    let (push, pull) = (Push::with_options(tight().send_hwm(0).send_expiry(BRIEF)), Pull::new());
    let relay = Relay::to(pull.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    push.connect(relay.endpoint()).unwrap();
    push.wait_for_peers(1).await.unwrap();
    relay.set(Direction::ToTarget, Fault::Stall);
    // Until the writer is left holding some, which nothing can expire.
    while push.stats().queued().messages() == 0 {
        (0..1000).for_each(|_| push.try_send(payload(1000)).unwrap());
        until(|| push.stats().queued().bytes() <= 64 << 10).await;
        sleep(BRIEF).await;
    }
    push.disconnect_peer(push.peers()[0].id());
    until(|| push.stats().queued().messages() == 0).await;
    assert!(
        expired(&push.stats()) > 0
            && push.stats().dropped_for(DropReason::Disconnect).messages() <= 1
    );
}

async fn a_request_or_a_call_that_expires_fails() {
    let (req, place) = (Req::with_options(Options::default().send_expiry(BRIEF)), Place::tcp());
    req.connect(&place).unwrap();
    assert_eq!(req.request("nobody is there").await, Err(RequestError::Expired));

    let options = Options::default().send_expiry(Duration::ZERO);
    let (client, server) = (Client::with_options(options), Server::new());
    client.connect(server.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    assert!(matches!(client.call("x").await.unwrap_err().cause(), Some(Cause::Expired)));
}
