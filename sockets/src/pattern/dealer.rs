//! DEALER: sends to its peers in turn, and receives from them in turn.

use super::Pattern;
use crate::engine::{Pipes, Refusal};
use crate::routing::{FairQueue, LoadBalancer};
use crate::{Delivery, Message, PeerId};

#[derive(Default)]
pub(super) struct Dealer {
    outgoing: LoadBalancer,
    incoming: FairQueue,
}

impl Pattern for Dealer {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        self.outgoing.send_with(pipes, |outbox| outbox.push(message))
    }

    fn send_frame(&mut self, pipes: &mut Pipes, frame: &[u8]) -> Option<Delivery> {
        self.outgoing.send_with(pipes, |outbox| outbox.push_frame(frame, false)).ok()
    }

    fn check_send(&mut self, pipes: &mut Pipes, _: Option<&[u8]>) -> Result<(), Refusal> {
        self.outgoing.next(pipes).map(drop)
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        self.incoming.recv(pipes)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.incoming.can_recv(pipes)
    }

    fn open_lanes(&mut self, pipes: &mut Pipes) {
        self.outgoing.open_lane(pipes);
        self.incoming.open_lane(pipes);
    }

    fn end_turns(&mut self, count: usize) {
        self.incoming.end_turns(count);
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.incoming.offer(pipes, id);
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.outgoing.offer(pipes, id);
    }

    fn connects_once(&self) -> bool {
        true
    }

    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.outgoing.withdraw(pipes, id);
    }
}
