//! REP: keeps each request's envelope, and sends it back with the reply.

use super::Pattern;
use crate::engine::{Origin, Pipes, Refusal, Topic};
use crate::queue::{Load, Queue};
use crate::routing::FairQueue;
use crate::{AttachError, Count, Delivery, DropReason, Message, PeerId};

#[derive(Default)]
pub(crate) struct Rep {
    pub relaxed: bool,
    incoming: FairQueue,
    owed: Option<Reply>,
}

struct Reply {
    peer: PeerId,
    /// A reply means nothing on a later connection of the same pipe.
    is_awaited: bool,
    /// The frames before the empty one: none, unless the request came through a ROUTER.
    hops: Message,
}

fn has_envelope(inbox: &Queue) -> bool {
    inbox.starts_with_delimiter()
        || inbox.frames().take_while(|frame| frame.more).any(|frame| frame.body.is_empty())
}

impl Pattern for Rep {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        let Reply { peer, is_awaited, hops } = self.owed.as_ref().ok_or(Refusal::OutOfTurn)?;
        let mut delivery = Delivery::MISSED;
        let count = || Count { messages: 1, ..Count::of(hops) + Count::of(message) };
        if !is_awaited {
            pipes.drop_new(Some(*peer), count(), DropReason::Disconnect);
        } else if pipes.has_room(&pipes[*peer]) {
            pipes.enqueue_with(*peer, |outbox| {
                let mut load = Load::default();
                hops.frames().for_each(|frame| load += outbox.push_frame(frame, true));
                load += outbox.push_frame(&[], true);
                load += outbox.push(message);
                load
            });
            delivery = Delivery::TAKEN;
        } else if pipes.try_relieve(*peer) {
            return Err(Refusal::Relieving);
        } else {
            pipes.drop_new(Some(*peer), count(), DropReason::Hwm);
        }
        self.owed = None;
        pipes.wake(Topic::Messages);
        Ok(delivery)
    }

    fn check_send(&mut self, _: &mut Pipes, _: Option<&[u8]>) -> Result<(), Refusal> {
        self.owed.as_ref().map(drop).ok_or(Refusal::OutOfTurn)
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        if self.must_send_first() {
            return None;
        }
        let peer = self.incoming.next(pipes, has_envelope)?;
        let is_awaited = pipes[peer].joined && pipes[peer].earlier.is_empty();
        let mut request = self.incoming.take(pipes, peer)?;
        let hops: Message = request.frames().take_while(|frame| !frame.is_empty()).collect();
        pipes.effects.strip(&mut request, hops.len() + 1);
        self.owed = Some(Reply { peer, is_awaited, hops });
        pipes.wake(Topic::Room);
        Some(request)
    }

    fn must_send_first(&self) -> bool {
        self.owed.is_some() && !self.relaxed
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        !self.must_send_first() && self.incoming.next(pipes, has_envelope).is_some()
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.incoming.offer(pipes, id);
    }

    fn check_dial(&self, _: &Origin) -> Result<bool, AttachError> {
        Ok(false)
    }

    fn leaving(&mut self, _: &mut Pipes, id: PeerId) {
        if let Some(reply) = self.owed.as_mut().filter(|reply| reply.peer == id) {
            reply.is_awaited = false;
        }
    }
}
