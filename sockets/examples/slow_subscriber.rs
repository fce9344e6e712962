//! A fast publisher meets a slow subscriber, under each of the three things it can do about that.
//!
//!     cargo run --example slow_subscriber

use std::error::Error;
use std::time::Duration;

use zestmq::{Options, Pub, Sub};

const MESSAGES: u64 = 2000;
const HWM: usize = 100;
const PAYLOAD: &[u8] = &[0; 4096];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Policy {
    /// The subscriber misses what does not fit in its queue.
    Drop,
    /// The publisher slows to the subscriber's pace.
    Nodrop,
    /// The subscriber skips to the newest message.
    Conflate,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("policy      sent  delivered  dropped  peak queue");
    for policy in [Policy::Drop, Policy::Nodrop, Policy::Conflate] {
        run(policy).await?;
    }
    Ok(())
}

async fn run(policy: Policy) -> Result<(), Box<dyn Error>> {
    // Left to itself, the kernel would buffer much of so short a run.
    let options = Options::default().send_buffer(64 * 1024).recv_buffer(64 * 1024);
    let publisher = Pub::with_options(options.clone().send_hwm(HWM));
    publisher.set_nodrop(policy == Policy::Nodrop);
    publisher.set_conflate(policy == Policy::Conflate);

    let subscriber = Sub::with_options(options.recv_hwm(HWM));
    subscriber.set_conflate(policy == Policy::Conflate);
    subscriber.subscribe("")?;
    subscriber.connect(publisher.bind("tcp://127.0.0.1:0").await?)?;
    publisher.wait_for_subscribers("", 1).await?;

    let (peak, delivered) = tokio::try_join!(publish_fast(&publisher), read_slowly(&subscriber))?;

    let stats = publisher.stats();
    let sent = stats.accepted().messages();
    // A conflating subscriber replaces messages too, after the publisher has written them.
    let dropped = stats.dropped().messages() + subscriber.stats().discarded().messages();
    assert_eq!(sent, delivered + dropped, "every message is accounted for");
    println!("{:<10}{sent:>6}{delivered:>11}{dropped:>9}{peak:>12}", format!("{policy:?}"));
    Ok(())
}

/// Returns the length of the publisher's queue at its longest.
async fn publish_fast(publisher: &Pub) -> Result<u64, Box<dyn Error>> {
    let mut peak = 0;
    for _ in 1..MESSAGES {
        publisher.publish("tick", PAYLOAD).await?;
        peak = peak.max(publisher.stats().queued().messages());
    }
    // An empty queue has room, so the last message cannot be dropped.
    publisher.flush().await?;
    publisher.publish("last", PAYLOAD).await?;
    Ok(peak)
}

/// Returns how many messages it read.
async fn read_slowly(subscriber: &Sub) -> Result<u64, Box<dyn Error>> {
    let mut delivered = 1;
    while &subscriber.recv().await?[0] != b"last" {
        delivered += 1;
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(delivered)
}
