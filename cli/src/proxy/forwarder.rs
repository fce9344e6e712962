//! The proxies that pass messages on as they are.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;
use zestmq::{Dealer, DropReason, Policy, Proxy, Pull, Push, Router, XPub, XSub, kind};

use super::watch::Watch;
use super::{Args, Device, counters};
use crate::console::{self, counted};
use crate::lines;
use crate::socket::Socket;
use crate::supervisor::Stop;

#[derive(Clone)]
struct Forwarder {
    frontend: Socket,
    backend: Socket,
    proxy: Proxy,
    watch: Watch,
}

pub fn run(args: Args) -> Result<()> {
    let forwarder = Forwarder::new(&args)?;
    let job = forwarder.clone();
    let outcome = args.supervisor.run(async move |stop| job.forward(&args, stop).await, || {});
    if outcome.as_ref().is_err_and(lines::is_closed_pipe) {
        return outcome;
    }
    forwarder.report(outcome)
}

impl Forwarder {
    fn new(args: &Args) -> Result<Self> {
        let options = args.options()?;
        let watch = Watch::new(&args.watch, &options);
        macro_rules! between {
            ($front:ident, $back:ident) => {{
                let frontend = $front::with_options(options.clone());
                let backend = $back::with_options(options);
                let proxy = match &watch.capture {
                    Some(capture) => Proxy::with_capture(&frontend, &backend, capture),
                    None => Proxy::new(&frontend, &backend),
                };
                Self {
                    frontend: Socket(frontend.into()),
                    backend: Socket(backend.into()),
                    proxy,
                    watch,
                }
            }};
        }
        let forwarder = match args.device {
            Device::XsubXpub => between!(XSub, XPub),
            Device::PullPush => between!(Pull, Push),
            Device::RouterDealer => between!(Router, Dealer),
            Device::Queue => unreachable!("it is no forwarder"),
        };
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

    async fn forward(&self, args: &Args, stop: Stop) -> Result<()> {
        let export = || {
            self.frontend.export_metrics("frontend")?;
            self.backend.export_metrics("backend")
        };
        self.watch.start(&args.watch, args.verbose, export).await?;
        self.frontend.attach(&args.frontend, &args.frontend_connect, args.verbose).await?;
        self.backend.attach(&args.backend, &args.backend_connect, args.verbose).await?;
        // Beside the sockets, where a slow reader of the counters cannot hold it up.
        let proxy = self.proxy.clone();
        tokio::spawn(async move { proxy.run().await });

        let printing =
            counters::print(args.stats, || [self.frontend.peers(), self.backend.peers()]);
        stop.unless_requested(printing).await.transpose()?;
        self.forward_what_has_arrived().await;
        tokio::join!(self.frontend.close(), self.backend.close(), self.watch.close());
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

    fn report(&self, outcome: Result<()>) -> Result<()> {
        let moved = self.proxy.stats();
        let sides = [&self.frontend, &self.backend];
        let stats = self.backend.stats();
        let replaced = stats.dropped_for(DropReason::Conflated).messages();
        let dropped = sides.iter().map(|side| side.unsent() + side.unread()).sum::<u64>()
            + moved.refused().messages()
            + moved.held()
            - replaced;
        let (down, up) = (moved.to_backend().messages(), moved.to_frontend().messages());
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
        outcome
    }
}
