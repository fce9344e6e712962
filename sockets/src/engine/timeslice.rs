//! When a task that never has to wait lets the others run.
//!
//! tokio's own budget counts 128 operations: too few for a batch, and far too many for a task that
//! computes between them. So the budget is time. It belongs to the thread, since one task may use
//! many sockets, and only a real turn of the runtime renews it.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::Instant;

use crate::tuning::{LONGEST_TIME_SLICE, RUNS_IN_A_PAUSED_SLICE, TIME_SLICE, WORTH_A_WRITE};

/// Names one turn of one thread's runtime.
pub(super) type Turn = u64;

/// Counts turns by being woken in them.
struct Turns(AtomicU64);

impl Wake for Turns {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy)]
struct Slice {
    turn: Turn,
    /// When it ends or, if it is not watched yet, when it is half over.
    due: Instant,
    /// The next turn will be counted. That costs the runtime a poll, so brief tasks are spared it.
    is_watched: bool,
    /// The latest reading of the clock, and how often that has been repeated.
    reading: (Instant, u32),
}

struct Thread {
    turns: Arc<Turns>,
    slice: Cell<Option<Slice>>,
}

thread_local! {
    // Threads start from different numbers, because a task may resume on another.
    static THREAD: Thread =
        Thread { turns: Arc::new(Turns(fastrand::u64(..).into())), slice: Cell::new(None) };
}

impl Thread {
    fn turn(&self) -> Turn {
        self.turns.0.load(Ordering::Relaxed)
    }

    /// Has the next turn counted. Other executors than tokio count one at once.
    fn watch(&self) -> Turn {
        yield_to_runtime(&Arc::clone(&self.turns).into());
        self.turn()
    }

    fn begin(&self, now: Instant, length: Duration, is_watched: bool) -> Slice {
        let turn = if is_watched { self.watch() } else { self.turn() };
        Slice { turn, due: now + length, is_watched, reading: (now, 0) }
    }

    #[inline]
    fn is_over(&self, now: Instant, writers: u32, yielded: &mut Option<Turn>) -> bool {
        let turn = self.turn();
        let has_resumed = yielded.take().is_some_and(|then| then != turn);
        let slice = match self.slice.get().filter(|slice| slice.turn == turn) {
            // A slice of its own, or the first of several loops in one task would take them all.
            _ if has_resumed => self.begin(now, TIME_SLICE, true),
            None => self.begin(now, TIME_SLICE / 2, false),
            Some(slice) => {
                let repeats = if now == slice.reading.0 { slice.reading.1 + 1 } else { 0 };
                let is_paused = repeats >= RUNS_IN_A_PAUSED_SLICE;
                if now < slice.due && !is_paused {
                    Slice { reading: (now, repeats), ..slice }
                } else if !slice.is_watched {
                    // The thread may have been asleep for most of that time.
                    self.begin(now, TIME_SLICE / 2, true)
                } else {
                    let length = WORTH_A_WRITE.saturating_mul(writers).min(LONGEST_TIME_SLICE);
                    if is_paused || now >= slice.due + length.saturating_sub(TIME_SLICE) {
                        *yielded = Some(turn);
                        self.watch();
                    }
                    slice
                }
            }
        };
        self.slice.set(Some(slice));
        yielded.is_some()
    }
}

/// Whether this thread has been kept from its runtime for long enough, given how many `writers`
/// its next turn will run. If so, the operation that owns `yielded` must [`yield_to_runtime`].
#[inline]
pub(super) fn is_over(now: Instant, writers: u32, yielded: &mut Option<Turn>) -> bool {
    THREAD.try_with(|thread| thread.is_over(now, writers, yielded)) == Ok(true)
}

/// Has the task polled again after the runtime has looked at its I/O and timers.
pub(crate) fn yield_to_runtime(waker: &Waker) {
    let _pending = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(waker));
}

/// Lets an idle worker take the task that this one has just woken. tokio keeps the newest task for
/// the worker that woke it, so another is made to take its place.
pub(super) fn release_woken_task() {
    if let Ok(runtime) = Handle::try_current()
        && runtime.runtime_flavor() == RuntimeFlavor::MultiThread
    {
        runtime.spawn(async {});
    }
}
