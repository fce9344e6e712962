//! The newest message of each topic, kept by the publisher or by the subscriber.

use std::time::Duration;

use zestmq::{DiscardReason, DropReason, Message, Policy, SendError};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{both_flavours, payload, until};

use crate::*;

both_flavours!(
    a_stalled_subscriber_ends_with_every_last_value,
    so_does_one_of_libzmq,
    a_subscriber_keeps_the_latest_of_any_publisher,
    no_unread_message_is_stale_whatever_the_hwm,
    a_bound_subscriber_keeps_one_message_of_each_topic_across_connections,
    a_message_that_is_replaced_keeps_no_other_from_expiring,
    closing_delivers_what_is_kept,
    one_publisher_serves_a_recorder_and_a_dashboard,
    a_busy_topic_starves_no_other,
    what_the_publisher_keeps_is_bounded,
    reading_goes_on_after_an_overflow,
    what_the_subscriber_keeps_is_bounded_and_nothing_is_lost_past_that,
);

async fn a_stalled_subscriber_ends_with_every_last_value() {
    for place in Place::all() {
        let (publisher, sub) = feed(&place).await;
        publisher.set_policy(Policy::LatestPerTopic);
        let view = publish(&publisher, 300, 3000).await;
        let (read, flushed) = tokio::join!(view.reached_by(&sub), publisher.flush());
        flushed.unwrap();
        let stats = publisher.stats();
        let replaced = stats.dropped_for(DropReason::Conflated).messages();
        assert!(replaced > 2000 && stats.dropped().messages() == replaced);
        assert_eq!((read + replaced, stats.accepted().messages()), (3000, 3000));
        assert_eq!(stats.accepted(), stats.sent() + stats.dropped());
        assert_eq!(sub.stats().missed_for(DropReason::Conflated), replaced);
    }
}

