//! Sending to peers in turn.

use std::collections::BTreeSet;

use crate::PeerId;
use crate::pipes::{Destination, Pipe, Pipes, Refusal, Rotation, Route, Stage, WhenFull};

/// Pipes leave the rotation when they are found full, so full peers cost nothing.
#[derive(Default)]
pub(crate) struct LoadBalancer {
    rotation: Rotation,
    /// Pipes whose peer is down. They get messages only while no other is up.
    standby: BTreeSet<PeerId>,
}

impl LoadBalancer {
    pub fn offer(&mut self, pipes: &mut Pipes, id: PeerId) {
        let Some(pipe) = pipes.get_mut(id).filter(|pipe| pipe.is_open()) else { return };
        if !pipe.in_send_rotation {
            pipe.in_send_rotation = true;
            self.standby.remove(&id);
            self.rotation.join(id);
            self.rotation.prune(pipes.len(), |id| pipes.get(id).is_some());
            if self.standby.len() > 2 * pipes.len() {
                self.standby.retain(|&id| pipes.get(id).is_some());
            }
        }
    }

    /// The route to the pipe whose turn it is.
    #[inline(always)]
    pub fn route(&mut self, pipes: &mut Pipes) -> Result<Route<'static>, Refusal> {
        let id = match self.rotation.current().and_then(|id| pipes.get(id)) {
            Some(pipe) if pipe.is_connected() && !pipe.is_deserted() && pipe.outbox.has_room() => {
                pipe.id
            }
            _ => self.search(pipes).ok_or(Refusal::Full)?,
        };
        Ok(Route::new(Destination::Peer(id), WhenFull::Wait))
    }

    /// Whether one pipe has every turn.
    pub fn repeats(&self) -> bool {
        self.rotation.only().is_some()
    }

    #[inline(never)]
    fn search(&mut self, pipes: &mut Pipes) -> Option<PeerId> {
        while pipes.serving() == 0
            && let Some(id) = self.standby.pop_first()
        {
            self.offer(pipes, id);
        }
        loop {
            let Some(id) = self.rotation.current() else { return self.last_resort(pipes) };
            if let Some(pipe) = pipes.get(id) {
                let is_down =
                    pipe.is_deserted() || matches!(pipe.stage(), Stage::Away | Stage::Disconnected);
                if pipe.is_open() && is_down && pipes.serving() > 0 {
                    self.standby.insert(id);
                } else if pipe.is_open() && pipe.outbox.has_room() {
                    return Some(id);
                }
                pipes[id].in_send_rotation = false;
            }
            self.rotation.remove_current();
        }
    }

    /// A pipe whose peer is down, for a drop-in whose others are full. They are dealt its messages later.
    fn last_resort(&mut self, pipes: &mut Pipes) -> Option<PeerId> {
        let may_queue = |pipe: &&Pipe| {
            pipe.origin.quirks.queue_for_absent_peers && pipe.is_open() && pipe.outbox.has_room()
        };
        let id = self.standby.iter().find_map(|&id| pipes.get(id).filter(may_queue))?.id;
        self.offer(pipes, id);
        Some(id)
    }

    /// Ends the turn of the pipe that was last routed to, and returns it.
    #[inline(always)]
    pub fn end_turn(&mut self) -> Option<PeerId> {
        let id = self.rotation.current();
        self.rotation.advance();
        id
    }
}
