//! REQ: asks one peer at a time, and accepts only that peer's reply.

use std::collections::BTreeSet;
use std::mem;

use super::{FailedDial, Pattern};
use crate::DiscardReason::{self, Unwanted};
use crate::pipes::{Body, Envelope, Pipes, Refusal, Route, Stage, WakeReason};
use crate::routing::LoadBalancer;
use crate::runtime::process::random;
use crate::{Cause, Delivery, DropReason, Message, PeerId, RecvError};

#[derive(Default)]
pub(crate) struct Req {
    pub relaxed: bool,
    pub correlate: bool,
    outgoing: LoadBalancer,
    sequence: Sequence,
    /// The frames before the delimiter of the request that is being sent.
    hops: Message,
    exchange: Exchange,
    /// Peers that may still answer an uncorrelated request that a relaxed send replaced.
    superseded: BTreeSet<PeerId>,
}

/// Numbers requests. It starts at random, since a socket that reopens under the same routing id
/// gets the replies to its predecessor.
struct Sequence(u32);

impl Default for Sequence {
    fn default() -> Self {
        Self(random() as u32)
    }
}

#[derive(Default)]
enum Exchange {
    #[default]
    Idle,
    Asked {
        peer: PeerId,
        tag: Option<[u8; 4]>,
        /// Why no reply can come any more.
        loss: Option<DropReason>,
    },
    Answered(Message),
}

impl Req {
    /// Why the reply cannot come: the peer has gone, or the request expired.
    pub fn loss(&self) -> Option<DropReason> {
        let Exchange::Asked { loss, .. } = self.exchange else { return None };
        loss
    }

    /// The request is the newest message, so it is still there while the outbox has any.
    fn note_loss(&mut self, pipes: &Pipes, id: PeerId, reason: DropReason) {
        if let Exchange::Asked { peer, loss, .. } = &mut self.exchange
            && *peer == id
            && pipes[id].outbox.waiting().messages == 0
        {
            loss.get_or_insert(reason);
        }
    }

    /// Returns to idle, and makes sure that no earlier reply can pass for a later one.
    pub fn abandon(&mut self, pipes: &mut Pipes) {
        if let Exchange::Asked { peer, tag, loss } = self.exchange
            && let Some(pipe) = pipes.get(peer)
            && (loss.is_none() || pipe.stage() == Stage::Away)
        {
            // The request is the newest message, so it has not left while the outbox has any.
            if pipe.outbox.waiting().messages > 0 {
                pipes.drop_waiting(peer, DropReason::Disconnect);
                self.offer_room(pipes, peer);
                pipes.remove_if_spent(peer);
            } else if tag.is_none() {
                self.superseded.insert(peer);
            }
        }
        self.reset(pipes, Unwanted);
        Self::announce_idle(pipes);
        // An untagged reply cannot be told from the next one, so its connection must go.
        while let Some(peer) = self.superseded.pop_first() {
            if pipes.get(peer).is_some_and(|pipe| !pipe.is_closed()) {
                pipes.drop_outbound(peer, DropReason::Disconnect);
                self.disconnect(pipes, peer, Cause::RequestAbandoned);
                self.offer_room(pipes, peer);
            }
        }
    }

    /// A send may go on now, and a receive that still waits is out of turn.
    #[inline]
    fn announce_idle(pipes: &mut Pipes) {
        pipes.wake(WakeReason::Writable);
        pipes.wake_receivers(usize::MAX);
    }

    fn next_tag(&self) -> Option<[u8; 4]> {
        self.correlate.then(|| self.sequence.0.to_be_bytes())
    }

    fn reset(&mut self, pipes: &mut Pipes, reason: DiscardReason) {
        if let Exchange::Answered(reply) = mem::take(&mut self.exchange) {
            pipes.unread_in_pattern(reply.peer()).remove(reply.count());
            pipes.discard_popped(reply, reason);
        }
    }

