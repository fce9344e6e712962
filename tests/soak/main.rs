//! Long runs, which `docs/reliability.md` describes. `cargo test` runs a short form of each.

mod calls;
mod chance;
mod churn;
mod datagrams;
mod ledger;
mod mixed;
mod node;
mod numbered;
mod sessions;
mod topics;
mod usage;

use std::error::Error;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

const USAGE: &str = "usage: soak mixed [--seconds 600] [--rate 100] [--seed N]
       soak churn [--cycles 100000]
       soak topics [--count 1000000]";

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let command = arguments.subcommand()?;
    let seconds = arguments.opt_value_from_str("--seconds")?.unwrap_or(600);
    let rate = arguments.opt_value_from_str("--rate")?.unwrap_or(100);
    let seed = arguments.opt_value_from_str("--seed")?.unwrap_or_else(|| fastrand::u64(..));
    let cycles = arguments.opt_value_from_str("--cycles")?.unwrap_or(100_000);
    let count = arguments.opt_value_from_str("--count")?.unwrap_or(1_000_000);
    match command.as_deref().filter(|_| arguments.finish().is_empty()) {
        Some("mixed") => {
            two_workers().block_on(mixed::run(Duration::from_secs(seconds), rate, seed))
        }
        Some("churn") => two_workers().block_on(churn::run(cycles)),
        Some("topics") => one_thread().block_on(topics::run(count)),
        _ => {
            eprintln!("{USAGE}");
            std::process::exit(2);
        }
    }
    Ok(())
}

/// tokio would swallow the panic of a connection's task, so any panic ends the process.
fn two_workers() -> Runtime {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}

fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Each has a process to itself, since it measures the whole heap.
#[cfg(test)]
mod tests {
    use zestmq_tests::{Flavour, isolated};

    use super::*;

    #[test]
    fn mixed_peers_for_a_few_seconds() {
        if isolated("") {
            Flavour::MultiThread.run(|| mixed::run(Duration::from_secs(5), 100, 1));
        }
    }

    #[test]
    fn connections_that_come_and_go_leave_nothing_behind() {
        if isolated("") {
            Flavour::MultiThread.run(|| churn::run(4000));
        }
    }

    #[test]
    fn many_topics_cost_in_proportion() {
        if isolated("") {
            Flavour::CurrentThread.run(|| topics::run(30_000));
        }
    }
}
