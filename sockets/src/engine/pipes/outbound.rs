//! Queueing to pipes, and counting what is dropped instead.

use std::mem;
use std::time::{Duration, Instant};

use super::Pipes;
use crate::engine::{Pipe, Topic};
use crate::queue::{Load, Queue};
use crate::{Count, DropReason, Message, PeerId};

const WARNING_INTERVAL: Duration = Duration::from_secs(1);

impl Pipes {
    #[inline(always)]
    pub fn has_room(&self, pipe: &Pipe) -> bool {
        self.is_below_hwm(pipe) || self.has_room_behind_replay(pipe)
    }

    #[inline(always)]
    pub fn is_below_hwm(&self, pipe: &Pipe) -> bool {
        !self.send_mark.is_reached_by(pipe.queued()) || self.conflate_outbound
    }

    /// Last values must not crowd out the live messages that supersede them.
    #[inline(never)]
    fn has_room_behind_replay(&self, pipe: &Pipe) -> bool {
        let (end, wire) = pipe.replay;
        let messages = (pipe.enqueued - end) as usize;
        let live = Load { messages, payload: 0, wire: pipe.queued().wire.saturating_sub(wire) };
        pipe.dequeued() < end && !self.send_mark.is_reached_by(live)
    }

    /// Queues last values, which do not count against the HWM.
    pub fn enqueue_replay(&mut self, id: PeerId, messages: &[&Message]) {
        let before = self.slots[id].outbox.load().wire;
        messages.iter().for_each(|message| self.enqueue(id, message));
        let pipe = &mut self.slots[id];
        if !messages.is_empty() {
            pipe.replay = (pipe.enqueued, pipe.outbox.load().wire.saturating_sub(before));
        }
    }

    /// Queues the one message that `write` appends. The caller has checked for room.
    #[inline(always)]
    pub fn enqueue_with(&mut self, id: PeerId, write: impl FnOnce(&mut Queue) -> Load) {
        if self.conflate_outbound {
            self.drop_outbox(id, DropReason::Conflated);
        }
        let pipe = &mut self.slots[id];
        let was_idle = pipe.queued().messages == 0;
        let load = write(&mut pipe.outbox);
        pipe.outbox.warm_up(load);
        pipe.note_enqueued(load);
        if was_idle {
            pipe.start_writing(&mut self.effects);
        }
    }

    #[inline(always)]
    pub fn enqueue(&mut self, id: PeerId, message: &Message) {
        self.enqueue_with(id, |outbox| outbox.push(message));
    }

    /// Queues a message for the current connection, ahead of the outbox and outside the HWM.
    pub fn enqueue_control(&mut self, id: PeerId, message: &Message) {
        self.slots[id].control.push(message);
        self.wake_link(id);
    }

    /// Counts a message that a send accepted and did not queue.
    pub fn drop_new(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
        self.account(id).accepted += count;
        self.count_drop(id, count, reason);
    }

    pub fn count_unmatched(&mut self, message: &Message) {
        self.totals.unmatched += Count::of(message);
    }

    /// Drops the outbox, and whatever the writer hands back.
    pub fn drop_outbound(&mut self, id: PeerId, reason: DropReason) {
        let pipe = &mut self.slots[id];
        if pipe.in_flight.messages > 0 {
            pipe.forfeit.get_or_insert(reason);
        }
        self.drop_outbox(id, reason);
    }

    #[inline(never)]
    pub fn drop_outbox(&mut self, id: PeerId, reason: DropReason) {
        if !self.slots[id].outbox.is_empty() {
            let dropped = mem::take(&mut self.slots[id].outbox);
            self.count_drop(Some(id), dropped.load().into(), reason);
            self.effects.dispose_queue(dropped);
            self.wake(Topic::Changes);
        }
    }

    pub fn count_drop(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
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
