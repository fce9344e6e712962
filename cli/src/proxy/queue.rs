//! `zestmq proxy queue`: an rpc server in front, and an rpc client behind.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::mpsc;
use tokio::time::timeout;
use zestmq::DiscardReason;
use zestmq::rpc::{CallErrorKind, Client, Server};

use super::counters;
use super::job::{Failed, Foreman};
use super::watch::Watch;
use crate::attach::attach;
use crate::cat::notation::Notation;
use crate::console::{self, counted};
use crate::lines::{self, LineWriter};
use crate::socket::{fail_if_unconfirmed, unconfirmed, unread};
use crate::supervisor::{Stop, parse_seconds};
use crate::tuning::MISSED_HEARTBEATS;

const ATTEMPTS: u32 = 3;
/// Workers are pinged by default, whatever their library, so that one that freezes loses its job.
const HEARTBEAT: Duration = Duration::from_secs(5);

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
    watch: Watch,
}

pub fn run(args: super::Args) -> Result<()> {
    let Args { jobs_per_worker, attempts, job_timeout, .. } = args.queue;
    ensure!(job_timeout != Some(Duration::ZERO), "--job-timeout needs a time above zero");
    ensure!(
        !args.tuning.resend_unconfirmed,
        "--resend-unconfirmed is not for queue: see --attempts"
    );
    let options = args.options()?;
    let for_workers = match args.tuning.heartbeat_ms {
        Some(_) => options.clone(),
        None => options
            .clone()
            .heartbeat_interval(HEARTBEAT)
            .heartbeat_timeout(MISSED_HEARTBEATS * HEARTBEAT),
    };
    let queue = Queue {
        watch: Watch::new(&args.watch, &options),
        frontend: Server::with_options(options),
        backend: Client::with_options(for_workers),
    };
    queue.backend.set_max_in_flight(jobs_per_worker.map_or(1, NonZeroUsize::get));
    queue.backend.set_attempts(attempts.map_or(ATTEMPTS, NonZeroU32::get));
    queue.backend.set_job_timeout(job_timeout);
    // Jobs wait unread instead, where clients take turns and those of one that leaves are discarded.
    queue.backend.set_max_waiting(1);
    queue.frontend.set_max_in_hand(0);

    let job = queue.clone();
    let outcome = args.supervisor.run(&[], async move |stop| job.serve(&args, stop).await, || {});
    if !outcome.as_ref().is_err_and(lines::is_closed_pipe) {
        queue.report(outcome.is_ok());
    }
    fail_if_unconfirmed(unconfirmed(&queue.frontend.stats()), outcome)
}

impl Queue {
    async fn serve(&self, args: &super::Args, stop: Stop) -> Result<()> {
        let path = args.queue.failed_jobs.as_deref();
        let file = path.map(|path| LineWriter::open(Some(path))).transpose()?;
        let export = || {
            self.frontend.export_metrics("frontend")?;
            self.backend.export_metrics("backend")
        };
        self.watch.start(&args.watch, args.verbose, export).await?;
        attach(&self.frontend, &args.frontend, &args.frontend_connect, args.verbose, true).await?;
        // A job that a worker leaves unconfirmed is repeated, or reported as failed.
        attach(&self.backend, &args.backend, &args.backend_connect, args.verbose, false).await?;
        // Beside the sockets, where a slow file or reader cannot hold it up.
        let (failures, failed) = mpsc::channel(1);
        tokio::spawn(self.clone().deal(failures));

        let until_stopped = async {
            let peers = || [self.frontend.peers(), self.backend.peers()];
            stop.unless_requested(counters::print(args.stats, peers)).await.transpose()?;
            let is_finished = self.finish(args.supervisor.linger).await;
            self.watch.close().await;
            Ok(is_finished)
        };
        let reporting = async { anyhow::Ok(report_failures(failed, file).await) };
        let (is_finished, written) = tokio::try_join!(until_stopped, reporting)?;
        written?;
        ensure!(is_finished, "--linger ended before every job had been answered");
        Ok(())
    }

    /// Leaves a tenth of the time for reporting the jobs that are not done. Returns whether all were.
    async fn finish(&self, linger: Duration) -> bool {
        let limit = linger - linger / 10;
        self.frontend.linger_for_confirmations(limit);
        let mut drain = pin!(self.frontend.drain(Duration::MAX));
        if timeout(limit, &mut drain).await.is_ok() {
            _ = self.backend.close().await;
            return true;
        }
        let failed = self.backend.call_stats().failed();
        _ = tokio::join!(self.backend.close(), drain);
        self.backend.call_stats().failed() == failed
    }

    async fn deal(self, failures: mpsc::Sender<Failed>) {
        let foreman = Foreman::new(self.backend, self.watch, failures);
        while let Some(request) = self.frontend.next().await {
            foreman.begin(request).await;
        }
    }

    fn report(&self, is_ok: bool) {
        let (calls, requests) = (self.backend.call_stats(), self.frontend.request_stats());
        let traffic = self.frontend.stats();
        let (answered, failed) =
            (requests.answered().min(traffic.sent().messages()), requests.failed());
        let arrived = requests.taken() + requests.skipped() + unread(&traffic);
        let dropped = arrived.saturating_sub(answered + failed + requests.returned());
        if is_ok || requests.taken() + dropped > 0 {
            console::say(format_args!(
                "answered {}, repeated {}, failed {failed}, dropped {dropped}",
                counted(answered, "job"),
                calls.repeated()
            ));
        }
        let unwanted = traffic.discarded_for(DiscardReason::Unwanted).messages();
        if let unwanted @ 1.. = unwanted.saturating_sub(requests.skipped()) {
            let messages = counted(unwanted, "message");
            console::warn(format_args!("ignored {messages} with no empty frame before a job"));
        }
        self.watch.report();
    }
}

/// A file that cannot be written is no reason to stop the other jobs, so that fails only at the end.
async fn report_failures(
    mut failed: mpsc::Receiver<Failed>,
    mut file: Option<LineWriter>,
) -> Result<()> {
    let mut outcome = Ok(());
    while let Some((job, client, error)) = failed.recv().await {
        let reason = match error.kind() {
            CallErrorKind::Closed => "the queue has stopped".to_owned(),
            _ => error.to_string(),
        };
        console::warn(format_args!("job {job:?} of client {client} failed: {reason}"));
        if let Some(file) = file.as_mut().filter(|_| outcome.is_ok()) {
            file.push(|line| Notation::Json.write(&job, line));
            outcome = file.flush().inspect_err(|error| console::warn(format_args!("{error:#}")));
        }
    }
    outcome
}
