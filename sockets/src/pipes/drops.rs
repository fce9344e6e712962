//! Dropping outgoing messages, counting them, and warning of that.

use std::mem;
use std::time::{Duration, Instant};

use super::{Pipes, WakeReason};
use crate::queue::Queue;
use crate::{Count, DropReason, PeerId};

const WARNING_INTERVAL: Duration = Duration::from_secs(1);

impl Pipes {
    /// Counts messages that sends accepted and did not queue.
    #[inline]
    pub(super) fn drop_new(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
        let stats = self.account(id);
        stats.accepted += count;
        stats.dropped[reason as usize] += count;
        if let Some(pipe) = id.and_then(|id| self.slots.get_mut(id)) {
            pipe.note_gap_at_end(reason, count.messages);
        }
        if mem::replace(&mut self.has_timed_drop, true) {
            self.unreported_drops += count.messages;
        } else {
            self.warn_of_drop(id, count, reason);
        }
    }

    /// Drops the outbox, and whatever the writer hands back.
    pub fn drop_outbound(&mut self, id: PeerId, reason: DropReason) {
        let pipe = &mut self.slots[id];
        if pipe.in_flight.messages > 0 {
            pipe.drop_in_flight.get_or_insert(reason);
        }
        self.drop_outbox(id, reason);
    }

    /// Counts messages that a writer took, and that the system refused.
    #[cfg(feature = "udp")]
    pub fn drop_refused(&mut self, id: PeerId, load: crate::load::Load) {
        self.slots[id].in_flight -= load;
        self.count_drop(Some(id), load.into(), DropReason::Unroutable);
    }

    #[inline(never)]
    pub fn drop_outbox(&mut self, id: PeerId, reason: DropReason) {
        if !self.slots[id].outbox.is_empty() || self.slots[id].overflow.is_some() {
            self.drop_first(id, usize::MAX, reason);
            self.drop_overflow(id, reason);
            self.wake(WakeReason::Changed);
        }
    }

    pub(super) fn drop_first(&mut self, id: PeerId, count: usize, reason: DropReason) {
        let (pipe, mut dropped) = (&mut self.slots[id], Queue::default());
        pipe.outbox.move_to(&mut dropped, pipe.outbox.measure_first(count));
        pipe.note_gap_at_start(reason, dropped.len() as u64);
        self.count_drop(Some(id), dropped.load().into(), reason);
        self.effects.dispose_queue(dropped);
    }

    pub(super) fn count_drop(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
        self.account(id).dropped[reason as usize] += count;
        // Conflating is what the application asked for.
        if count.messages > 0 && reason != DropReason::Conflated {
            self.warn_of_drop(id, count, reason);
        }
    }

    /// Reports what the rate limit has held back, since no later drop will.
    pub fn warn_of_remaining_drops(&mut self) {
        let dropped = mem::take(&mut self.unreported_drops);
        if dropped > 0 {
            self.effects.later(move || tracing::warn!(dropped, "messages dropped"));
        }
    }

    #[inline(never)]
    fn warn_of_drop(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
        self.unreported_drops += count.messages;
        let now = Instant::now();
        if self.last_warning.is_some_and(|last| now - last < WARNING_INTERVAL) {
            return;
        }
        self.last_warning = Some(now);
        let dropped = mem::take(&mut self.unreported_drops);
        let endpoint = id.and_then(|id| self.get(id)).map(|pipe| pipe.origin.endpoint.clone());
        self.effects.later(move || {
            let peer = id.map(tracing::field::display);
            let endpoint = endpoint.map(tracing::field::display);
            tracing::warn!(dropped, ?reason, peer, endpoint, "messages dropped");
        });
    }
}
