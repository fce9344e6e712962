//! `zestmq proxy`.

mod counters;
mod forwarder;
mod job;
mod queue;
mod watch;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use zestmq::Endpoint;

use crate::supervisor::{Supervisor, parse_seconds};
use crate::tuning::{Tuning, parse_size};

const EXAMPLES: &str = "\
Examples:
  Let publishers and subscribers meet, and give newcomers each topic's last message:
    zestmq proxy xsub-xpub --frontend tcp://127.0.0.1:5559 --backend tcp://127.0.0.1:5560 \\
        --last-value-cache 64M --latest-per-topic
  Deal requests to workers, and show each peer's counters every five seconds:
    zestmq proxy router-dealer --frontend tcp://127.0.0.1:5559 --backend ipc:///tmp/workers --stats 5
  Give each job to a free worker, and to another if that one dies:
    zestmq proxy queue --frontend tcp://127.0.0.1:5559 --backend tcp://127.0.0.1:5560 \\
        --job-timeout 60 --failed-jobs failed.jsonl";

/// Forward messages between two sockets
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The types of the frontend and the backend
    #[arg(ignore_case = true)]
    device: Device,
    /// Bind the side that faces publishers, producers or clients
    #[arg(long, value_name = "ENDPOINT", required_unless_present = "frontend_connect")]
    frontend: Vec<Endpoint>,
    /// Connect that side
    #[arg(long, value_name = "ENDPOINT")]
    frontend_connect: Vec<Endpoint>,
    /// Bind the side that faces subscribers or workers
    #[arg(long, value_name = "ENDPOINT", required_unless_present = "backend_connect")]
    backend: Vec<Endpoint>,
    /// Connect that side
    #[arg(long, value_name = "ENDPOINT")]
    backend_connect: Vec<Endpoint>,
    /// Keep each topic's newest message for later subscribers, in this much memory (xsub-xpub)
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    last_value_cache: Option<usize>,
    /// Wait for a full subscriber rather than let it miss messages (xsub-xpub)
    #[arg(long)]
    nodrop: bool,
    /// Keep each topic's newest message for a full subscriber; a topic is a whole first frame (xsub-xpub)
    #[arg(long, conflicts_with = "nodrop")]
    latest_per_topic: bool,
    /// Print each peer's counters this often, as JSON Lines
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    stats: Option<Duration>,
    #[command(flatten)]
    watch: watch::Args,
    /// Print connection events and subscriptions
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    supervisor: Supervisor,
    #[command(flatten)]
    queue: queue::Args,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Device {
    XsubXpub,
    PullPush,
    RouterDealer,
    /// REQ or DEALER clients in front, REP workers behind, and no job lost with its worker
    Queue,
}

impl Args {
    /// The options of all its sockets.
    fn options(&self) -> Result<zestmq::Options> {
        let binds = [&self.frontend[..], &self.backend, &self.watch.capture].concat();
        let connects = [&self.frontend_connect[..], &self.backend_connect].concat();
        self.tuning.options(self.supervisor.linger, &binds, &connects)
    }
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.stats != Some(Duration::ZERO), "--stats needs an interval above zero");
    if args.device != Device::XsubXpub {
        ensure!(args.last_value_cache.is_none(), "--last-value-cache is for xsub-xpub");
        ensure!(!args.nodrop, "--nodrop is for xsub-xpub");
        ensure!(!args.latest_per_topic, "--latest-per-topic is for xsub-xpub");
    }
    if args.device == Device::Queue {
        return queue::run(args);
    }
    args.queue.given().map_or(Ok(()), |flag| Err(anyhow!("{flag} is for queue")))?;
    forwarder::run(args)
}
