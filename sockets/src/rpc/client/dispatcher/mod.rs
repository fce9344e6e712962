//! The client's pattern: keeps every call, gives each to a server, and matches the replies.

mod answers;
mod hooks;
#[cfg(feature = "tower")]
mod invitations;
mod jobs;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Weak;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;
use zestmq_zmtp::calls::FromClient;

use super::error::{CallError, CallErrorKind};
use super::inflow::{Batch, Inflow};
use super::refusals::Refusals;
use super::server::{CallId, Job, JobId};
use super::servers::Servers;
use super::stats::CallStats;
use crate::engine::Core;
use crate::pipes::Pipes;
use crate::rpc::{give_back_memory, wire};
use crate::{Message, PeerId};

pub(super) type Ending = Result<Message, CallError>;

pub(super) struct Limits {
    pub in_flight: usize,
    pub waiting: usize,
    pub attempts: u32,
    pub job_time: Option<Duration>,
    pub timeout: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        // Half the default receive HWM, at which a plain server would stop reading, and answering pings.
        Self { in_flight: 500, waiting: 1000, attempts: 1, job_time: None, timeout: None }
    }
}

/// What a caller asks for one call.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub timeout: Option<Duration>,
    pub attempts: Option<u32>,
    pub is_stream: bool,
}

struct Call {
    stage: Stage,
    /// Kept for as long as it may be sent again. A small one stays longer, so that the reply can reuse its memory.
    request: Message,
    waker: Option<Waker>,
    /// Its place in line, which it keeps for a repeat.
    number: u64,
    deadline: Option<Instant>,
    /// When its latest attempt began, unless it had no limit and no other server could have had it.
    sent_at: Option<Instant>,
    attempts: u32,
    most_attempts: u32,
    /// An attempt has ended with no word from its server, and so may have succeeded.
    is_in_doubt: bool,
    stream: Option<Box<Inflow>>,
}

impl Call {
    fn has_begun_streaming(&self) -> bool {
        self.stream.as_deref().is_some_and(Inflow::has_begun)
    }
}

enum Stage {
    Waiting,
    Sent(JobId),
    /// Its caller has yet to collect this.
    Done(Ending),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timed {
    Call(CallId),
    Job(JobId),
    Suspension(PeerId),
    Departure(PeerId),
}

#[derive(Default)]
pub(super) struct Dispatcher {
    pub limits: Limits,
    /// Its own socket, for dialling successors.
    pub core: Weak<Core>,
    calls: Slab<Call>,
    /// The waiting calls by number: those that were sent before, new ones within the limit, and
    /// those behind them.
    repeats: BTreeMap<u64, CallId>,
    queue: BTreeMap<u64, CallId>,
    held_back: BTreeMap<u64, CallId>,
    /// The abandoned calls by number, with the servers that they still occupy.
    abandoned: BTreeMap<u64, PeerId>,
    servers: Servers,
    /// The pipes whose `connect` has a newer one.
    succeeded: BTreeSet<PeerId>,
    refusals: Refusals,
    deadlines: BTreeSet<(Instant, Timed)>,
    stats: CallStats,
    /// How many of those who wait for a place have been woken, and are yet to make their call.
    invited: usize,
}

impl Dispatcher {
    pub fn stats(&self) -> CallStats {
        let waiting = self.repeats.len() + self.queue.len() + self.held_back.len();
        CallStats { waiting: waiting as u64, abandoned: self.abandoned.len() as u64, ..self.stats }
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
        Terms { timeout, attempts, is_stream }: Terms,
        waker: Option<&Waker>,
    ) -> CallId {
        let timeout = timeout.or(self.limits.timeout);
        let deadline = timeout.and_then(|limit| Instant::now().checked_add(limit));
        self.stats.started += 1;
        self.invited = self.invited.saturating_sub(1);
        let id = self.calls.insert(Call {
            stage: Stage::Waiting,
            request,
            waker: waker.cloned(),
            number: self.stats.started,
            deadline,
            sent_at: None,
            attempts: 0,
            most_attempts: attempts.unwrap_or(self.limits.attempts),
            is_in_doubt: false,
            stream: is_stream.then(Box::default),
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
    pub fn poll_outcome(&mut self, id: CallId, waker: &Waker) -> Poll<Ending> {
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

    /// Fills an empty `batch` with a stream's replies. Returns `None` if there were none, and else any credit due.
    pub fn fetch(&mut self, id: CallId, batch: &mut Batch) -> Option<Option<u32>> {
        let credit = self.calls.get_mut(id)?.stream.as_mut()?.fetch(batch);
        (!batch.is_empty()).then_some(credit)
    }

    pub fn give_credit(&mut self, pipes: &mut Pipes, id: CallId, weight: u32) {
        if let Some(job) = self.job_of(id) {
            wire::send_head(
                pipes,
                job.server,
                FromClient::Credit { call: job.serial, weight }.head(),
                true,
            );
        }
    }

    pub fn job_of(&self, id: CallId) -> Option<JobId> {
        if let Stage::Sent(job) = self.calls.get(id)?.stage { Some(job) } else { None }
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
            let Call { attempts, is_in_doubt, .. } = self.calls[id];
            self.conclude(pipes, id, Err(error.after(attempts, is_in_doubt)));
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

    /// Whether so many calls are under way that their callers should leave reading to the link's task.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.calls.len() > 32
    }

    /// Whether a new call would not be held back.
    pub fn has_place(&self) -> bool {
        self.held_back.is_empty() && self.queue.len() < self.limits.waiting
    }

    /// A call stays out of an outbox that is not being written, from which it could not be withdrawn.
    #[inline]
    fn choose_server(&mut self, pipes: &Pipes, is_repeat: bool) -> Option<PeerId> {
        loop {
            let server = self.servers.best(self.limits.in_flight, is_repeat)?;
            let id = server.id;
            if server.has_room() && pipes[id].is_flowing() && pipes[id].outbox.has_room() {
                return Some(id);
            }
            self.servers.change(id, |server| server.is_blocked = true);
        }
    }

    fn time_out(&mut self, pipes: &mut Pipes, id: CallId) {
        let error = match self.calls[id].stage {
            Stage::Sent(job) => {
                CallError::new(CallErrorKind::TimedOut).at(&pipes[job.server].origin.endpoint, None)
            }
            _ if pipes.connected() == 0 || self.servers.are_all_leaving() => {
                self.refusals.explain(pipes)
            }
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
            Stage::Sent(job) => self.abandon(pipes, job, call.number, call.sent_at),
        }
        self.clear_deadline(deadline, Timed::Call(id));
        true
    }

    #[inline(always)]
    fn conclude(&mut self, pipes: &mut Pipes, id: CallId, outcome: Ending) {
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
