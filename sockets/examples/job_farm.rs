//! Jobs go only to free workers. One worker dies with a job in hand and another comes late, and
//! every job is still answered once.
//!
//!     cargo run --example job_farm

use std::error::Error;
use std::thread;
use std::time::Duration;

use tokio::task::JoinSet;
use zestmq::rpc::{Client, blocking};
use zestmq::{Endpoint, Options};

/// Any REP socket would do, in any language.
fn work(name: &str, farm: Endpoint, life: usize) -> Result<(), Box<dyn Error + Send + Sync>> {
    let worker = blocking::Server::new();
    worker.connect(farm)?;
    for _ in 0..life {
        let Some(job) = worker.next() else { return Ok(()) };
        thread::sleep(Duration::from_millis(50));
        let result = format!("{} by the {name} worker", String::from_utf8_lossy(&job[0]));
        job.reply(result)?;
    }
    println!("the {name} worker dies with {:?}", worker.next());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // Plain REP workers need heartbeats to be set, or one whose machine has gone keeps its job.
    let farm = Client::with_options(Options::default().heartbeat_interval(Duration::from_secs(5)));
    farm.set_max_in_flight(1);
    farm.set_max_waiting(4);
    farm.set_attempts(3);
    let endpoint = farm.bind("tcp://127.0.0.1:0").await?;
    let hire = |name: &'static str, life| {
        let endpoint = endpoint.clone();
        thread::spawn(move || work(name, endpoint, life));
    };
    hire("steady", usize::MAX);
    hire("frail", 2);

    let mut results = JoinSet::new();
    for number in 1..=20 {
        // Waits while four jobs are queued.
        results.spawn(farm.call(format!("job {number}")).queued().await);
        if number == 14 {
            hire("late", usize::MAX);
        }
    }
    while let Some(result) = results.join_next().await {
        println!("{}", String::from_utf8_lossy(&result??[0]));
    }
    let stats = farm.call_stats();
    println!("{} answered, {} repeated", stats.answered(), stats.repeated());
    Ok(())
}
