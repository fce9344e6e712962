//! Running the asynchronous methods on a caller's own thread.

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a blocking receive stays awake for an inproc peer's answer. It must outlast the
/// waking of that peer, or the two would never be awake together.
const LONGEST_SPIN: Duration = Duration::from_micros(100);
/// While answers take longer, it tries that only this seldom.
const MOST_WAITS_BETWEEN_SPINS: u32 = 128;

struct Parker {
    thread: Thread,
    /// Only ends a spin: the socket's lock orders memory.
    is_woken: AtomicBool,
    /// How many waits there have been since a spin paid off.
    waits: AtomicU32,
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
        self.thread.unpark();
    }
}

impl Parker {
    fn new() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), is_woken: false.into(), waits: 0.into() })
    }

    /// Stays awake briefly for a wake-up, ever more seldom while none comes in time. Returns whether one did.
    fn spin(&self, limit: Duration) -> bool {
        let waits = self.waits.fetch_add(1, Relaxed);
        if !waits.is_power_of_two() && !waits.is_multiple_of(MOST_WAITS_BETWEEN_SPINS) {
            return false;
        }
        let start = Instant::now();
        while start.elapsed() < limit.min(LONGEST_SPIN) {
            if self.is_woken.load(Relaxed) {
                self.waits.store(0, Relaxed);
                return true;
            }
            // The other thread may need this very core.
            thread::yield_now();
        }
        false
    }
}

/// Returns `None` if the time ran out, in which case `future` has been cancelled.
pub(crate) fn block_for<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    block(limit, false, future)
}

/// Like [`block_for`]. If it `may_spin`, another thread is likely to end the wait within microseconds.
pub(super) fn block<T>(
    limit: Duration,
    mut may_spin: bool,
    future: impl Future<Output = T>,
) -> Option<T> {
    thread_local!(static PARKER: Arc<Parker> = Parker::new());
    // Thread-locals may be gone already when a destructor closes a socket.
    let parker = PARKER.try_with(Arc::clone).unwrap_or_else(|_| Parker::new());
    let waker = Waker::from(Arc::clone(&parker));
    // If the caller is inside a runtime after all, its budget must not make this wait for it.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let mut start = None;
    loop {
        parker.is_woken.store(false, Relaxed);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        } else if mem::take(&mut may_spin) && parker.spin(limit) {
            continue;
        } else if limit == Duration::MAX {
            thread::park();
        } else {
            let left = limit.checked_sub(start.get_or_insert_with(Instant::now).elapsed());
            thread::park_timeout(left.filter(|left| !left.is_zero())?);
        }
    }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_for(Duration::MAX, future).expect("an unlimited wait does not time out")
}
