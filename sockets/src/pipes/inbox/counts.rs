//! Where an inbox's messages went.

use super::Inbox;
use crate::report::reasons::Gap;
use crate::{Count, DiscardReason, Stats};

impl Inbox {
    /// Counts messages that arrived and were never appended.
    pub(in crate::pipes) fn count_skipped(&mut self, count: Count, reason: DiscardReason) {
        self.received += count;
        self.note_bypassed(count.messages as usize, 0);
        self.count_discarded(count, reason);
    }

    pub(in crate::pipes) fn count_discarded(&mut self, count: Count, reason: DiscardReason) {
        self.discarded[reason as usize] += count;
    }

    pub(in crate::pipes) fn count_missed(&mut self, gap: Gap) {
        self.missed += gap;
    }

    pub(in crate::pipes) fn in_pattern(&mut self) -> &mut Count {
        &mut self.in_pattern
    }

    pub(in crate::pipes) fn report(&self, stats: &mut Stats) {
        (stats.received, stats.discarded, stats.missed) =
            (self.received, self.discarded, self.missed);
        stats.unread = self.in_pattern + self.load().into();
        stats.unread.remove(self.notices);
        stats.sessions.returned = self.receipts.as_ref().map_or(0, |it| it.returned());
    }
}
