//! Who writes an outbox and when, and what follows from a change to one.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::outbox::Outbox;
use super::{Batch, Deadline, Effects, Flushed, Gauge, Keeping, Pipes, ReadCache, WhenFull};
use crate::queue::{Cursor, Queue};
use crate::report::load::Load;
use crate::runtime::{budget, is_outside_tasks};
use crate::tuning::{QUIET_AFTER, WORTH_A_WRITE};
use crate::{DropReason, Message, PeerId};

/// How long a session keeps a large frame that is in a caller's own buffer, before it makes a copy.
const LONGEST_KEEP: Duration = Duration::from_millis(5);

/// A caller that wrote a whole batch longer ago than this is no longer streaming.
const STREAMING_GAP: Duration = Duration::from_millis(1);

impl Pipes {
    /// Decides who writes what was just queued, which is one of the copies for so many `peers`.
    ///
    /// The caller is quickest, and the connection's task gathers a stream into batches. So the caller
    /// writes when no more messages can be expected to share the write.
    #[inline(never)]
    pub(super) fn choose_writer(
        &mut self,
        id: PeerId,
        was_idle: bool,
        is_urgent: bool,
        peers: usize,
    ) {
        let pipe = &mut self.slots[id];
        if !pipe.has_taker() {
            return self.account(id);
        }
        let is_awaited = was_idle && mem::take(&mut pipe.answer_due) && pipe.inbox.is_empty();
        let is_batch = pipe.is_in_process
            || pipe.outbox.queued().messages >= pipe.origin.quirks.shortest_filled_batch;
        let is_full = is_batch && !pipe.outbox.has_room();
        let may_be_alone = was_idle && !pipe.is_in_process;
        let is_due = is_urgent || is_awaited || is_full;
        let must_stay_full = !is_batch && !pipe.outbox.has_room();
        let is_alone = |pipes: &Self| may_be_alone && !must_stay_full && pipes.is_quiet(peers);
        if (is_due || is_alone(self)) && self.write_now(id) {
            if let Some(link) = self.slots[id].link.as_ref().filter(|_| !is_due && peers == 1) {
                let writer = Arc::clone(&link.writer);
                self.effects.later(move || writer.let_peer_run());
            }
            if (is_full || self.slots[id].outbox.has_long_batch()) && !self.slots[id].is_in_process
            {
                self.note_streaming(id);
            }
        } else if was_idle && !self.leave_to_streaming_caller(id) {
            if may_be_alone {
                budget::note_woken_writer();
            }
            self.wake_link(id);
        }
    }

    fn note_streaming(&mut self, id: PeerId) {
        if let Some(link) = self.slots[id].link.as_mut().filter(|_| is_outside_tasks()) {
            link.streams_until = Some(Instant::now() + STREAMING_GAP);
        }
    }

    /// A caller that has just written a whole batch will probably write the next one too. Waking another
    /// thread for each batch's first messages would halve its speed.
    fn leave_to_streaming_caller(&mut self, id: PeerId) -> bool {
        let Some(link) = &mut self.slots[id].link else { return false };
        link.streams_until.take_if(|end| *end <= Instant::now());
        if link.streams_until.is_none() {
            return false;
        }
        let writer = Arc::clone(&link.writer);
        self.effects.later(move || writer.flush_soon());
        true
    }

    /// Whether it has nothing left to answer, and has not written for so long that this many writes
    /// cost little beside the pause.
    fn is_quiet(&self, writes: usize) -> bool {
        let pause = QUIET_AFTER + WORTH_A_WRITE.saturating_mul(writes.saturating_sub(1) as u32);
        self.unread.current().is_none() && self.last_write.is_none_or(|it| it.elapsed() >= pause)
    }

    /// A pause in the caller's sending counts from now.
    pub fn restart_pause(&mut self) {
        self.last_write = Some(Instant::now());
    }

    /// Has the caller write this pipe once the lock is free. Returns false if that cannot help.
    pub fn write_now(&mut self, id: PeerId) -> bool {
        let pipe = &self.slots[id];
        let has_work = pipe.has_output() || pipe.outbox.has_in_flight();
        let link = pipe.link.as_ref().filter(|link| has_work && link.flushed != Flushed::Stalled);
        let Some(link) = link else { return false };
        self.effects.flush(&link.writer);
        true
    }

    /// Every change to an outbox goes through here, but for a send's, which chooses its own writer.
    pub(super) fn change_outbox<T>(
        &mut self,
        id: PeerId,
        change: impl FnOnce(&mut Outbox, &mut Effects) -> T,
    ) -> T {
        let pipe = &mut self.slots[id];
        let had_output = pipe.has_output();
        let result = change(&mut pipe.outbox, &mut self.effects);
        let has_new_output = pipe.has_output() && !had_output;
        self.tend_outbox(id);
        self.account(id);
        if has_new_output || self.should_hang_up(id) {
            self.wake_link(id);
        }
        self.note_progress(id);
        result
    }

    /// Reports the outbox's drops, and has its next message expire in time.
    #[inline]
    pub(super) fn tend_outbox(&mut self, id: PeerId) {
        let outbox = &mut self.slots[id].outbox;
        let (drops, deadline) = (outbox.take_unreported(), outbox.first_deadline());
        if let Some((count, reason)) = drops {
            self.warn_of_drops(Some(id), count, reason);
        }
        if let Some(deadline) = deadline {
            self.set_deadline(id, Deadline::Expiry, deadline);
        }
    }

