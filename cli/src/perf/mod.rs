//! `zestmq perf`: one end of a measurement.

mod flavour;
mod meter;
mod roles;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{ValueEnum, value_parser};
use tokio::runtime::Builder;

use flavour::{Async, Blocking};
pub use meter::{bandwidth, rate};

const EXAMPLES: &str = "\
Examples:
  Throughput between two hosts:
    zestmq perf pull 'tcp://*:5555' 64 10000000
    zestmq perf push tcp://receiver:5555 64 10000000
  Round trips:
    zestmq perf rep ipc:///tmp/echo 64 100000
    zestmq perf req ipc:///tmp/echo 64 100000";

/// Run one end of a measurement; give the other end the same numbers and options
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print only "MESSAGES_PER_S DELIVERED", or "P50_US P99_US" for latencies
    #[arg(long)]
    bare: bool,
    /// Where the sending and receiving code runs
    #[arg(long, value_enum, default_value_t = Runtime::CurrentThread)]
    runtime: Runtime,
    /// Encrypt with CURVE, under a publicly known server key
    #[arg(long)]
    curve: bool,
    /// pub, sub: deal this many topics to the subscribers, and send topic and payload frames
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=100_000_000))]
    topics: Option<u64>,
    /// push, pull: send this many messages a second and measure their delay, on one host
    #[arg(long, value_name = "PER_S", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// pull, pub, rep and router bind; the others connect
    #[arg(value_enum)]
    role: Role,
    /// Such as tcp://127.0.0.1:5555 or ipc:///tmp/socket
    endpoint: String,
    /// Bytes in each message, such as 100 or 16K
    #[arg(value_parser = parse_message_size)]
    size: u32,
    /// Messages for each subscriber or from each pusher, or requests
    #[arg(value_parser = value_parser!(u64).range(2..=1 << 40))]
    count: u64,
    /// Subscribers for pub and sub, pushers for push and pull, requests in flight for dealer
    #[arg(value_name = "NSUBS", default_value_t = 1, value_parser = value_parser!(u64).range(1..=100_000))]
    width: u64,
}

fn parse_message_size(text: &str) -> Result<u32> {
    let size = crate::tuning::parse_size(text)?;
    ensure!(size <= 1 << 30, "the most is 1G");
    Ok(size as u32)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Role {
    Push,
    Pull,
    Pub,
    Sub,
    Req,
    Rep,
    Dealer,
    Router,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Runtime {
    /// In tasks of a single-threaded runtime
    CurrentThread,
    /// In the body of #[tokio::main]
    MultiThread,
    /// On plain threads, through zestmq::blocking
    Blocking,
    /// As current-thread, with busy polling
    Spin,
}

impl Args {
    fn check(&self) -> Result<()> {
        use Role::{Pub, Pull, Push, Rep, Req, Sub};
        ensure!(self.width == 1 || !matches!(self.role, Req | Rep), "req and rep take no NSUBS");
        if let Some(topics) = self.topics {
            ensure!(matches!(self.role, Pub | Sub), "--topics is for pub and sub");
            ensure!(topics % self.width == 0, "--topics must be a multiple of NSUBS");
        }
        if self.rate.is_some() {
            ensure!(matches!(self.role, Push | Pull), "--rate is for push and pull");
            ensure!(self.size >= 8, "--rate needs a SIZE of at least 8, for a timestamp");
            ensure!(self.width == 1, "--rate takes no NSUBS");
        }
        Ok(())
    }
}

pub fn run(args: Args) -> Result<()> {
    args.check()?;
    let (bare, size, runtime) = (args.bare, args.size, args.runtime);
    let args = Arc::new(args);
    let measured = match runtime {
        Runtime::CurrentThread | Runtime::Spin => {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(runtime.spawn(roles::play::<Async>(args)))?
        }
        Runtime::MultiThread => {
            Builder::new_multi_thread().enable_all().build()?.block_on(roles::play::<Async>(args))
        }
        Runtime::Blocking => futures::executor::block_on(roles::play::<Blocking>(args)),
    }?;
    if let Some(measured) = measured {
        writeln!(io::stdout(), "{}", if bare { measured.bare() } else { measured.text(size) })?;
    }
    Ok(())
}
