//! PUSH: each message goes to one peer, in turn.

use super::Pattern;
use crate::pipes::{Body, Pipes, Refusal, Route};
use crate::routing::LoadBalancer;
use crate::{Delivery, DiscardReason, PeerId};

#[derive(Default)]
pub(crate) struct Push(LoadBalancer);

impl Pattern for Push {
    #[inline(always)]
    fn route(&mut self, pipes: &mut Pipes, _: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        self.0.route(pipes)
    }

    fn repeats(&self, _: &Pipes, _: Body<'_>) -> bool {
        self.0.repeats()
    }

    fn sent(&mut self, _: &mut Pipes, _: Body<'_>, delivery: Delivery) -> Delivery {
        self.0.end_turn();
        delivery
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, _: usize) {
        pipes.discard_all(id, DiscardReason::Unwanted);
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.offer(pipes, id);
    }
}
