//! Acting on what a server says, as soon as it arrives.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use zestmq_zmtp::calls::{Answer, FromServer, Verdict};

use super::{CallError, CallId, Dispatcher, JobId, Stage, Timed};
use crate::DiscardReason::{Malformed, Unwanted};
use crate::pattern::Pattern;
use crate::pipes::{Pipes, Role};
use crate::rpc::Failure;
use crate::rpc::client::server::Server;
use crate::rpc::wire::{ENVELOPE, Rest, pop_head};
use crate::{Cause, Count, Message, PeerId, ProtocolError, link};

/// How often the client looks whether it still has any use for a server that is leaving.
const DEPARTURE_CHECK: Duration = Duration::from_secs(1);

impl Dispatcher {
    pub(super) fn hear_all(&mut self, pipes: &mut Pipes, id: PeerId) {
        let is_extended = self.servers.get(id).is_some_and(Server::is_extended);
        while let Some(arrival) = pop_head(pipes, id) {
            let heard = match arrival {
                Ok((head, rest)) if is_extended => match FromServer::parse(head, rest.is_body()) {
                    Ok(said) => self.hear(pipes, id, said, rest).map_err(Cause::from),
                    Err(error) => {
                        discard(pipes, id, rest);
                        Err(error.into())
                    }
                },
                Ok((tag, rest)) if rest.is_body() => {
                    self.complete(pipes, JobId::from_tag(id, tag), rest);
                    Ok(())
                }
                Ok((_, rest)) => {
                    discard(pipes, id, rest);
                    Err(Cause::MissingEnvelope)
                }
                Err(message) => {
                    let is_probe = message.len() == 1 && message[0].is_empty();
                    pipes.discard_popped(message, Unwanted);
                    is_probe.then_some(()).ok_or(Cause::MissingEnvelope)
                }
            };
            // Otherwise the call that this was meant for would wait, with nothing to say why.
            if let Err(cause) = heard {
                pipes.discard_all(id, Malformed);
                return self.disconnect(pipes, id, cause);
            }
        }
    }

    #[inline]
    fn hear(
        &mut self,
        pipes: &mut Pipes,
        server: PeerId,
        said: FromServer,
        rest: Rest,
    ) -> Result<(), ProtocolError> {
        match said {
            FromServer::Answer { slot, call, answer } => {
                let job = JobId { server, index: slot, serial: call };
                match answer {
                    Answer::Reply => self.complete(pipes, job, rest),
                    Answer::Item => self.add_item(pipes, job, rest)?,
                    Answer::End => {
                        if self.call_of(job).is_some_and(|id| self.calls[id].stream.is_none()) {
                            return Err(ProtocolError::Unexpected("a reply"));
                        }
                        self.complete(pipes, job, rest);
                    }
                    Answer::Skipped => {
                        self.meet_deadlines_of(pipes, job);
                        let taken = self.servers.change(server, |it| it.take_job(job)).flatten();
                        if let Some(taken) = taken {
                            self.suspend(pipes, job, Instant::now(), taken.waited);
                            self.take_back(pipes, job, taken);
                        }
                    }
                    Answer::Failure => {
                        let body = rest.take(pipes, server);
                        let failure = Failure::parse(&body);
                        pipes.effects.dispose_message(body);
                        self.note_failure(pipes, job, failure?);
                    }
                }
            }
            FromServer::Room { requests, weight } => {
                self.servers.change(server, |it| it.add_room(requests, weight));
            }
            FromServer::Leaving { taken } => self.note_leaving(pipes, server, taken)?,
        }
        Ok(())
    }

    /// Ends a job that its server has answered. Returns its call, unless that was abandoned or is over.
    #[inline(always)]
    fn take_answered(&mut self, id: JobId) -> Option<CallId> {
        let job = self.servers.change(id.server, |it| it.note_reply(id)).flatten()?;
        self.release(id, job)
    }

    /// A reply has come, or a stream's end.
    #[inline]
    fn complete(&mut self, pipes: &mut Pipes, id: JobId, rest: Rest) {
        let Some(call) = self.take_answered(id) else {
            return discard(pipes, id.server, rest);
        };
        pipes.effects.dispose_message(mem::take(&mut self.calls[call].request));
        let reply = rest.take(pipes, id.server);
        self.clear_deadline(self.calls[call].deadline, Timed::Call(call));
        self.stats.answered += 1;
        self.conclude(pipes, call, Ok(reply));
    }

