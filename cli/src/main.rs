//! The `zestmq` command.

#![forbid(unsafe_code)]

mod bench;
mod perf;

use clap::{Parser, Subcommand};

/// Copy, inspect, proxy and measure ZeroMQ traffic.
#[derive(Parser)]
#[command(name = "zestmq", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure throughput and latency between processes on this machine, in about ten seconds
    Bench,
    Perf(perf::Args),
}

fn main() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Bench => bench::run(),
        Command::Perf(args) => perf::run(args),
    }
}
