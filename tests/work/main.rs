//! Programs that do real work: they compute between messages, and share sockets and threads.
//!
//! Nothing here asserts a time. A slow machine only makes each computation longer, so the tests
//! count what happens between two of them.

mod blocked;
mod computing;
mod ending;
mod idle_waiters;
mod large_jobs;
mod permits;
mod runtimes;
mod waiters;

use std::time::{Duration, Instant};

use zestmq::kind::Kind;
use zestmq::{Options, Pull, Push, Socket};
use zestmq_tests::Place;
use zestmq_tests::events::ready;

const MS: Duration = Duration::from_millis(1);

/// Keeps the thread, as a computation does.
fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

fn tcp_and_inproc() -> [Place; 2] {
    [Place::tcp(), Place::inproc()]
}

/// Returns once both ends are ready.
async fn join(binder: &Socket<impl Kind>, dialler: &Socket<impl Kind>, place: &Place) {
    let mut events = [binder.events(), dialler.events()];
    dialler.connect(binder.bind(place).await.unwrap()).unwrap();
    for events in &mut events {
        ready(events).await;
    }
}

async fn pipeline(options: Options, place: &Place) -> (Push, Pull) {
    let (push, pull) = (Push::with_options(options.clone()), Pull::with_options(options));
    join(&pull, &push, place).await;
    (push, pull)
}

/// Options under which a few large messages fill every queue, the kernel's included.
fn cramped() -> Options {
    Options::default().send_hwm(1).recv_hwm(1).send_buffer(4096).recv_buffer(4096)
}
