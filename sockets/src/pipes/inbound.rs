//! Filling inboxes, taking from them in turn, and pausing the readers of full ones.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::{Pipe, Pipes, Rotation, WakeReason};
use crate::load::{Load, Mark};
use crate::options::or_unlimited;
use crate::peer::Profile;
use crate::queue::Queue;
use crate::tuning::{CHUNK, READ_PER_MESSAGE, SMALLEST_READ};
use crate::{DiscardReason, Message, PeerId};

/// What a connection that left messages behind costs beyond them and its properties, roughly.
const PIPE_OVERHEAD: usize = 2048;

/// The unread messages of a pipe's earlier connections.
#[derive(Default)]
pub(super) struct Leftovers {
    /// How many came from each connection, oldest first.
    senders: VecDeque<(usize, Arc<Profile>)>,
    messages: usize,
    /// Their size on the wire, and that of the messages which have arrived behind them.
    wire: usize,
    later_wire: usize,
    /// What their senders cost.
    overhead: usize,
}

impl Leftovers {
    pub fn first_sender(&self) -> Option<&Arc<Profile>> {
        self.senders.front().map(|(_, profile)| profile)
    }

    /// What they add to the socket's backlog.
    fn size(&self) -> usize {
        self.wire + self.overhead
    }

    /// Notes that `count` messages have left `inbox`.
    fn remove(&mut self, mut count: usize, inbox: &Queue) {
        self.wire = inbox.load().wire.saturating_sub(self.later_wire);
        while count > 0
            && let Some((left, sender)) = self.senders.front_mut()
        {
            let step = count.min(*left);
            (count, *left, self.messages) = (count - step, *left - step, self.messages - step);
            if *left == 0 {
                self.overhead -= sender.size + PIPE_OVERHEAD;
                self.senders.pop_front();
            }
        }
    }
}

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
        pipe.leftovers.iter_mut().for_each(|it| it.later_wire += arrivals.load().wire);
        pipe.inbox.append(arrivals);
        self.reconsider_pause(id);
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
            self.discard(id, pipe.inbox.len().saturating_sub(1), DiscardReason::Conflated);
        }
        let pipe = &mut self.slots[id];
        let is_full = !conflates && self.recv_mark.is_reached_by(pipe.held(self.recv_mark));
        if mem::replace(&mut pipe.paused, is_full) && !is_full {
            self.wake_link(id);
        }
    }

    pub fn read_size(&self) -> usize {
        let by_count = self.recv_mark.messages.saturating_mul(READ_PER_MESSAGE);
        // Peers are read in turn, so their reads should fit in the cache together.
        let share = (2 * CHUNK / self.connected.max(1)).max(CHUNK / 4).next_power_of_two();
        by_count.min(self.recv_mark.wire).min(share).clamp(SMALLEST_READ, CHUNK)
    }

    /// How much more the inbox takes before it is full.
    pub fn inbox_room(&self, id: PeerId) -> Mark {
        match &self.slots[id] {
            pipe if pipe.paused => Mark::default(),
            pipe if self.conflates_inbound(pipe) => Mark::UNLIMITED,
            pipe => self.recv_mark.less(pipe.held(self.recv_mark)),
        }
    }

    /// Notes who sent the unread messages of a connection that is ending.
    pub(super) fn keep_unread(&mut self, id: PeerId, sender: Arc<Profile>) {
        let pipe = &mut self.slots[id];
        let unread = pipe.inbox.load();
        if unread.messages > pipe.leftovers.as_ref().map_or(0, |it| it.messages) {
            let leftovers = pipe.leftovers.get_or_insert_default();
            let overhead = sender.size + PIPE_OVERHEAD;
            self.backlog = self.backlog + overhead + unread.wire - leftovers.wire;
            leftovers.senders.push_back((unread.messages - leftovers.messages, sender));
            (leftovers.messages, leftovers.wire, leftovers.later_wire) =
                (unread.messages, unread.wire, 0);
            leftovers.overhead += overhead;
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
            (pipe.paused, pipe.awaits_refill) = (false, false);
            self.wake_link(id);
        }
        if are_all_read || (was_over && self.backlog <= self.options.max_backlog) {
            self.wake(WakeReason::Changed);
        }
        self.remove_if_spent(id);
    }
}
