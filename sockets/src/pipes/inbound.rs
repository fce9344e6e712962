//! Filling inboxes, and taking from them in turn.

use std::cell::Cell;
use std::mem;

use super::{Effects, Inbox, Pipe, Pipes, Rotation, WakeReason};
use crate::message::FeedCommand;
use crate::queue::{Queue, load_of};
use crate::report::load::Load;
use crate::report::reasons::Gap;
use crate::runtime::budget;
use crate::settings::options::or_unlimited;
use crate::tuning::{CHUNK, READ_PER_MESSAGE, SMALLEST_READ};
use crate::{Count, DiscardReason, Message, Notice, PeerId};

impl Pipes {
    /// Every change to an inbox goes through here, or ends here. That may be the end of the pipe.
    #[inline(never)]
    pub(super) fn change_inbox<T>(
        &mut self,
        id: PeerId,
        change: impl FnOnce(&mut Inbox, &mut Effects) -> T,
    ) -> T {
        let inbox = &mut self.slots[id].inbox;
        let (held, was_paused) = (inbox.backlog(), inbox.is_paused());
        let result = change(inbox, &mut self.effects);
        let wants_more = inbox.tend() || (was_paused && !inbox.is_paused());
        let before = self.backlog;
        self.backlog = before + inbox.backlog() - held;
        if inbox.has_passed_watch() {
            inbox.watch(0);
            self.wake_link(id);
        } else if wants_more {
            self.wake_reader(id);
        }
        if self.backlog < before {
            let (most, is_all_read) =
                (or_unlimited(self.options().max_backlog), self.slots[id].inbox.backlog() == 0);
            if is_all_read || (self.backlog..before).contains(&most) {
                self.wake(WakeReason::Changed);
            }
        }
        self.remove_if_spent(id);
        result
    }

    /// Appends messages that arrived on the pipe's connection, and the `notices` among them.
    pub fn arrive(&mut self, id: PeerId, arrivals: &mut Queue, notices: Load) {
        self.supersede_orphans(id, arrivals);
        let pipe = &self.slots[id];
        let sender =
            pipe.profile().filter(|_| pipe.describes && pipe.inbox.keeps_senders()).cloned();
        self.change_inbox(id, |inbox, effects| {
            inbox.append(arrivals, notices, sender.as_ref(), effects)
        });
    }

    /// Counts the gaps that a publisher reports among these, and takes its notices out unless they are
    /// to be kept. Returns the ones that stay.
    pub fn sift_notices(&mut self, id: PeerId, arrivals: &mut Queue) -> Load {
        let (pipe, mut rest, mut kept) =
            (&mut self.slots[id], mem::take(arrivals), Load::default());
        let keeps = self.rules.keeps_notices
            && !self.rules.conflates
            && pipe.is_joined()
            && !pipe.inbox.has_stopped();
        loop {
            rest.move_to(arrivals, rest.measure_to_command());
            let Some(command) = rest.pop_marked() else { return kept };
            let Some(notice) = command.notice() else {
                arrivals.push_marked(&command);
                continue;
            };
            if let Notice::Missed { count, reason } = notice {
                pipe.inbox.count_missed(Gap::new(reason, count));
            }
            if keeps {
                kept += load_of(&command);
                arrivals.push_marked(&command);
            } else {
                pipe.inbox.note_bypassed(1, arrivals.len());
            }
        }
    }

    /// Has the application receive a frame as if the peer had sent it.
    pub fn announce(&mut self, id: PeerId, frame: &[u8]) {
        let mut message = Queue::default();
        message.push_frame(frame, false);
        self.arrive_locally(id, message, Load::default());
    }

    /// Has the application receive a notice as if the peer had sent it, if it wants notices.
    pub fn announce_notice(&mut self, id: PeerId, notice: Notice<'_>) {
        if self.rules.keeps_notices && !self.rules.conflates {
            let mut command = Queue::default();
            command.push_command(&FeedCommand::Notice(notice).body());
            let load = command.load();
            self.arrive_locally(id, command, load);
        }
    }

    fn arrive_locally(&mut self, id: PeerId, mut item: Queue, notices: Load) {
        self.arrive(id, &mut item, notices);
        self.slots[id].inbox.note_local();
        self.make_readable(id, 1);
    }

    /// Counts messages that arrived, and that the pattern is not to see.
    pub fn discard_arrivals(&mut self, id: PeerId, arrivals: &mut Queue, reason: DiscardReason) {
        self.count_skipped(id, arrivals.load(), reason);
        self.effects.dispose_queue(mem::take(arrivals));
    }

    /// Counts messages that were skipped as they arrived.
    pub fn count_skipped(&mut self, id: PeerId, load: Load, reason: DiscardReason) {
        self.slots[id].inbox.count_skipped(load.into(), reason);
    }

    pub fn read_size(&self) -> usize {
        let hwm = self.rules.recv_hwm();
        // What is left in the kernel cannot be replaced.
        let messages = if self.rules.keeps_latest { usize::MAX } else { hwm.messages };
        let by_count = messages.saturating_mul(READ_PER_MESSAGE);
        // Peers are read in turn, so their reads should fit in the cache together.
        let share = (2 * CHUNK / self.connected.max(1)).max(CHUNK / 4).next_power_of_two();
        by_count.min(hwm.wire).min(share).clamp(SMALLEST_READ, CHUNK)
    }

