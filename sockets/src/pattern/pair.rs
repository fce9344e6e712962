//! PAIR: one peer at a time.

use bytes::Bytes;

use super::Pattern;
use crate::engine::{Pipes, Refusal};
use crate::routing::FairQueue;
use crate::{Cause, Delivery, Message, PeerId};

#[derive(Default)]
pub(super) struct Pair {
    /// The connected peer or, failing that, a `connect` that can queue.
    partner: Option<PeerId>,
    /// Several pipes have messages only when an earlier peer left some.
    incoming: FairQueue,
}

impl Pair {
    fn destination(&mut self, pipes: &Pipes) -> Result<PeerId, Refusal> {
        let current = self.partner.and_then(|id| pipes.get(id)).filter(|pipe| pipe.is_open());
        let pipe = current.or_else(|| pipes.iter().find(|pipe| pipe.is_open()));
        self.partner = pipe.map(|pipe| pipe.id);
        pipe.filter(|pipe| pipes.has_room(pipe)).map(|pipe| pipe.id).ok_or(Refusal::Full)
    }
}

impl Pattern for Pair {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        pipes.enqueue(self.destination(pipes)?, message);
        Ok(Delivery::TAKEN)
    }

    fn send_frame(&mut self, pipes: &mut Pipes, frame: &[u8]) -> Option<Delivery> {
        pipes.enqueue_with(self.destination(pipes).ok()?, |outbox| outbox.push_frame(frame, false));
        Some(Delivery::TAKEN)
    }

    fn check_send(&mut self, pipes: &mut Pipes, _: Option<&[u8]>) -> Result<(), Refusal> {
        self.destination(pipes).map(drop)
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        self.incoming.recv(pipes)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.incoming.can_recv(pipes)
    }

    fn open_lanes(&mut self, pipes: &mut Pipes) {
        if let Ok(id) = self.destination(pipes) {
            pipes.open_outbound_lane(&[id], &Bytes::new());
        }
        self.incoming.open_lane(pipes);
    }

    fn end_turns(&mut self, count: usize) {
        self.incoming.end_turns(count);
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.incoming.offer(pipes, id);
    }

    fn check_vacancy(&self, pipes: &Pipes) -> Result<(), Cause> {
        if pipes.joined == 0 { Ok(()) } else { Err(Cause::AlreadyPaired) }
    }

    fn joined(&mut self, _: &mut Pipes, id: PeerId) {
        self.partner = Some(id);
    }
}
