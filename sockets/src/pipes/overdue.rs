//! Having the backstop stand in for a connection's task that was woken and has not run.
//!
//! A socket has one appointment with the backstop for all its connections, so a burst arms it once.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Pipes;
use crate::runtime::{Watch, is_clock_paused, next_beat};
use crate::{Count, PeerId};

/// How long a woken connection may go without running before the backstop steps in. While traffic
/// flows, that doubles up to the longest.
const OVERDUE: Duration = Duration::from_micros(120);
const LONGEST_OVERDUE: Duration = Duration::from_micros(1920);
/// A caller that has sent this much meanwhile is streaming.
const STREAM_MESSAGES: u64 = 32;
const STREAM_BYTES: u64 = 128 * 1024;

/// A connection, as the backstop sees it.
pub(crate) trait StandIn: Send + Sync {
    /// Does what its task would do, as far as that needs no waiting.
    fn stand_in(self: Arc<Self>);
}

/// What a link that the backstop covers keeps for that.
pub(super) struct Cover {
    connection: Weak<dyn StandIn>,
    /// Its task has been woken, and has not run since.
    is_woken: bool,
    /// Its task has run since it was last listed.
    has_run: bool,
    /// The backstop took the last turn. If the task did, and found the inbox full, a check is due anyway.
    is_standing_in: bool,
    /// While it is listed: what its outbox had accepted by then.
    listed_at: Option<Count>,
}

#[derive(Default)]
pub(super) struct Appointment {
    watch: Option<Arc<Watch>>,
    listed: Vec<PeerId>,
    /// How far ahead the present appointment was made, if there is one. While traffic flows, each visit makes
    /// the next, further ahead, or the backstop would take a core from it thousands of times a second.
    delay: Option<Duration>,
    /// When a burst last began, by the runtime's clock.
    last_call: Option<tokio::time::Instant>,
}

impl Cover {
    #[inline]
    pub fn note_served(&mut self) {
        (self.is_woken, self.has_run, self.is_standing_in) = (false, true, false);
    }
}

impl Pipes {
    /// Has the backstop cover a pipe's connection. `watch` makes the socket's appointments.
    pub fn cover(
        &mut self,
        id: PeerId,
        connection: Weak<dyn StandIn>,
        watch: impl FnOnce() -> Option<Watch>,
    ) {
        self.appointment.watch = self.appointment.watch.take().or_else(|| watch().map(Arc::new));
        if let Some(link) =
            self.slots[id].link.as_mut().filter(|_| self.appointment.watch.is_some())
        {
            link.cover = Some(Cover {
                connection,
                is_woken: false,
                has_run: false,
                is_standing_in: false,
                listed_at: None,
            });
        }
    }

    /// Call after a connection's orders were taken, to say by whom.
    #[inline]
    pub fn note_party(&mut self, id: PeerId, is_backstop: bool, is_borrowed: bool) {
        if let Some(link) = self.slots.get_mut(id).and_then(|pipe| pipe.link.as_mut()) {
            link.is_borrowed = is_borrowed;
            if let Some(cover) = &mut link.cover {
                cover.is_standing_in = is_backstop;
            }
        }
    }

    /// Has a connection go on reading. That is never urgent for a caller who does not yield.
    pub(super) fn wake_reader(&mut self, id: PeerId) {
        let Some(link) = self.slots[id].link.as_mut().filter(|it| !it.is_borrowed) else { return };
        self.effects.wake(&mut link.waker);
        if link.cover.as_ref().is_some_and(|cover| cover.is_standing_in) {
            self.note_woken(id);
        }
    }

    #[inline]
    pub(super) fn note_woken(&mut self, id: PeerId) {
        let Some(cover) = self.slots[id].link.as_mut().and_then(|it| it.cover.as_mut()) else {
            return;
        };
        cover.is_woken = true;
        // Under tokio's paused clock nothing becomes overdue.
        let has_time_passed = |last: &mut Option<_>| {
            last.replace(tokio::time::Instant::now()) != *last && !is_clock_paused()
        };
        if cover.listed_at.is_none()
            && (!self.appointment.listed.is_empty()
                || has_time_passed(&mut self.appointment.last_call))
        {
            self.list(id);
        }
    }

    fn list(&mut self, id: PeerId) {
        let pipe = &mut self.slots[id];
        let Some(cover) = pipe.link.as_mut().and_then(|link| link.cover.as_mut()) else { return };
        (cover.listed_at, cover.has_run) = (Some(pipe.outbox.accepted()), false);
        self.appointment.listed.push(id);
        if self.appointment.delay.is_none() {
            self.make_appointment(OVERDUE, Instant::now() + OVERDUE);
        }
    }

    fn make_appointment(&mut self, delay: Duration, time: Instant) {
        let watch = self.appointment.watch.clone();
        self.appointment.delay = Some(delay);
        self.effects.later(move || watch.into_iter().for_each(|watch| watch.visit_at(Some(time))));
    }

    /// Keeps the appointment, and has the connections that are overdue stepped once the lock is free.
    pub fn keep_appointment(&mut self) {
        let Some(delay) =
            self.appointment.delay.take().filter(|_| !self.appointment.listed.is_empty())
        else {
            return;
        };
        let (is_last_chance, next) = (delay >= LONGEST_OVERDUE, LONGEST_OVERDUE.min(2 * delay));
        self.make_appointment(next, next_beat(Instant::now() + OVERDUE, next));
        for id in mem::take(&mut self.appointment.listed) {
            let Some(pipe) = self.slots.get_mut(id) else { continue };
            let Some(cover) = pipe.link.as_mut().and_then(|it| it.cover.as_mut()) else { continue };
            let Some(before) = cover.listed_at.take().filter(|_| cover.is_woken) else { continue };
            let now = pipe.outbox.accepted();
            let is_streaming = now.messages >= before.messages + STREAM_MESSAGES
                || now.bytes >= before.bytes + STREAM_BYTES;
            // A caller in full flow soon yields or fills the pipe, and so writes larger batches.
            if cover.has_run || (is_streaming && !is_last_chance) {
                self.list(id);
            } else if let Some(connection) = cover.connection.upgrade() {
                self.effects.later(move || connection.stand_in());
            }
        }
    }
}
