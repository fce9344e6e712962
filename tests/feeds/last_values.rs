//! The last-value cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use zestmq::{Approval, Options, Pub, XPub};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::hwm;
use zestmq_tests::sockets::{bound, subscriber};
use zestmq_tests::traffic::{parts, show, waiting};
use zestmq_tests::{KIB, MIB, Place, both_flavours, number};

both_flavours!(
    there_is_no_cache_unless_asked_for,
    a_new_subscriber_gets_the_newest_of_each_matching_topic,
    an_overlapping_subscription_repeats_nothing,
    the_longest_unchanged_topic_is_forgotten_first,
    a_value_too_large_to_keep_leaves_no_stale_one,
    live_messages_follow_with_no_gap,
    last_values_do_not_crowd_out_live_messages,
    resubscribing_cannot_grow_a_full_queue,
    manual_approval_releases_last_values,
);

async fn caching(place: &Place, options: Options, messages: &[&str]) -> Pub {
    let publisher: Pub = bound(place, options).await;
    publisher.set_last_value_cache(MIB);
    for text in messages {
        publisher.send(parts(text)).await.unwrap();
    }
    publisher
}

fn last_values(place: &Place) -> Vec<String> {
    waiting(&subscriber(place, Options::default(), ""))
}

async fn there_is_no_cache_unless_asked_for() {
    let place = Place::inproc();
    let publisher: Pub = bound(&place, Options::default()).await;
    publisher.publish("a", "1").await.unwrap();
    assert_eq!(last_values(&place), [""; 0]);
}

async fn a_new_subscriber_gets_the_newest_of_each_matching_topic() {
    let place = Place::tcp();
    let published = ["eu.a|1", "eu.b|1|whole", "us|1", "e|1", "eu.a|2"];
    let publisher = caching(&place, Options::default(), &published).await;
    let theirs = Libzmq::start().socket("SUB").await;
    theirs.set("SUBSCRIBE", "eu").await;
    theirs.connect(&place).await;
    publisher.wait_for_subscribers("eu", 1).await.unwrap();
    publisher.publish("eu.b", "live").await.unwrap();
    let received: Vec<_> = theirs.recv_many(3).await.into_iter().map(show).collect();
    assert_eq!(received, ["eu.b|1|whole", "eu.a|2", "eu.b|live"]);
}

async fn an_overlapping_subscription_repeats_nothing() {
    let place = Place::inproc();
    let _publisher = caching(&place, Options::default(), &["a|1", "ab|1", "abc|1", "b|1"]).await;
    let early = subscriber(&place, Options::default(), "ab");
    assert_eq!(waiting(&early), ["ab|1", "abc|1"]);
    for topic in ["ab", "abc", ""] {
        early.subscribe(topic).unwrap();
    }
    assert_eq!(waiting(&early), ["a|1", "b|1"]);
    assert_eq!(last_values(&place).len(), 4);
    assert_eq!(waiting(&early), [""; 0], "a replay is for the newcomer alone");
}

async fn the_longest_unchanged_topic_is_forgotten_first() {
    let place = Place::inproc();
    let publisher = caching(&place, Options::default(), &[]).await;
    let topics = || Vec::from_iter(last_values(&place).iter().map(|text| text[..1].to_owned()));
    publisher.set_last_value_cache(35 * KIB);
    for topic in ["a", "b", "c", "a", "d"] {
        publisher.publish(topic, vec![b'.'; 10 * KIB]).await.unwrap();
    }
    assert_eq!(topics(), ["c", "a", "d"]);
    publisher.set_last_value_cache(15 * KIB);
    assert_eq!(topics(), ["d"]);
}

async fn a_value_too_large_to_keep_leaves_no_stale_one() {
    let place = Place::inproc();
    let publisher = caching(&place, Options::default(), &["a|stale", "b|1"]).await;
    publisher.publish("a", vec![0; MIB]).await.unwrap();
    assert_eq!(last_values(&place), ["b|1"]);
}

async fn live_messages_follow_with_no_gap() {
    const TOPICS: [&str; 3] = ["a", "b", "c"];
    for place in Place::all() {
        let publisher = caching(&place, hwm(20), &["a|0", "b|1", "c|2"]).await;
        publisher.set_nodrop(true);
        let is_done = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&is_done);
        let publishing = tokio::spawn(async move {
            for number in (3..).take_while(|_| !stop.load(Ordering::Relaxed)) {
                publisher.publish(TOPICS[number % 3], number.to_string()).await.unwrap();
                tokio::task::yield_now().await;
            }
        });
        for _ in 0..30 {
            let joiner = subscriber(&place, hwm(20), "");
            let mut numbers = Vec::new();
            for _ in 0..30 {
                numbers.push(number(&joiner.recv().await.unwrap()[1]));
            }
            assert_eq!(numbers, Vec::from_iter(numbers[0]..numbers[0] + 30));
        }
        is_done.store(true, Ordering::Relaxed);
        publishing.await.unwrap();
    }
}

async fn last_values_do_not_crowd_out_live_messages() {
    let place = Place::inproc();
    let publisher = caching(&place, hwm(10), &[]).await;
    for topic in 0..100 {
        publisher.publish(topic.to_string(), "old").await.unwrap();
    }
    let joiner = subscriber(&place, hwm(10), "");
    let publish = |topic: usize| publisher.try_send((topic.to_string(), "new")).unwrap().taken();
    assert_eq!((0..15).map(publish).collect::<Vec<_>>(), [&[1; 10][..], &[0; 5]].concat());

    let messages = std::iter::from_fn(|| joiner.try_recv().ok());
    let view: HashMap<_, _> = messages.map(|it| (number(&it[0]), show([&it[1]]))).collect();
    assert_eq!(view.len(), 100);
    assert!((0..10).all(|topic| view[&topic] == "new"));
}

async fn resubscribing_cannot_grow_a_full_queue() {
    let place = Place::inproc();
    let publisher = caching(&place, hwm(2), &["a|1", "b|1", "c|1"]).await;
    let restless = subscriber(&place, hwm(1), "");
    for _ in 0..100 {
        restless.unsubscribe("").and(restless.subscribe("")).unwrap();
    }
    assert!(publisher.stats().queued().messages() < 2 + 3);
    assert_eq!(waiting(&restless).len(), 101 * 3, "each is served once there is room");
}

async fn manual_approval_releases_last_values() {
    let place = Place::inproc();
    let publisher: XPub = bound(&place, Options::default()).await;
    publisher.set_last_value_cache(MIB);
    publisher.set_approval(Approval::ManualLastValue);
    publisher.publish("open", "1").await.unwrap();
    publisher.publish("secret", "1").await.unwrap();

    let admit = async || {
        let asker = subscriber(&place, Options::default(), "");
        let peer = publisher.recv().await.unwrap().peer().unwrap();
        assert_eq!(waiting(&asker), [""; 0]);
        publisher.approve(peer, "open").unwrap();
        asker
    };
    let first = admit().await;
    publisher.publish("open", "for the first alone").await.unwrap();
    assert_eq!(waiting(&first), ["open|1", "open|for the first alone"]);
    assert_eq!(waiting(&admit().await), ["open|1"]);
}
