//! An inbox in a session: how many of the peer's items have arrived, and how many are taken.
//!
//! Taking a message costs nothing here. What has left the inbox is what entered it, less what is still there, and
//! the session's count differs from that only by items that never entered and by frames that the peer never sent.

use std::collections::VecDeque;

use super::Inbox;
use crate::DiscardReason;
use crate::pipes::effects::Effects;

#[derive(Default)]
pub(super) struct Receipts {
    /// How many items have ever entered the inbox. A position is such a count.
    entered: u64,
    /// The session's counts.
    received: u64,
    taken: u64,
    /// The session's count less the position.
    offset: i64,
    /// By how much the offset changes once the inbox has been read up to each of these positions.
    shifts: VecDeque<(u64, i64)>,
    /// How many messages the application has received and has yet to confirm.
    in_hand: u64,
    /// The position before the first of those.
    confirmed: u64,
    /// Arrivals are discarded, and stay the sender's.
    has_stopped: bool,
    returned: u64,
}

impl Receipts {
    fn shift(&mut self, position: u64, by: i64) {
        match self.shifts.back_mut() {
            Some((last, total)) if *last == position => *total += by,
            _ => self.shifts.push_back((position, by)),
        }
    }

    /// How many items are taken, once all before this position are.
    #[inline]
    fn advance_to(&mut self, position: u64) -> u64 {
        while let Some(&(_, by)) = self.shifts.front().filter(|shift| shift.0 <= position) {
            self.offset += by;
            self.shifts.pop_front();
        }
        self.taken = position.saturating_add_signed(self.offset).min(self.received).max(self.taken);
        self.taken
    }

    pub fn note_entered(&mut self, count: usize) {
        self.entered += count as u64;
        self.received += count as u64;
    }

    pub fn returned(&self) -> u64 {
        self.returned
    }
}

impl Inbox {
    pub(in crate::pipes) fn begin_session(&mut self) {
        let entered = self.len() as u64;
        let receipts =
            self.receipts.get_or_insert_with(|| Box::new(Receipts { entered, ..<_>::default() }));
        (receipts.received, receipts.taken, receipts.has_stopped) = (0, 0, false);
        (receipts.offset, receipts.shifts) = (-(receipts.entered as i64), VecDeque::new());
    }

    /// How many items have been received in the session, and how many of those are taken.
    #[inline]
    pub(in crate::pipes) fn counts(&mut self) -> (u64, u64) {
        let len = self.len() as u64;
        let Some(it) = &mut self.receipts else { return (0, 0) };
        let left = if it.in_hand > 0 { it.confirmed } else { it.entered.saturating_sub(len) };
        (it.received, it.advance_to(left))
    }

    /// Counts all that has entered as taken, since it stays here whatever the sender does.
    pub(in crate::pipes) fn claim_all(&mut self) {
        if let Some(receipts) = &mut self.receipts {
            receipts.advance_to(receipts.entered);
        }
    }

    /// Counts items that arrived and will not enter, after `ahead` others that are about to.
    pub(in crate::pipes) fn note_bypassed(&mut self, count: usize, ahead: usize) {
        // That also clears the shifts that are past, of which a peer could otherwise pile up any number.
        self.counts();
        let Some(receipts) = &mut self.receipts else { return };
        receipts.received += count as u64;
        match receipts.has_stopped {
            true => receipts.returned += count as u64,
            false => receipts.shift(receipts.entered + ahead as u64, count as i64),
        }
    }

    /// The peer has gone. A stop applied to that peer alone, so the next one's messages are taken.
    pub(super) fn end_session(&mut self) {
        if let Some(receipts) = &mut self.receipts {
            receipts.has_stopped = false;
        }
        self.watched_below = 0;
    }

    /// The last item that entered did not come from the peer.
    pub(in crate::pipes) fn note_local(&mut self) {
        if let Some(receipts) = &mut self.receipts {
            receipts.received -= 1;
            receipts.shift(receipts.entered, -1);
        }
    }

    /// Has the connection look again once fewer than this many messages are unread.
    pub(in crate::pipes) fn watch(&mut self, unread: usize) {
        self.watched_below = unread;
    }

    #[inline(always)]
    pub(in crate::pipes) fn has_passed_watch(&self) -> bool {
        self.queue.len() < self.watched_below
    }

    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.receipts.as_ref().is_some_and(|it| it.has_stopped)
    }

    /// Takes nothing more in this session. If it `hands_back`, that includes what is unread.
    pub(in crate::pipes) fn stop(&mut self, hands_back: bool, effects: &mut Effects) {
        let mut returned = 0;
        // Topics that are kept one by one are in no order that a count could name.
        if hands_back && self.latest.is_none() {
            let earlier = self.leftovers.as_mut().map_or(0, |it| it.forget_arrivals());
            let (mut kept, unread) = (self.queue.split_front(earlier), self.queue.len());
            returned = self.discard(unread, DiscardReason::Closed, effects);
            self.queue.append(&mut kept);
            if let Some(receipts) = &mut self.receipts {
                receipts.entered -= unread as u64;
            }
        }
        if let Some(receipts) = &mut self.receipts {
            (receipts.has_stopped, receipts.returned) = (true, receipts.returned + returned);
        }
    }

    /// The application has been given the last `count` messages that left, and will confirm them. Returns the
    /// position after them.
    pub(in crate::pipes) fn hand_out(&mut self, count: u64) -> Option<u64> {
        let len = self.len() as u64;
        let receipts = self.receipts.as_mut()?;
        let left = receipts.entered.saturating_sub(len);
        if receipts.in_hand == 0 {
            receipts.confirmed = left.saturating_sub(count);
        }
        receipts.in_hand += count;
        Some(left)
    }

    /// It has confirmed `count` of them, up to this position.
    pub(in crate::pipes) fn confirm(&mut self, count: u64, position: u64) {
        if let Some(receipts) = &mut self.receipts {
            (receipts.in_hand, receipts.confirmed) = (receipts.in_hand - count, position);
        }
    }
}
