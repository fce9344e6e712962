//! Filling inboxes, taking from them in turn, and pausing the readers of full ones.

use std::mem;

use super::{Pipe, Pipes, Rotation, WakeReason};
use crate::load::{Load, Mark};
use crate::options::or_unlimited;

use crate::queue::Queue;
use crate::tuning::{CHUNK, READ_PER_MESSAGE, SMALLEST_READ};
use crate::{DiscardReason, Message, PeerId};

impl Pipe {
    /// What counts against the receive HWM.
    fn held(&self, hwm: Mark) -> Load {
        let mut held = self.inbox.load();
        if self.is_in_process && self.origin.quirks.make_room_in_halves && hwm.messages < usize::MAX
        {
            let read = self.stats.received.messages as usize - held.messages;
            held.messages += read.checked_rem(hwm.messages.div_ceil(2)).unwrap_or(0);
        }
        held
    }

    pub(super) fn append_to_inbox(&mut self, messages: &mut Queue) {
        self.leftovers.iter_mut().for_each(|it| it.later_wire += messages.load().wire);
        self.inbox.append(messages);
    }

    #[inline]
    fn needs_refill(&self) -> bool {
        self.awaits_refill && self.inbox.is_empty()
    }

    /// A paused reader goes on once the inbox is down to half of its HWM.
    #[inline]
    fn may_resume(&self, hwm: Mark) -> bool {
        self.paused && !hwm.half().is_exceeded_by(self.inbox.load())
    }
}

impl Pipes {
    /// Appends messages that arrived on the pipe's connection.
    pub fn arrive(&mut self, id: PeerId, arrivals: &mut Queue) {
        let pipe = &mut self.slots[id];
        pipe.stats.received += arrivals.load().into();
        if pipe.inbox_overflow.is_some() || (self.keeps_latest_unread && !pipe.conflates) {
            self.overflow_inbox(id, arrivals);
        } else {
            pipe.append_to_inbox(arrivals);
        }
        self.reconsider_pause(id);
    }

    /// Has the application receive a frame as if the peer had sent it.
    pub fn announce(&mut self, id: PeerId, frame: &[u8]) {
        let mut notice = Queue::default();
        notice.push_frame(frame, false);
        self.arrive(id, &mut notice);
        self.make_readable(id, 1);
    }

    /// Counts messages that arrived, and that the pattern is not to see.
    pub fn discard_arrivals(&mut self, id: PeerId, arrivals: &mut Queue, reason: DiscardReason) {
        self.count_skipped(id, arrivals.load(), reason);
        self.effects.dispose_queue(mem::take(arrivals));
    }

    /// Counts messages that were skipped as they arrived.
    pub fn count_skipped(&mut self, id: PeerId, load: Load, reason: DiscardReason) {
        let stats = &mut self.slots[id].stats;
        stats.received += load.into();
        stats.discarded[reason as usize] += load.into();
    }

    fn conflates_inbound(&self, pipe: &Pipe) -> bool {
        pipe.conflates && self.can_conflate_inbound
    }

    /// Applies the receive HWM, or conflation in its place.
    pub fn reconsider_pause(&mut self, id: PeerId) {
        let Some(pipe) = self.get(id) else { return };
        let conflates = self.conflates_inbound(pipe);
        if conflates {
            self.refill_inbox(id, Mark::UNLIMITED);
            self.discard(
                id,
                self.slots[id].inbox.len().saturating_sub(1),
                DiscardReason::Conflated,
            );
        }
        let may_overflow = self.may_overflow_inbox(&self.slots[id]);
        let pipe = &mut self.slots[id];
        let is_full = !conflates && self.recv_mark.is_reached_by(pipe.held(self.recv_mark));
        let was_reading = !pipe.paused || pipe.may_overflow;
        (pipe.paused, pipe.may_overflow) = (is_full || pipe.inbox_overflow.is_some(), may_overflow);
        if !was_reading && pipe.wants_input() {
            self.wake_link(id);
        }
    }

    pub fn read_size(&self) -> usize {
        // What is left in the kernel cannot be replaced.
        let messages = if self.keeps_latest_unread { usize::MAX } else { self.recv_mark.messages };
        let by_count = messages.saturating_mul(READ_PER_MESSAGE);
        // Peers are read in turn, so their reads should fit in the cache together.
        let share = (2 * CHUNK / self.connected.max(1)).max(CHUNK / 4).next_power_of_two();
        by_count.min(self.recv_mark.wire).min(share).clamp(SMALLEST_READ, CHUNK)
    }

    /// How much more the inbox takes before it is full.
    pub fn inbox_room(&self, id: PeerId) -> Mark {
        match &self.slots[id] {
            pipe if pipe.paused && pipe.may_overflow => Mark::UNLIMITED,
            pipe if pipe.paused => Mark::default(),
            pipe if self.conflates_inbound(pipe) => Mark::UNLIMITED,
            pipe => self.recv_mark.less(pipe.held(self.recv_mark)),
        }
    }

    /// Lets the application have this pipe's messages, in turn with the others'.
    pub fn make_readable(&mut self, id: PeerId, arrived: usize) {
        self.wake_receivers(arrived);
        let pipe = &mut self.slots[id];
        if !pipe.in_recv_rotation && !pipe.inbox.is_empty() {
            pipe.in_recv_rotation = true;
            self.unread.join(id);
            self.unread.prune(self.slots.0.len(), |id| self.slots.get(id).is_some());
        }
    }

