//! `zestmq proxy queue`: an rpc server in front, and an rpc client behind.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::mpsc;
use zestmq::rpc::{CallError, Client, Request, Server};
use zestmq::{DiscardReason, Message};

use super::counters;
use crate::cat::notation::Notation;
use crate::console::{self, counted};
use crate::lines::{self, LineWriter};
use crate::session::{Stop, parse_seconds};
use crate::socket::attach;

const ATTEMPTS: u32 = 3;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Queue options")]
pub struct Args {
    /// How many jobs one worker may have at a time [default: 1]
    #[arg(long, value_name = "JOBS")]
    jobs_per_worker: Option<NonZeroUsize>,
    /// How often a job may be given to a worker, counting the first time [default: 3]
    #[arg(long, value_name = "TIMES")]
    attempts: Option<NonZeroU32>,
    /// Take a job from a worker that has had it for this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    job_timeout: Option<Duration>,
    /// Append the jobs that use up their attempts to this file, as `cat --format json` reads them
    #[arg(long, value_name = "FILE")]
    failed_jobs: Option<PathBuf>,
}

impl Args {
    /// One of these flags, if any was given.
    pub fn given(&self) -> Option<&'static str> {
        (self.jobs_per_worker.and(Some("--jobs-per-worker")))
            .or(self.attempts.and(Some("--attempts")))
            .or(self.job_timeout.and(Some("--job-timeout")))
            .or(self.failed_jobs.as_ref().and(Some("--failed-jobs")))
    }
}

#[derive(Clone)]
struct Queue {
    frontend: Server,
    backend: Client,
}

/// The request stays in hand until it has been reported, so that draining waits for that.
type Failure = (Request, CallError);

pub fn run(args: super::Args) -> Result<()> {
    let Args { jobs_per_worker, attempts, job_timeout, .. } = args.queue;
    ensure!(job_timeout != Some(Duration::ZERO), "--job-timeout needs a time above zero");
    let options = args.tuning.options(args.session.linger)?;
    let queue = Queue {
        frontend: Server::with_options(options.clone()),
        backend: Client::with_options(options),
    };
    queue.backend.set_max_in_flight(jobs_per_worker.map_or(1, NonZeroUsize::get));
    queue.backend.set_attempts(attempts.map_or(ATTEMPTS, NonZeroU32::get));
    queue.backend.set_job_timeout(job_timeout);
    // Jobs wait unread instead, where clients take turns and those of one that leaves are discarded.
    queue.backend.set_max_waiting(1);
    queue.frontend.set_max_in_hand(0);

    let job = queue.clone();
    let outcome = args.session.run(async move |stop| job.serve(&args, stop).await, || {});
    if !outcome.as_ref().is_err_and(lines::is_closed_pipe) {
        queue.report(outcome.is_ok());
    }
    outcome
}

impl Queue {
    async fn serve(&self, args: &super::Args, stop: Stop) -> Result<()> {
        let path = args.queue.failed_jobs.as_deref();
        let file = path.map(|path| LineWriter::open(Some(path))).transpose()?;
        attach(&self.frontend, &args.frontend, &args.frontend_connect, args.verbose).await?;
        attach(&self.backend, &args.backend, &args.backend_connect, args.verbose).await?;
        // Beside the sockets, where a slow file or reader cannot hold it up.
        let (failures, failed) = mpsc::channel(1);
        tokio::spawn(self.clone().deal(failures));

        let until_stopped = async {
            let peers = || [self.frontend.peers(), self.backend.peers()];
            stop.unless_requested(counters::print(args.stats, peers)).await.transpose()?;
            self.frontend.drain(Duration::MAX).await;
            self.backend.close().await;
            Ok(())
        };
        tokio::try_join!(until_stopped, report_failures(failed, file)).map(drop)
    }

    async fn deal(self, failures: mpsc::Sender<Failure>) {
        while let Some(request) = self.frontend.next().await {
            let call = self.backend.call(Message::clone(&request)).queued().await;
            let failures = failures.clone();
            tokio::spawn(async move {
                match call.await {
                    // One that fails is counted.
                    Ok(reply) => _ = request.reply(reply).await,
                    Err(error) => _ = failures.send((request, error)).await,
                }
            });
        }
    }

    fn report(&self, is_ok: bool) {
        let (calls, requests) = (self.backend.call_stats(), self.frontend.request_stats());
        let traffic = self.frontend.stats();
        let unread = traffic.unread() + traffic.discarded_for(DiscardReason::Closed);
        let answered = traffic.sent().messages();
        let dropped =
            (requests.taken() + unread.messages()).saturating_sub(answered + calls.failed());
        if is_ok || requests.taken() + dropped > 0 {
            console::say(format_args!(
                "answered {}, repeated {}, failed {}, dropped {dropped}",
                counted(answered, "job"),
                calls.repeated(),
                calls.failed()
            ));
        }
        if let unwanted @ 1.. = traffic.discarded_for(DiscardReason::Unwanted).messages() {
            let messages = counted(unwanted, "message");
            console::warn(format_args!("ignored {messages} with no empty frame before a job"));
        }
    }
}

async fn report_failures(
    mut failed: mpsc::Receiver<Failure>,
    mut file: Option<LineWriter>,
) -> Result<()> {
    while let Some((request, error)) = failed.recv().await {
        console::warn(format_args!(
            "job {:?} of client {} failed: {error}",
            *request,
            request.peer()
        ));
        if let Some(file) = &mut file {
            file.push(|line| Notation::Json.write(&request, line));
            file.flush()?;
        }
    }
    Ok(())
}
