//! One attempt at a call: sending it, and the ways for it to end with no reply.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;
use zestmq_zmtp::calls::{FromClient, weight};

use super::{CallError, CallErrorKind, CallId, Dispatcher, Job, JobId, Stage, Timed};
use crate::PeerId;
use crate::pipes::{Body, Pipes};
use crate::rpc::client::server::Server;
use crate::rpc::wire;

/// How long an abandoned call with no job timeout occupies a server whose handler ignores the cancellation.
const ABANDONED_JOB_TIME: Duration = Duration::from_secs(600);
/// How long an abandoned call occupies a plain server that answers no earlier job, and so has most likely dropped it.
const ABANDONED_PLAIN_JOB_TIME: Duration = Duration::from_millis(250);
/// These take the place of the job timeout when such a server is suspended. A work queue's worker gets the longer one:
/// it may only be busy with a long job, behind which another would wait.
const PLAIN_SUSPENSION: Duration = Duration::from_secs(30);
const WORKER_SUSPENSION: Duration = Duration::from_secs(300);

impl Dispatcher {
    #[inline]
    pub(super) fn send(&mut self, pipes: &mut Pipes, id: CallId, server: PeerId) {
        let call = &mut self.calls[id];
        let is_timed = call.deadline.is_some() || self.limits.job_time.is_some();
        let now = (is_timed || pipes.len() > 1).then(Instant::now);
        call.sent_at = now;
        let deadline =
            now.zip(self.limits.job_time).and_then(|(now, limit)| now.checked_add(limit));
        let weight = weight(call.request.len(), call.request.byte_len());
        let (job, is_extended) = self.servers.begin_job(server, id, deadline, weight);
        let head = if is_extended {
            let end = call.deadline.into_iter().chain(deadline).min();
            let time_left = end.zip(now).map(|(end, now)| end.saturating_duration_since(now));
            FromClient::Request { slot: job.index, is_stream: call.stream.is_some(), time_left }
                .head()
        } else {
            job.tag()
        };
        wire::send(pipes, server, head, Body::Message(&call.request), false);
        self.stats.repeated += u64::from(call.attempts > 0);
        (call.stage, call.attempts) = (Stage::Sent(job), call.attempts + 1);
        // A server with the extension may hand it back.
        if !is_extended && call.attempts >= call.most_attempts && !call.request.shared().is_empty()
        {
            pipes.effects.dispose_message(mem::take(&mut call.request));
        }
        self.set_deadline(pipes, deadline, Timed::Job(job));
    }

    /// `None` if the job is abandoned or over.
    #[inline]
    pub(super) fn call_of(&mut self, id: JobId) -> Option<CallId> {
        self.servers.job_mut(id)?.call
    }

    /// Unlike its id, a call's number is never another's.
    pub fn number_of(&self, id: CallId) -> Option<u64> {
        self.calls.get(id).map(|call| call.number)
    }

    /// The server that a call occupies, even if it is abandoned.
    pub fn server_of(&self, id: CallId, number: u64) -> Option<PeerId> {
        let job = self.job_of(id).filter(|_| self.number_of(id) == Some(number));
        job.map(|job| job.server).or_else(|| self.abandoned.get(&number).copied())
    }

    /// Returns the call of a job that its server no longer has, unless that was abandoned.
    #[inline(always)]
    pub(super) fn release(&mut self, id: JobId, job: Job) -> Option<CallId> {
        self.clear_deadline(job.deadline, Timed::Job(id));
        if job.call.is_none() {
            self.abandoned.remove(&job.number);
        }
        job.call
    }

    /// The job has not run, so it uses no attempt.
    pub(super) fn take_back(&mut self, pipes: &mut Pipes, id: JobId, job: Job) {
        let Some(call_id) = self.release(id, job) else { return };
        let call = &mut self.calls[call_id];
        if call.has_begun_streaming() {
            let error =
                CallError::new(CallErrorKind::Lost).at(&pipes[id.server].origin.endpoint, None);
            return self.repeat_or_fail(pipes, call_id, &error);
        }
        (call.stage, call.attempts) = (Stage::Waiting, call.attempts - 1);
        self.repeats.insert(call.number, call_id);
    }

