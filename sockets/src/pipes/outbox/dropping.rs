//! Dropping an outbox's messages, counting them, and telling the peer of the gaps.

use tokio::time::Instant;

use super::Outbox;
use crate::pipes::effects::Effects;
use crate::queue::Queue;
use crate::{Count, DropReason};

impl Outbox {
    /// Counts messages that were accepted and not queued, and tells the peer of the gap.
    pub(in crate::pipes) fn refuse(&mut self, count: Count, reason: DropReason) {
        self.accepted += count;
        self.count_drop_at_end(count, reason);
    }

    /// Drops every waiting message.
    pub(in crate::pipes) fn drop_waiting(&mut self, reason: DropReason, effects: &mut Effects) {
        let load = self.waiting();
        if load.messages == 0 {
            return;
        }
        let mut dropped = Queue::default();
        dropped.append(&mut self.tail);
        effects.dispose_queue(dropped);
        if let Some(earlier) = &mut self.earlier {
            earlier.drop_messages(effects);
        }
        self.count_drop_at_end(load.into(), reason);
        self.prune_segments();
    }

    /// Drops every waiting message, and any that a writer or the peer later hands back.
    pub(in crate::pipes) fn drop_all(&mut self, reason: DropReason, effects: &mut Effects) {
        if self.in_flight.messages > 0 {
            self.drop_in_flight.get_or_insert(reason);
        }
        if let Some(kept) = &mut self.kept {
            kept.forfeit(effects);
        }
        self.drop_waiting(reason, effects);
    }

    /// When the next waiting message expires.
    pub(in crate::pipes) fn first_deadline(&self) -> Option<Instant> {
        self.expiry.as_ref().and(self.earlier.as_ref())?.first_deadline()
    }

    /// Returns whether any had expired.
    pub(in crate::pipes) fn drop_expired(&mut self, now: Instant, effects: &mut Effects) -> bool {
        let Some(earlier) = &mut self.earlier else { return false };
        let expired = earlier.drop_expired(now, self.tells_peer, effects);
        self.prune_segments();
        self.count_drop(expired, DropReason::Expired);
        expired.messages > 0
    }

    pub(super) fn count_drop(&mut self, count: Count, reason: DropReason) {
        self.dropped[reason as usize] += count;
        // Conflating is what the application asked for.
        if count.messages > 0 && reason != DropReason::Conflated {
            self.unreported = Some((count.messages + self.unreported.map_or(0, |it| it.0), reason));
        }
    }

    /// Counts dropped messages that came after all that is queued, and tells the peer of the gap.
    #[inline]
    pub(super) fn count_drop_at_end(&mut self, count: Count, reason: DropReason) {
        self.count_drop(count, reason);
        if self.tells_peer {
            self.segments().note_gap_at_end(reason, count.messages);
        }
    }

    pub(in crate::pipes) fn take_unreported(&mut self) -> Option<(u64, DropReason)> {
        self.unreported.take()
    }
}