async fn so_does_one_of_libzmq() {
    let (publisher, sub) = (Pub::with_options(tight()), Libzmq::start().socket("SUB").await);
    publisher.set_policy(Policy::LatestPerTopic);
    sub.set("RCVHWM", 10).await;
    sub.set("RCVBUF", 4096).await;
    sub.set("SUBSCRIBE", "t.").await;
    sub.connect(publisher.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    publisher.wait_for_subscribers("t.", 1).await.unwrap();
    let (view, mut seen) = (publish(&publisher, 5000, 50_000).await, View::default());
    let stats = publisher.stats();
    for message in sub.recv_many((stats.sent() + stats.queued()).messages() as usize).await {
        seen.apply(&message[0], &message[1]);
    }
    assert!(seen == view && stats.dropped().messages() > 40_000);
}

async fn a_subscriber_keeps_the_latest_of_any_publisher() {
    let (publisher, sub) = (Libzmq::start().socket("XPUB").await, Sub::with_options(tight()));
    publisher.set("XPUB_NODROP", 1).await;
    sub.set_latest_per_topic(true);
    sub.subscribe("").unwrap();
    sub.connect(publisher.bind("tcp://127.0.0.1:0").await).unwrap();
    publisher.recv().await;
    let updates = Vec::from_iter((0..3000).map(|version| update(version % 300, version).to_vec()));
    let mut view = View::default();
    updates.iter().for_each(|update| view.apply(&update[0], &update[1]));
    publisher.send_all(updates).await;
    until(|| sub.stats().received().messages() == 3000).await;
    let (stats, replaced) = (sub.stats(), sub.stats().discarded_for(DiscardReason::Conflated));
    assert_eq!(stats.received(), stats.unread() + replaced);
    assert!(replaced.messages() > 2000);
    // What is kept outlives its connection.
    drop(publisher);
    until(|| !sub.peers()[0].is_connected()).await;
    assert_eq!(view.reached_by(&sub).await, stats.unread().messages());
}

async fn no_unread_message_is_stale_whatever_the_hwm() {
    for place in Place::all() {
        let publisher = Pub::new();
        publisher.bind(&place).await.unwrap();
        let sub = subscriber(&publisher, &place, Options::default()).await;
        sub.set_latest_per_topic(true);
        let view = publish(&publisher, 10, 500).await;
        until(|| sub.stats().received().messages() == 500).await;
        assert_eq!(view.reached_by(&sub).await, 10);
    }
}

async fn a_bound_subscriber_keeps_one_message_of_each_topic_across_connections() {
    let sub = Sub::new();
    sub.set_latest_per_topic(true);
    sub.subscribe("").unwrap();
    let (endpoint, mut view) = (sub.bind("tcp://127.0.0.1:0").await.unwrap(), View::default());
    for round in 0..20 {
        let publisher = Pub::new();
        publisher.connect(&endpoint).unwrap();
        publisher.wait_for_subscribers("", 1).await.unwrap();
        for update in (0..200).map(|topic| update(topic, round)) {
            view.apply(&update[0], &update[1]);
            publisher.send(update).await.unwrap();
        }
        assert_eq!(publisher.close().await.unsent(), 0);
        until(|| sub.peers().is_empty()).await;
        assert_eq!(sub.stats().unread().messages(), 200);
    }
    assert_eq!(view.reached_by(&sub).await, 200);
}

async fn a_message_that_is_replaced_keeps_no_other_from_expiring() {
    let (publisher, place) =
        (Pub::with_options(tight().send_expiry(Duration::from_millis(50))), Place::inproc());
    publisher.set_policy(Policy::LatestPerTopic);
    publisher.bind(&place).await.unwrap();
    let _stalled = subscriber(&publisher, &place, tight()).await;
    for _ in 0..30 {
        publisher.send(update(0, 0)).await.unwrap();
    }
    publish(&publisher, 500, 500).await;
    while publisher.stats().queued().messages() > 11 {
        publisher.send(update(0, 1)).await.unwrap();
        tokio::task::yield_now().await;
    }
    assert!(publisher.stats().dropped_for(DropReason::Expired).messages() >= 489);
}

async fn closing_delivers_what_is_kept() {
    for place in Place::all() {
        let (publisher, sub) = feed(&place).await;
        publisher.set_policy(Policy::LatestPerTopic);
        let view = publish(&publisher, 300, 1000).await;
        assert_eq!(tokio::join!(publisher.close(), view.reached_by(&sub)).0.unsent(), 0);
    }
}

async fn one_publisher_serves_a_recorder_and_a_dashboard() {
    let place = Place::inproc();
    let (publisher, dashboard) = feed(&place).await;
    let dashboard_id = publisher.peers()[0].id();
    let (recorder, _lossy) = (
        subscriber(&publisher, &place, tight()).await,
        subscriber(&publisher, &place, tight()).await,
    );
    let (recorder_id, lossy_id) = (publisher.peers()[1].id(), publisher.peers()[2].id());
    assert!(publisher.set_peer_policy(dashboard_id, Policy::LatestPerTopic));
    assert!(publisher.set_peer_policy(recorder_id, Policy::Wait));
    let record = async {
        for version in 0..2000 {
            assert_eq!(number(&recorder.recv().await.unwrap()[1]), version);
        }
    };
    let (view, ()) = tokio::join!(publish(&publisher, 50, 2000), record);
    assert_eq!(view.reached_by(&dashboard).await, 20 + 50);
    assert_eq!(publisher.peer(lossy_id).unwrap().stats().dropped().messages(), 1980);

    (0..20).for_each(|_| _ = publisher.try_send("fills").unwrap());
    assert!(matches!(publisher.try_send("waits"), Err(SendError::Full(_))));
    let relax = async { publisher.set_peer_policy(recorder_id, None) };
    let (delivery, _) = tokio::join!(biased; publisher.send("waits"), relax);
    assert_eq!(delivery.map(|it| (it.taken(), it.missed())), Ok((1, 2)));
    drop(recorder);
    assert!(!publisher.set_peer_policy(recorder_id, Policy::Drop));
}

async fn a_busy_topic_starves_no_other() {
    let (publisher, sub) = feed(&Place::inproc()).await;
    publisher.set_policy(Policy::LatestPerTopic);
    let mut seen = View::default();
    for round in 0..200 {
        for topic in (0..40).chain([0; 5]) {
            publisher.try_send(update(topic, round)).unwrap();
        }
        let message = sub.try_recv().unwrap();
        seen.apply(&message[0], &message[1]);
    }
    assert!(seen.0.len() == 40 && seen.0.values().all(|&round| round > 100), "{seen:?}");
}

async fn what_the_publisher_keeps_is_bounded() {
    let (publisher, sub) = feed(&Place::inproc()).await;
    publisher.update_options(|options| options.send_hwm_bytes(100_000));
    publisher.set_policy(Policy::LatestPerTopic);
    publish(&publisher, 1000, 1000).await;
    let stats = publisher.stats();
    assert!(
        stats.queued().bytes() < 110_000 && stats.dropped_for(DropReason::Hwm).messages() > 800
    );
    assert_eq!(publisher.try_send(update(20, 5000)).unwrap().taken(), 1);
    assert_eq!(publisher.try_send(("t.20", payload(9000))).unwrap().missed(), 1);
    assert_eq!(number(&std::iter::from_fn(|| sub.try_recv().ok()).nth(20).unwrap()[1]), 5000);
}

/// However full its last messages leave the inbox.
async fn reading_goes_on_after_an_overflow() {
    let (publisher, sub) = feed(&Place::inproc()).await;
    sub.set_latest_per_topic(true);
    for (count, read) in (11..22).flat_map(|count| (0..count).map(move |read| (count, read))) {
        publish(&publisher, count, count).await;
        (0..read).for_each(|_| drop(sub.try_recv().unwrap()));
        publisher.send(update(99, 0)).await.unwrap();
        assert_eq!(read + std::iter::from_fn(|| sub.try_recv().ok()).count(), count + 1);
    }
}

async fn what_the_subscriber_keeps_is_bounded_and_nothing_is_lost_past_that() {
    for place in Place::all() {
        let (publisher, sub) = feed(&place).await;
        publisher.set_nodrop(true);
        sub.update_options(|options| options.recv_hwm_bytes(100_000));
        sub.set_latest_per_topic(true);
        let read = async {
            until(|| sub.stats().unread().messages() > 50).await;
            for version in 0..2000 {
                assert!(sub.stats().unread().bytes() < 150_000);
                assert_eq!(sub.recv().await.unwrap(), Message::from(update(version, version)));
            }
        };
        tokio::join!(publish(&publisher, 2000, 2000), read);
    }
}