    /// Lets the application have this pipe's messages, in turn with the others'.
    pub fn make_readable(&mut self, id: PeerId, arrived: usize) {
        if self.slots[id].is_in_process && budget::keeps_a_worker() {
            let earlier = mem::take(&mut self.effects);
            self.wake_receivers(arrived);
            let wakes = mem::replace(&mut self.effects, earlier);
            self.effects.relay(wakes);
        } else {
            self.wake_receivers(arrived);
        }
        if !self.slots[id].inbox.is_empty() {
            self.give_turns(id);
        }
    }

    /// Gives the pipe its turns, also for a pattern that keeps the pipe's messages itself.
    #[inline]
    pub fn give_turns(&mut self, id: PeerId) {
        if !mem::replace(&mut self.slots[id].in_recv_rotation, true) {
            self.unread.join(id);
            self.unread.prune(self.slots.0.len(), |id| self.slots.get(id).is_some());
        }
    }

    /// The pipe whose turn it is, whatever its inbox holds. It is for a pattern that keeps the messages itself.
    #[inline]
    pub fn whose_turn(&mut self) -> Option<PeerId> {
        while self.get(self.unread.current()?).is_none() {
            self.unread.remove_current();
        }
        self.unread.current()
    }

    #[inline]
    pub fn end_turn(&mut self) {
        self.unread.advance();
    }

    /// The pipe whose turn it is, after discarding the messages that are not `wanted`.
    #[inline(always)]
    pub fn next_unread(&mut self, wanted: impl Fn(&Inbox) -> bool) -> Option<PeerId> {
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

    /// Like [`next_unread`](Self::next_unread), but also discards each message that does not have this many `frames`.
    #[inline(always)]
    pub fn next_well_formed(
        &mut self,
        frames: usize,
        wanted: impl Fn(&Inbox) -> bool,
    ) -> Option<PeerId> {
        loop {
            let is_well_formed = Cell::new(false);
            let id = self.next_unread(|inbox| {
                is_well_formed.set(inbox.queue().starts_with_frames(frames));
                !is_well_formed.get() || wanted(inbox)
            })?;
            if is_well_formed.get() {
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

    /// Like [`take`](Self::take), and shows `finish` the pipe, which may be gone once the message is taken.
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

    /// Like [`pop`](Self::pop), for a publisher's inbox, whose requests may be commands.
    pub fn pop_request(&mut self, id: PeerId) -> Option<Message> {
        let is_command = self.slots[id].inbox.queue().starts_with_command();
        self.remove(id, |_, message, _| message.content_mut().is_command = is_command)
    }

    /// Takes the tag and the empty frame off an inbox's next message, if it starts with those.
    #[inline]
    pub fn pop_tag<const N: usize>(&mut self, id: PeerId) -> Option<[u8; N]> {
        self.slots[id].inbox.pop_tag()
    }

    /// Gives `take` the bodies of an inbox's next messages with this tag, as far as they are one short frame.
    pub fn pop_tagged_run<const N: usize>(
        &mut self,
        id: PeerId,
        tag: [u8; N],
        take: impl FnMut(&[u8]) -> bool,
    ) {
        self.slots[id].inbox.pop_tagged_run(tag, take);
        if self.slots[id].inbox.needs_tending() {
            self.change_inbox(id, |_, _| {});
        }
    }

    #[inline(always)]
    fn remove(
        &mut self,
        id: PeerId,
        then: impl FnOnce(&mut Pipe, &mut Message, &mut Rotation),
    ) -> Option<Message> {
        let pipe = &mut self.slots[id];
        let mut content = pipe.inbox.pop()?;
        content.peer = Some(id);
        if pipe.describes && content.profile.is_none() {
            content.profile = pipe.next_sender().cloned();
        }
        let mut message = Message::with_content(content);
        then(pipe, &mut message, &mut self.unread);
        if pipe.inbox.needs_tending() {
            self.change_inbox(id, |_, _| {});
        }
        Some(message)
    }

    /// Discards the first `count` messages of an inbox.
    pub fn discard(&mut self, id: PeerId, count: usize, reason: DiscardReason) {
        if self.get(id).is_some_and(|pipe| !pipe.inbox.is_empty()) {
            self.change_inbox(id, |inbox, effects| _ = inbox.discard(count, reason, effects));
        }
    }

    pub fn discard_all(&mut self, id: PeerId, reason: DiscardReason) {
        self.discard(id, usize::MAX, reason);
    }

    /// Discards a message that was taken from an inbox.
    pub fn discard_popped(&mut self, message: Message, reason: DiscardReason) {
        self.count_discarded(message.peer(), message.count(), reason);
        self.effects.dispose_message(message);
    }

    pub fn count_discarded(&mut self, id: Option<PeerId>, count: Count, reason: DiscardReason) {
        match id.and_then(|id| self.slots.get_mut(id)) {
            Some(pipe) => pipe.inbox.count_discarded(count, reason),
            None => self.totals.discarded[reason as usize] += count,
        }
    }

    /// The count of a peer's messages that the pattern keeps for the application, and that are so unread.
    pub fn unread_in_pattern(&mut self, id: Option<PeerId>) -> &mut Count {
        match id.and_then(|id| self.slots.get_mut(id)) {
            Some(pipe) => pipe.inbox.in_pattern(),
            None => &mut self.totals.unread,
        }
    }
}