    pub(super) fn repeat_or_fail(&mut self, pipes: &mut Pipes, id: CallId, error: &CallError) {
        let call = &mut self.calls[id];
        call.stage = Stage::Waiting;
        call.is_in_doubt |= error.kind() != CallErrorKind::Dropped;
        if call.attempts < call.most_attempts {
            self.repeats.insert(call.number, id);
        } else {
            self.fail(pipes, id, error.clone());
        }
    }

    /// Nobody waits for the job any more. It keeps its place until its server answers.
    pub(super) fn abandon(
        &mut self,
        pipes: &mut Pipes,
        id: JobId,
        number: u64,
        sent_at: Option<Instant>,
    ) {
        self.abandoned.insert(number, id.server);
        self.send_cancel(pipes, id);
        let job = self.servers.job_mut(id).expect("a call's job is its server's");
        (job.call, job.number, job.waited) = (None, number, sent_at.map(|time| time.elapsed()));
        if job.deadline.is_none() {
            self.await_abandoned(pipes, id, Instant::now());
        }
    }

    fn await_abandoned(&mut self, pipes: &mut Pipes, id: JobId, now: Instant) {
        let plain = self.servers.get(id.server).filter(|server| !server.is_extended());
        let progress = plain.map(Server::latest_answered);
        let deadline =
            Some(now + progress.map_or(ABANDONED_JOB_TIME, |_| ABANDONED_PLAIN_JOB_TIME));
        if let Some(job) = self.servers.job_mut(id) {
            (job.deadline, job.progress) = (deadline, progress);
            self.set_deadline(pipes, deadline, Timed::Job(id));
        }
    }

    /// The end of its connection tells a server all that a closing client has to say.
    fn send_cancel(&self, pipes: &mut Pipes, id: JobId) {
        if self.servers.get(id.server).is_some_and(Server::is_extended) && !pipes.is_closing {
            wire::send_head(pipes, id.server, FromClient::Cancel { call: id.serial }.head(), false);
        }
    }

    pub(super) fn time_out_job(&mut self, pipes: &mut Pipes, id: JobId, now: Instant) {
        let Some(&mut Job { call, deadline, progress, waited, .. }) = self.servers.job_mut(id)
        else {
            return;
        };
        let Some(server) = self.servers.get(id.server) else { return };
        let (answered, is_full) =
            (server.latest_answered(), server.load() >= self.limits.in_flight);
        let job_time = match progress {
            // It is working through a backlog, which further calls would only lengthen.
            Some(before) if before < answered && answered < id.serial => {
                self.clear_deadline(deadline, Timed::Job(id));
                return self.await_abandoned(pipes, id, now);
            }
            Some(_) if self.limits.in_flight == 1 => Some(WORKER_SUSPENSION),
            Some(_) => is_full.then_some(PLAIN_SUSPENSION).or(waited),
            None => self.limits.job_time,
        };
        self.suspend(pipes, id, now, job_time);
        if call.is_some() {
            self.send_cancel(pipes, id);
        }
        let job = self.servers.change(id.server, |server| server.take_job(id)).flatten();
        if let Some(call) = job.and_then(|job| self.release(id, job)) {
            let endpoint = &pipes[id.server].origin.endpoint;
            let error = CallError::new(CallErrorKind::JobTimedOut).at(endpoint, None);
            self.repeat_or_fail(pipes, call, &error);
        }
    }

    /// The job has stopped counting against its server, which has not answered it in this `time`.
    pub(super) fn suspend(
        &mut self,
        pipes: &mut Pipes,
        id: JobId,
        now: Instant,
        time: Option<Duration>,
    ) {
        let end =
            time.and_then(|time| self.servers.change(id.server, |it| it.suspend(id, now, time))?);
        self.set_deadline(pipes, end, Timed::Suspension(id.server));
    }

    /// A server gives a job up at its deadline, and may say so before the alarm here has rung. The call has timed
    /// out all the same.
    pub(super) fn meet_deadlines_of(&mut self, pipes: &mut Pipes, id: JobId) {
        let Some(call) = self.call_of(id) else { return };
        let (now, job_deadline) =
            (Instant::now(), self.servers.job_mut(id).and_then(|job| job.deadline));
        if self.calls[call].deadline.is_some_and(|deadline| deadline <= now) {
            self.time_out(pipes, call);
        } else if job_deadline.is_some_and(|deadline| deadline <= now) {
            self.time_out_job(pipes, id, now);
        }
    }
}
