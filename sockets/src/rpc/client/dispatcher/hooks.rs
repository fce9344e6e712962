//! What the dispatcher does when replies come, servers come and go, and time passes.

use tokio::time::Instant;

use super::{CallError, CallErrorKind, Dispatcher, Timed};
use crate::pattern::{FailedDial, Pattern};
use crate::pipes::{Origin, Pipes, Role};
use crate::rpc::client::server::Server;
use crate::rpc::wire::Continuity;
use crate::{AttachError, Cause, DropReason, PeerId};

impl Dispatcher {
    fn fail_all(&mut self, pipes: &mut Pipes, error: &CallError) {
        for id in Vec::from_iter(self.calls.iter().map(|(id, _)| id)) {
            self.fail(pipes, id, error.clone());
        }
        self.dispatch(pipes);
    }
}

impl Pattern for Dispatcher {
    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, arrived: usize) {
        self.hear_all(pipes, id);
        // After several replies, their callers' next requests should share a write.
        if arrived == 1 {
            pipes.expect_answer(id);
        }
        self.dispatch(pipes);
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.servers.change(id, |server| server.is_blocked = false);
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
        self.servers.add(Server::new(id, Continuity::of(&pipes[id])));
        if pipes[id].origin.role == Role::Connect {
            self.refusals.note(id, None);
        }
    }

    fn resumed(&mut self, pipes: &mut Pipes, id: PeerId) {
        let continuity = self.servers.get(id).and_then(|server| server.continuity);
        if continuity.is_some_and(|it| it.is_broken(&pipes[id])) {
            self.disconnect(pipes, id, Cause::SessionUnknown);
        }
    }

    fn left(&mut self, pipes: &mut Pipes, id: PeerId, cause: &Cause) {
        // Nobody would read the replies.
        pipes.drop_outbound(id, DropReason::Disconnect);
        let error = CallError::new(CallErrorKind::Lost).at(&pipes[id].origin.endpoint, Some(cause));
        // A server that was closing when it connected never says that it is leaving.
        let has_run_none = pipes[id].has_peer_left_all_untaken()
            && self.servers.get(id).is_some_and(Server::is_extended);
        for (job_id, job) in self.servers.remove(id).map(|mut it| it.leave(0)).unwrap_or_default() {
            if has_run_none {
                self.take_back(pipes, job_id, job);
            } else if let Some(call) = self.release(job_id, job) {
                self.repeat_or_fail(pipes, call, &error);
            }
        }
        self.dispatch(pipes);
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.succeeded.remove(&id) {
            self.close(pipes, id);
        }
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
                    self.servers.change(id, |server| server.end_suspension(now));
                }
                Timed::Departure(id) => {
                    self.deadlines.pop_first();
                    self.check_departure(pipes, id, now);
                }
            }
        }
        self.dispatch(pipes);
    }

    fn stopping(&mut self, pipes: &mut Pipes) {
        self.fail_all(pipes, &CallError::new(CallErrorKind::Closed));
    }
}
