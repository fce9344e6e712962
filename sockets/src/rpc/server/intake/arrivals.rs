//! Acting on what a client with the extension says, as soon as it arrives.

use tokio::time::Instant;
use zestmq_zmtp::calls::{Answer, FromClient, FromServer};

use super::untaken::{Terms, Waiting};
use super::{Intake, Phase};
use crate::pattern::Pattern;
use crate::pipes::Pipes;
use crate::rpc::wire::{pop_head, send_head};
use crate::{DiscardReason, Message, PeerId, ProtocolError};

impl Intake {
    pub(super) fn hear_all(&mut self, pipes: &mut Pipes, id: PeerId) {
        let (mut requests, mut now) = (0, None);
        while let Some(arrival) = pop_head(pipes, id) {
            let (said, mut body) = match arrival {
                Ok((head, rest)) => (FromClient::parse(head, rest.is_body()), rest.take(pipes, id)),
                Err(message) => (Err(ProtocolError::Malformed("rpc message")), message),
            };
            match said.and_then(|said| self.hear(pipes, id, said, &mut body, &mut now)) {
                Ok(is_request) => requests += usize::from(is_request),
                Err(error) => {
                    pipes.discard_popped(body, DiscardReason::Malformed);
                    return self.disconnect(pipes, id, error.into());
                }
            }
        }
        self.give_room(pipes, id);
        if requests > 0 {
            pipes.make_readable(id, requests);
            pipes.give_turns(id);
        }
    }

    /// Returns whether it has kept a request. The clock is read at most once for all that arrived together.
    #[inline]
    fn hear(
        &mut self,
        pipes: &mut Pipes,
        id: PeerId,
        said: FromClient,
        body: &mut Message,
        now: &mut Option<Instant>,
    ) -> Result<bool, ProtocolError> {
        let client = &mut self.clients[id.slot()];
        let Some(untaken) = &mut client.untaken else { return Ok(false) };
        match said {
            FromClient::Request { .. } if !untaken.has_room() => {
                return Err(ProtocolError::Unexpected("a wait for room"));
            }
            FromClient::Request { slot, is_stream, time_left } => {
                let deadline = time_left
                    .and_then(|time| now.get_or_insert_with(Instant::now).checked_add(time));
                let terms = Terms { call: untaken.received() + 1, slot, is_stream, deadline };
                let request = Waiting { terms, body: std::mem::take(body) };
                if self.phase == Phase::Serving {
                    *pipes.unread_in_pattern(Some(id)) += request.count();
                    untaken.push(request);
                    return Ok(true);
                }
                self.stats.returned += 1;
                discard(pipes, id, request, DiscardReason::Closed);
            }
            FromClient::Cancel { call } => {
                if let Some(key) = client.job(call) {
                    self.cancel_job(pipes, key);
                } else {
                    self.skip(pipes, id, call);
                }
            }
            FromClient::Credit { call, weight } => {
                if let Some(key) = client.job(call) {
                    self.jobs[key].note_credit(weight);
                    client.credited.insert(call);
                }
            }
        }
        Ok(false)
    }

    /// Gives the client and its streams what room is due. One that does not read gets none, which bounds its queue.
    #[inline]
    pub(super) fn give_room(&mut self, pipes: &mut Pipes, id: PeerId) {
        if !pipes[id].outbox.has_room() {
            return;
        }
        while !self.clients[id.slot()].credited.is_empty() {
            let client = &mut self.clients[id.slot()];
            if let Some(key) = client.credited.pop_first().and_then(|call| client.job(call)) {
                self.jobs[key].release_credit(pipes);
                self.set_stalled(pipes, key, false);
            }
        }
        let client = &mut self.clients[id.slot()];
        if let Some(room) = client.untaken.as_mut().and_then(|it| it.give_room(pipes.options())) {
            send_head(pipes, id, room.head(), true);
        }
    }

    /// Discards a request that nobody waits for, unless it has been taken.
    pub(super) fn skip(&mut self, pipes: &mut Pipes, id: PeerId, call: u64) {
        let untaken = self.clients[id.slot()].untaken.as_mut();
        let Some(request) = untaken.and_then(|it| it.remove(call)) else { return };
        let answer = FromServer::Answer { slot: request.terms.slot, call, answer: Answer::Skipped };
        send_head(pipes, id, answer.head(), false);
        self.stats.skipped += 1;
        pipes.unread_in_pattern(Some(id)).remove(request.count());
        discard(pipes, id, request, DiscardReason::Unwanted);
    }

    /// Discards all that a client has sent and the application has not taken. If this end `is_leaving`, a client with
    /// the extension is told which requests those are.
    pub(super) fn discard_untaken(&mut self, pipes: &mut Pipes, id: PeerId, is_leaving: bool) {
        if let Some(untaken) = &mut self.clients[id.slot()].untaken {
            if let Some(leaving) = untaken.say_leaving().filter(|_| is_leaving) {
                send_head(pipes, id, leaving.head(), true);
                self.stats.returned += untaken.len() as u64;
            }
            while let Some(request) = untaken.pop() {
                pipes.unread_in_pattern(Some(id)).remove(request.count());
                discard(pipes, id, request, DiscardReason::Closed);
            }
        }
        pipes.discard_all(id, DiscardReason::Closed);
    }
}

fn discard(pipes: &mut Pipes, id: PeerId, request: Waiting, reason: DiscardReason) {
    pipes.count_discarded(Some(id), request.count(), reason);
    pipes.effects.dispose_message(request.body);
}
