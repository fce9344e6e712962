//! When a peer is told what has been taken, and what follows from being told.
//!
//! An acknowledgement follows a delay, unless much has arrived or the peer has asked for one. During each delay,
//! one acknowledgement may ride with another write. More than one would slow a quick round trip by a tenth.
//! A receiver that takes nothing has no timer, and its next take wakes the connection.

use std::time::Duration;

use tokio::time::Instant;
use zestmq_zmtp::Ack;

use super::Session;
use crate::pipes::outbox::Outbox;
use crate::pipes::{Batch, Deadline, Pipes};
use crate::tuning::{ACK_BYTES, CLOSING_PATIENCE};
use crate::{Cause, PeerId};

/// About how stale a sender's count may be when its peer is killed.
const ACK_DELAY: Duration = Duration::from_millis(40);
/// A publisher may have thousands of subscribers, each of whose acknowledgements costs it a system call.
const SUBSCRIBERS_DELAY: Duration = Duration::from_millis(200);
/// The delay is cut short once this much has arrived. A sender's copies for a hundred peers would otherwise
/// outgrow its caches and its spare buffers.
const HASTENING_BYTES: usize = 64 * 1024;
const HASTENED_DELAY: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Timing {
    /// When the peer is told in any case, if there is anything to tell.
    deadline: Option<Instant>,
    /// The deadline has passed with nothing to tell.
    is_overdue: bool,
    /// An acknowledgement has been sent since the deadline last passed.
    has_told: bool,
    /// The peer waits until all that it has sent is taken.
    is_asked: bool,
    /// The next write is to tell it, even if there is nothing else to write.
    is_urgent: bool,
    /// The bytes that have arrived since the peer was last told that more is taken.
    bytes: usize,
}

/// What a connection should do about acknowledgements.
#[derive(Clone, Copy, Default)]
pub(crate) struct AckOrders {
    pub write: bool,
    /// When it should ask again, even if nothing happens.
    pub deadline: Option<Instant>,
}

impl Timing {
    pub fn urge(&mut self) {
        self.is_urgent = true;
    }

    #[inline]
    fn note_arrived(&mut self, bytes: usize) {
        let before = self.bytes;
        self.bytes = before.saturating_add(bytes);
        if before < HASTENING_BYTES && self.bytes >= HASTENING_BYTES {
            let soon = Instant::now() + HASTENED_DELAY;
            self.deadline = Some(self.deadline.map_or(soon, |deadline| deadline.min(soon)));
        }
    }

    fn is_prompt(&self) -> bool {
        self.is_overdue || self.bytes >= ACK_BYTES
    }
}

impl Session {
    /// Whether the peer is to be told as soon as more is taken.
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.timing.is_prompt() || self.timing.is_asked
    }

    /// Whether it has something to say that follows all the messages.
    fn has_last_words(&self) -> bool {
        self.wants_to_ask || (self.is_leaving && !self.told.has_finished)
    }

    #[inline]
    pub fn has_news(&self, outbox: &Outbox) -> bool {
        self.timing.is_urgent
            || self.answer.is_some()
            || (self.has_last_words() && !outbox.has_output())
    }
}

impl Pipes {
    #[inline]
    pub fn note_arrived_bytes(&mut self, id: PeerId, bytes: usize) {
        if let Some(session) = &mut self.slots[id].session {
            session.timing.note_arrived(bytes);
        }
    }

    /// Decides when the peer is next told. The connection calls it on each turn, and after it has delivered.
    #[inline]
    pub fn review_acks(&mut self, id: PeerId) -> AckOrders {
        let Some(session) = &self.slots[id].session else { return AckOrders::default() };
        let timing = &session.timing;
        match timing.deadline {
            Some(deadline) if !session.is_awaited() && Instant::now() < deadline => {
                AckOrders { write: timing.is_urgent, deadline: timing.deadline }
            }
            _ => self.plan_ack(id),
        }
    }

    #[inline(never)]
    fn plan_ack(&mut self, id: PeerId) -> AckOrders {
        let subscribes = self.rules.shape().subscribes;
        let (confirms_later, pipe) = (self.options().confirm_later, &mut self.slots[id]);
        let Some(session) = &mut pipe.session else { return AckOrders::default() };
        let (timing, (received, taken)) = (&mut session.timing, pipe.inbox.counts());
        if session.told.taken == received || session.final_count.is_some() {
            *timing = Timing { is_urgent: timing.is_urgent, ..Timing::default() };
            return AckOrders { write: timing.is_urgent, deadline: None };
        }
        let (now, has_progress) = (Instant::now(), taken > session.told.taken);
        if timing.deadline.take_if(|deadline| *deadline <= now).is_some() {
            (timing.is_overdue, timing.has_told) = (true, false);
            timing.is_urgent |= received > session.told.received;
        }
        let is_drained = pipe.inbox.is_empty();
        timing.is_urgent |= has_progress && (timing.is_prompt() || (timing.is_asked && is_drained));
        if timing.is_urgent || !timing.is_overdue || received > session.told.received {
            let delay = if subscribes && !timing.is_asked { SUBSCRIBERS_DELAY } else { ACK_DELAY };
            timing.deadline.get_or_insert(now + delay);
        }
        pipe.inbox.watch(match timing.is_overdue && !timing.is_urgent {
            _ if is_drained => 0,
            true if !confirms_later => usize::MAX,
            _ => usize::from(timing.is_prompt() || timing.is_asked),
        });
        AckOrders { write: timing.is_urgent, deadline: timing.deadline }
    }

