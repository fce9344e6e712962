//! Snapshots, refreshing, forgetting and evicting.

use zestmq::{Approval, Notice, Proxy, XPub, XSub};
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{both_flavours, until};

use crate::*;

both_flavours!(
    a_snapshot_ends_with_a_notice_and_can_be_asked_for_again,
    a_refresh_shows_nothing_that_was_not_approved,
    behind_a_proxy_the_proxys_cache_answers,
    a_topic_whose_update_is_dropped_during_a_snapshot_still_comes,
    evictions_are_counted,
    snapshots_skip_exactly_what_is_not_wanted,
    a_notice_never_takes_the_place_of_a_value,
    a_peer_that_asks_and_never_reads_is_made_to_wait,
);

/// The topics that come before the end of this prefix's snapshot.
async fn snapshot(sub: &Sub, prefix: &str) -> Vec<String> {
    let mut topics = Vec::new();
    loop {
        let message = sub.recv().await.unwrap();
        if let Some(notice) = message.notice() {
            assert_eq!(notice, Notice::SnapshotEnd(prefix.as_bytes()));
            return topics;
        }
        topics.push(String::from_utf8(message[0].to_vec()).unwrap());
    }
}

fn listener(place: &Place, prefix: &str) -> Sub {
    let sub = Sub::new();
    sub.set_notices(true);
    sub.subscribe(prefix).unwrap();
    sub.connect(place).unwrap();
    sub
}

async fn a_snapshot_ends_with_a_notice_and_can_be_asked_for_again() {
    for place in Place::all() {
        let publisher = Pub::with_options(tight());
        publisher.set_last_value_cache(1 << 20);
        publisher.bind(&place).await.unwrap();
        publish(&publisher, 12, 12).await;
        publisher.publish("other", "x").await.unwrap();
        let sub = listener(&place, "t.");
        assert_eq!(snapshot(&sub, "t.").await.len(), 12);
        sub.subscribe("t.1").unwrap();
        assert!(snapshot(&sub, "t.1").await.is_empty());
        assert_eq!(sub.refresh("t.1"), 1);
        assert_eq!(snapshot(&sub, "t.1").await, ["t.1", "t.10", "t.11"]);
        assert!(publisher.forget("t.1") && !publisher.forget("t."));
        sub.refresh("");
        assert_eq!(snapshot(&sub, "").await.len(), 11);
        publisher.set_last_value_cache(0);
        sub.refresh("t.");
        assert!(snapshot(&sub, "t.").await.is_empty());
        assert_eq!(publisher.cache_stats(), Default::default());
    }
}

async fn a_refresh_shows_nothing_that_was_not_approved() {
    let (publisher, place) = (XPub::new(), Place::tcp());
    publisher.set_approval(Approval::Manual);
    publisher.set_last_value_cache(1 << 20);
    publisher.bind(&place).await.unwrap();
    for topic in ["open", "secret"] {
        publisher.send(topic).await.unwrap();
    }
    let sub = listener(&place, "");
    publisher.approve(publisher.recv().await.unwrap().peer().unwrap(), "open").unwrap();
    assert_eq!(snapshot(&sub, "open").await, ["open"]);
    sub.refresh("");
    assert_eq!(snapshot(&sub, "").await, ["open"]);
    assert!(publisher.try_recv().is_err());
}

