//! What the dispatcher does when replies come, servers come and go, and time passes.

use std::mem;

use tokio::time::Instant;

use super::{CallError, CallErrorKind, Dispatcher, JobId, Timed};
use crate::DiscardReason::Unwanted;
use crate::pattern::{FailedDial, Pattern};
use crate::pipes::{Origin, Pipes, Role};
use crate::rpc::client::servers::Tag;
use crate::{AttachError, Cause, Count, DropReason, Message, PeerId};

impl Dispatcher {
    /// Takes the next message from a server's inbox.
    #[inline]
    fn take_reply(&mut self, pipes: &mut Pipes, server: PeerId) -> Option<()> {
        let (tag, reply) = match pipes.pop_tag(server) {
            Some(tag) => (tag, None),
            None => {
                let mut reply = pipes.pop(server)?;
                let is_delimited = reply.len() > 2 && reply[1].is_empty();
                let Some(tag) = Tag::try_from(&reply[0]).ok().filter(|_| is_delimited) else {
                    self.reject(pipes, server, reply);
                    return Some(());
                };
                pipes.effects.strip(&mut reply, 2);
                (tag, Some(reply))
            }
        };
        let job_id = JobId::from_tag(server, tag);
        let call = self.servers.note_reply(job_id).and_then(|job| self.release(job_id, job));
        if let Some(id) = call {
            pipes.effects.dispose_message(mem::take(&mut self.calls[id].request));
        }
        let reply = reply.or_else(|| pipes.pop(server))?;
        if let Some(id) = call {
            self.clear_deadline(self.calls[id].deadline, Timed::Call(id));
            self.stats.answered += 1;
            self.conclude(pipes, id, Ok(reply));
        } else {
            pipes.count_discarded(
                Some(server),
                Count { messages: 0, bytes: tag.len() as u64 },
                Unwanted,
            );
            pipes.discard_popped(reply, Unwanted);
        }
        Some(())
    }

    /// Ends the connection, or the call that this was meant for would wait with nothing to say why.
    fn reject(&mut self, pipes: &mut Pipes, server: PeerId, message: Message) {
        let is_probe = message.len() == 1 && message[0].is_empty();
        pipes.discard_popped(message, Unwanted);
        if !is_probe {
            self.disconnect(pipes, server, Cause::MissingEnvelope);
        }
    }

    fn time_out_job(&mut self, pipes: &mut Pipes, id: JobId, now: Instant) {
        let end = self.limits.job_time.and_then(|limit| self.servers.suspend(id, now, limit));
        self.set_deadline(pipes, end, Timed::Suspension(id.server));
        if let Some(call) = self.servers.take_job(id).and_then(|job| self.release(id, job)) {
            let endpoint = &pipes[id.server].origin.endpoint;
            let error = CallError::new(CallErrorKind::JobTimedOut).at(endpoint, None);
            self.repeat_or_fail(pipes, call, &error);
        }
    }

    fn fail_all(&mut self, pipes: &mut Pipes, error: &CallError) {
        for id in Vec::from_iter(self.calls.iter().map(|(id, _)| id)) {
            self.fail(pipes, id, error.clone());
        }
        self.dispatch(pipes);
    }
}

impl Pattern for Dispatcher {
    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, arrived: usize) {
        while self.take_reply(pipes, id).is_some() {}
        // After several replies, their callers' next requests should share a write.
        if arrived == 1 {
            pipes.expect_answer(id);
        }
        self.dispatch(pipes);
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.servers.set_blocked(id, false);
        self.dispatch(pipes);
    }

    /// Which of its calls those were is not known, so all are lost.
    fn expired(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.disconnect(pipes, id, Cause::Expired);
    }

    /// Calls wait here rather than in a pipe, so that any server can take them.
    fn check_dial(&self, _: &Origin) -> Result<bool, AttachError> {
        Ok(false)
    }

    fn dialling(&mut self, _: &mut Pipes, id: PeerId) {
        self.refusals.note(id, None);
    }

    fn dial_failed(&mut self, pipes: &mut Pipes, id: PeerId, failure: FailedDial<'_>) {
        if failure.is_unheard {
            self.disconnect(pipes, id, Cause::ClosedByPeer);
        }
        self.refusals.note(id, failure.in_handshake.cloned());
        let is_hopeless = pipes.connected() == 0 && !failure.is_listening;
        if is_hopeless && self.stats().waiting > 0 && self.refusals.are_unanimous() {
            self.fail_all(pipes, &self.refusals.explain(pipes));
        }
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.servers.add(id);
        if pipes[id].origin.role == Role::Connect {
            self.refusals.note(id, None);
        }
    }

    fn left(&mut self, pipes: &mut Pipes, id: PeerId, cause: &Cause) {
        // Nobody would read the replies.
        pipes.drop_outbound(id, DropReason::Disconnect);
        let error = CallError::new(CallErrorKind::Lost).at(&pipes[id].origin.endpoint, Some(cause));
        for (job_id, job) in self.servers.remove(id) {
            if let Some(call) = self.release(job_id, job) {
                self.repeat_or_fail(pipes, call, &error);
            }
        }
        self.dispatch(pipes);
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if pipes[id].is_closed() {
            self.refusals.forget(id);
        }
    }

    fn alarm(&mut self, pipes: &mut Pipes, now: Instant) {
        self.invited = 0;
        while let Some(&(deadline, timed)) = self.deadlines.first() {
            match timed {
                _ if deadline > now => {
                    pipes.set_alarm(deadline);
                    break;
                }
                Timed::Call(id) => self.time_out(pipes, id),
                Timed::Job(id) => self.time_out_job(pipes, id, now),
                Timed::Suspension(id) => {
                    self.deadlines.pop_first();
                    self.servers.end_suspension(id, now);
                }
            }
        }
        self.dispatch(pipes);
    }

    fn stopping(&mut self, pipes: &mut Pipes) {
        self.fail_all(pipes, &CallError::new(CallErrorKind::Closed));
    }
}
