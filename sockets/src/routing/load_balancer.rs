//! Sending to peers in turn.

use bytes::Bytes;

use super::rotation::Rotation;
use crate::engine::{Pipe, Pipes, Refusal};
use crate::queue::{Load, Queue};
use crate::{Delivery, PeerId};

/// Pipes leave the rotation when they are found full, so full peers cost nothing.
#[derive(Default)]
pub(crate) struct LoadBalancer {
    rotation: Rotation,
    /// Pipes that lost their peer. They get messages only while no peer at all is connected.
    reserve: Vec<PeerId>,
}

impl LoadBalancer {
    pub fn offer(&mut self, pipes: &mut Pipes, id: PeerId) {
        let Some(pipe) = pipes.get_mut(id).filter(|pipe| pipe.is_open()) else { return };
        if !pipe.in_send_rotation {
            self.reserve.retain(|&reserved| reserved != id);
            pipe.in_send_rotation = true;
            self.rotation.join(id);
        }
    }

    /// Forgets a pipe that may be about to go, since a socket that never sends would not notice.
    pub fn withdraw(&mut self, pipes: &mut Pipes, id: PeerId) {
        if std::mem::take(&mut pipes[id].in_send_rotation) {
            self.rotation.remove(id);
        }
        self.reserve.retain(|&reserved| reserved != id);
    }

    /// The pipe whose turn it is.
    #[inline(always)]
    pub fn next(&mut self, pipes: &mut Pipes) -> Result<PeerId, Refusal> {
        match self.rotation.current() {
            Some(id) if Self::is_usable(pipes, &pipes[id]) && !pipes[id].lost => Ok(id),
            _ => self.search(pipes),
        }
    }

    #[inline(always)]
    fn is_usable(pipes: &Pipes, pipe: &Pipe) -> bool {
        pipe.is_open() && pipes.has_room(pipe)
    }

    #[inline(never)]
    fn search(&mut self, pipes: &mut Pipes) -> Result<PeerId, Refusal> {
        if pipes.joined == 0 {
            for id in self.reserve.drain(..) {
                pipes[id].in_send_rotation = true;
                self.rotation.join(id);
            }
        }
        while let Some(id) = self.rotation.current() {
            let pipe = &pipes[id];
            if pipe.lost && pipes.joined > 0 && !pipe.origin.quirks.deal_to_lost_peers {
                self.reserve.push(id);
            } else if Self::is_usable(pipes, pipe) {
                return Ok(id);
            }
            pipes.lend_a_hand(id);
            pipes[id].in_send_rotation = false;
            self.rotation.remove_current();
        }
        Err(Refusal::Full)
    }

    /// Opens a lane to a pipe that would get every message.
    pub fn open_lane(&self, pipes: &mut Pipes) {
        if let Some(id) = self.rotation.only().filter(|&id| pipes[id].is_open() && !pipes[id].lost)
        {
            pipes.open_outbound_lane(&[id], &Bytes::new());
        }
    }

    /// Ends the turn of the pipe that [`next`](Self::next) returned.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.rotation.advance();
    }

    /// Gives the pipe whose turn it is the one message that `write` appends.
    #[inline(always)]
    pub fn send_with(
        &mut self,
        pipes: &mut Pipes,
        write: impl FnOnce(&mut Queue) -> Load,
    ) -> Result<Delivery, Refusal> {
        let id = self.next(pipes)?;
        pipes.enqueue_with(id, write);
        self.advance();
        Ok(Delivery::TAKEN)
    }
}