    #[inline]
    fn add_item(&mut self, pipes: &mut Pipes, id: JobId, rest: Rest) -> Result<(), ProtocolError> {
        self.servers.change(id.server, Server::note_life);
        let Some(call) = self.call_of(id).map(|call| &mut self.calls[call]) else {
            discard(pipes, id.server, rest);
            return Ok(());
        };
        let item = rest.take(pipes, id.server);
        let inflow = call.stream.as_mut().and_then(|inflow| inflow.push(&item).then_some(inflow));
        pipes.effects.dispose_message(item);
        let inflow =
            inflow.ok_or(ProtocolError::Unexpected("a stream's reply within its credit"))?;
        // More of this stream are likely to follow, and need not be made into messages yet.
        let head =
            FromServer::Answer { slot: id.index, call: id.serial, answer: Answer::Item }.head();
        pipes.pop_tagged_run(id.server, head, |frame| inflow.push_frame(frame));
        pipes.effects.wake(&mut call.waker);
        // Another attempt would bring these replies again.
        call.most_attempts = 0;
        pipes.effects.dispose_message(mem::take(&mut call.request));
        Ok(())
    }

    fn note_failure(&mut self, pipes: &mut Pipes, id: JobId, failure: Failure) {
        self.meet_deadlines_of(pipes, id);
        let Some(call_id) = self.take_answered(id) else { return };
        let (call, verdict) = (&mut self.calls[call_id], failure.verdict());
        let error = CallError::told(failure).at(&pipes[id.server].origin.endpoint, None);
        // A handler that panicked or was dropped may have gone down with its worker.
        if verdict == Verdict::Dropped {
            return self.repeat_or_fail(pipes, call_id, &error);
        }
        call.stage = Stage::Waiting;
        call.attempts -= u32::from(verdict == Verdict::Declined && !call.has_begun_streaming());
        self.fail(pipes, call_id, error);
    }

    fn note_leaving(
        &mut self,
        pipes: &mut Pipes,
        id: PeerId,
        taken: u64,
    ) -> Result<(), ProtocolError> {
        if self.servers.get(id).is_some_and(Server::is_leaving) {
            return Err(ProtocolError::Unexpected("an answer"));
        }
        for (job_id, job) in self.servers.change(id, |it| it.leave(taken)).unwrap_or_default() {
            self.take_back(pipes, job_id, job);
        }
        self.set_deadline(pipes, Some(Instant::now() + DEPARTURE_CHECK), Timed::Departure(id));
        // With nothing owed the connection ends now, and its own dialler finds the successor.
        if self.servers.get(id).is_some_and(|server| server.load() > 0) {
            self.dial_successor(pipes, id);
        }
        Ok(())
    }

    /// Gives the `connect` a second pipe. The first closes when its server has gone.
    fn dial_successor(&mut self, pipes: &mut Pipes, id: PeerId) {
        let origin = Arc::clone(&pipes[id].origin);
        let redials = origin.role == Role::Connect && origin.options.redial_interval.is_some();
        if let Some(core) = self.core.upgrade().filter(|_| redials) {
            let successor = pipes.add(Arc::clone(&origin));
            self.dialling(pipes, successor);
            self.succeeded.insert(id);
            pipes.effects.later(move || link::dial(&core, successor, &origin));
        }
    }

    /// A server that is leaving may stay for jobs that the client has written off.
    pub(super) fn check_departure(&mut self, pipes: &mut Pipes, id: PeerId, now: Instant) {
        match self.servers.get(id).filter(|server| server.is_leaving()).map(Server::load) {
            Some(0) => self.disconnect(pipes, id, Cause::Closed),
            Some(_) => self.set_deadline(pipes, Some(now + DEPARTURE_CHECK), Timed::Departure(id)),
            None => {}
        }
    }
}

/// Counts a message that nobody wants, whose head has been taken.
fn discard(pipes: &mut Pipes, id: PeerId, rest: Rest) {
    let body: Message = rest.take(pipes, id);
    let bytes = (ENVELOPE.bytes + body.byte_len()) as u64;
    pipes.count_discarded(Some(id), Count { messages: 1, bytes }, Unwanted);
    pipes.effects.dispose_message(body);
}
