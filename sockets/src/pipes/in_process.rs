//! When messages move between the two pipes of an inproc connection.
//!
//! Moving each as it is sent would have two threads contend for both locks. So while the receiver has
//! unread messages, later ones gather in the sender's outbox, and the receiver fetches them all as it
//! takes its last. Whatever could tell the difference runs in `Core::after_fetching`, which moves them first.

use std::mem;

use super::Pipes;
use crate::PeerId;
use crate::report::load::Mark;

/// What a receiver will take.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub room: Mark,
    /// It has unread messages, and will ask again after the last.
    pub will_fetch: bool,
}

impl Pipes {
    pub fn demand(&mut self, id: PeerId, may_defer: bool) -> Demand {
        let inbox = &mut self.slots[id].inbox;
        let demand = Demand { room: inbox.room(), will_fetch: inbox.defer_refill(may_defer) };
        if demand.will_fetch {
            self.note_unfetched(id);
        }
        demand
    }

    /// Leaves the outbox to be fetched, if it would all fit and no sender is held up meanwhile.
    pub fn defer(&mut self, id: PeerId, demand: Demand) -> bool {
        let outbox = &self.slots[id].outbox;
        let may = demand.will_fetch
            && outbox.has_plain_room()
            && !demand.room.is_reached_by(outbox.waiting());
        if may {
            self.note_unfetched(id);
        }
        may
    }

    fn note_unfetched(&mut self, id: PeerId) {
        if !mem::replace(&mut self.slots[id].has_unfetched, true) {
            self.unfetched.push(id);
            if self.unfetched.len() > 2 * self.len() {
                self.unfetched.retain(|&id| self.slots.get(id).is_some());
            }
        }
    }

    /// Has every inproc pipe move whatever waits to be fetched, in either direction.
    pub fn fetch_all(&mut self) {
        while let Some(id) = self.unfetched.pop() {
            if let Some(pipe) = self.slots.get_mut(id) {
                pipe.has_unfetched = false;
            }
            self.fetch_now(id);
        }
    }

    pub(super) fn fetch_now(&mut self, id: PeerId) {
        let Some(pipe) = self.slots.get(id).filter(|pipe| pipe.is_in_process) else { return };
        match &pipe.link {
            Some(link) if pipe.inbox.awaits_refill() => self.effects.flush(&link.writer),
            _ => _ = self.write_now(id),
        }
    }
}
