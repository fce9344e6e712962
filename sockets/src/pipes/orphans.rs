//! The unread topics of connections that have ended, when only the latest of each topic is kept.
//!
//! A publisher that returns may come by another pipe. Its new messages must replace those, or the
//! application could read an old value after a new one.

use std::collections::HashMap;
use std::mem;

use smallvec::SmallVec;

use super::Pipes;
use crate::PeerId;
use crate::queue::Queue;

#[derive(Default)]
pub(super) struct Orphans {
    by_topic: HashMap<Box<[u8]>, SmallVec<[PeerId; 1]>>,
    /// How many there were after the last pruning, and have been added since.
    kept: usize,
    added: usize,
}

impl Pipes {
    pub(super) fn note_orphans(&mut self, id: PeerId) {
        let orphans = &mut self.orphans;
        for topic in self.slots[id].inbox.topics() {
            let holders = orphans.by_topic.entry(topic.into()).or_default();
            holders.extend((holders.last() != Some(&id)).then_some(id));
            orphans.added += 1;
        }
        if orphans.added > orphans.kept {
            orphans.by_topic.retain(|topic, holders| {
                holders.retain(|id| {
                    self.slots.get(*id).is_some_and(|pipe| pipe.inbox.has_topic(topic))
                });
                !holders.is_empty()
            });
            (orphans.kept, orphans.added) = (orphans.by_topic.len(), 0);
        }
    }

    /// Discards what these arrivals make stale.
    #[inline]
    pub(super) fn supersede_orphans(&mut self, arrived_at: PeerId, arrivals: &Queue) {
        if self.orphans.by_topic.is_empty() {
            return;
        }
        let mut is_first = true;
        for topic in arrivals.frames().filter(|frame| mem::replace(&mut is_first, !frame.more)) {
            for id in self.orphans.by_topic.remove(topic.body).into_iter().flatten() {
                if id != arrived_at && self.get(id).is_some() {
                    self.change_inbox(id, |inbox, effects| inbox.supersede(topic.body, effects));
                }
            }
        }
    }
}
