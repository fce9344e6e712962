//! Jobs whose cost must grow no faster than their size. The peers are inproc, so no limit on
//! descriptors gets in the way.

use tokio::runtime::Builder;
use tokio::task::{JoinSet, spawn, yield_now};
use zestmq::{Dealer, Message, Pub, Pull, Push, Router, Sub};

pub const JOBS: [&str; 5] = ["connects", "workers", "subscribers", "waiters", "frames"];
const HUB: &str = "inproc://hub";

pub fn run(job: &str, size: u64) {
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        tokio::time::pause();
        match job {
            "connects" => connects(size).await,
            "workers" => workers(size).await,
            "subscribers" => subscribers(size).await,
            "waiters" => waiters(size).await,
            "frames" => frames(size),
            _ => panic!("there is no job {job}"),
        }
    });
}

/// One socket connects to many endpoints, and disconnects from each.
async fn connects(size: u64) {
    let (dealer, endpoints) = (Dealer::new(), (0..size).map(|number| format!("{HUB}{number}")));
    endpoints.clone().for_each(|endpoint| dealer.connect(endpoint).unwrap());
    for endpoint in endpoints {
        dealer.disconnect(endpoint).unwrap();
        yield_now().await;
    }
    _ = dealer.close().await;
}

/// Many peers wait for a name, get a message each, and leave one at a time.
async fn workers(size: u64) {
    let (hub, workers) = (Dealer::new(), Vec::from_iter((0..size).map(|_| Router::new())));
    workers.iter().for_each(|worker| worker.connect(HUB).unwrap());
    hub.bind(HUB).await.unwrap();
    workers.iter().for_each(|_| hub.try_send("job").unwrap());
    for worker in workers {
        worker.try_recv().unwrap();
        _ = worker.close().await;
    }
}

/// Many peers join one topic while the publisher waits for them, and leave one at a time.
async fn subscribers(size: u64) {
    let (publisher, mut subs) = (Pub::new(), Vec::new());
    publisher.bind(HUB).await.unwrap();
    let waiting = spawn(async move {
        publisher.wait_for_subscribers("topic", size as usize).await.unwrap();
        publisher
    });
    for _ in 0..size {
        let sub = Sub::new();
        sub.subscribe("topic").unwrap();
        sub.connect(HUB).unwrap();
        subs.push(sub);
        yield_now().await;
    }
    let _publisher = waiting.await.unwrap();
    for sub in subs {
        _ = sub.close().await;
    }
}

/// Many tasks wait to receive from one socket, and messages come one at a time.
async fn waiters(size: u64) {
    let (push, pull) = (Push::new(), Pull::new());
    push.connect(pull.bind(HUB).await.unwrap()).unwrap();
    let wait = |pull: Pull| async move { pull.recv().await.unwrap() };
    let mut tasks = JoinSet::from_iter((0..size).map(|_| wait(pull.clone())));
    while !tasks.is_empty() {
        yield_now().await;
        push.send("job").await.unwrap();
        tasks.join_next().await.unwrap().unwrap();
    }
}

fn frames(size: u64) {
    let mut message = Message::new();
    (0..size).for_each(|_| message.push_front("frame"));
    assert_eq!(std::iter::from_fn(|| message.pop_front()).count() as u64, size);
}
