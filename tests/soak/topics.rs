//! What a publisher spends on one peer with very many topics.

use std::time::Instant;

use zestmq::Pub;
use zestmq_tests::until;
use zestmq_tests::wire::{Wire, command};

use crate::usage::Usage;

const MOST_PER_TOPIC: usize = 400;
const HEAP_SLACK: usize = 64 * 1024;

/// Panics if the memory is out of proportion, or stays after the peer has left.
pub async fn run(count: usize) {
    let topic = |number: usize| format!("topic.{number:07}");
    let requests: Vec<u8> =
        (0..count).flat_map(|number| command("SUBSCRIBE", topic(number).as_bytes())).collect();
    let publisher = Pub::new();
    let endpoint = publisher.bind("tcp://127.0.0.1:0").await.unwrap();
    let start = Usage::now().await;

    let mut peer = Wire::connect(endpoint).await.handshake("SUB").await;
    let subscribing = Instant::now();
    peer.write(&requests).await;
    publisher.wait_for_subscribers(topic(count - 1), 1).await.unwrap();
    println!("{count} topics subscribed to in {:.1?}", subscribing.elapsed());
    assert_eq!(publisher.topic_count(), count);
    let each = (Usage::now().await.heap - start.heap) / count;
    println!("{each} bytes of heap each");
    assert!(each < MOST_PER_TOPIC);

    let leaving = Instant::now();
    drop(peer);
    until(|| publisher.topic_count() == 0).await;
    println!("all removed in {:.0?}", leaving.elapsed());
    start.regained(HEAP_SLACK).await;
}
