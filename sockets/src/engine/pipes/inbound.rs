//! Filling and draining inboxes, and pausing the readers of full ones.

use std::mem;

use super::Pipes;
use crate::engine::Topic;
use crate::queue::{CHUNK, Load, Queue};
use crate::{Count, DiscardReason, Message, PeerId};

/// Reads follow the HWM at this many bytes per message, so a small HWM is not far overshot.
const READ_PER_MESSAGE: usize = 256;
const SMALLEST_READ: usize = 4096;

impl Pipes {
    /// Appends messages that arrived on the pipe's connection.
    pub fn arrive(&mut self, id: PeerId, arrivals: &mut Queue) {
        let pipe = &mut self.slots[id];
        pipe.stats.received += arrivals.load().into();
        if !pipe.joined {
            pipe.stats.discarded[DiscardReason::Closed as usize] += arrivals.load().into();
            return self.effects.dispose_queue(mem::take(arrivals));
        }
        pipe.inbox.append(arrivals);
        self.reconsider_pause(id);
    }

    /// Applies the receive HWM, or conflation in its place.
    pub fn reconsider_pause(&mut self, id: PeerId) {
        let Some(pipe) = self.get(id) else { return };
        if self.conflate_inbound {
            self.discard(id, pipe.inbox.len().saturating_sub(1), DiscardReason::Conflated);
        }
        let pipe = &mut self.slots[id];
        let was_paused = pipe.paused;
        pipe.paused = !self.conflate_inbound && self.recv_mark.is_reached_by(pipe.inbox.load());
        if was_paused && !pipe.paused {
            pipe.wake_link(&mut self.effects);
        }
    }

    pub fn read_size(&self) -> usize {
        let by_count = self.recv_mark.messages.saturating_mul(READ_PER_MESSAGE);
        // Peers are read in turn, so their reads should fit in the cache together.
        let share = (2 * CHUNK / self.joined.max(1)).max(CHUNK / 4).next_power_of_two();
        by_count.min(self.recv_mark.wire).min(share).clamp(SMALLEST_READ, CHUNK)
    }

    /// How much more the inbox takes before it is full.
    pub fn inbox_room(&self, id: PeerId) -> Load {
        let pipe = &self.slots[id];
        if pipe.paused {
            return Load::default();
        }
        let (mark, unread) = (self.recv_mark, pipe.inbox.load());
        let room = |mark: usize, unread| match self.conflate_inbound {
            true => usize::MAX,
            false => mark.saturating_sub(unread),
        };
        let wire = room(mark.wire, unread.wire);
        Load { messages: room(mark.messages, unread.messages), payload: wire, wire }
    }

    /// Takes the next message from an inbox. That may be the end of an orphaned pipe.
    #[inline(always)]
    pub fn pop(&mut self, id: PeerId) -> Option<Message> {
        let pipe = &mut self.slots[id];
        let mut content = pipe.inbox.pop_content()?;
        content.peer = Some(id);
        if pipe.describes {
            content.profile = pipe.next_sender().cloned();
        }
        let may_resume = pipe.paused && self.recv_mark.is_at_least_twice(pipe.inbox.load());
        if may_resume || !pipe.earlier.is_empty() {
            self.note_removal(id, 1);
        }
        Some(Message::with_content(content))
    }

    /// Discards the first `count` messages of an inbox.
    pub fn discard(&mut self, id: PeerId, count: usize, reason: DiscardReason) {
        let pipe = &mut self.slots[id];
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
        self.account(message.peer()).discarded[reason as usize] += Count::of(&message);
        self.effects.dispose_message(message);
    }

    #[inline(never)]
    fn note_removal(&mut self, id: PeerId, mut count: usize) {
        let pipe = &mut self.slots[id];
        while count > 0
            && let Some((left, _)) = pipe.earlier.front_mut()
        {
            let step = count.min(*left);
            (count, *left) = (count - step, *left - step);
            if *left == 0 {
                pipe.earlier.pop_front();
            }
        }
        if pipe.paused && self.recv_mark.is_at_least_twice(pipe.inbox.load()) {
            pipe.paused = false;
            pipe.wake_link(&mut self.effects);
        }
        if pipe.backlog > 0 && pipe.earlier.is_empty() {
            self.backlog -= mem::take(&mut pipe.backlog);
            self.wake(Topic::Changes);
        }
        self.remove_if_spent(id);
    }
}
