//! Keeping the newest message of each topic behind a queue that is full.
//!
//! While an overflow has any messages, all later ones go through it, which keeps each topic in order.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Pipe, Pipes};
use crate::load::Mark;
use crate::queue::{Entry, Queue, lasting_copy};
use crate::{DiscardReason, DropReason, Message, PeerId};

impl Pipes {
    /// Returns false if the overflow is full too.
    pub(super) fn overflow_outbox(&mut self, id: PeerId, message: &Arc<Message>) -> bool {
        let pipe = &mut self.slots[id];
        let overflow = pipe.overflow.get_or_insert_default();
        if overflow.memory() >= self.send_mark.wire && !overflow.would_not_grow(message) {
            return false;
        }
        let queued_at = pipe.deadlines.is_some().then(Instant::now);
        let replaced = overflow.push(Entry { message: Arc::clone(message), queued_at });
        pipe.stats.accepted += message.count();
        pipe.reconsider_care();
        if let Some(replaced) = replaced {
            self.drop_entry(id, replaced, DropReason::Conflated);
        }
        // Its outbox may be empty, and its writer have nothing else to come for.
        if self.slots[id].queued().messages == 0 {
            self.wake_link(id);
        }
        true
    }

    /// Moves messages from the overflow to the outbox, until that reaches `mark`.
    pub(super) fn refill_outbox(&mut self, id: PeerId, mark: Mark) {
        while !mark.is_reached_by(self.slots[id].outbox.load())
            && let Some(entry) = self.slots[id].pop_overflow()
        {
            let pipe = &mut self.slots[id];
            if pipe.deadlines.as_ref().zip(entry.queued_at).is_some_and(|(it, at)| it.is_past(at)) {
                self.drop_entry(id, entry, DropReason::Expired);
                continue;
            }
            pipe.outbox.push(&entry.message);
            pipe.enqueued += 1;
            self.note_deadline(id, entry.queued_at);
            self.effects.dispose_entry(entry);
        }
    }

    pub(super) fn drop_overflow(&mut self, id: PeerId, reason: DropReason) {
        while let Some(entry) = self.slots[id].pop_overflow() {
            self.drop_entry(id, entry, reason);
        }
    }

    fn drop_entry(&mut self, id: PeerId, entry: Entry, reason: DropReason) {
        self.count_drop(Some(id), entry.message.count(), reason);
        self.slots[id].note_gap_at_end(reason, 1);
        self.effects.dispose_entry(entry);
    }

    /// Past the limit, reading pauses as it does for any full inbox, so nothing is lost here.
    pub(super) fn may_overflow_inbox(&self, pipe: &Pipe) -> bool {
        self.keeps_latest_unread
            && pipe.inbox_overflow.as_ref().is_none_or(|it| it.memory() < self.recv_mark.wire)
    }

    /// Puts what fits in the inbox, and the rest behind it.
    pub(super) fn overflow_inbox(&mut self, id: PeerId, arrivals: &mut Queue) {
        let pipe = &mut self.slots[id];
        if pipe.inbox_overflow.is_none() {
            let room = self.recv_mark.messages.saturating_sub(pipe.inbox.len());
            let mut fitting = Queue::default();
            arrivals.move_to(&mut fitting, arrivals.measure_first(room));
            pipe.append_to_inbox(&mut fitting);
        }
        while let Some(message) = arrivals.pop_marked() {
            let entry = Entry { message: lasting_copy(&message), queued_at: None };
            if let Some(replaced) = pipe.inbox_overflow.get_or_insert_default().push(entry) {
                pipe.stats.discarded[DiscardReason::Conflated as usize] += replaced.message.count();
                self.effects.dispose_entry(replaced);
            }
            self.effects.dispose_message(message);
        }
    }

    /// Moves messages from the overflow to the inbox, until that reaches `mark`.
    pub(super) fn refill_inbox(&mut self, id: PeerId, mark: Mark) {
        let Some(pipe) = self.slots.get_mut(id) else { return };
        let Some(overflow) = &mut pipe.inbox_overflow else { return };
        let mut moved = Queue::default();
        while !mark.is_reached_by(pipe.inbox.load() + moved.load())
            && let Some(entry) = overflow.pop()
        {
            moved.push_marked(&entry.message);
            self.effects.dispose_entry(entry);
        }
        pipe.inbox_overflow.take_if(|overflow| overflow.count().messages == 0);
        let count = moved.len();
        pipe.append_to_inbox(&mut moved);
        self.make_readable(id, count);
    }
}

impl Pipe {
    /// Conflation would have dropped what is there.
    pub(super) fn is_overflowing(&self) -> bool {
        self.overflow.is_some() && !self.conflates
    }

    fn pop_overflow(&mut self) -> Option<Entry> {
        let entry = self.overflow.as_mut()?.pop();
        self.overflow.take_if(|overflow| overflow.count().messages == 0);
        self.reconsider_care();
        entry
    }
}