    /// The pipe whose turn it is, after discarding the messages that are not `wanted`.
    #[inline(always)]
    pub fn next_unread(&mut self, wanted: impl Fn(&Queue) -> bool) -> Option<PeerId> {
        loop {
            let id = self.unread.current()?;
            match self.slots.get_mut(id) {
                Some(pipe) if pipe.inbox.is_empty() => pipe.in_recv_rotation = false,
                Some(pipe) if wanted(&pipe.inbox) => return Some(id),
                Some(_) => {
                    self.discard(id, 1, DiscardReason::Unwanted);
                    continue;
                }
                None => {}
            }
            self.unread.remove_current();
        }
    }

    /// The same for a type whose messages have this many frames. Others are discarded as malformed.
    #[inline(always)]
    pub fn next_well_formed(
        &mut self,
        frames: usize,
        wanted: impl Fn(&Queue) -> bool,
    ) -> Option<PeerId> {
        loop {
            let id =
                self.next_unread(|inbox| !inbox.starts_with_frames(frames) || wanted(inbox))?;
            if self.slots[id].inbox.starts_with_frames(frames) {
                return Some(id);
            }
            self.discard(id, 1, DiscardReason::Malformed);
        }
    }

    /// Passes over the pipe that [`next_unread`](Self::next_unread) returned, until it is resumed or
    /// has more messages.
    pub fn suspend_turns(&mut self, id: PeerId) {
        self.slots[id].in_recv_rotation = false;
        self.unread.remove_current();
    }

    pub fn resume_turns(&mut self, id: PeerId) {
        if let Some(pipe) = self.get(id).filter(|it| !it.in_recv_rotation && !it.inbox.is_empty()) {
            self.make_readable(id, pipe.inbox.len());
        }
    }

    /// All that the peer sent has been acted on, so it may be waiting for the next message.
    pub fn expect_answer(&mut self, id: PeerId) {
        self.slots[id].answer_due = self.slots[id].is_connected();
    }

    /// The pipe that has messages, if no other has.
    #[inline]
    pub fn only_unread(&self) -> Option<PeerId> {
        self.unread.only()
    }

    /// Takes the message of the pipe that [`next_unread`](Self::next_unread) returned, and ends
    /// its turn.
    #[inline(always)]
    pub fn take(&mut self, id: PeerId) -> Option<Message> {
        self.take_with(id, |_, _| {})
    }

    /// The same, and lets `finish` see the message beside its pipe, which may not outlive it.
    #[inline(always)]
    pub fn take_with(
        &mut self,
        id: PeerId,
        finish: impl FnOnce(&Pipe, &mut Message),
    ) -> Option<Message> {
        self.remove(
            id,
            #[inline(always)]
            |pipe, message, unread| {
                finish(pipe, message);
                if pipe.inbox.is_empty() {
                    (pipe.answer_due, pipe.in_recv_rotation) = (true, false);
                    unread.remove_current();
                } else {
                    unread.advance();
                }
            },
        )
    }

    /// Takes the next message from an inbox, out of turn.
    pub fn pop(&mut self, id: PeerId) -> Option<Message> {
        self.remove(id, |_, _, _| {})
    }

    /// The same for an inbox that may have commands, which it marks.
    pub fn pop_marked(&mut self, id: PeerId) -> Option<Message> {
        let is_command = self.slots[id].inbox.starts_with_command();
        self.remove(id, |_, message, _| message.content_mut().is_command = is_command)
    }

    /// That may be the end of the pipe.
    #[inline(always)]
    fn remove(
        &mut self,
        id: PeerId,
        then: impl FnOnce(&mut Pipe, &mut Message, &mut Rotation),
    ) -> Option<Message> {
        let pipe = &mut self.slots[id];
        let mut content = pipe.inbox.pop_content()?;
        content.peer = Some(id);
        if pipe.describes {
            content.profile = pipe.next_sender().cloned();
        }
        let mut message = Message::with_content(content);
        then(pipe, &mut message, &mut self.unread);
        if pipe.may_resume(self.recv_mark) || pipe.has_leftovers() || pipe.needs_refill() {
            self.note_removal(id, 1);
        }
        Some(message)
    }

    /// Discards the first `count` messages of an inbox.
    fn discard(&mut self, id: PeerId, count: usize, reason: DiscardReason) {
        let Some(pipe) = self.slots.get_mut(id) else { return };
        let load = pipe.inbox.measure_first(count);
        if load.messages == 0 {
            return;
        }
        let mut discarded = Queue::default();
        pipe.inbox.move_to(&mut discarded, load);
        pipe.stats.discarded[reason as usize] += load.into();
        self.effects.dispose_queue(discarded);
        self.note_removal(id, load.messages);
    }

    pub fn discard_all(&mut self, id: PeerId, reason: DiscardReason) {
        self.refill_inbox(id, Mark::UNLIMITED);
        self.discard(id, usize::MAX, reason);
    }

    /// Discards a message that was taken from an inbox.
    pub fn discard_popped(&mut self, message: Message, reason: DiscardReason) {
        self.account(message.peer()).discarded[reason as usize] += message.count();
        self.effects.dispose_message(message);
    }

    #[inline(never)]
    fn note_removal(&mut self, id: PeerId, count: usize) {
        let pipe = &mut self.slots[id];
        let was_over = self.backlog > or_unlimited(self.options.max_backlog);
        if let Some(leftovers) = &mut pipe.leftovers {
            self.backlog -= leftovers.size();
            leftovers.remove(count, &pipe.inbox);
            self.backlog += leftovers.size();
        }
        let are_all_read = pipe.leftovers.take_if(|leftovers| leftovers.messages == 0).is_some();
        if pipe.may_resume(self.recv_mark) || pipe.needs_refill() {
            pipe.awaits_refill = false;
            self.refill_inbox(id, self.recv_mark);
            self.reconsider_pause(id);
            self.wake_link(id);
        }
        if are_all_read || (was_over && self.backlog <= self.options.max_backlog) {
            self.wake(WakeReason::Changed);
        }
        self.remove_if_spent(id);
    }
}
