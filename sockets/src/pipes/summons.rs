//! Having the backstop stand in for a connection's task that was woken and has not run.
//!
//! A socket has one appointment with the backstop for all its connections, so a burst arms it once.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Pipes;
use crate::runtime::{Watch, next_beat};
use crate::tuning::{LONGEST_OVERDUE, OVERDUE, STREAM_BYTES, STREAM_MESSAGES};
use crate::{Count, PeerId};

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
    /// While it is listed: what its outbox had accepted by then.
    listed_at: Option<Count>,
}

#[derive(Default)]
pub(super) struct Summons {
    watch: Option<Arc<Watch>>,
    listed: Vec<PeerId>,
    /// How long the next appointment is put off. That grows while traffic flows, or the backstop
    /// would take a core from it thousands of times a second.
    delay: Duration,
    last_visit: Option<Instant>,
}

impl Cover {
    #[inline]
    pub fn note_served(&mut self) {
        (self.is_woken, self.has_run) = (false, true);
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
        self.summons.watch = self.summons.watch.take().or_else(|| watch().map(Arc::new));
        if let Some(link) = self.slots[id].link.as_mut().filter(|_| self.summons.watch.is_some()) {
            link.cover =
                Some(Cover { connection, is_woken: false, has_run: false, listed_at: None });
        }
    }

    #[inline]
    pub(super) fn summon(&mut self, id: PeerId) {
        let pipe = &mut self.slots[id];
        let Some(cover) = pipe.link.as_mut().and_then(|link| link.cover.as_mut()) else { return };
        cover.is_woken = true;
        if cover.listed_at.is_none() {
            (cover.listed_at, cover.has_run) = (Some(pipe.outbox.accepted()), false);
            self.summons.listed.push(id);
            if self.summons.listed.len() == 1 {
                self.make_appointment();
            }
        }
    }

    fn make_appointment(&mut self) {
        let (Summons { watch, delay, last_visit, .. }, now) = (&mut self.summons, Instant::now());
        let is_flowing = last_visit.is_some_and(|last| now <= last + *delay);
        *delay = if is_flowing { LONGEST_OVERDUE.min(2 * *delay) } else { OVERDUE };
        let (watch, time) = (
            watch.clone(),
            if is_flowing { next_beat(now + OVERDUE, *delay) } else { now + OVERDUE },
        );
        self.effects.later(move || watch.into_iter().for_each(|watch| watch.visit_at(Some(time))));
    }

    /// Keeps the appointment, and has the connections that are overdue stepped once the lock is free.
    pub fn serve_summons(&mut self) {
        let is_last_chance = self.summons.delay >= LONGEST_OVERDUE;
        self.summons.last_visit = Some(Instant::now());
        for id in mem::take(&mut self.summons.listed) {
            let Some(pipe) = self.slots.get_mut(id) else { continue };
            let Some(cover) = pipe.link.as_mut().and_then(|it| it.cover.as_mut()) else { continue };
            let Some(before) = cover.listed_at.take().filter(|_| cover.is_woken) else { continue };
            let mut sent = pipe.outbox.accepted();
            sent.remove(before);
            // A caller in full flow soon yields or fills the pipe, and so writes larger batches.
            let is_streaming = sent.messages >= STREAM_MESSAGES || sent.bytes >= STREAM_BYTES;
            if cover.has_run || (is_streaming && !is_last_chance) {
                self.summon(id);
            } else if let Some(connection) = cover.connection.upgrade() {
                self.effects.later(move || connection.stand_in());
            }
        }
    }
}
