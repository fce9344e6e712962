//! REP: keeps each request's envelope, and sends it back with the reply.

use std::mem;

use super::Pattern;
use crate::pipes::{
    Body, Destination, Envelope, Origin, Pipes, Refusal, Route, WakeReason, WhenFull,
};
use crate::routing::{has_envelope, hops_of};
use crate::{AttachError, Cause, Delivery, DropReason, Message, PeerId, RecvError};

#[derive(Default)]
pub(crate) struct Rep {
    pub relaxed: bool,
    owed: Option<Reply>,
}

struct Reply {
    peer: PeerId,
    /// A reply means nothing to a later peer of the same pipe.
    is_awaited: bool,
    /// The frames before the empty one: none, unless the request came through a ROUTER.
    hops: Message,
}

impl Rep {
    fn must_send_first(&self) -> bool {
        self.owed.is_some() && !self.relaxed
    }

    fn owe(&mut self, pipes: &mut Pipes, reply: Option<Reply>) {
        if let Some(previous) = mem::replace(&mut self.owed, reply) {
            pipes.effects.dispose_message(previous.hops);
        }
    }
}

impl Pattern for Rep {
    fn route(&mut self, _: &mut Pipes, _: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        let Reply { peer, is_awaited, hops } = self.owed.as_ref().ok_or(Refusal::OutOfTurn)?;
        let to = match is_awaited {
            true => Destination::Peer(*peer),
            false => Destination::Dropped(Some(*peer), DropReason::Disconnect),
        };
        Ok(Route { envelope: Envelope::Delimited(hops), ..Route::new(to, WhenFull::Drop) })
    }

    fn sent(&mut self, pipes: &mut Pipes, _: Body<'_>, delivery: Delivery) -> Delivery {
        self.owe(pipes, None);
        if self.can_recv(pipes) {
            pipes.wake_receivers(1);
        }
        delivery
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        if self.must_send_first() {
            return None;
        }
        let peer = pipes.next_unread(has_envelope)?;
        let is_awaited = pipes[peer].is_joined() && !pipes[peer].inbox.starts_with_leftovers();
        let mut request = pipes.take(peer)?;
        let hops = hops_of(&request);
        pipes.effects.strip(&mut request, hops.len() + 1);
        self.owe(pipes, Some(Reply { peer, is_awaited, hops }));
        pipes.wake(WakeReason::Writable);
        Some(request)
    }

    fn why_empty(&self) -> &'static RecvError {
        if self.must_send_first() { &RecvError::OutOfTurn } else { &RecvError::Empty }
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        !self.must_send_first() && pipes.next_unread(has_envelope).is_some()
    }

    fn check_dial(&self, _: &Origin) -> Result<bool, AttachError> {
        Ok(false)
    }

    fn left(&mut self, _: &mut Pipes, id: PeerId, _: &Cause) {
        if let Some(reply) = self.owed.as_mut().filter(|reply| reply.peer == id) {
            reply.is_awaited = false;
        }
    }
}
