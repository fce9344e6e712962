//! PULL: messages come from each peer in turn.

use super::Pattern;
use crate::engine::Pipes;
use crate::routing::FairQueue;
use crate::{Message, PeerId};

#[derive(Default)]
pub(super) struct Pull(FairQueue);

impl Pattern for Pull {
    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        self.0.recv(pipes)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.0.can_recv(pipes)
    }

    fn open_lanes(&mut self, pipes: &mut Pipes) {
        self.0.open_lane(pipes);
    }

    fn end_turns(&mut self, count: usize) {
        self.0.end_turns(count);
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.offer(pipes, id);
    }
}