    /// Adds what the session has to say to a writer's batch.
    #[inline]
    pub(in crate::pipes) fn take_news(&mut self, id: PeerId, batch: &mut Batch) {
        let pipe = &self.slots[id];
        if pipe.session.as_ref().is_some_and(|it| !it.timing.has_told || it.has_news(&pipe.outbox))
        {
            self.add_ack(id, batch);
        }
    }

    #[inline(never)]
    fn add_ack(&mut self, id: PeerId, batch: &mut Batch) {
        let pipe = &mut self.slots[id];
        let Some(session) = &mut pipe.session else { return };
        if session.answer.is_some() {
            batch.answer = session.answer.take();
        }
        let is_idle = batch.messages.is_empty() && batch.control.is_empty();
        let is_last = session.has_last_words() && is_idle && !pipe.outbox.has_output();
        let (told, (received, taken)) = (session.told, pipe.inbox.counts());
        let taken = session.final_count.unwrap_or(taken);
        let can_ride = taken > told.taken && !is_idle && !session.timing.has_told;
        if !(is_last || can_ride || session.timing.is_urgent) {
            return;
        }
        let asks = is_last || batch.ack.is_some_and(|earlier| earlier.asks);
        let has_finished = told.has_finished || (is_last && session.is_leaving);
        let (has_stopped, is_final) = (pipe.inbox.has_stopped(), session.final_count.is_some());
        session.told = Ack { received, taken, asks, has_stopped, is_final, has_finished };
        batch.ack = Some(session.told);
        session.wants_to_ask &= !is_last;
        let timing = &mut session.timing;
        *timing = Timing {
            deadline: timing.deadline,
            has_told: true,
            is_asked: timing.is_asked,
            bytes: if taken > told.taken { 0 } else { timing.bytes },
            ..Timing::default()
        };
        if has_finished && !told.has_finished {
            self.set_timeout(id, Deadline::Goodbye, self.confirmation_wait());
        }
    }

    /// Acts on the peer's acknowledgement. Returns whether that has just stopped taking messages. The session must
    /// end if this fails.
    pub fn apply_ack(&mut self, id: PeerId, ack: Ack) -> Result<bool, Cause> {
        let pipe = &mut self.slots[id];
        let Some(session) = &mut pipe.session else { return Ok(false) };
        let earlier = session.heard;
        let has_grown = pipe.outbox.confirm(ack, &mut self.effects)?;
        session.heard = ack;
        session.timing.is_asked |= ack.asks;
        // A closing peer waits to hear that all has arrived.
        session.timing.is_urgent |= ack.has_finished && !earlier.has_finished;
        let extends_wait = has_grown && session.told.has_finished && !session.has_waited;
        let has_stopped = ack.has_stopped && !pipe.outbox.is_held();
        if has_stopped {
            pipe.outbox.hold();
            self.desert(id);
        }
        if extends_wait {
            self.clear_deadline(id, Deadline::Goodbye);
            self.set_timeout(id, Deadline::Goodbye, self.confirmation_wait());
        }
        self.change_outbox(id, |_, _| {});
        Ok(has_stopped)
    }

    /// How long a pipe that has finished waits for its next confirmation.
    fn confirmation_wait(&self) -> Duration {
        let left =
            self.confirmation_time.map(|(start, limit)| limit.saturating_sub(start.elapsed()));
        left.unwrap_or_default().max(CLOSING_PATIENCE)
    }

    /// The peer's reply shows that it has taken all that was written.
    #[inline]
    pub fn note_answered(&mut self, id: PeerId) {
        self.slots[id].outbox.note_answered();
        self.note_progress(id);
    }

    /// Has the peer told at once, as it is about to be hung up on.
    pub fn urge_ack(&mut self, id: PeerId) {
        if let Some(session) = &mut self.slots[id].session {
            session.timing.urge();
        }
    }

    /// Has the peer confirm without delay, once all that is queued has been written.
    pub fn ask_for_confirmation(&mut self, id: PeerId) {
        if let Some(session) = &mut self.slots[id].session {
            session.wants_to_ask = true;
            if !self.write_now(id) {
                self.wake_link(id);
            }
        }
    }
}
