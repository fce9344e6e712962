//! When a task that never has to wait lets the others run.
//!
//! tokio's own budget counts 128 operations: too few for a batch, and far too many for a task that
//! computes between them. So the budget is time. It belongs to the thread, since one task may use
//! many sockets, and only a real turn of the runtime renews it.
//!
//! A yield is only a request. `select!` may take another branch instead, and another executor that
//! runs inside a task keeps the runtime from any turn. Neither must keep the caller from its socket.

use std::cell::Cell;
use std::pin::pin;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, RawWakerVTable, Wake, Waker};
use std::time::Duration;

use once_cell::race::OnceRef;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::coop;
use tokio::time::Instant;

use crate::process::random;
use crate::tuning::{
    LONGEST_TIME_SLICE, MOST_POLLS_IN_VAIN, RUNS_IN_A_PAUSED_SLICE, TIME_SLICE, WORTH_A_WRITE,
};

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
    /// An operation has been told to yield.
    is_over: bool,
    /// How often one has been polled again since, with no turn in between.
    polls_in_vain: u32,
}

struct Thread {
    turns: Arc<Turns>,
    slice: Cell<Option<Slice>>,
    /// The operation that is about to yield is the one that finds out whether a turn can come.
    is_probing: Cell<bool>,
}

/// What the wakers of tokio's own tasks look like.
static TASK_WAKER: OnceRef<RawWakerVTable> = OnceRef::new();

thread_local! {
    // Threads start from different numbers, because a task may resume on another.
    static THREAD: Thread = Thread {
        turns: Arc::new(Turns(random().into())),
        slice: Cell::new(None),
        is_probing: Cell::new(false),
    };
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
        Slice {
            turn,
            due: now + length,
            is_watched,
            reading: (now, 0),
            is_over: false,
            polls_in_vain: 0,
        }
    }

    #[inline]
    fn is_over(&self, now: Instant, writers: u32, yielded: &mut Option<Turn>) -> bool {
        let turn = self.turn();
        let has_resumed = yielded.take().map(|then| then != turn);
        let slice = match self.slice.get().filter(|slice| slice.turn == turn) {
            // A slice of its own, or the first of several loops in one task would take them all.
            _ if has_resumed == Some(true) => self.begin(now, TIME_SLICE, true),
            None => self.begin(now, TIME_SLICE / 2, false),
            Some(slice) if slice.polls_in_vain >= MOST_POLLS_IN_VAIN => {
                self.begin(now, TIME_SLICE, true)
            }
            Some(slice) if slice.is_over => {
                let is_in_vain = has_resumed == Some(false);
                if is_in_vain && slice.polls_in_vain == 0 {
                    spend_tokios_budget();
                }
                *yielded = Some(turn);
                self.is_probing.set(is_in_vain);
                Slice { polls_in_vain: slice.polls_in_vain + u32::from(is_in_vain), ..slice }
            }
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
                        self.is_probing.set(true);
                        self.watch();
                    }
                    Slice { is_over: yielded.is_some(), ..slice }
                }
            }
        };
        self.slice.set(Some(slice));
        yielded.is_some()
    }
}

/// Whether this thread has been kept from its runtime for long enough, given how many `writers`
/// its next turn will run. If so, the operation that owns `yielded` must [`end_slice`].
#[inline]
pub(super) fn is_over(now: Instant, writers: u32, yielded: &mut Option<Turn>) -> bool {
    THREAD.try_with(|thread| thread.is_over(now, writers, yielded)) == Ok(true)
}

/// Yields. Unless the waker is a tokio task's, a turn may never come, so it is woken at once too.
pub(super) fn end_slice(waker: &Waker) {
    yield_to_runtime(waker);

    if THREAD.try_with(|thread| thread.is_probing.take()) == Ok(true) && !is_task(waker) {
        waker.wake_by_ref();
    }
}

/// Whether tokio polls its owner directly.
pub(super) fn is_task(waker: &Waker) -> bool {
    TASK_WAKER.get().is_some_and(|task| ptr::eq(task, waker.vtable()))
}

/// Call from a task that tokio polls directly.
pub(super) fn recognise_task_waker(waker: &Waker) {
    TASK_WAKER.get_or_init(|| waker.vtable());
}

/// An operation that was told to yield in this `turn` has been dropped. If it is still that turn,
/// its caller went on instead: the next operation goes through, and the next `select!` yields.
pub(super) fn note_cancelled(turn: Turn) {
    let _thread_is_ending = THREAD.try_with(|thread| {
        if let Some(slice) = thread.slice.get().filter(|_| thread.turn() == turn) {
            thread.slice.set(Some(Slice { polls_in_vain: MOST_POLLS_IN_VAIN, ..slice }));
            spend_tokios_budget();
        }
    });
}

/// Not for every yield, since that would starve the other futures of a task that joins a busy loop.
#[cold]
fn spend_tokios_budget() {
    // It has 128 units, or no end.
    for _ in 0..u8::MAX {
        match coop::poll_proceed(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(unit) => unit.made_progress(),
            Poll::Pending => break,
        }
    }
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
