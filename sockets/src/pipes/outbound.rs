//! Filling and draining outboxes, and counting what is dropped instead.

use std::mem;
use std::time::{Duration, Instant};

use super::{Flushed, Pipe, Pipes, WakeReason};
use crate::load::Load;
use crate::queue::Queue;

use crate::{Count, DropReason, Message, PeerId};

const WARNING_INTERVAL: Duration = Duration::from_secs(1);

impl Pipes {
    #[inline]
    pub fn has_room(&self, pipe: &Pipe) -> bool {
        self.is_below_hwm(pipe) || self.has_room_above_hwm(pipe)
    }

    #[inline]
    pub fn is_below_hwm(&self, pipe: &Pipe) -> bool {
        !self.send_mark.is_reached_by(pipe.occupied()) || pipe.conflates
    }

    /// A reservation holds whatever was queued since, and last values must not crowd out the live
    /// messages that supersede them.
    #[inline(never)]
    fn has_room_above_hwm(&self, pipe: &Pipe) -> bool {
        let (end, wire) = pipe.last_values;
        let messages = (pipe.enqueued - end) as usize;
        let live = Load { messages, payload: 0, wire: pipe.queued().wire.saturating_sub(wire) };
        pipe.is_claimed
            || (pipe.dequeued() < end && !self.send_mark.is_reached_by(live + pipe.reserved))
    }

    /// Queues one message. The caller has checked for room.
    #[inline(always)]
    pub(super) fn enqueue(
        &mut self,
        id: PeerId,
        is_urgent: bool,
        write: impl FnOnce(&mut Queue) -> Load,
    ) {
        let pipe = &mut self.slots[id];
        let load = write(&mut pipe.outbox);
        pipe.outbox.prefetch(load);
        pipe.note_enqueued(load);
        let was_idle = pipe.queued().messages == 1;

        if was_idle || is_urgent || self.send_mark.is_reached_by(pipe.occupied()) {
            self.choose_writer(id, was_idle, is_urgent);
        }
    }

    /// Drops what the next message replaces, if anything.
    pub(super) fn drop_replaced(&mut self, id: PeerId) {
        if self.slots[id].conflates {
            self.drop_outbox(id, DropReason::Conflated);
        }
    }

    /// Decides who writes what was just queued. The connection's task gathers a stream into
    /// batches. The caller is quicker when the peer may be waiting or the pipe is full, but writing
    /// whenever the pipe is idle would settle at one system call a message.
    #[inline(never)]
    fn choose_writer(&mut self, id: PeerId, was_idle: bool, is_urgent: bool) {
        let pipe = &mut self.slots[id];
        let is_awaited = was_idle && mem::take(&mut pipe.answer_due) && pipe.inbox.is_empty();
        let is_batch = pipe.is_in_process
            || pipe.queued().messages >= pipe.origin.quirks.shortest_filled_batch;
        let is_full = is_batch && !self.is_below_hwm(&self.slots[id]);
        if (is_urgent || is_awaited || is_full) && self.write_now(id) {
            if is_full {
                self.note_streaming_caller();
            }
        } else if was_idle {
            let waker = self.slots[id].link.as_mut().map(|link| &mut link.waker);
            if let Some(waker) = waker.filter(|waker| waker.is_some()) {
                self.woken_writers = self.woken_writers.saturating_add(1);
                self.effects.wake(waker);
            }
        }
    }

    /// Has the caller write this pipe once the lock is free. Returns false if that cannot help.
    pub fn write_now(&mut self, id: PeerId) -> bool {
        let pipe = &self.slots[id];
        let has_work = pipe.has_output() || pipe.in_flight.messages > 0;
        let link = pipe.link.as_ref().filter(|link| has_work && link.flushed != Flushed::Stalled);
        link.map(|link| self.effects.flush(&link.writer)).is_some()
    }

    pub fn woken_writers(&self) -> u32 {
        self.woken_writers
    }

    /// Queues last values, which do not count against the HWM.
    pub fn enqueue_last_values(&mut self, id: PeerId, messages: &[&Message]) {
        let before = self.slots[id].outbox.load().wire;
        for message in messages {
            self.drop_replaced(id);
            let pipe = &mut self.slots[id];
            let load = pipe.outbox.push(message);
            pipe.note_enqueued(load);
            pipe.last_values = (pipe.enqueued, pipe.outbox.load().wire.saturating_sub(before));
        }
        self.wake_link(id);
    }

    /// Queues a message for the current connection, ahead of the outbox and outside the HWM.
    pub fn enqueue_control(&mut self, id: PeerId, message: &Message) {
        self.slots[id].control.push(message);
        self.wake_link(id);
    }

    /// Refills whichever of a writer's queues is empty. Returns false if it has lost the pipe.
    pub fn take_output(
        &mut self,
        id: PeerId,
        batch: &mut Queue,
        control: &mut Queue,
        how_much: impl FnOnce(&Queue) -> Load,
    ) -> bool {
        let Some(pipe) = self.get_mut(id).filter(|pipe| pipe.link.is_some()) else { return false };
        if control.is_empty() {
            control.append(&mut pipe.control);
        }
        if batch.is_empty() {
            pipe.in_flight = how_much(&pipe.outbox);
            pipe.outbox.move_to(batch, pipe.in_flight);
            pipe.batch_end = pipe.enqueued - pipe.outbox.len() as u64;
        }
        true
    }

    /// Records what was written. Returns whether the connection has more to do.
    pub fn note_written(&mut self, id: PeerId, written: Load, mut flushed: Flushed) -> Flushed {
        self.woken_writers = self.woken_writers.saturating_sub(1);
        let pipe = &mut self.slots[id];
        pipe.in_flight -= written;
        pipe.stats.sent += written.into();
        self.has_written_in_process |= pipe.is_in_process && written.messages > 0;
        if flushed == Flushed::Everything && pipe.has_output() {
            flushed = Flushed::Partly;
        }
        if let Some(link) = &mut pipe.link {
            link.flushed = flushed;
            link.patience.earn(written);
        }
        if pipe.is_done() && written.messages > 0 {
            self.wake_link(id);
        }
        self.wake(WakeReason::Changed);
        flushed
    }

    /// Takes back the whole messages that a writer did not write, and counts the rest as dropped.
    pub fn requeue(&mut self, id: PeerId, unwritten: &mut Queue) {
        let pipe = &mut self.slots[id];
        let (mut lost, reason) = (mem::take(&mut pipe.in_flight), pipe.drop_in_flight.take());
        if reason.is_none() {
            lost -= unwritten.load();
            unwritten.append(&mut pipe.outbox);
            mem::swap(unwritten, &mut pipe.outbox);
        }
        self.count_drop(Some(id), lost.into(), reason.unwrap_or(DropReason::Disconnect));
    }

    /// Counts messages that sends accepted and did not queue.
    #[inline]
    pub(super) fn drop_new(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
        let stats = self.account(id);
        stats.accepted += count;
        stats.dropped[reason as usize] += count;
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

    #[inline(never)]
    pub fn drop_outbox(&mut self, id: PeerId, reason: DropReason) {
        if !self.slots[id].outbox.is_empty() {
            let dropped = mem::take(&mut self.slots[id].outbox);
            self.count_drop(Some(id), dropped.load().into(), reason);
            self.effects.dispose_queue(dropped);
            self.wake(WakeReason::Changed);
        }
    }

    fn count_drop(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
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
