//! The proxies that pass messages on as they are.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};
use zestmq::SocketType::{Dealer, Pull, Push, Router, XPub, XSub};
use zestmq::{DropReason, Message, Policy, kind};

use super::watch::Watch;
use super::{Args, Device, counters};
use crate::console::{self, counted};
use crate::lines;
use crate::remainder::Remainder;
use crate::socket::{LOOK_INTERVAL, Socket, fail_if_unconfirmed};
use crate::supervisor::Stop;

/// Unlike the library's `Proxy`, it can stop one direction and go on with the other.
struct Forwarder {
    frontend: Socket,
    backend: Socket,
    down: Moved,
    up: Moved,
    watch: Watch,
}

/// The messages of one direction. The difference was refused, or is in hand.
#[derive(Default)]
struct Moved {
    taken: AtomicU64,
    forwarded: AtomicU64,
}

pub fn run(args: Args) -> Result<()> {
    let forwarder = Arc::new(Forwarder::new(&args)?);
    let (job, supervisor) = (Arc::clone(&forwarder), args.supervisor);
    let serve = async move |stop| job.serve(&args, stop).await;
    let outcome = supervisor.run(&[&forwarder.frontend], serve, || {});
    if outcome.as_ref().is_err_and(lines::is_closed_pipe) {
        return outcome;
    }
    forwarder.report(outcome)
}

impl Forwarder {
    fn new(args: &Args) -> Result<Self> {
        let options = args.options()?;
        let types = match args.device {
            Device::XsubXpub => [XSub, XPub],
            Device::PullPush => [Pull, Push],
            Device::RouterDealer => [Router, Dealer],
            Device::Queue => unreachable!("it is no forwarder"),
        };
        let [frontend, backend] = types.map(|it| Socket::new(it, options.clone()));
        let (watch, down, up) =
            (Watch::new(&args.watch, &options), Moved::default(), Moved::default());
        let forwarder = Self { frontend, backend, down, up, watch };
        if let Some(publisher) = forwarder.backend.typed::<kind::XPub>() {
            if args.nodrop {
                publisher.set_policy(Policy::Wait);
            } else if args.latest_per_topic {
                publisher.set_policy(Policy::LatestPerTopic);
            }
            if let Some(bytes) = args.last_value_cache {
                publisher.set_last_value_cache(bytes);
                // The cache must also see the topics that nobody has asked for yet.
                forwarder.frontend.subscribe(b"")?;
            }
        }
        Ok(forwarder)
    }

    async fn serve(self: Arc<Self>, args: &Args, stop: Stop) -> Result<()> {
        let export = || {
            self.frontend.export_metrics("frontend")?;
            self.backend.export_metrics("backend")
        };
        self.watch.start(&args.watch, args.verbose, export).await?;
        self.frontend.attach(&args.frontend, &args.frontend_connect, args.verbose).await?;
        self.backend.attach(&args.backend, &args.backend_connect, args.verbose).await?;
        // Beside the sockets, where a slow reader of the counters cannot hold it up.
        let (forwarder, signal, linger) = (Arc::clone(&self), stop.clone(), args.supervisor.linger);
        let forwarding = tokio::spawn(async move { forwarder.forward(&signal, linger).await });

        let printing =
            counters::print(args.stats, || [self.frontend.peers(), self.backend.peers()]);
        stop.unless_requested(printing).await.transpose()?;
        forwarding.await??;
        tokio::join!(self.frontend.close(), self.backend.close(), self.watch.close());
        Ok(())
    }

    /// Ends after the stop, once all that its senders cannot take back is confirmed.
    async fn forward(&self, stop: &Stop, linger: Duration) -> Result<()> {
        let Self { frontend, backend, .. } = self;
        let has_replies = frontend.socket_type() == Router;
        let down = async {
            self.pass_until(stop, frontend, backend, &self.down).await;
            // This comes first, since other clients than zestmq cannot be answered once they are stopped.
            if has_replies {
                _ = timeout(linger / 4, self.all_answered()).await;
            }
            self.pass_remainder(frontend, backend, &self.down).await;
            backend.await_confirmations().await
        };
        let (done, is_done) = Stop::channel();
        let down = async {
            let outcome = down.await;
            done.send_replace(true);
            outcome
        };
        tokio::join!(down, self.pass_until(&is_done, backend, frontend, &self.up)).0?;
        if has_replies {
            self.pass_remainder(backend, frontend, &self.up).await;
            frontend.await_confirmations().await?;
        }
        Ok(())
    }

    async fn pass_until(&self, stop: &Stop, from: &Socket, to: &Socket, moved: &Moved) {
        while !stop.is_requested()
            && let Some(Ok(message)) = stop.unless_requested(from.recv()).await
        {
            self.pass(message, to, moved).await;
        }
    }

    async fn pass_remainder(&self, from: &Socket, to: &Socket, moved: &Moved) {
        let mut remainder = Remainder::of(from);
        while let Some(message) = remainder.next().await {
            self.pass(message, to, moved).await;
        }
    }

    async fn pass(&self, message: Message, to: &Socket, moved: &Moved) {
        moved.taken.fetch_add(1, Relaxed);
        self.watch.copy(&message);
        if to.0.send(message).await.is_ok() {
            moved.forwarded.fetch_add(1, Relaxed);
        }
    }

    /// Nothing says how many replies a request has, so this expects one.
    async fn all_answered(&self) {
        while self.up.taken.load(Relaxed) < self.down.forwarded.load(Relaxed)
            && self.frontend.has_peer()
        {
            sleep(LOOK_INTERVAL).await;
        }
    }

    fn report(&self, outcome: Result<()>) -> Result<()> {
        let sides = [&self.frontend, &self.backend];
        let stats = self.backend.stats();
        let replaced = stats.dropped_for(DropReason::Conflated).messages();
        let [down, up] = [&self.down, &self.up].map(|it| it.forwarded.load(Relaxed));
        let taken = self.down.taken.load(Relaxed) + self.up.taken.load(Relaxed);
        // A subscription that comes during the stop is no loss.
        let unread = |side: &Socket| if side.is_publisher() { 0 } else { side.unread() };
        let dropped = sides.iter().map(|side| side.unsent() + unread(side)).sum::<u64>() + taken
            - down
            - up
            - replaced;
        if outcome.is_ok() || down + up + dropped > 0 {
            let down = counted(down, "message");
            let replaced =
                if replaced > 0 { format!(", replaced {replaced}") } else { String::new() };
            console::say(format_args!(
                "forwarded {down} to the backend and {up} to the frontend{replaced}, dropped {dropped}"
            ));
        }
        if self
            .backend
            .typed::<kind::XPub>()
            .is_some_and(|it| it.policy() == Policy::LatestPerTopic)
            && stats.dropped_for(DropReason::Hwm).messages() > 0
        {
            console::warn("--latest-per-topic ran out of room: is the value in the topic's frame?");
        }
        self.frontend.warn_of_missed();
        self.watch.report();
        fail_if_unconfirmed(self.frontend.unconfirmed() + self.backend.unconfirmed(), outcome)
    }
}
