//! When the backstop steps a connection in its task's place.
//!
//! The backstop leaves a connection to its task for as long as that runs, and checks at intervals. Once the
//! task has missed one, because it is idle or its runtime is blocked, the backstop takes a turn itself, and then
//! sleeps until the descriptor is ready or a heartbeat is due.

use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use super::connection::{Connection, End, Party, Turn};
use super::pulse;
use crate::runtime::{Interest, Watch, next_beat};

/// How often the backstop checks that a busy connection's task still runs.
const CHECK_INTERVAL: Duration = Duration::from_millis(if cfg!(unix) { 25 } else { 100 });

/// What the backstop knows of a connection.
#[derive(Default)]
pub(super) struct BackstopState {
    phase: Phase,
    /// The task knows that it has to wait for room.
    is_stalled: bool,
    /// What the backstop waits for, of the descriptor and of the heartbeat.
    interest: Interest,
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// A check is due.
    Checking { has_run: bool },
    /// Nothing has happened for a while. If something does, the task gets its chance first.
    Resting,
    /// The task has been woken and has not run.
    #[default]
    StandingIn,
}

pub(super) fn next_check() -> Instant {
    next_beat(Instant::now(), CHECK_INTERVAL)
}

fn interest(connection: &Connection, turn: Turn) -> Interest {
    let awaits_ring = turn.is_stalled && connection.writer.half.can_write().is_some();
    Interest { read: turn.has_room || awaits_ring, write: turn.is_stalled && !awaits_ring }
}

impl BackstopState {
    /// Notes a turn that the task has taken.
    pub fn note_turn(&mut self, watch: &Watch, connection: &Connection, turn: Turn) {
        self.is_stalled = turn.is_stalled;
        let is_watched = || {
            turn.has_room
                && interest(connection, turn) == self.interest
                && !(turn.has_more || turn.is_for_callers() || connection.has_job())
                && (connection.deadline())
                    .is_none_or(|new| self.deadline.is_some_and(|old| old <= new))
        };
        if self.phase != Phase::Resting || !is_watched() {
            self.note_run(watch);
        }
    }

    /// The task or a caller has the connection in hand.
    #[inline]
    pub fn note_run(&mut self, watch: &Watch) {
        if !matches!(self.phase, Phase::Checking { .. }) {
            watch.visit_at(Some(next_check()));
        }
        self.phase = Phase::Checking { has_run: true };
    }

    /// Whether a visit should step the connection, rather than check again later.
    pub fn is_overdue(&self) -> bool {
        matches!(self.phase, Phase::Checking { has_run: false } | Phase::StandingIn)
    }

    /// Returns false if the system will not tell.
    pub fn wait_for(&mut self, watch: &Watch, connection: &Connection, interest: Interest) -> bool {
        let is_watched = watch.visit_when(connection.descriptor, self.interest, interest);
        if is_watched {
            self.interest = interest;
        }
        is_watched
    }

    pub fn check_later(&mut self, watch: &Watch, connection: &Connection) {
        self.phase = Phase::Checking { has_run: false };
        self.wait_for(watch, connection, Interest::default());
        watch.visit_at(Some(next_check()));
    }

    /// Its turns leave the `task`'s waker wherever one is needed.
    pub fn step(
        &mut self,
        watch: &Watch,
        connection: &mut Connection,
        task: &Waker,
    ) -> Result<(), End> {
        let turn = connection.take_turn(&mut Context::from_waker(task), Party::Backstop);
        let turn =
            turn.inspect_err(|_| _ = self.wait_for(watch, connection, Interest::default()))?;
        if turn.has_moved || (turn.is_stalled && !self.is_stalled) {
            // So that it sets its timer anew, and waits for room itself.
            task.wake_by_ref();
        }
        self.phase = if turn.has_moved || self.phase == Phase::StandingIn {
            Phase::StandingIn
        } else {
            Phase::Resting
        };
        self.deadline = connection.deadline();
        let now = Instant::now();
        watch.visit_at(if turn.has_more {
            Some(now)
        } else if self.wait_for(watch, connection, interest(connection, turn))
            && !connection.has_job()
        {
            self.deadline.and_then(|deadline| {
                now.checked_add(deadline.saturating_duration_since(pulse::now()))
            })
        } else {
            Some(next_check())
        });
        Ok(())
    }
}
