//! When messages move between the two pipes of an inproc connection.
//!
//! Moving each as it is sent would have two threads contend for both locks. So while the receiver has
//! unread messages, later ones gather in the sender's outbox, and the receiver fetches them all as it
//! takes its last. Whatever could tell the difference [settles](Pipes::settle) the pipe first.

use super::Pipes;
use crate::PeerId;
use crate::load::Mark;

/// What a receiver will take.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub room: Mark,
    /// It has unread messages, and will ask again after the last.
    pub will_fetch: bool,
}

impl Pipes {
    pub fn demand(&mut self, id: PeerId, may_defer: bool) -> Demand {
        let (room, pipe) = (self.inbox_room(id), &mut self.slots[id]);
        pipe.awaits_refill =
            may_defer && !pipe.inbox.is_empty() && !pipe.conflates && !pipe.may_overflow;
        Demand { room, will_fetch: pipe.awaits_refill }
    }

    /// Whether the outbox may wait to be fetched: it would all fit, and no sender is held up meanwhile.
    pub fn may_defer(&self, id: PeerId, demand: Demand) -> bool {
        let pipe = &self.slots[id];
        demand.will_fetch
            && !pipe.needs_care
            && !demand.room.is_reached_by(pipe.outbox.load())
            && self.is_below_hwm(pipe)
    }

    /// Has an inproc pipe move whatever waits to be fetched, in either direction.
    pub fn settle(&mut self, id: PeerId) {
        let Some(pipe) = self.slots.get(id).filter(|pipe| pipe.is_in_process) else { return };
        match &pipe.link {
            Some(link) if pipe.awaits_refill => self.effects.flush(&link.writer),
            _ => _ = self.write_now(id),
        }
    }

    /// The pipes that may need that.
    pub fn unsettled(&self) -> Vec<PeerId> {
        self.ids(|pipe| pipe.is_in_process && (pipe.awaits_refill || pipe.has_output()))
    }
}
