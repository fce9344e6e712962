//! Both ends of each workload, on one thread, over loopback TCP.

use tokio::runtime::Builder;
use tokio::task::{JoinHandle, spawn};
use zestmq::kind::{Kind, Receives};
use zestmq::{Dealer, Pub, Pull, Push, Router, Socket, Sub};

const ANY_PORT: &str = "tcp://127.0.0.1:0";
const BODY: [u8; 64] = [7; 64];
const PEERS: u64 = 4;
const TOPICS: u64 = 1000;
const IN_FLIGHT: u64 = 50;

pub fn run(workload: &str, messages: u64) {
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let tasks = match workload {
            "push-pull" => push_pull(messages).await,
            "pub-by-topic" => pub_by_topic(messages).await,
            "router" => router(messages).await,
            _ => panic!("there is no workload {workload}"),
        };
        // The engine shares its thread by time, and callgrind makes everything slow.
        tokio::time::pause();
        for task in tasks {
            task.await.unwrap();
        }
    });
}

/// What a close costs depends on how far the sender is ahead, not on the number of messages.
fn keep_open(socket: &Socket<impl Kind>) {
    std::mem::forget(socket.clone());
}

fn drain(socket: Socket<impl Receives>, messages: u64, size: usize) -> JoinHandle<()> {
    spawn(async move {
        for _ in 0..messages {
            assert_eq!(socket.recv().await.unwrap().byte_len(), size);
        }
    })
}

async fn push_pull(messages: u64) -> Vec<JoinHandle<()>> {
    let (push, pull) = (Push::new(), Pull::new());
    push.connect(pull.bind(ANY_PORT).await.unwrap()).unwrap();
    push.send(&BODY).await.unwrap();
    pull.recv().await.unwrap();
    keep_open(&push);
    let sending = spawn(async move {
        for _ in 0..messages {
            push.send(&BODY).await.unwrap();
        }
    });
    vec![sending, drain(pull, messages, BODY.len())]
}

/// Each subscriber has its own share of the topics.
async fn pub_by_topic(messages: u64) -> Vec<JoinHandle<()>> {
    let (publisher, mut tasks) = (Pub::new(), Vec::new());
    publisher.set_nodrop(true);
    keep_open(&publisher);
    let endpoint = publisher.bind(ANY_PORT).await.unwrap();
    let topics = Vec::from_iter((0..TOPICS).map(|number| format!("{number:08}")));
    for first in 0..PEERS as usize {
        let sub = Sub::new();
        topics[first..].iter().step_by(PEERS as usize).for_each(|it| sub.subscribe(it).unwrap());
        sub.connect(&endpoint).unwrap();
        tasks.push(drain(sub, messages / PEERS, topics[0].len() + BODY.len()));
    }
    for topic in &topics {
        publisher.wait_for_subscribers(topic, 1).await.unwrap();
    }
    tasks.push(spawn(async move {
        for topic in topics.iter().cycle().take(messages as usize) {
            publisher.publish(topic, &BODY).await.unwrap();
        }
    }));
    tasks
}

/// A message is a request and its echo.
async fn router(messages: u64) -> Vec<JoinHandle<()>> {
    let (router, mut dealers) = (Router::new(), Vec::new());
    let endpoint = router.bind(ANY_PORT).await.unwrap();
    for _ in 0..PEERS {
        let dealer = Dealer::new();
        dealer.connect(&endpoint).unwrap();
        dealer.send(&BODY).await.unwrap();
        router.recv().await.unwrap();
        dealers.push(dealer);
    }
    let ask = async move |dealer: Dealer| {
        let requests = messages / PEERS;
        for step in 0..requests + IN_FLIGHT {
            if step >= IN_FLIGHT {
                assert_eq!(dealer.recv().await.unwrap().byte_len(), BODY.len());
            }
            if step < requests {
                dealer.send(&BODY).await.unwrap();
            }
        }
    };
    let mut tasks =
        Vec::from_iter(dealers.into_iter().map(|it| spawn(async move { ask(it).await })));
    tasks.push(spawn(async move {
        for _ in 0..messages {
            router.send(router.recv().await.unwrap()).await.unwrap();
        }
    }));
    tasks
}
