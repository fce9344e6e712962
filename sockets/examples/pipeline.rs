//! PUSH deals jobs to three workers in turn, and one PULL gathers their results.
//!
//!     cargo run --example pipeline

use zestmq::{Pull, Push};

const JOBS: usize = 9;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (jobs, results) = (Push::new(), Pull::new());
    let results_at = results.bind("tcp://127.0.0.1:0").await?;

    for worker in 1..=3 {
        let (input, output) = (Pull::new(), Push::new());
        jobs.connect(input.bind("tcp://127.0.0.1:0").await?)?;
        output.connect(&results_at)?;
        tokio::spawn(async move {
            while let Ok(job) = input.recv().await {
                let result = format!("worker {worker} did {}", job[0].escape_ascii());
                if output.send(result).await.is_err() {
                    break;
                }
            }
        });
    }

    for job in 1..=JOBS {
        jobs.send(format!("job {job}")).await?;
    }
    for _ in 0..JOBS {
        println!("{}", results.recv().await?[0].escape_ascii());
    }
    println!("{} jobs were left unsent", jobs.close().await.unsent());
    Ok(())
}
