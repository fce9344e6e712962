//! libzmq's STREAM: a ROUTER over connections that speak no ZMTP.
//!
//! An empty frame announces each connection and disconnection, and sending one hangs up.

use super::{Pattern, Router};
use crate::engine::{Origin, Pipes, Refusal, Topic};
use crate::peer::Profile;
use crate::queue::Queue;
use crate::{AttachError, Cause, Delivery, Message, PeerId};

pub(super) struct Stream(Router);

impl Default for Stream {
    fn default() -> Self {
        let mut router = Router::default();
        router.mandatory = true;
        Self(router)
    }
}

impl Stream {
    fn announce(&mut self, pipes: &mut Pipes, id: PeerId) {
        let mut notice = Queue::default();
        notice.push_frame(&[], false);
        pipes.arrive(id, &mut notice);
        self.0.readable(pipes, id);
        pipes.wake(Topic::Messages);
    }
}

impl Pattern for Stream {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        if message.len() < 2 || message.frames().skip(1).any(|frame| !frame.is_empty()) {
            return self.0.send(pipes, message);
        }
        let id = self.0.route(pipes, &message[0]).ok_or(Refusal::Unroutable)?;
        pipes.finish(id);
        self.dismiss(pipes, id);
        Ok(Delivery::TAKEN)
    }

    fn check_send(&mut self, pipes: &mut Pipes, routing_id: Option<&[u8]>) -> Result<(), Refusal> {
        routing_id.map_or(Ok(()), |_| self.0.check_send(pipes, routing_id))
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        self.0.recv(pipes)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.0.can_recv(pipes)
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.readable(pipes, id);
    }

    fn check_dial(&self, origin: &Origin) -> Result<bool, AttachError> {
        self.0.check_dial(origin)
    }

    fn dialling(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.dialling(pipes, id);
    }

    fn admit(&mut self, pipes: &mut Pipes, id: PeerId, peer: &mut Profile) -> Result<(), Cause> {
        self.0.admit(pipes, id, peer)
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.announce(pipes, id);
    }

    fn leaving(&mut self, pipes: &mut Pipes, id: PeerId) {
        if !pipes[id].finishing {
            self.announce(pipes, id);
        }
        self.0.leaving(pipes, id);
    }

    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.settled(pipes, id);
    }
}
