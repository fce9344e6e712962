//! PUSH: each message goes to one peer, in turn.

use super::Pattern;
use crate::engine::{Pipes, Refusal};
use crate::routing::LoadBalancer;
use crate::{Delivery, Message, PeerId};

#[derive(Default)]
pub(super) struct Push(LoadBalancer);

impl Pattern for Push {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        self.0.send_with(pipes, |outbox| outbox.push(message))
    }

    fn send_frame(&mut self, pipes: &mut Pipes, frame: &[u8]) -> Option<Delivery> {
        self.0.send_with(pipes, |outbox| outbox.push_frame(frame, false)).ok()
    }

    fn check_send(&mut self, pipes: &mut Pipes, _: Option<&[u8]>) -> Result<(), Refusal> {
        self.0.next(pipes).map(drop)
    }

    fn open_lanes(&mut self, pipes: &mut Pipes) {
        self.0.open_lane(pipes);
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.offer(pipes, id);
    }

    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.withdraw(pipes, id);
    }
}