async fn behind_a_proxy_the_proxys_cache_answers() {
    let (publisher, front, back, place) = (Pub::new(), XSub::new(), XPub::new(), Place::tcp());
    publisher.set_last_value_cache(1 << 20);
    back.set_last_value_cache(1 << 20);
    publish(&publisher, 3, 3).await;
    front.set_notices(true);
    front.subscribe("").unwrap();
    front.connect(publisher.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    back.bind(&place).await.unwrap();
    let proxy = Proxy::new(&front, &back);
    tokio::spawn(async move { proxy.run().await });
    until(|| front.stats().received().messages() == 3 && back.cache_stats().topics() >= 3).await;
    let sub = listener(&place, "");
    assert_eq!(snapshot(&sub, "").await, ["t.0", "t.1", "t.2"]);
}

async fn a_topic_whose_update_is_dropped_during_a_snapshot_still_comes() {
    let (publisher, place) = (Pub::with_options(tight()), Place::inproc());
    publisher.set_last_value_cache(64 << 20);
    publisher.bind(&place).await.unwrap();
    let mut view = publish(&publisher, 2000, 2000).await;
    let sub = subscriber(&publisher, &place, tight()).await;
    for update in (1900..2000).map(|topic| update(topic, 5000)) {
        view.apply(&update[0], &update[1]);
        publisher.send(update).await.unwrap();
    }
    assert!(publisher.stats().dropped().messages() > 0);
    view.reached_by(&sub).await;
}

async fn evictions_are_counted() {
    let publisher = Pub::new();
    publisher.set_last_value_cache(1 << 20);
    for topic in 0..10_000 {
        publisher.publish(format!("t.{topic:06}"), [0; 64]).await.unwrap();
    }
    publisher.publish("huge", vec![0; 2 << 20]).await.unwrap();
    let stats = publisher.cache_stats();
    assert_eq!(stats.topics() as u64 + stats.evicted(), 10_001);
    assert!(
        stats.bytes() <= 1 << 20 && (300..=400).contains(&(stats.bytes() / stats.topics())),
        "{stats:?}"
    );
}

async fn a_peer_that_asks_and_never_reads_is_made_to_wait() {
    const COUNT: usize = 5000;
    let publisher = Pub::with_options(tight().recv_hwm(0));
    let ready = wire::properties(&[("Socket-Type", b"SUB"), ("X-Zestmq-Feed", b"1")]);
    let peer = Wire::connect(publisher.bind("ipc://*").await.unwrap()).await;
    let mut peer = peer.handshake_with([3, 1], &wire::command("READY", &ready)).await;
    peer.write(&wire::command("FEED-REFRESH", &[7; 200]).repeat(COUNT)).await;
    until(|| publisher.stats().received().messages() == COUNT as u64).await;
    assert!(publisher.stats().unread().messages() > COUNT as u64 / 2);
    for _ in 0..COUNT {
        assert_eq!(peer.read_frame().await, wire::Frame::command("FEED-END", &[7; 200]));
    }
}

async fn snapshots_skip_exactly_what_is_not_wanted() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = |most| {
        Vec::from_iter((0..random.usize(..=most)).map(|_| [0, 1, 254, 255][random.usize(..4)]))
    };
    for invert in [false, true].repeat(30) {
        let (publisher, sub, place) = (Pub::new(), XSub::new(), Place::inproc());
        publisher.set_last_value_cache(1 << 20);
        publisher.set_invert_matching(invert);
        publisher.bind(&place).await.unwrap();
        let topics = std::collections::BTreeSet::<Vec<u8>>::from_iter((0..80).map(|_| word(4)));
        topics.iter().for_each(|topic| _ = publisher.try_send(&topic[..]).unwrap());
        sub.set_notices(true);
        sub.connect(&place).unwrap();
        let expect = async |is_wanted: &(dyn Fn(&[u8]) -> bool + Sync)| {
            for topic in topics.iter().filter(|topic| is_wanted(topic)) {
                assert_eq!(sub.recv().await.unwrap()[0], topic[..]);
            }
            assert!(sub.recv().await.unwrap().notice().is_some());
        };
        let mut own: Vec<Vec<u8>> = Vec::new();
        let has = |own: &[Vec<u8>], topic: &[u8]| own.iter().any(|it| topic.starts_with(it));
        for _ in 0..6 {
            let (new, prefix) = (word(3), word(1));
            sub.subscribe(&new).unwrap();
            expect(&|topic| !invert && topic.starts_with(&new) && !has(&own, topic)).await;
            own.push(new);
            sub.refresh(&prefix);
            expect(&|topic| topic.starts_with(&prefix) && has(&own, topic) != invert).await;
        }
        assert_eq!(sub.refresh([0; 5000]), 0);
    }
}

async fn a_notice_never_takes_the_place_of_a_value() {
    for (place, conflates) in [(Place::tcp(), true), (Place::inproc(), true), (Place::tcp(), false)]
    {
        let (publisher, sub) = (Pub::new(), Sub::new());
        publisher.set_last_value_cache(1 << 20);
        publisher.bind(&place).await.unwrap();
        publisher.publish("t", "value").await.unwrap();
        sub.set_conflate(conflates);
        sub.set_notices(true);
        sub.subscribe("t").unwrap();
        sub.connect(&place).unwrap();
        publisher.wait_for_subscribers("t", 1).await.unwrap();
        _ = publisher.close().await;
        until(|| sub.stats().unread().messages() > 0 && !sub.peers()[0].is_connected()).await;
        sub.set_notices(conflates);
        assert_eq!(&sub.try_recv().unwrap()[1], b"value");
        assert!(sub.try_recv().is_err());
    }
}
