//! One job of `zestmq proxy queue`, on its way to a worker and back.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use zestmq::rpc::{
    CallError, CallErrorKind, CallTracker, Client, PendingCall, Replies, ReplyError, Request,
};
use zestmq::{Message, PeerId};

use super::watch::Watch;
use crate::console;

/// A job is reported once one worker has had it for this many seconds, and for so many times the usual.
const LEAST_UNUSUAL: u64 = 10;
const UNUSUAL_FACTOR: u64 = 4;
const SECOND: Duration = Duration::from_secs(1);

/// A job that is to be reported and filed: its frames, its client, and why it failed.
pub type Failed = (Message, PeerId, CallError);

/// What all the jobs share.
#[derive(Clone)]
pub struct Foreman {
    backend: Client,
    watch: Watch,
    failures: mpsc::Sender<Failed>,
    /// How long workers have lately taken to answer, in milliseconds.
    usual_time: Arc<AtomicU64>,
}

enum Work {
    Single(PendingCall),
    Stream(Replies),
}

impl Work {
    async fn next(&mut self) -> Option<Result<Message, CallError>> {
        match self {
            Self::Single(call) => Some(call.await),
            Self::Stream(replies) => replies.next().await,
        }
    }

    fn tracker(&self) -> CallTracker {
        match self {
            Self::Single(call) => call.tracker(),
            Self::Stream(replies) => replies.tracker(),
        }
    }
}

/// Times how long one worker has had a job without a word.
struct Stopwatch {
    backend: Client,
    usual_time: Arc<AtomicU64>,
    call: CallTracker,
    holder: Option<PeerId>,
    seconds: u64,
    reported: u64,
}

impl Stopwatch {
    fn new(foreman: &Foreman, call: CallTracker) -> Self {
        let (backend, usual_time) = (foreman.backend.clone(), Arc::clone(&foreman.usual_time));
        Self { backend, usual_time, call, holder: None, seconds: 0, reported: 0 }
    }

    fn note_reply(&mut self) {
        let usual = self.usual_time.load(Relaxed);
        self.usual_time.store((3 * usual + 1000 * self.seconds) / 4, Relaxed);
        (self.seconds, self.reported) = (0, 0);
    }

    /// Counts a second. Says so if that makes the time unusually long, and again each time it has doubled.
    fn tick(&mut self, job: &Message, client: PeerId) {
        let worker = self.call.server();
        if worker != self.holder {
            (self.holder, self.seconds, self.reported) = (worker, 0, 0);
        }
        let Some(worker) = worker else { return };
        self.seconds += 1;
        let unusual = LEAST_UNUSUAL.max(UNUSUAL_FACTOR * self.usual_time.load(Relaxed) / 1000);
        if self.seconds >= unusual.max(2 * self.reported) {
            self.reported = self.seconds;
            let peer = self.backend.peer(worker);
            let address =
                peer.as_ref().and_then(|peer| peer.address()).map(|it| format!(" at {it}"));
            console::warn(format_args!(
                "worker {worker}{} has had job {job:?} of client {client} for {} s; see --job-timeout",
                address.unwrap_or_default(),
                self.seconds
            ));
        }
    }

    /// Goes on in a task for a job whose client has given up, since a hung worker keeps that too.
    fn outlast(mut self, request: &Request) {
        let (job, client) = (Message::clone(request), request.peer());
        tokio::spawn(async move {
            while self.call.server().is_some() {
                sleep(SECOND).await;
                self.tick(&job, client);
            }
        });
    }
}

impl Foreman {
    pub fn new(backend: Client, watch: Watch, failures: mpsc::Sender<Failed>) -> Self {
        Self { backend, watch, failures, usual_time: Arc::default() }
    }

    /// Waits until the job is next in line, and leaves the rest to a task. A job whose client gives up is cancelled.
    pub async fn begin(&self, request: Request) {
        self.watch.copy(&request);
        let call =
            self.backend.call(&*request).timeout(request.time_left().unwrap_or(Duration::MAX));
        let queued = async {
            match request.is_stream() {
                true => Work::Stream(call.stream().queued().await),
                false => Work::Single(call.queued().await),
            }
        };
        tokio::select! {
            biased;
            work = queued => drop(tokio::spawn(self.clone().finish(request, work))),
            () = request.cancelled() => {}
        }
    }

    async fn finish(self, request: Request, mut work: Work) {
        let mut stopwatch = Stopwatch::new(&self, work.tracker());
        let ending = tokio::select! {
            biased;
            ending = self.last_answer(&request, &mut work, &mut stopwatch) => ending,
            () = request.cancelled() => return stopwatch.outlast(&request),
        };
        // An answer that cannot be sent is counted.
        match ending {
            Some(Ok(reply)) => _ = request.reply(reply).await,
            None => _ = request.end().await,
            Some(Err(_)) if request.time_left() == Some(Duration::ZERO) => {
                stopwatch.outlast(&request)
            }
            Some(Err(error)) => self.fail(request, error).await,
        }
    }

    /// Passes a stream's replies on meanwhile.
    async fn last_answer(
        &self,
        request: &Request,
        work: &mut Work,
        stopwatch: &mut Stopwatch,
    ) -> Option<Result<Message, CallError>> {
        loop {
            let Ok(answer) = timeout(SECOND, work.next()).await else {
                stopwatch.tick(request, request.peer());
                continue;
            };
            if let Some(Ok(reply)) = &answer {
                stopwatch.note_reply();
                self.watch.copy(reply);
            }
            match answer? {
                Ok(item) if request.is_stream() => match request.send(item).await {
                    Ok(()) => {}
                    // Replying with it fails in the same way, and tells the client why.
                    Err(ReplyError::Send(error)) => return Some(Ok(error.into_message())),
                    // It is cancelled, which ends the job.
                    Err(_) => std::future::pending().await,
                },
                ending => return Some(ending),
            }
        }
    }

    /// A worker's own refusal concerns only the client, if that can be told.
    async fn fail(&self, request: Request, error: CallError) {
        let (job, client) = (Message::clone(&request), request.peer());
        let is_told = request.fail(error.passed_on()).await.is_ok();
        if !(is_told && matches!(error.kind(), CallErrorKind::Failed | CallErrorKind::Declined)) {
            _ = self.failures.send((job, client, error)).await;
        }
    }
}
