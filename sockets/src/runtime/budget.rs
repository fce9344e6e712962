//! When a task that never has to wait lets the others run. That is a courtesy: no link depends on it.
//!
//! tokio's own budget counts 128 operations: too few for a batch, and far too many for a task that
//! computes between them. So the budget is time. It belongs to the thread, since one task may use many
//! sockets, and a *turn* of the runtime, in which that looks at its I/O and timers, renews it.
//!
//! A yield is only a request. `select!` may take another branch instead, and another executor that runs
//! inside a task keeps the runtime from any turn. Neither keeps the caller from its socket for long.

use std::cell::{Cell, RefCell};
use std::mem;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::Instant;

use super::backstop::{Visit, Watch};
use super::process::{PerProcess, random};
use crate::lock;
use crate::tuning::WORTH_A_WRITE;

/// How long a task may go on without yielding. A yield costs a write and a poll of the runtime,
/// which is about 3% of this.
const TIME_SLICE: Duration = Duration::from_micros(500);
/// A slice that will end in many writes grows by [`WORTH_A_WRITE`] for each, up to this.
const LONGEST_TIME_SLICE: Duration = Duration::from_millis(3);
/// The most operations between two readings of the clock. It makes a reading cost about a
/// nanosecond an operation, and bounds how long a loop that slows down goes unnoticed.
const LONGEST_RUN: u32 = 64;

/// How long after a yield the backstop wakes its task, if no turn has come.
const REMINDER: Duration = Duration::from_millis(4);
/// An operation that is polled after this many yields and no turn is not run by tokio.
const MOST_YIELDS: u8 = 2;
/// What a run counts for under tokio's paused clock, so that a slice holds about as many as a real one.
const PAUSED_RUN: Duration = Duration::from_micros(4);

/// What one operation remembers between polls.
#[derive(Debug, Default)]
pub(crate) struct Yields {
    /// While the operation yields: the turn in which it began to, and how often it has.
    since: Option<(u64, u8)>,
    /// Its caller computes between operations. That is kept here, since it may resume on another thread.
    computes: bool,
}

impl Yields {
    #[inline]
    pub fn is_yielding(&self) -> bool {
        self.since.is_some()
    }
}

/// Counts turns by being woken in them.
struct Turns {
    count: AtomicU64,
    /// The tasks that wait for the next.
    yielded: PerProcess<Mutex<Vec<Waker>>>,
}

struct Thread {
    turns: Arc<Turns>,
    reminder: Option<Watch>,
    slice: Slice,
    /// The turn that a yield waited for, and that never came.
    missed_turn: Option<u64>,
    /// The clock is read once for each run of operations, and runs grow while operations are quick.
    last_reading: Instant,
    /// The time that was counted against the budget while tokio's clock was paused.
    paused: Duration,
    run: u32,
}

#[derive(Clone, Copy)]
struct Slice {
    turn: u64,
    /// When it ends or, if it is not watched yet, when it is half over.
    due: Instant,
    /// The next turn will be counted. That costs the runtime a poll, so brief tasks are spared it.
    is_watched: bool,
    over_since: Option<Instant>,
}

thread_local! {
    /// How many operations are left of this run.
    static LEFT: Cell<u32> = const { Cell::new(0) };
    /// How many connections have been woken to write in this slice.
    static WRITERS: Cell<u32> = const { Cell::new(0) };
    /// The caller took long to come to its last operation.
    static COMPUTES: Cell<bool> = const { Cell::new(false) };
    static THREAD: RefCell<Thread> = RefCell::new(Thread::new());
}

impl Wake for Turns {
    fn wake(self: Arc<Self>) {
        self.count.fetch_add(1, Relaxed);
        let _woken_by_the_turn = mem::take(&mut *lock(self.yielded.get()));
    }
}

impl Visit for Turns {
    fn visit(self: Arc<Self>) {
        let yielded = mem::take(&mut *lock(self.yielded.get()));
        yielded.into_iter().for_each(Waker::wake);
    }
}

impl Thread {
    fn new() -> Self {
        // Threads start from different numbers, because a task may resume on another.
        let (now, turn) = (Instant::now(), random());
        let turns = Arc::new(Turns { count: turn.into(), yielded: PerProcess::default() });
        let slice = Slice { turn, due: now, is_watched: false, over_since: None };
        Self {
            turns,
            reminder: None,
            slice,
            missed_turn: None,
            last_reading: now.checked_sub(TIME_SLICE).unwrap_or(now),
            paused: Duration::ZERO,
            run: 1,
        }
    }

    fn turn(&self) -> u64 {
        self.turns.count.load(Relaxed)
    }

    /// Has the next turn counted. Outside tokio one is counted at once.
    fn watch_turn(&self) {
        yield_to_runtime(&Arc::clone(&self.turns).into());
    }

