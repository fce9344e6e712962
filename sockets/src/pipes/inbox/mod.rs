//! The messages that one peer has sent and the application has not read, and the rules for them: the
//! HWM, conflation and counting.

mod counts;
mod leftovers;
mod receipts;
#[cfg(test)]
mod tests;
mod topics;

use std::sync::Arc;

use bytes::Bytes;

use super::effects::Effects;
use crate::message::Content;
use crate::queue::{Latest, Queue, load_of};
use crate::report::load::{Load, Mark};
use crate::report::peer::Profile;
use crate::report::reasons::Gap;
use crate::{Count, DiscardReason};
use leftovers::Leftovers;
use receipts::Receipts;

/// Which unread messages an inbox keeps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Keep {
    #[default]
    All,
    Newest,
    NewestOfEachTopic,
}

#[derive(Default)]
pub(crate) struct Inbox {
    /// In wire format.
    queue: Queue,
    /// The messages behind those, which newer ones can replace. Never empty.
    latest: Option<Box<Latest>>,
    /// The publisher's notices among them all, which count as no message.
    notices: Count,
    /// What came on connections that have ended.
    leftovers: Option<Box<Leftovers>>,
    /// Present from its first session on.
    receipts: Option<Box<Receipts>>,
    /// The peer is to be told what is taken once fewer than this many are unread.
    watched_below: usize,
    hwm: Mark,
    keep: Keep,
    /// It has been full, and is not yet down to half.
    is_paused: bool,
    /// An inproc peer may be keeping messages until this is empty.
    awaits_refill: bool,
    /// Reading makes room only in steps of half the HWM, as in libzmq's inproc.
    makes_room_in_halves: bool,

    received: Count,
    /// What the pattern has taken, and keeps for the application.
    in_pattern: Count,
    discarded: [Count; DiscardReason::ALL.len()],
    missed: Gap,
}

impl Inbox {
    pub(super) fn new(hwm: Mark, keep: Keep, makes_room_in_halves: bool) -> Self {
        Self { hwm, keep, makes_room_in_halves, ..Self::default() }
    }

    pub(super) fn set_rules(&mut self, hwm: Mark, keep: Keep, effects: &mut Effects) {
        (self.hwm, self.keep) = (hwm, keep);
        self.conflate(effects);
        self.is_paused = self.is_full();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.latest.is_none()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.load().messages
    }

    #[inline]
    pub(super) fn load(&self) -> Load {
        self.latest.as_ref().map_or(self.queue.load(), |it| it.load() + self.queue.load())
    }

    /// The next messages, for a socket type that keeps them all.
    #[inline]
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    #[inline]
    pub fn first_frame(&self) -> &[u8] {
        match self.next_of_latest() {
            Some(message) => &message[0],
            None => self.queue.first_frame(),
        }
    }

    #[inline]
    pub fn starts_with_notice(&self) -> bool {
        self.notices.messages > 0
            && self
                .next_of_latest()
                .map_or(self.queue.starts_with_command(), |it| it.content().is_command)
    }

    /// Whether the next message came on an earlier connection.
    pub fn starts_with_leftovers(&self) -> bool {
        self.earlier_sender().is_some()
    }

    /// Who sent the next message, if that came on an earlier connection.
    #[inline]
    pub(super) fn earlier_sender(&self) -> Option<&Arc<Profile>> {
        self.leftovers.as_ref()?.first_sender()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// What counts against the HWM.
    fn fill(&self) -> Load {
        let mut fill = self.load();
        if self.keep == Keep::NewestOfEachTopic {
            let memory = self.latest.as_ref().map_or(0, |it| it.memory());
            fill = Load { messages: 0, payload: 0, wire: self.queue.load().wire + memory };
        } else if self.makes_room_in_halves && self.hwm.messages < usize::MAX {
            let read = (self.received.messages as usize).saturating_sub(fill.messages);
            fill.messages += read.checked_rem(self.hwm.messages.div_ceil(2)).unwrap_or(0);
        }
        fill
    }

    fn is_full(&self) -> bool {
        self.keep != Keep::Newest && self.hwm.is_reached_by(self.fill())
    }

    /// How much more it takes before it is full.
    pub(super) fn room(&self) -> Mark {
        match self.keep {
            _ if self.is_paused => Mark::default(),
            Keep::All => self.hwm.less(self.fill()),
            Keep::Newest | Keep::NewestOfEachTopic => Mark::UNLIMITED,
        }
    }

    /// Appends what has arrived from `sender`, of which `notices` are the publisher's notices.
    pub(super) fn append(
        &mut self,
        arrivals: &mut Queue,
        notices: Load,
        sender: Option<&Arc<Profile>>,
        effects: &mut Effects,
    ) {
        self.received += (arrivals.load() - notices).into();
        self.notices += notices.into();
        if let Some(receipts) = &mut self.receipts {
            receipts.note_entered(arrivals.len());
        }
        if self.keeps_senders() {
            self.append_to_latest(arrivals, sender, effects);
        } else {
            if let Some(leftovers) = &mut self.leftovers {
                leftovers.note_arrivals(arrivals.load());
            }
            self.queue.append(arrivals);
        }
        self.conflate(effects);
        self.is_paused |= self.is_full();
    }

    fn conflate(&mut self, effects: &mut Effects) {
        if self.keep == Keep::Newest {
            self.discard(self.len().saturating_sub(1), DiscardReason::Conflated, effects);
        }
    }

    /// Takes the next message. If it then [needs tending](Self::needs_tending), the caller sees to that.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Box<Content>> {
        if self.notices.messages > 0 || self.queue.is_empty() {
            return self.pop_slowly();
        }
        self.queue.pop_content()
    }

