//! How near a work queue comes to the ideal time, for 200 jobs of 10 ms to 2 s on four workers.
//!
//!     tests/run --setup && cargo run --release -p zestmq-benches --features libzmq --example farm

use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;
use zestmq::rpc::{Client, Server};
use zestmq::{Endpoint, Message};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::number;

const WORKERS: usize = 4;
const JOBS: usize = 200;

async fn work(job: &[u8]) {
    sleep(Duration::from_millis(number(job) as u64)).await;
}

async fn own_worker(farm: Endpoint) {
    let server = Server::new();
    server.connect(farm).unwrap();
    while let Some(job) = server.next().await {
        work(&job[0]).await;
        let answer = Message::clone(&job);
        job.reply(answer).await.unwrap();
    }
}

async fn pyzmq_worker(farm: Endpoint) {
    let socket = Libzmq::start().socket("REP").await;
    socket.connect(farm).await;
    loop {
        let job = socket.recv().await;
        work(&job[0]).await;
        socket.send(job).await;
    }
}

async fn measure<F>(name: &str, worker: fn(Endpoint) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    // Spread evenly over the logarithm of their milliseconds, in no order.
    let length = |index| (10.0 * 200f64.powf(index as f64 / (JOBS - 1) as f64)) as usize;
    let mut jobs = Vec::from_iter((0..JOBS).map(length));
    fastrand::Rng::with_seed(1).shuffle(&mut jobs);

    let farm = Client::new();
    farm.set_max_in_flight(1);
    let endpoint = farm.bind("tcp://127.0.0.1:0").await.unwrap();
    let _workers = JoinSet::from_iter((0..WORKERS).map(|_| worker(endpoint.clone())));
    farm.wait_for_peers(WORKERS).await.unwrap();

    let (start, mut calls) = (Instant::now(), Vec::new());
    for job in &jobs {
        calls.push(farm.call(job.to_string()).queued().await);
    }
    for (call, &job) in calls.into_iter().zip(&jobs) {
        assert_eq!(number(&call.await.unwrap()[0]), job);
    }
    let took = start.elapsed().as_secs_f64();
    let ideal = jobs.iter().sum::<usize>() as f64 / 1e3 / WORKERS as f64;
    let excess = 100.0 * (took / ideal - 1.0);
    println!("{name} workers: {took:.2} s, {excess:.1}% over the ideal {ideal:.2} s (target: 15%)");
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    measure("zestmq", own_worker).await;
    measure("pyzmq", pyzmq_worker).await;
}
