//! Publishing and subscribing, and subscribers that are slow or late and still right.

mod cache;
mod convergence;
mod expiry;
mod last_values;
mod latest;
mod notices;
mod publishing;
mod subscriptions;
mod xpub_options;

use std::collections::BTreeMap;

use zestmq::{Options, Pub, Sub};
use zestmq_tests::{Place, number};

/// With queues and buffers so small that a few hundred updates fill them.
fn tight() -> Options {
    Options::default().send_hwm(10).recv_hwm(10).send_buffer(4096).recv_buffer(4096)
}

async fn subscriber(publisher: &Pub, place: &Place, options: Options) -> Sub {
    let (sub, before) = (Sub::with_options(options), publisher.peers().len());
    sub.subscribe("").unwrap();
    sub.connect(place).unwrap();
    publisher.wait_for_subscribers("", before + 1).await.unwrap();
    sub
}

async fn feed(place: &Place) -> (Pub, Sub) {
    let publisher = Pub::with_options(tight());
    publisher.bind(place).await.unwrap();
    let sub = subscriber(&publisher, place, tight()).await;
    (publisher, sub)
}

fn update(topic: usize, version: usize) -> [Vec<u8>; 3] {
    [format!("t.{topic}").into(), version.to_string().into(), vec![0; 500]]
}

/// Publishes the versions 0 to `count`, over `topics` in turn. Returns how each ends.
async fn publish(publisher: &Pub, topics: usize, count: usize) -> View {
    let mut view = View::default();
    for version in 0..count {
        let update = update(version % topics, version);
        view.apply(&update[0], &update[1]);
        publisher.send(update).await.unwrap();
    }
    view
}

/// Each topic's version.
#[derive(Debug, Default, PartialEq, Eq)]
struct View(BTreeMap<Vec<u8>, usize>);

impl View {
    fn apply(&mut self, topic: &[u8], version: &[u8]) {
        let earlier = self.0.insert(topic.into(), number(version));
        assert!(earlier <= Some(number(version)), "{} went backwards", topic.escape_ascii());
    }

    /// Reads until it has seen all this. Returns how many messages that took.
    async fn reached_by(&self, sub: &Sub) -> u64 {
        let (mut seen, mut count) = (Self::default(), 0);
        while seen != *self {
            let message = sub.recv().await.unwrap();
            seen.apply(&message[0], &message[1]);
            count += 1;
        }
        count
    }
}
