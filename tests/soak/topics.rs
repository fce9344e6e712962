//! The memory that a publisher spends on one peer with very many topics.

use zestmq::Pub;
use zestmq_tests::crowd::{subscriptions, topic};
use zestmq_tests::until;
use zestmq_tests::wire::Wire;

use crate::usage::Usage;

const MOST_PER_TOPIC: usize = 400;
const HEAP_SLACK: usize = 64 * 1024;

/// Panics if the memory is out of proportion, or stays after the peer has left.
pub async fn run(count: usize) {
    let requests = subscriptions(count);
    let publisher = Pub::new();
    let endpoint = publisher.bind("tcp://127.0.0.1:0").await.unwrap();
    let start = Usage::now().await;

    let mut peer = Wire::connect(endpoint).await.handshake("SUB").await;
    peer.write(&requests).await;
    publisher.wait_for_subscribers(topic(count - 1), 1).await.unwrap();
    assert_eq!(publisher.topic_count(), count);
    let each = (Usage::now().await.heap - start.heap) / count;
    println!("{each} bytes of heap each");
    assert!(each < MOST_PER_TOPIC);

    drop(peer);
    until(|| publisher.topic_count() == 0).await;
    start.regained(HEAP_SLACK).await;
}
