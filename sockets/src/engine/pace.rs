//! How fast a socket's callers go: whether they stream, or compute between messages.
//!
//! The clock is read once for each run of operations. Runs grow while operations are quick.

use std::mem;

use tokio::time::Instant;

use super::{State, Waiter, timeslice};
use crate::tuning::{LONGEST_RUN, OPERATIONS_BEFORE_LANES, RUN_DIVISOR, WORTH_A_WRITE};

#[derive(Default)]
pub(super) struct Pace {
    /// False for callers that have a thread to themselves.
    pub is_cooperative: bool,
    /// How many operations are left of this run: of those that cannot yield, and of those that can.
    left: [u32; 2],
    /// How many operations there have been since the last slow run.
    streak: u32,
    /// A run that ends this late was slow.
    slow_from: Option<Instant>,
    /// How many writes would fit in the longest computation since the last send.
    pub affordable_writes: u32,
    /// The same for the last send itself.
    afforded_writes: u32,
    /// A send or a receive has found that it must wait, so the pause is no computation.
    is_send_blocked: bool,
    is_recv_blocked: bool,
    /// How many operations have gone through the pattern since lanes were last tried.
    without_lanes: u8,
    was_recv: bool,
}

impl Pace {
    pub fn new(is_cooperative: bool) -> Self {
        Self { is_cooperative, ..Self::default() }
    }

    /// Has the next operation read the clock, since after a wait or a write the pace may change.
    #[inline]
    pub fn end_run(&mut self) {
        self.left = [0; 2];
    }

    /// Leaves the time of a write, or of the wait for one, out of the next pause.
    pub fn note_write(&mut self) {
        self.slow_from = Some(Instant::now() + WORTH_A_WRITE);
        self.end_run();
    }

    /// Whether the last send came from a task that computes between them.
    pub fn has_computed(&self) -> bool {
        self.is_cooperative && self.afforded_writes > 0
    }

    pub fn note_full(&mut self) {
        (self.affordable_writes, self.is_send_blocked) = (0, true);
    }

    #[inline]
    pub fn note_sent(&mut self) {
        self.afforded_writes = mem::take(&mut self.affordable_writes);
        self.is_send_blocked = false;
    }

    #[inline]
    pub fn note_empty(&mut self) {
        self.is_recv_blocked = true;
    }

    #[inline]
    pub fn note_received(&mut self) {
        if self.is_recv_blocked {
            (self.affordable_writes, self.is_recv_blocked) = (0, false);
        }
    }

    /// Whether this operation should try to open lanes. Either kind closes both, and only a send
    /// can open both, so a receive that follows a send leaves that to the next one.
    #[inline]
    pub fn wants_lanes(&mut self, is_recv: bool) -> bool {
        let follows_recv = mem::replace(&mut self.was_recv, is_recv);
        self.without_lanes += 1;
        let is_due = self.without_lanes >= OPERATIONS_BEFORE_LANES && (follows_recv || !is_recv);
        if is_due {
            self.without_lanes = 0;
        }
        is_due
    }
}

impl State {
    /// Counts an operation. Returns whether it must yield first, which needs it to be `is_async`.
    #[inline(always)]
    pub(super) fn must_yield(&mut self, waiter: &mut Waiter, is_async: bool) -> bool {
        match &mut self.pace.left[usize::from(is_async)] {
            0 => return self.begin_run(waiter, is_async),
            left => *left -= 1,
        }
        false
    }

    #[cold]
    #[inline(never)]
    fn begin_run(&mut self, waiter: &mut Waiter, is_async: bool) -> bool {
        let (pace, now) = (&mut self.pace, Instant::now());
        let slow_from = pace.slow_from.replace(now + WORTH_A_WRITE).unwrap_or(now);
        if now >= slow_from {
            let writes = 1.0 + (now - slow_from).div_duration_f32(WORTH_A_WRITE);
            if !pace.is_send_blocked {
                pace.affordable_writes = pace.affordable_writes.max(writes as u32);
            }
            pace.streak = 0;
            // A lane would leave the next message for the connection's task.
            self.pipes.close_lanes();
        }
        self.pipes.has_timed_drop = false;
        let run = (pace.streak / RUN_DIVISOR).clamp(1, LONGEST_RUN);
        pace.streak = pace.streak.saturating_add(run);
        let must_yield = is_async && self.is_slice_over(now, waiter);
        // An operation that cannot yield leaves the time slice to the next one that can.
        self.pace.left = [run - 1, if is_async && !must_yield { run - 1 } else { 0 }];
        must_yield
    }

    #[inline]
    pub(super) fn is_slice_over(&self, now: Instant, waiter: &mut Waiter) -> bool {
        self.pace.is_cooperative
            && timeslice::is_over(now, self.pipes.woken_writers(), &mut waiter.yielded)
    }
}
