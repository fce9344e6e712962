//! Running the asynchronous methods on a caller's own thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn new_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

/// Returns `None` if the time ran out, in which case `future` has been cancelled.
pub(super) fn block_for<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    thread_local!(static WAKER: Waker = new_waker());
    // Thread-locals may be gone already when a destructor closes a socket.
    let waker = WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_waker());
    // If the caller is inside a runtime after all, its budget must not make this wait for it.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let mut start = None;
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        } else if limit == Duration::MAX {
            thread::park();
        } else {
            let left = limit.checked_sub(start.get_or_insert_with(Instant::now).elapsed());
            thread::park_timeout(left.filter(|left| !left.is_zero())?);
        }
    }
}

pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_for(Duration::MAX, future).expect("an unlimited wait does not time out")
}
