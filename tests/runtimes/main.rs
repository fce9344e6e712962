//! Sockets among tasks and threads: runtimes, blocking calls, cancellation, computing and `fork`.
//!
//! Nothing here asserts a time. A slow machine only makes each computation longer, so the tests
//! count what happens between two of them.

mod adapters;
mod blocked;
mod blocking;
mod cancellation;
mod computing;
#[cfg(target_os = "linux")]
mod fork;
mod io_runtime;
mod large_jobs;
mod paused_clock;
#[cfg(target_os = "linux")]
mod threads;
mod waiting;
mod wakeups;
mod yielding;

use std::time::{Duration, Instant};

use zestmq::{Options, Pull, Push};
use zestmq_tests::sockets::pipeline;
use zestmq_tests::{Place, until};

const MS: Duration = Duration::from_millis(1);

/// Keeps the thread, as a computation does.
fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Sockets that stay open for the rest of the test, and that closures can copy.
fn leaked<T>(sockets: T) -> &'static T {
    Box::leak(Box::new(sockets))
}

fn unbounded() -> Options {
    Options::default().send_hwm(0).recv_hwm(0)
}

async fn backlog(count: u64, place: &Place) -> &'static (Push, Pull) {
    let (push, pull) = pipeline(unbounded(), place).await;
    (0..count).for_each(|_| push.try_send("job").unwrap());
    until(|| pull.stats().unread().messages() == count).await;
    leaked((push, pull))
}