    /// Wakes those who wait for the pipe to be written.
    #[inline]
    pub(super) fn note_progress(&mut self, id: PeerId) {
        self.raise(Gauge::Progress(id), 0);
    }

    /// Gives a peer its own policy for when it is full.
    pub fn set_policy(&mut self, id: PeerId, when_full: Option<WhenFull>) {
        self.change_outbox(id, |outbox, _| outbox.set_policy(when_full));
        self.reroute_senders(id, b"");
    }

    /// Queues a message or a command for the present peer, ahead of the others and outside the HWM.
    pub fn push_control(&mut self, id: PeerId, message: &Message) {
        self.change_outbox(id, |outbox, _| outbox.push_control(message));
    }

    pub fn push_snapshot(&mut self, id: PeerId, cursor: Cursor, read: impl ReadCache) {
        self.change_outbox(id, |outbox, _| outbox.push_snapshot(cursor, read));
    }

    pub fn continue_snapshot(&mut self, id: PeerId, read: impl ReadCache) {
        self.change_outbox(id, |outbox, _| outbox.continue_snapshot(read));
    }

    pub fn end_snapshot(&mut self, id: PeerId, prefix: &[u8]) {
        self.change_outbox(id, |outbox, _| outbox.end_snapshot(prefix));
    }

    /// Drops the messages that no writer has taken.
    pub fn drop_waiting(&mut self, id: PeerId, reason: DropReason) {
        self.change_outbox(id, |outbox, effects| outbox.drop_waiting(reason, effects));
    }

    /// Drops the waiting messages, and any that a writer or the peer later hands back.
    pub fn drop_outbound(&mut self, id: PeerId, reason: DropReason) {
        self.change_outbox(id, |outbox, effects| outbox.drop_all(reason, effects));
    }

    /// Returns whether any had expired.
    #[inline]
    pub fn drop_expired(&mut self, id: PeerId) -> bool {
        let Some(first) = self.get(id).and_then(|it| it.outbox.first_deadline()) else {
            return false;
        };
        let now = Instant::now();
        if first > now {
            self.set_deadline(id, Deadline::Expiry, first);
            return false;
        }
        self.wake_owner(id);
        self.change_outbox(id, |outbox, effects| outbox.drop_expired(now, effects))
    }

    /// Refills a writer's batch with as many messages as `fits` allows. Of those that it `may_lose`, a session keeps
    /// no copies.
    pub fn take_output(
        &mut self,
        id: PeerId,
        batch: &mut Batch,
        fits: impl Fn(Load) -> bool,
        may_lose: bool,
    ) {
        let keeping = match self.rules.has_caller_buffers {
            _ if may_lose => Keeping::Count,
            true => Keeping::Copy,
            false => Keeping::Reference,
        };
        if self.slots[id].outbox.take(batch, fits, keeping, &mut self.effects) {
            self.set_timeout(id, Deadline::CallerBuffers, LONGEST_KEEP);
        }
        self.take_news(id, batch);
        // So that a close waits for commands, even before the writer has told how far it got.
        if let Some(link) = &mut self.slots[id].link
            && link.flushed == Flushed::Everything
            && batch.has_commands()
        {
            link.flushed = Flushed::Partly;
        }
    }

    pub fn note_caller_buffers(&mut self) {
        self.rules.has_caller_buffers = true;
    }

    /// Replaces the callers' buffers that a session has kept for long by copies.
    pub fn copy_caller_buffers(&mut self, id: PeerId, now: Instant) {
        let time = now.checked_sub(LONGEST_KEEP).unwrap_or(now);
        if let Some(since) = self.slots[id].outbox.copy_caller_buffers(time, &mut self.effects) {
            // Later than now, so that the lock is free in between.
            let next = (since + LONGEST_KEEP).max(now + Duration::from_nanos(1));
            self.set_deadline(id, Deadline::CallerBuffers, next);
        }
    }

    /// Records what was written. Returns whether the connection has more to do.
    pub fn note_written(&mut self, id: PeerId, written: Load, mut flushed: Flushed) -> Flushed {
        let pipe = &mut self.slots[id];
        if flushed == Flushed::Everything && pipe.has_output() {
            flushed = Flushed::Partly;
        }
        if let Some(link) = &mut pipe.link {
            link.flushed = flushed;
            link.yield_allowance.earn(written);
        }
        if written.messages > 0 && !pipe.is_in_process {
            self.restart_pause();
            budget::end_run();
        }
        self.change_outbox(id, |outbox, _| outbox.written(written));
        flushed
    }

    /// Counts messages that a writer took, and that the system refused.
    #[cfg(feature = "udp")]
    pub fn drop_refused(&mut self, id: PeerId, load: Load) {
        self.change_outbox(id, |outbox, _| outbox.refused(load));
    }

    /// Takes back the whole messages that a writer did not write.
    pub fn rewind(&mut self, id: PeerId, unwritten: &mut Queue) {
        self.change_outbox(id, |outbox, effects| outbox.rewind(unwritten, effects));
    }
}
