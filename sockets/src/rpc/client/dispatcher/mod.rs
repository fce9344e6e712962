//! The client's pattern: keeps every call, gives each to a server, and matches the replies.

mod hooks;
#[cfg(feature = "tower")]
mod invitations;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use super::error::{CallError, CallErrorKind};
use super::refusals::Refusals;
use super::servers::{CallId, Job, JobId, Servers, give_back_memory};
use super::stats::CallStats;
use crate::pipes::{Body, Destination, Envelope, Pipes, Route, WhenFull};
use crate::{Message, PeerId};

type Outcome = Result<Message, CallError>;

/// How long an abandoned call with no job timeout occupies its server. Without a limit, the
/// requests that a server drops would take all its places in the end.
const ABANDONED_JOB_TIME: Duration = Duration::from_secs(600);

pub(super) struct Limits {
    pub in_flight: usize,
    pub waiting: usize,
    pub attempts: u32,
    pub job_time: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        // Half the default receive HWM, at which a server would stop reading, and answering pings.
        Self { in_flight: 500, waiting: 1000, attempts: 1, job_time: None }
    }
}

/// What a caller asks for one call.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub timeout: Option<Duration>,
    pub attempts: Option<u32>,
}

struct Call {
    stage: Stage,
    /// Kept until its last attempt. A small one stays longer, so that the reply can reuse its memory.
    request: Message,
    waker: Option<Waker>,
    /// Its place in line, which it keeps for a repeat.
    number: u64,
    deadline: Option<Instant>,
    attempts: u32,
    most_attempts: u32,
}

enum Stage {
    Waiting,
    Sent(JobId),
    /// Its caller has yet to collect this.
    Done(Outcome),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timed {
    Call(CallId),
    Job(JobId),
    Suspension(PeerId),
}

#[derive(Default)]
pub(super) struct Dispatcher {
    pub limits: Limits,
    calls: Slab<Call>,
    /// The waiting calls by number: those that were sent before, new ones within the limit, and
    /// those behind them.
    repeats: BTreeMap<u64, CallId>,
    queue: BTreeMap<u64, CallId>,
    held_back: BTreeMap<u64, CallId>,
    servers: Servers,
    refusals: Refusals,
    deadlines: BTreeSet<(Instant, Timed)>,
    stats: CallStats,
    /// How many of those who wait for a place have been woken, and are yet to make their call.
    invited: usize,
}

impl Dispatcher {
    pub fn stats(&self) -> CallStats {
        let waiting = self.repeats.len() + self.queue.len() + self.held_back.len();
        CallStats { waiting: waiting as u64, ..self.stats }
    }

    pub fn count_rejected(&mut self) {
        self.stats.started += 1;
        self.stats.failed += 1;
    }

    #[inline(always)]
    pub fn begin(
        &mut self,
        pipes: &mut Pipes,
        request: Message,
        Terms { timeout, attempts }: Terms,
        waker: Option<&Waker>,
    ) -> CallId {
        let deadline = timeout.and_then(|limit| Instant::now().checked_add(limit));
        self.stats.started += 1;
        self.invited = self.invited.saturating_sub(1);
        let id = self.calls.insert(Call {
            stage: Stage::Waiting,
            request,
            waker: waker.cloned(),
            number: self.stats.started,
            deadline,
            attempts: 0,
            most_attempts: attempts.unwrap_or(self.limits.attempts),
        });
        self.set_deadline(pipes, deadline, Timed::Call(id));
        let is_next = self.queue.is_empty() && timeout != Some(Duration::ZERO);
        match is_next.then(|| self.choose_server(pipes, false)).flatten() {
            Some(server) => self.send(pipes, id, server),
            None => {
                let line = if self.has_place() { &mut self.queue } else { &mut self.held_back };
                line.insert(self.stats.started, id);
                self.dispatch(pipes);
            }
        }
        id
    }

    pub fn poll_queued(&mut self, id: CallId, waker: &Waker) -> Poll<()> {
        match self.calls.get_mut(id).filter(|call| self.held_back.contains_key(&call.number)) {
            Some(call) => call.waker = Some(waker.clone()),
            None => return Poll::Ready(()),
        }
        Poll::Pending
    }

    /// Once it is ready, the id is free for another call.
    #[inline]
    pub fn poll_outcome(&mut self, id: CallId, waker: &Waker) -> Poll<Outcome> {
        if let Some(call) = self.calls.get_mut(id).filter(|it| !matches!(it.stage, Stage::Done(_)))
        {
            call.waker = Some(waker.clone());
            return Poll::Pending;
        }
        let call = self.calls.try_remove(id);
        give_back_memory(&mut self.calls);
        Poll::Ready(match call {
            Some(Call { stage: Stage::Done(outcome), .. }) => outcome,
            // A child made by `fork` has none of its parent's calls.
            _ => Err(CallError::new(CallErrorKind::Closed)),
        })
    }

    pub fn cancel(&mut self, pipes: &mut Pipes, id: CallId) {
        if self.calls.contains(id) {
            self.stats.cancelled += u64::from(self.withdraw(pipes, id));
            pipes.effects.dispose(self.calls.remove(id));
            give_back_memory(&mut self.calls);
            self.dispatch(pipes);
        }
    }

    pub fn fail(&mut self, pipes: &mut Pipes, id: CallId, error: CallError) {
        if self.withdraw(pipes, id) {
            self.stats.failed += 1;
            pipes.effects.dispose_message(mem::take(&mut self.calls[id].request));
            self.conclude(pipes, id, Err(error.after(self.calls[id].attempts)));
        }
    }

