//! DEALER, PUSH, CLIENT and SCATTER: each message goes to one peer, in turn.

use super::Pattern;
use crate::pipes::{Body, Pipes, Refusal, Route};
use crate::routing::LoadBalancer;
use crate::{Delivery, PeerId};

#[derive(Default)]
pub(crate) struct Dealer<const MULTIPART: bool>(LoadBalancer);

impl<const MULTIPART: bool> Pattern for Dealer<MULTIPART> {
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

    fn takes_multipart(&self) -> bool {
        MULTIPART
    }

    fn open_inbound_lane(&mut self, pipes: &mut Pipes) {
        if MULTIPART {
            pipes.open_inbound_lane(&[]);
        }
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.offer(pipes, id);
    }
}
