//! What this process holds: heap, tasks and descriptors.

use std::fmt;
use std::sync::Once;
use std::time::{Duration, Instant};

use peak_alloc::PeakAlloc;
use tokio::runtime::{Builder, Handle};
use zestmq::{Options, Pull, Push};
use zestmq_tests::Place;

#[global_allocator]
pub static HEAP: PeakAlloc = PeakAlloc;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub heap: usize,
    pub tasks: usize,
    pub descriptors: usize,
}

impl Usage {
    pub async fn now() -> Self {
        start_backstop();
        let (tasks, descriptors) = (count_tasks(), count_descriptors());
        fill_buffer_pool().await;
        Self { heap: HEAP.current_usage(), tasks, descriptors }
    }

    /// The usage once tasks and descriptors are down to this level again. Panics if they never
    /// are, or if the heap has grown by more than `slack`.
    pub async fn regained(self, slack: usize) -> Self {
        let give_up = Instant::now() + Duration::from_secs(60);
        while count_tasks() > self.tasks || count_descriptors() > self.descriptors {
            assert!(Instant::now() < give_up, "leaked: from {self} to {}", Self::now().await);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let after = Self::now().await;
        assert!(after.heap <= self.heap + slack, "leaked: from {self} to {after}");
        after
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { heap, tasks, descriptors } = self;
        write!(f, "{} KiB of heap, {tasks} tasks, {descriptors} descriptors", heap / 1024)
    }
}

/// The first connection starts a thread with descriptors of its own, which the process keeps.
fn start_backstop() {
    static ONCE: Once = Once::new();
    let connect = async {
        let (push, pull) = (Push::new(), Pull::new());
        push.connect(pull.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
        push.wait_for_peers(1).await.unwrap();
    };
    let run = || Builder::new_current_thread().enable_all().build().unwrap().block_on(connect);
    ONCE.call_once(|| std::thread::spawn(run).join().unwrap());
}

fn count_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

/// They are not counted on Windows.
fn count_descriptors() -> usize {
    if cfg!(unix) { std::fs::read_dir("/dev/fd").unwrap().count() } else { 0 }
}

/// zestmq keeps up to 8 MiB of spare buffers. Dropping a long queue fills that pool, so it is the
/// same in every reading and cannot hide a leak.
async fn fill_buffer_pool() {
    let push = Push::with_options(Options::default().send_hwm(0).linger(Duration::ZERO));
    // One peer alone would get runs of messages, in buffers of uneven sizes.
    push.connect(Place::inproc()).unwrap();
    push.connect(Place::inproc()).unwrap();
    for _ in 0..4000 {
        push.try_send([0u8; 3000]).unwrap();
    }
    _ = push.close().await;
}