    fn consider(&mut self, pipes: &mut Pipes, id: PeerId, mut reply: Message) {
        let delimiter = match self.exchange {
            Exchange::Asked { peer, tag: None, .. } if peer == id => 0,
            Exchange::Asked { peer, tag: Some(tag), .. } if peer == id && reply[0] == tag => 1,
            _ => return pipes.discard_popped(reply, Unwanted),
        };
        if reply.len() > delimiter + 1 && reply[delimiter].is_empty() {
            if delimiter == 1 || self.superseded.is_empty() {
                pipes.note_answered(id);
            }
            pipes.effects.strip(&mut reply, delimiter + 1);
            *pipes.unread_in_pattern(Some(id)) += reply.count();
            self.exchange = Exchange::Answered(reply);
            pipes.wake_receivers(1);
        } else {
            pipes.discard_popped(reply, Unwanted);
            self.disconnect(pipes, id, Cause::MalformedReply);
        }
    }
}

impl Pattern for Req {
    fn route(&mut self, pipes: &mut Pipes, _: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        if !self.relaxed && !matches!(self.exchange, Exchange::Idle) {
            return Err(Refusal::OutOfTurn);
        }
        let route = self.outgoing.route(pipes)?;
        self.hops = self.next_tag().into_iter().collect();
        let envelope = Envelope::Delimited(&self.hops);
        Ok(Route { envelope, is_urgent: true, ..route })
    }

    fn sent(&mut self, pipes: &mut Pipes, _: Body<'_>, delivery: Delivery) -> Delivery {
        if let Exchange::Asked { peer, tag: None, .. } = self.exchange
            && pipes.get(peer).is_some_and(|pipe| pipe.is_open())
        {
            self.superseded.insert(peer);
        }
        self.reset(pipes, Unwanted);
        if let Some(peer) = self.outgoing.end_turn() {
            self.exchange = Exchange::Asked { peer, tag: self.next_tag(), loss: None };
        }
        self.sequence.0 = self.sequence.0.wrapping_add(1);
        delivery
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        match mem::take(&mut self.exchange) {
            Exchange::Answered(reply) => {
                pipes.unread_in_pattern(reply.peer()).remove(reply.count());
                Self::announce_idle(pipes);
                Some(reply)
            }
            unanswered => {
                self.exchange = unanswered;
                None
            }
        }
    }

    fn why_empty(&self) -> &'static RecvError {
        if let Exchange::Idle = self.exchange { &RecvError::OutOfTurn } else { &RecvError::Empty }
    }

    fn can_recv(&mut self, _: &mut Pipes) -> bool {
        matches!(self.exchange, Exchange::Answered(_))
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, _: usize) {
        while let Some(reply) = pipes.pop(id) {
            self.consider(pipes, id, reply);
        }
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.outgoing.offer(pipes, id);
    }

    fn dial_failed(&mut self, pipes: &mut Pipes, id: PeerId, failure: FailedDial<'_>) {
        if failure.is_unheard {
            self.note_loss(pipes, id, DropReason::Disconnect);
            pipes.wake(WakeReason::Readable);
        }
    }

    fn resumed(&mut self, _: &mut Pipes, id: PeerId) {
        if let Exchange::Asked { peer, loss, .. } = &mut self.exchange {
            loss.take_if(|loss| *peer == id && *loss == DropReason::Disconnect);
        }
    }

    fn dealt(&mut self, pipes: &mut Pipes, from: PeerId, to: PeerId) {
        if self.superseded.contains(&from) {
            self.superseded.insert(to);
        }
        if let Exchange::Asked { peer, loss: None, .. } = &mut self.exchange
            && *peer == from
            && pipes[from].outbox.waiting().messages == 0
        {
            *peer = to;
        }
    }

    fn closing(&mut self, pipes: &mut Pipes) {
        self.reset(pipes, DiscardReason::Closed);
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if !pipes[id].is_open() {
            self.superseded.remove(&id);
        }
        self.note_loss(pipes, id, DropReason::Disconnect);
    }

    fn expired(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.note_loss(pipes, id, DropReason::Expired);
        pipes.wake(WakeReason::Readable);
    }
}
