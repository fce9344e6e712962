//! Filling and draining outboxes.

use std::mem;

use super::{Flushed, Pipe, Pipes, WakeReason};
use crate::load::{Load, Mark};
use crate::queue::Queue;
use crate::tuning::PERISHABLE_BATCH;

use crate::{DropReason, Message, PeerId};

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

    /// Drops what the next message replaces, and moves up what it must not overtake.
    pub(super) fn clear_the_way(&mut self, id: PeerId) {
        if self.slots[id].conflates {
            self.drop_outbox(id, DropReason::Conflated);
        }
        self.refill_outbox(id, Mark::UNLIMITED);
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
        self.refill_outbox(id, Mark::UNLIMITED);
        let before = self.slots[id].outbox.load().wire;
        for message in messages {
            self.clear_the_way(id);
            let pipe = &mut self.slots[id];
            let load = pipe.outbox.push(message);
            pipe.note_enqueued(load);
            pipe.last_values = (pipe.enqueued, pipe.outbox.load().wire.saturating_sub(before));
            self.note_deadline(id, None);
        }
        self.wake_link(id);
    }

    /// Queues a message for the current connection, ahead of the outbox and outside the HWM.
    pub fn enqueue_control(&mut self, id: PeerId, message: &Message) {
        self.slots[id].control.push(message);
        self.wake_link(id);
    }

    /// Refills whichever of a writer's queues is empty, with no more than its peer `has_room` for.
    /// Returns false if it has lost the pipe.
    pub fn take_output(
        &mut self,
        id: PeerId,
        [batch, control]: [&mut Queue; 2],
        has_room: bool,
        how_much: impl FnOnce(&Queue) -> Load,
    ) -> bool {
        let Some(pipe) = self.get_mut(id).filter(|pipe| pipe.link.is_some()) else { return false };
        let takes_commands = control.is_empty();
        if takes_commands {
            control.append(&mut pipe.control);
        }
        if !batch.is_empty() {
            return true;
        }
        let is_plain = !pipe.needs_care && pipe.notices.is_none();
        let most = (!is_plain).then(|| self.prepare_batch(id, control, takes_commands && has_room));
        let pipe = &mut self.slots[id];
        pipe.in_flight = how_much(&pipe.outbox);
        if let Some(most) = most.filter(|most| most.is_exceeded_by(pipe.in_flight)) {
            let is_alone = |load: Load| load.messages == 1 && most.messages > 0;
            pipe.in_flight =
                pipe.outbox.measure(|load| !most.is_exceeded_by(load) || is_alone(load));
        }
        pipe.outbox.move_to(batch, pipe.in_flight);
        pipe.batch_end = pipe.outbox_start();
        true
    }

    /// Returns the most that the next batch may hold, though it may always hold one large message.
    #[inline(never)]
    fn prepare_batch(&mut self, id: PeerId, control: &mut Queue, takes_notices: bool) -> Mark {
        if self.slots[id].outbox.is_empty() {
            self.refill_outbox(id, Mark { wire: PERISHABLE_BATCH, ..self.send_mark });
        }
        let wire = if self.slots[id].deadlines.is_some() { PERISHABLE_BATCH } else { usize::MAX };
        Mark { messages: self.take_notices(id, control, takes_notices), wire }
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
        if pipe.is_done() {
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
}
