//! How long a publisher takes to add the topics of one peer, and to remove them.

use std::time::Instant;

use zestmq::Pub;
use zestmq_tests::crowd::{subscriptions, topic};
use zestmq_tests::wire::Wire;
use zestmq_tests::{ANY_PORT, until};

pub async fn run(count: usize) {
    let (publisher, requests) = (Pub::new(), subscriptions(count));
    let mut peer =
        Wire::connect(publisher.bind(ANY_PORT).await.unwrap()).await.handshake("SUB").await;
    let subscribing = Instant::now();
    peer.write(&requests).await;
    publisher.wait_for_subscribers(topic(count - 1), 1).await.unwrap();
    let (added, leaving) = (subscribing.elapsed(), Instant::now());
    drop(peer);
    until(|| publisher.topic_count() == 0).await;
    println!("\n{count} topics: added in {added:.1?}, removed in {:.0?}", leaving.elapsed());
}