    fn begin(&mut self, now: Instant, length: Duration, is_watched: bool) {
        if is_watched {
            self.watch_turn();
        }
        self.slice = Slice { turn: self.turn(), due: now + length, is_watched, over_since: None };
        WRITERS.set(0);
    }

    fn is_over(&mut self, yields: &mut Yields) -> bool {
        let (reading, turn, slice) = (Instant::now(), self.turn(), self.slice);
        let elapsed = reading.checked_duration_since(mem::replace(&mut self.last_reading, reading));
        // `is_clock_paused` would cost more readings. A coarse clock that is taken for paused only ends the
        // slice sooner.
        if elapsed == Some(Duration::ZERO) {
            self.paused += PAUSED_RUN;
        }
        let now = reading + self.paused;
        let length = time_slice(WRITERS.get());
        let was_quick = elapsed.is_some_and(|time| time < WORTH_A_WRITE);
        if yields.since.is_none() {
            yields.computes = !was_quick;
        }
        COMPUTES.set(yields.computes);
        match yields.since.take() {
            Some((then, count))
                if then == turn && count < MOST_YIELDS && self.missed_turn != Some(turn) =>
            {
                yields.since = Some((turn, count + 1));
            }
            // A slice of its own, or the first of several loops in one task would take them all.
            Some((then, _)) => {
                self.missed_turn = Some(then);
                self.begin(now, TIME_SLICE, true);
            }
            // The clock goes back if the thread has come from a runtime whose clock was paused.
            None if slice.turn != turn || elapsed.is_none() => {
                self.begin(now, TIME_SLICE / 2, false)
            }
            None if now < slice.due + (length - TIME_SLICE) => {}
            // The thread may have been asleep for most of that time.
            None if !slice.is_watched => self.begin(now, TIME_SLICE / 2, true),
            // Its caller has gone on, rather than yield.
            None if now > *self.slice.over_since.get_or_insert(now) + WORTH_A_WRITE => {
                self.begin(now, TIME_SLICE, true);
            }
            None => yields.since = Some((turn, 1)),
        }
        self.run = if was_quick { LONGEST_RUN.min(2 * self.run) } else { 1 };
        LEFT.set(if yields.since.is_some() { 0 } else { self.run - 1 });
        yields.since.is_some()
    }

    /// Has the backstop wake the task, in case no turn comes. Returns false if none can be expected.
    fn remind(&mut self, waker: &Waker) -> bool {
        let turn = self.turn();
        self.watch_turn();
        if self.turn() != turn || self.missed_turn == Some(turn) {
            return false;
        }
        if !self.reminder.as_ref().is_some_and(Watch::is_kept) {
            self.reminder = Watch::new(Arc::downgrade(&self.turns) as _);
        }
        let Some(reminder) = &self.reminder else { return false };
        let mut yielded = lock(self.turns.yielded.get());
        if yielded.is_empty() {
            reminder.visit_at(Some(std::time::Instant::now() + REMINDER));
        }
        yielded.push(waker.clone());
        true
    }
}

/// Counts an asynchronous operation. If this returns true it must return `Pending`, and will be woken.
#[inline(always)]
pub(crate) fn must_yield(yields: &mut Yields, waker: &Waker) -> bool {
    #[cold]
    #[inline(never)]
    fn read_clock(yields: &mut Yields, waker: &Waker) -> bool {
        let is_over = THREAD.try_with(|thread| thread.borrow_mut().is_over(yields)) == Ok(true);
        if is_over {
            yield_now(waker);
        }
        is_over
    }
    match LEFT.get() {
        0 => return read_clock(yields, waker),
        left => LEFT.set(left - 1),
    }
    false
}

/// Has the next operation read the clock, since after a wait or a write the pace may change.
#[inline]
pub(crate) fn end_run() {
    LEFT.set(0);
}

/// Whether this is a task that computes between operations, on a runtime with other workers.
#[inline]
pub(crate) fn keeps_a_worker() -> bool {
    COMPUTES.get()
        && tokio::task::try_id().is_some()
        && Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// A slice that will end in many `writes` is longer, so that each has more to write.
pub(crate) fn time_slice(writes: u32) -> Duration {
    WORTH_A_WRITE.saturating_mul(writes).clamp(TIME_SLICE, LONGEST_TIME_SLICE)
}

pub(crate) fn note_woken_writer() {
    WRITERS.set(WRITERS.get().saturating_add(1));
}

/// Has a caller polled again after the runtime's next turn, or soon if none comes.
pub(crate) fn yield_now(waker: &Waker) {
    match THREAD.try_with(|thread| thread.borrow_mut().remind(waker)) {
        Ok(true) => yield_to_runtime(waker),
        _ => waker.wake_by_ref(),
    }
}

/// Has a task polled again after the runtime's next turn. It is for our own tasks, which tokio is known to run.
pub(crate) fn yield_to_runtime(waker: &Waker) {
    let _pending = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(waker));
}
