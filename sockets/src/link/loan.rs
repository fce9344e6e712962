//! Whether a connection is read by its task, or by callers that wait.
//!
//! The task checks at intervals that a caller has renewed the loan. It has no timer while one sleeps on the link.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::pulse::now;
use crate::lock;
use crate::runtime::next_beat;

/// About how late input is read when callers stop waiting for it. While they go on, that doubles a few times,
/// since each check takes a processor from them.
const CHECK_INTERVAL: Duration = Duration::from_millis(5);
const MOST_DOUBLINGS: u32 = 2;
const CHECKS_PER_DOUBLING: u32 = 4;

const NEEDS_TASK: u8 = 0;
const AVAILABLE: u8 = 1;
const LENT: u8 = 2;
const RENEWED: u8 = 3;

#[derive(Default)]
pub(super) struct Loan {
    state: AtomicU8,
    terms: Mutex<Terms>,
}

#[derive(Default)]
struct Terms {
    next_check: Option<Instant>,
    renewals: u32,
    sleeper: Option<Waker>,
}

impl Loan {
    #[inline]
    pub fn is_running(&self) -> bool {
        self.state.load(SeqCst) >= LENT
    }

    pub fn is_available(&self) -> bool {
        self.state.load(SeqCst) == AVAILABLE
    }

    /// Returns false if it is not running.
    #[inline]
    pub fn renew(&self) -> bool {
        self.state.load(SeqCst) == RENEWED
            || self.state.compare_exchange(LENT, RENEWED, SeqCst, SeqCst).is_ok()
    }

    /// The caller holds the connection, and must wake its task.
    pub fn begin(&self) {
        self.state.store(RENEWED, SeqCst);
    }

    /// Says whether one may begin, unless one is running. The caller holds the connection.
    #[inline]
    pub fn offer(&self, is_available: bool) {
        let (from, to) =
            if is_available { (NEEDS_TASK, AVAILABLE) } else { (AVAILABLE, NEEDS_TASK) };
        if self.state.load(SeqCst) == from {
            self.state.store(to, SeqCst);
        }
    }

    /// Ends it until the task offers it again, and wakes any sleeper. Returns whether it was running.
    pub fn end(&self) -> bool {
        let end = |state| (state >= LENT).then_some(NEEDS_TASK);
        let was_running = self.state.fetch_update(SeqCst, SeqCst, end).is_ok();
        if was_running {
            let terms = std::mem::take(&mut *lock(&self.terms));
            if let Some(sleeper) = terms.sleeper {
                sleeper.wake();
            }
        }
        was_running
    }

    /// Returns false if it has ended.
    pub fn begin_sleep(&self, sleeper: &Waker) -> bool {
        let _earlier = lock(&self.terms).sleeper.replace(sleeper.clone());
        self.is_running()
    }

    /// Returns whether the task must be woken, since it has no timer.
    pub fn end_sleep(&self) -> bool {
        let mut terms = lock(&self.terms);
        let (_sleeper, has_timer) = (terms.sleeper.take(), terms.next_check.is_some());
        drop(terms);
        self.renew() && !has_timer
    }

    /// Ends a loan that nobody has renewed since the task's last check. Returns whether it goes on.
    #[inline]
    pub fn review(&self) -> bool {
        if !self.is_running() {
            return false;
        }
        let (mut terms, now) = (lock(&self.terms), now());
        if terms.next_check.take_if(|time| *time <= now).is_some() {
            if self.state.compare_exchange(RENEWED, LENT, SeqCst, SeqCst).is_ok() {
                terms.renewals = terms.renewals.saturating_add(1);
                let doublings = MOST_DOUBLINGS.min(terms.renewals / CHECKS_PER_DOUBLING);
                terms.next_check = Some(next_beat(now, CHECK_INTERVAL * (1 << doublings)));
            } else if terms.sleeper.is_none() {
                drop(terms);
                self.end();
            }
        }
        self.is_running()
    }

    /// When the task must check next. It asks after its turn, by when it has left its waker.
    pub fn next_check(&self) -> Option<Instant> {
        let mut terms = lock(&self.terms);
        if terms.sleeper.is_none() {
            terms.next_check.get_or_insert_with(|| next_beat(now(), CHECK_INTERVAL));
        }
        terms.next_check
    }
}
