//! Runs a command's job until it ends or a signal ends it.
//!
//! The job has a thread of its own, where it may block on a file or a full pipe. The main thread
//! drives the sockets and watches for signals, so heartbeats and Ctrl-C work regardless.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::socket::Socket;
use crate::system::Signals;

const TICK: Duration = Duration::from_millis(500);
/// How long the receivers of a job that is left behind have to tell their senders.
const GOODBYE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, clap::Args)]
pub struct Supervisor {
    /// How long to keep flushing after SIGINT or SIGTERM; a second signal ends it at once
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    pub linger: Duration,
}

/// Tells a job that a signal has asked it to finish.
#[derive(Clone)]
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    /// Sending true requests it.
    pub fn channel() -> (watch::Sender<bool>, Self) {
        let (stopper, stop) = watch::channel(false);
        (stopper, Self(stop))
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn requested(&self) {
        let _ = self.0.clone().wait_for(|&is_requested| is_requested).await;
    }

    /// The result of `work`, unless it is still waiting when the stop comes.
    pub async fn unless_requested<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            result = work => Some(result),
            () = self.requested() => None,
        }
    }
}

impl Supervisor {
    /// Runs `job`, and calls `tick` twice a second meanwhile. A job that does not finish in time
    /// after a signal is left behind, so the process should end soon after this returns. Its
    /// `receivers` are closed then, which leaves to their zestmq senders what it has not confirmed.
    pub fn run<F: Future<Output = Result<()>>>(
        self,
        receivers: &[&Socket],
        job: impl FnOnce(Stop) -> F + Send + 'static,
        mut tick: impl FnMut(),
    ) -> Result<()> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            let mut signals = Signals::new()?;
            let (stopper, stop) = Stop::channel();
            let (finish, mut finished) = oneshot::channel();
            let handle = Handle::current();
            thread::Builder::new().spawn(move || finish.send(handle.block_on(job(stop))))?;

            let patience = async {
                signals.next().await;
                stopper.send_replace(true);
                let _ = timeout(self.linger.max(TICK), signals.next()).await;
            };
            tokio::pin!(patience);
            loop {
                tokio::select! {
                    biased;
                    outcome = &mut finished => {
                        // Lets the last connection events be printed.
                        tokio::task::yield_now().await;
                        return outcome.context("internal error")?;
                    }
                    () = &mut patience => {
                        let closing = receivers.iter().map(|it| it.close_within(GOODBYE));
                        _ = timeout(GOODBYE, join_all(closing)).await;
                        bail!("stopped before the output had taken everything");
                    }
                    () = sleep(TICK) => tick(),
                }
            }
        });
        // The job may still be using the runtime, and a read of standard input cannot be cancelled.
        std::mem::forget(runtime);
        outcome
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.context("expected a number of seconds, such as 5 or 0.25")
}
