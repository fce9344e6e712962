//! `zestmq proxy`.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;
use zestmq::{Dealer, Endpoint, Peer, Proxy, Pull, Push, Router, XPub, XSub};

use crate::console::{self, counted};
use crate::lines::{self, LineWriter};
use crate::session::{Session, Stop, parse_seconds};
use crate::socket::AnySocket;
use crate::tuning::Tuning;

const EXAMPLES: &str = "\
Examples:
  Let publishers and subscribers meet, and give newcomers each topic's last message:
    zestmq proxy xsub-xpub --frontend tcp://127.0.0.1:5559 --backend tcp://127.0.0.1:5560 \\
        --last-value-cache 64000000
  Deal requests to workers, and show each peer's counters every five seconds:
    zestmq proxy router-dealer --frontend tcp://127.0.0.1:5559 --backend ipc:///tmp/workers --stats 5";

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
    #[arg(long, value_name = "BYTES")]
    last_value_cache: Option<usize>,
    /// Wait for a full subscriber rather than let it miss messages (xsub-xpub)
    #[arg(long)]
    nodrop: bool,
    /// Print each peer's counters this often, as JSON Lines
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    stats: Option<Duration>,
    /// Print connection events
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    session: Session,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Device {
    XsubXpub,
    PullPush,
    RouterDealer,
}

#[derive(Clone)]
struct Forwarder {
    frontend: AnySocket,
    backend: AnySocket,
    proxy: Proxy,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.stats != Some(Duration::ZERO), "--stats needs an interval above zero");
    let forwarder = Forwarder::new(&args)?;
    let job = forwarder.clone();
    let outcome = args.session.run(async move |stop| job.forward(&args, stop).await, || {});
    if outcome.as_ref().is_err_and(lines::is_closed_pipe) {
        return outcome;
    }
    forwarder.report(outcome)
}

impl Forwarder {
    fn new(args: &Args) -> Result<Self> {
        let options = args.tuning.options(args.session.linger)?;
        macro_rules! between {
            ($front:ident, $back:ident) => {{
                let frontend = $front::with_options(options.clone());
                let backend = $back::with_options(options);
                let proxy = Proxy::new(&frontend, &backend);
                Self {
                    frontend: AnySocket::$front(frontend),
                    backend: AnySocket::$back(backend),
                    proxy,
                }
            }};
        }
        let forwarder = match args.device {
            Device::XsubXpub => between!(XSub, XPub),
            Device::PullPush => between!(Pull, Push),
            Device::RouterDealer => between!(Router, Dealer),
        };
        if args.nodrop {
            forwarder.backend.set_nodrop()?;
        }
        if let Some(bytes) = args.last_value_cache {
            let AnySocket::XPub(publisher) = &forwarder.backend else {
                bail!("--last-value-cache is for xsub-xpub");
            };
            publisher.set_last_value_cache(bytes);
            // The cache must also see the topics that nobody has asked for yet.
            forwarder.frontend.subscribe(b"")?;
        }
        Ok(forwarder)
    }

    async fn forward(&self, args: &Args, stop: Stop) -> Result<()> {
        self.frontend.attach(&args.frontend, &args.frontend_connect, args.verbose).await?;
        self.backend.attach(&args.backend, &args.backend_connect, args.verbose).await?;
        // Beside the sockets, where a slow reader of the counters cannot hold it up.
        let proxy = self.proxy.clone();
        tokio::spawn(async move { proxy.run().await });

        if let Some(interval) = args.stats {
            stop.unless_requested(self.print_counters(interval)).await.transpose()?;
        }
        stop.requested().await;
        self.forward_what_has_arrived().await;
        tokio::join!(self.frontend.close(), self.backend.close());
        Ok(())
    }

    async fn forward_what_has_arrived(&self) {
        for side in [&self.frontend, &self.backend] {
            let arrived = side.stats().received().messages();
            loop {
                let stats = side.stats();
                let taken = stats.received().messages() - stats.unread().messages();
                if taken > arrived || (taken == arrived && self.proxy.stats().held() == 0) {
                    break;
                }
                sleep(Duration::from_millis(5)).await;
            }
        }
    }

    async fn print_counters(&self, interval: Duration) -> Result<()> {
        let mut output = LineWriter::open(None)?;
        loop {
            sleep(interval).await;
            let time = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
            for (side, socket) in [("frontend", &self.frontend), ("backend", &self.backend)] {
                for peer in socket.peers() {
                    output
                        .push(|line| line.extend(counters(time, side, &peer).to_string().bytes()));
                }
            }
            output.flush()?;
        }
    }

    fn report(&self, outcome: Result<()>) -> Result<()> {
        let moved = self.proxy.stats();
        let sides = [&self.frontend, &self.backend];
        let dropped = sides.iter().map(|side| side.unsent() + side.unread()).sum::<u64>()
            + moved.refused().messages()
            + moved.held();
        let (down, up) = (moved.to_backend().messages(), moved.to_frontend().messages());
        if outcome.is_ok() || down + up + dropped > 0 {
            let down = counted(down, "message");
            console::say(format_args!(
                "forwarded {down} to the backend and {up} to the frontend, dropped {dropped}"
            ));
        }
        outcome
    }
}

fn counters(time: u64, side: &str, peer: &Peer) -> Value {
    let stats = peer.stats();
    json!({
        "time_ms": time,
        "side": side,
        "peer": peer.id().to_string(),
        "endpoint": peer.endpoint().to_string(),
        "address": peer.address().map(ToString::to_string),
        "received": stats.received().messages(),
        "received_bytes": stats.received().bytes(),
        "unread": stats.unread().messages(),
        "sent": stats.sent().messages(),
        "sent_bytes": stats.sent().bytes(),
        "queued": stats.queued().messages(),
        "dropped": stats.dropped().messages(),
    })
}