    #[inline(never)]
    fn pop_slowly(&mut self) -> Option<Box<Content>> {
        let message = self
            .queue
            .pop_marked()
            .or_else(|| Some(Arc::unwrap_or_clone(self.change_latest(Latest::pop)?.message)))?;
        if message.content().is_command {
            self.notices.remove(load_of(&message).into());
        }
        Some(message.into_content())
    }

    /// Takes the tag and the empty frame off the next message, if it starts with those.
    pub(super) fn pop_tag<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.queue.pop_envelope()
    }

    pub(super) fn pop_tagged_run<const N: usize>(
        &mut self,
        tag: [u8; N],
        take: impl FnMut(&[u8]) -> bool,
    ) {
        self.queue.pop_tagged_run(tag, take);
    }

    /// Discards the first `count` messages. Returns how many of the queue's were no notices.
    pub(super) fn discard(
        &mut self,
        count: usize,
        reason: DiscardReason,
        effects: &mut Effects,
    ) -> u64 {
        let (mut load, mut discarded) = (self.queue.measure_first(count), Queue::default());
        self.queue.move_to(&mut discarded, load);
        for _ in load.messages..count {
            let Some(entry) = self.change_latest(Latest::pop) else { break };
            self.discard_entry(entry, reason, effects);
        }
        if self.notices.messages > 0 {
            let notices = discarded.measure_commands();
            self.notices.remove(notices.into());
            load -= notices;
        }
        self.discarded[reason as usize] += load.into();
        effects.dispose_queue(discarded);
        load.messages as u64
    }

    /// Whether taking messages has called for [`tend`](Self::tend).
    #[inline(always)]
    pub(super) fn needs_tending(&self) -> bool {
        self.may_resume()
            || self.leftovers.is_some()
            || self.needs_refill()
            || self.has_passed_watch()
    }

    #[inline(always)]
    fn may_resume(&self) -> bool {
        self.is_paused && !self.hwm.half().is_exceeded_by(self.queue.load())
    }

    #[inline(always)]
    fn needs_refill(&self) -> bool {
        self.awaits_refill && self.queue.is_empty()
    }

    /// Catches up with the messages that have left. Returns whether the connection should look again.
    pub(super) fn tend(&mut self) -> bool {
        if let Some(leftovers) = &mut self.leftovers {
            leftovers.update(self.queue.load(), self.latest.as_deref());
            self.leftovers.take_if(|it| it.memory() == 0);
        }
        let wants_more = self.may_resume() || self.needs_refill();
        if wants_more {
            (self.is_paused, self.awaits_refill) = (self.is_full(), false);
        }
        wants_more
    }

    /// Notes who sent what is unread, now that it has left.
    pub(super) fn forget_peer(&mut self, sender: Arc<Profile>) {
        self.end_session();
        if !self.is_empty() {
            let leftovers = self.leftovers.get_or_insert_default();
            leftovers.add(sender, self.queue.load(), self.latest.as_deref());
        }
    }

    /// The memory that it holds for connections that have ended.
    pub(super) fn backlog(&self) -> usize {
        self.leftovers.as_ref().map_or(0, |it| it.memory())
    }

    /// Has it ask an inproc peer for more when it is empty, if it `may` and has messages to read
    /// meanwhile. Returns whether it will.
    pub(super) fn defer_refill(&mut self, may: bool) -> bool {
        self.awaits_refill = may && self.keep == Keep::All && !self.queue.is_empty();
        self.awaits_refill
    }

    pub(super) fn awaits_refill(&self) -> bool {
        self.awaits_refill
    }

    /// How many messages a lane may take with no tending, if they are all plain ones of one connection.
    pub(super) fn free_to_take(&self) -> usize {
        let is_plain =
            self.latest.is_none() && self.leftovers.is_none() && self.notices.messages == 0;
        let kept = if self.is_paused { self.hwm.half().messages + 1 } else { 1 };
        if is_plain { self.queue.len().saturating_sub(kept.max(self.watched_below)) } else { 0 }
    }

    /// Gives the queue to a lane, or takes it back.
    pub(super) fn swap_queue(&mut self, queue: &mut Queue) {
        std::mem::swap(&mut self.queue, queue);
    }

    /// What it holds by reference, oldest first. A part may be replaced only by a copy of itself.
    pub fn shared_parts(&mut self) -> impl DoubleEndedIterator<Item = &mut Bytes> {
        self.queue.shared_parts().chain(self.latest.iter_mut().flat_map(|it| it.shared_frames()))
    }
}
