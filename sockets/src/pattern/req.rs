//! REQ: asks one peer at a time, and accepts only that peer's reply.

use std::mem;

use super::Pattern;
use crate::DiscardReason::{self, Unwanted};
use crate::engine::{Pipes, Refusal, Topic};
use crate::queue::Load;
use crate::routing::LoadBalancer;
use crate::{Cause, Count, Delivery, DropReason, Message, PeerId};

#[derive(Default)]
pub(crate) struct Req {
    pub relaxed: bool,
    pub correlate: bool,
    outgoing: LoadBalancer,
    sequence: u32,
    exchange: Exchange,
    /// Peers that may still answer an uncorrelated request that a relaxed send replaced.
    superseded: Vec<PeerId>,
}

#[derive(Default)]
enum Exchange {
    #[default]
    Idle,
    Asked {
        peer: PeerId,
        tag: Option<[u8; 4]>,
        /// The connection that carried the request has ended.
        is_lost: bool,
    },
    Answered(Message),
}

impl Req {
    /// Whether the connection that the reply was due on has ended.
    pub fn is_reply_lost(&self) -> bool {
        matches!(self.exchange, Exchange::Asked { is_lost: true, .. })
    }

    /// Returns to idle, and makes sure that no earlier reply can pass for a later one.
    pub fn abandon(&mut self, pipes: &mut Pipes) {
        if let Exchange::Asked { peer, tag, is_lost: false } = self.exchange
            && let Some(pipe) = pipes.get(peer)
        {
            // The request is the newest message, so it has not left while the outbox has any.
            if pipe.outbox.is_empty() && tag.is_none() {
                self.superseded.push(peer);
            } else if !pipe.outbox.is_empty() {
                pipes.drop_outbox(peer, DropReason::Disconnect);
                self.outgoing.offer(pipes, peer);
            }
        }
        self.reset(pipes, Unwanted);
        // An untagged reply cannot be told from the next one, so its connection must go.
        while let Some(peer) = self.superseded.pop() {
            if pipes.get(peer).is_some_and(|pipe| !pipe.finishing) {
                pipes.drop_outbound(peer, DropReason::Disconnect);
                self.evict(pipes, peer, Cause::RequestAbandoned);
                self.outgoing.offer(pipes, peer);
            }
        }
    }

    fn reset(&mut self, pipes: &mut Pipes, reason: DiscardReason) {
        if let Exchange::Answered(reply) = mem::take(&mut self.exchange) {
            pipes.account(reply.peer()).unread.remove(&reply);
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
            pipes.effects.strip(&mut reply, delimiter + 1);
            pipes[id].stats.unread += Count::of(&reply);
            self.exchange = Exchange::Answered(reply);
        } else {
            pipes.discard_popped(reply, Unwanted);
            self.evict(pipes, id, Cause::MalformedReply);
        }
    }
}

impl Pattern for Req {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        self.check_send(pipes, None)?;
        let peer = self.outgoing.next(pipes)?;
        self.outgoing.advance();
        if let Exchange::Asked { peer: earlier, tag: None, .. } = self.exchange {
            self.superseded.retain(|&id| id != earlier && pipes.get(id).is_some());
            self.superseded.push(earlier);
        }
        self.reset(pipes, Unwanted);
        self.sequence = self.sequence.wrapping_add(1);
        let tag = self.correlate.then(|| self.sequence.to_be_bytes());
        self.exchange = Exchange::Asked { peer, tag, is_lost: false };
        pipes[peer].answer_due = true;
        pipes.enqueue_with(peer, |outbox| {
            let mut load = tag.map_or(Load::default(), |tag| outbox.push_frame(&tag, true));
            load += outbox.push_frame(&[], true);
            load += outbox.push(message);
            load
        });
        Ok(Delivery::TAKEN)
    }

    fn check_send(&mut self, pipes: &mut Pipes, _: Option<&[u8]>) -> Result<(), Refusal> {
        if !self.relaxed && !matches!(self.exchange, Exchange::Idle) {
            return Err(Refusal::OutOfTurn);
        }
        self.outgoing.next(pipes).map(drop)
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        match mem::take(&mut self.exchange) {
            Exchange::Answered(reply) => {
                pipes.account(reply.peer()).unread.remove(&reply);
                pipes.wake(Topic::Room);
                Some(reply)
            }
            unanswered => {
                self.exchange = unanswered;
                None
            }
        }
    }

    fn must_send_first(&self) -> bool {
        matches!(self.exchange, Exchange::Idle)
    }

    fn can_recv(&mut self, _: &mut Pipes) -> bool {
        matches!(self.exchange, Exchange::Answered(_))
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        while let Some(reply) = pipes.pop(id) {
            self.consider(pipes, id, reply);
        }
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.outgoing.offer(pipes, id);
    }

    fn closing(&mut self, pipes: &mut Pipes) {
        self.reset(pipes, DiscardReason::Closed);
    }

    fn connects_once(&self) -> bool {
        true
    }

    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.outgoing.withdraw(pipes, id);
        if let Exchange::Asked { peer, is_lost, .. } = &mut self.exchange
            && *peer == id
        {
            *is_lost |= pipes[id].outbox.is_empty();
        }
    }
}
