//! Having the backstop stand in for a connection's task that was woken and has not run.
//!
//! A socket has one appointment with the backstop for all its connections, so a burst arms it once.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::{Pipe, Pipes};
use crate::runtime::{Watch, budget, is_clock_paused, next_beat};
use crate::{Count, PeerId};

/// How long a woken connection may go without running before the backstop steps in. While traffic
/// flows, that doubles up to [`longest_delay`].
const OVERDUE: Duration = Duration::from_micros(120);
/// A caller that has sent this much meanwhile is streaming.
const STREAM_MESSAGES: u64 = 32;
const STREAM_BYTES: u64 = 128 * 1024;

/// It outlasts the time slice of a caller that sends to so many `peers`, with the writes that end the slice.
/// Otherwise the backstop would cut that caller's batches short.
fn longest_delay(peers: usize) -> Duration {
    let cycle = 2 * budget::time_slice(peers.try_into().unwrap_or(u32::MAX));
    OVERDUE * (cycle.div_duration_f32(OVERDUE).ceil() as u32).next_power_of_two()
}

/// A connection, as the backstop sees it.
pub(crate) trait StandIn: Send + Sync {
    /// Does what its task would do, as far as that needs no waiting.
    fn stand_in(self: Arc<Self>);
}

/// What the backstop knows of one link that it stands in for.
pub(super) struct Cover {
    connection: Weak<dyn StandIn>,
    /// Its task has been woken, and has not run since.
    is_woken: bool,
    /// Its task has run since the link was last listed for a visit.
    has_run: bool,
    /// The backstop took the last turn. If the task did, and found the inbox full, a check is due anyway.
    is_standing_in: bool,
    /// While it is listed: what its outbox had accepted by then.
    listed_at: Option<Count>,
}

/// A socket's one arrangement with the backstop.
#[derive(Default)]
pub(super) struct Appointment {
    watch: Option<Arc<Watch>>,
    /// The pipes that the next visit looks at.
    listed: Vec<PeerId>,
    /// How far ahead the present appointment was made, if there is one. While traffic flows, each visit makes
    /// the next, further ahead, or the backstop would take a core from it thousands of times a second.
    delay: Option<Duration>,
    /// The runtime's time when a burst last began.
    last_burst: Option<tokio::time::Instant>,
}

impl Appointment {
    /// Under tokio's paused clock nothing becomes overdue. Comparing with the last burst mostly shows that,
    /// and saves waiting for the system's clock to move.
    #[inline]
    fn is_clock_running(&mut self) -> bool {
        let now = tokio::time::Instant::now();
        self.last_burst.replace(now) != Some(now) && !is_clock_paused()
    }
}

impl Cover {
    #[inline]
    pub fn note_served(&mut self) {
        (self.is_woken, self.has_run, self.is_standing_in) = (false, true, false);
    }
}

impl Pipe {
    #[inline]
    fn cover_mut(&mut self) -> Option<&mut Cover> {
        self.link.as_mut()?.cover.as_mut()
    }
}

impl Pipes {
    /// Has the backstop cover a pipe's connection. The socket keeps the first `watch` that it is given.
    pub fn cover(&mut self, id: PeerId, connection: Weak<dyn StandIn>, watch: Watch) {
        match self.appointment.watch {
            None => self.appointment.watch = Some(Arc::new(watch)),
            Some(_) => self.effects.dispose(watch),
        }
        if let Some(link) = &mut self.slots[id].link {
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

    /// A connection's task has been woken. Lists its pipe, so that the backstop checks that the task has run.
    #[inline]
    pub(super) fn note_woken(&mut self, id: PeerId) {
        let Some(cover) = self.slots[id].cover_mut() else {
            return;
        };
        cover.is_woken = true;
        if cover.listed_at.is_none()
            && (!self.appointment.listed.is_empty() || self.appointment.is_clock_running())
        {
            self.list(id);
        }
    }

    fn list(&mut self, id: PeerId) {
        let pipe = &mut self.slots[id];
        let accepted = pipe.outbox.accepted();
        let Some(cover) = pipe.cover_mut() else { return };
        (cover.listed_at, cover.has_run) = (Some(accepted), false);
        self.appointment.listed.push(id);
        if self.appointment.delay.is_none() {
            self.make_appointment(OVERDUE, Instant::now() + OVERDUE);
        }
    }

    fn make_appointment(&mut self, delay: Duration, time: Instant) {
        self.appointment.delay = Some(delay);
        if let Some(watch) = self.appointment.watch.clone() {
            self.effects.later(move || watch.visit_at(Some(time)));
        }
    }

    /// Keeps the appointment, and has the connections that are overdue stepped once the lock is free.
    pub fn keep_appointment(&mut self) {
        let Some(delay) =
            self.appointment.delay.take().filter(|_| !self.appointment.listed.is_empty())
        else {
            return;
        };
        let longest = longest_delay(self.appointment.listed.len());
        let (is_last_chance, next) = (delay >= longest, longest.min(2 * delay));
        self.make_appointment(next, next_beat(Instant::now() + OVERDUE, next));
        for id in mem::take(&mut self.appointment.listed) {
            let Some(pipe) = self.slots.get_mut(id) else { continue };
            let now = pipe.outbox.accepted();
            let Some(cover) = pipe.cover_mut() else { continue };
            let Some(before) = cover.listed_at.take().filter(|_| cover.is_woken) else { continue };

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_delay_grows_with_the_peers_up_to_a_bound() {
        let delays = [1, 20, 39, usize::MAX].map(|peers| longest_delay(peers).as_micros());
        assert_eq!(delays, [1920, 3840, 7680, 7680]);
    }
}