    /// Sends the waiting calls for which there is a server, and lets others take their places.
    pub fn dispatch(&mut self, pipes: &mut Pipes) {
        while self.dispatch_first(pipes, true) {}
        loop {
            while self.queue.len() < self.limits.waiting
                && let Some((number, id)) = self.held_back.pop_first()
            {
                self.queue.insert(number, id);
                pipes.effects.wake(&mut self.calls[id].waker);
            }
            if !self.dispatch_first(pipes, false) {
                break;
            }
        }
        #[cfg(feature = "tower")]
        self.invite(pipes);
    }

    /// Returns whether the first repeat, or the first new call, has left its line.
    #[inline]
    fn dispatch_first(&mut self, pipes: &mut Pipes, is_repeat: bool) -> bool {
        let line = if is_repeat { &self.repeats } else { &self.queue };
        let Some((&number, &id)) = line.first_key_value() else { return false };
        let Some(server) = self.choose_server(pipes, is_repeat) else { return false };
        if self.calls[id].deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.time_out(pipes, id);
        } else {
            if is_repeat { &mut self.repeats } else { &mut self.queue }.remove(&number);
            self.send(pipes, id, server);
        }
        true
    }

    /// Whether a new call would not be held back.
    pub fn has_place(&self) -> bool {
        self.held_back.is_empty() && self.queue.len() < self.limits.waiting
    }

    /// A call stays out of an outbox that is not being written, from which it could not be withdrawn.
    #[inline]
    fn choose_server(&mut self, pipes: &Pipes, is_repeat: bool) -> Option<PeerId> {
        loop {
            let id = self.servers.best(self.limits.in_flight, is_repeat)?;
            if pipes[id].is_flowing() && pipes[id].outbox.has_room() {
                return Some(id);
            }
            self.servers.set_blocked(id, true);
        }
    }

    #[inline]
    fn send(&mut self, pipes: &mut Pipes, id: CallId, server: PeerId) {
        let deadline = self.limits.job_time.and_then(|limit| Instant::now().checked_add(limit));
        let job = self.servers.begin_job(server, id, deadline);
        self.set_deadline(pipes, deadline, Timed::Job(job));
        let (call, tag) = (&mut self.calls[id], job.tag());
        let route = Route::new(Destination::Peer(server), WhenFull::Exceed);
        let route = Route { envelope: Envelope::Tagged(&tag), ..route };
        let _is_never_refused = pipes.send(route, Body::Message(&call.request), false);
        self.stats.repeated += u64::from(call.attempts > 0);
        (call.stage, call.attempts) = (Stage::Sent(job), call.attempts + 1);
        if call.attempts >= call.most_attempts && !call.request.shared().is_empty() {
            pipes.effects.dispose_message(mem::take(&mut call.request));
        }
    }

    /// Returns the call of a job that its server no longer has, unless that was abandoned.
    #[inline(always)]
    fn release(&mut self, id: JobId, job: Job) -> Option<CallId> {
        self.clear_deadline(job.deadline, Timed::Job(id));
        self.stats.abandoned -= u64::from(job.call.is_none());
        job.call
    }

    fn repeat_or_fail(&mut self, pipes: &mut Pipes, id: CallId, error: &CallError) {
        let call = &mut self.calls[id];
        call.stage = Stage::Waiting;
        if call.attempts < call.most_attempts {
            self.repeats.insert(call.number, id);
        } else {
            self.fail(pipes, id, error.clone());
        }
    }

    fn time_out(&mut self, pipes: &mut Pipes, id: CallId) {
        let error = match self.calls[id].stage {
            Stage::Sent(job) => {
                CallError::new(CallErrorKind::TimedOut).at(&pipes[job.server].origin.endpoint, None)
            }
            _ if pipes.connected() == 0 => self.refusals.explain(pipes),
            _ => CallError::new(CallErrorKind::TimedOut),
        };
        self.fail(pipes, id, error);
    }

    /// Takes a call out of its line, or abandons its job. Returns false if it is done already.
    fn withdraw(&mut self, pipes: &mut Pipes, id: CallId) -> bool {
        let call = &self.calls[id];
        let deadline = call.deadline;
        match call.stage {
            Stage::Done(_) => return false,
            Stage::Waiting => {
                for line in [&mut self.repeats, &mut self.queue, &mut self.held_back] {
                    line.remove(&call.number);
                }
            }
            Stage::Sent(job) => self.abandon(pipes, job),
        }
        self.clear_deadline(deadline, Timed::Call(id));
        true
    }

    fn abandon(&mut self, pipes: &mut Pipes, id: JobId) {
        let job = self.servers.job_mut(id);
        job.call = None;
        let deadline = *job.deadline.get_or_insert_with(|| Instant::now() + ABANDONED_JOB_TIME);
        self.set_deadline(pipes, Some(deadline), Timed::Job(id));
        self.stats.abandoned += 1;
    }

    #[inline(always)]
    fn conclude(&mut self, pipes: &mut Pipes, id: CallId, outcome: Outcome) {
        let call = &mut self.calls[id];
        call.stage = Stage::Done(outcome);
        pipes.effects.wake(&mut call.waker);
    }

    #[inline]
    fn set_deadline(&mut self, pipes: &mut Pipes, deadline: Option<Instant>, timed: Timed) {
        if let Some(deadline) = deadline {
            self.deadlines.insert((deadline, timed));
            pipes.set_alarm(deadline);
        }
    }

    #[inline]
    fn clear_deadline(&mut self, deadline: Option<Instant>, timed: Timed) {
        if let Some(deadline) = deadline {
            self.deadlines.remove(&(deadline, timed));
        }
    }
}
