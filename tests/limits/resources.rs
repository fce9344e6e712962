//! Descriptors that run out, and topics that are very long or deeply nested. The soak covers
//! connections that come and go, and a million topics.

use std::fs::File;
use std::iter;

use rustix::io::Errno;
use zestmq::{Cause, EventKind, Options, Pub, Pull, Push, Sub};
use zestmq_tests::events::next_failure;
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{Wire, command, message};
use zestmq_tests::{Flavour, KIB, MIB, both_flavours, frames, isolated, millis, payload};

use crate::peak_heap;
use crate::usage::Usage;

both_flavours!(
    accepting_backs_off_while_descriptors_are_out,
    dialling_goes_on_when_descriptors_return,
);

fn take_every_descriptor() -> Vec<File> {
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

fn is_out_of_descriptors(cause: &Cause) -> bool {
    matches!(cause, Cause::Io(error) if Errno::from_io_error(error) == Some(Errno::MFILE))
}

async fn accepting_backs_off_while_descriptors_are_out() {
    if !isolated("ulimit -n 64") {
        return;
    }
    let (pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
    let mut earlier = Wire::connect(&endpoint).await.handshake("PUSH").await;
    let mut hoard = take_every_descriptor();
    // The newcomer's own end needs one.
    hoard.pop();
    let start = std::time::Instant::now();
    let later = Wire::connect(&endpoint).await;
    for _ in 0..3 {
        let (cause, event) = next_failure(&mut events).await;
        assert!(
            matches!(event.kind(), EventKind::AcceptFailed(_)) && is_out_of_descriptors(&cause)
        );
    }
    assert!(start.elapsed() >= millis(100), "accepting spins");
    earlier.write(&message(["still served"])).await;
    assert_eq!(pull.recv().await.unwrap(), "still served".into());

    drop(hoard);
    later.handshake("PUSH").await.write(&message(["accepted"])).await;
    assert_eq!(pull.recv().await.unwrap(), "accepted".into());
}

async fn dialling_goes_on_when_descriptors_return() {
    if !isolated("ulimit -n 64") {
        return;
    }
    let (pull, endpoint, _): (Pull, _, _) = listening(Options::default()).await;
    let hoard = take_every_descriptor();
    let push = Push::new();
    let mut events = push.events();
    push.connect(&endpoint).unwrap();
    push.send("patient").await.unwrap();
    assert!(is_out_of_descriptors(&next_failure(&mut events).await.0));
    drop(hoard);
    assert_eq!(pull.recv().await.unwrap(), "patient".into());
}

/// zestmq keeps 32 MiB of spare buffers for frames over 4 MiB. These take the place of any others.
fn fill_large_pool() {
    drop([(); 2].map(|()| Push::new().loan(16 * MIB)));
}

/// A peer subscribes to `topics`, gets a message on the last, and leaves. That may take `most`
/// bytes meanwhile, and none afterwards. It runs on one thread with a stack of 2 MiB.
fn check_topics(topics: impl Iterator<Item = Vec<u8>> + Clone + Send + 'static, most: usize) {
    if !isolated("") {
        return;
    }
    Flavour::CurrentThread.run(move || async move {
        let last = topics.clone().last().unwrap();
        let requests: Vec<u8> = topics.flat_map(|topic| command("SUBSCRIBE", &topic)).collect();
        let (publisher, endpoint, _): (Pub, _, _) = listening(Options::default()).await;
        fill_large_pool();
        let start = Usage::now().await;
        let peak = peak_heap(async {
            let mut peer = Wire::connect(&endpoint).await.handshake("SUB").await;
            peer.write(&requests).await;
            peer.write(&command("SUBSCRIBE", b"\xFFend")).await;
            publisher.wait_for_subscribers(b"\xFFend", 1).await.unwrap();
            assert_eq!(publisher.send(&last).await.unwrap().taken(), 1);
            assert!(peer.recv().await == frames([&last]));
        });
        let peak = peak.await;
        assert!(peak < most, "{peak} bytes");
        fill_large_pool();
        start.regained(64 * KIB).await;
        assert_eq!(publisher.topic_count(), 0);
    });
}

#[test]
fn a_very_long_topic_costs_in_proportion() {
    check_topics(iter::once(payload(4 * MIB)), 10 * 4 * MIB);
}

#[test]
fn deeply_nested_topics_cost_in_proportion() {
    check_topics((1..2000).map(|length| vec![b'a'; length]), 6 * MIB);
}

#[test]
fn a_subscriber_takes_a_very_long_topic_too() {
    Flavour::CurrentThread.run(|| async {
        let topic = payload(4 * MIB);
        let (publisher, endpoint, _): (Pub, _, _) = listening(Options::default()).await;
        let sub = Sub::new();
        sub.subscribe(&topic).unwrap();
        sub.connect(&endpoint).unwrap();
        publisher.wait_for_subscribers(&topic, 1).await.unwrap();
        publisher.send(&topic).await.unwrap();
        assert!(sub.recv().await.unwrap()[0] == topic);
    });
}
