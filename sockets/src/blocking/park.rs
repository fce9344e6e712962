//! Running the asynchronous methods on a caller's own thread.

use std::mem::{self, ManuallyDrop};
use std::pin::pin;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use zestmq_transport::Alarm;

use crate::engine::{Core, Lookout};
use crate::runtime::process::PerProcess;

const AWAKE: u8 = 0;
const WOKEN: u8 = 1;
const PARKED: u8 = 2;
/// It sleeps on descriptors.
const WATCHING: u8 = 3;

struct Parker {
    thread: Thread,
    state: AtomicU8,
    /// A child made by `fork` may have closed its parent's, and given the number to a file.
    alarm: ManuallyDrop<PerProcess<OnceLock<Alarm>>>,
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match self.state.swap(WOKEN, Ordering::AcqRel) {
            PARKED => self.thread.unpark(),
            WATCHING => self.alarm.get().get().into_iter().for_each(Alarm::raise),
            _ => {}
        }
    }
}

impl Drop for Parker {
    fn drop(&mut self) {
        if !self.alarm.is_inherited() {
            mem::take(&mut *self.alarm);
        }
    }
}

impl Parker {
    fn new() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), state: AWAKE.into(), alarm: Default::default() })
    }

    fn is_woken(&self) -> bool {
        self.state.load(Ordering::Acquire) == WOKEN
    }

    /// Returns false if it has been woken meanwhile.
    fn change(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    fn alarm(&self) -> Option<&Alarm> {
        let alarm = self.alarm.get();
        alarm.get().or_else(|| Alarm::new().ok().map(|new| alarm.get_or_init(|| new)))
    }

    /// It may return early.
    fn sleep(&self, lookout: &mut Lookout, waker: &Waker, limit: Duration) {
        if let Some(alarm) = lookout.has_links().then(|| self.alarm()).flatten() {
            drop(lookout.begin_sleep(waker));
            let ready = if self.change(AWAKE, WATCHING) { lookout.sleep(alarm, limit) } else { 0 };
            self.change(WATCHING, AWAKE);
            return lookout.end_sleep(|index| ready >> index & 1 == 1);
        }
        lookout.give_back();
        if self.change(AWAKE, PARKED) {
            thread::park_timeout(limit);
        }
    }
}

/// Returns `None` if the time ran out, in which case `future` has been cancelled.
pub(crate) fn block_for<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    block_reading([], limit, future)
}

/// Like [`block_for`], for a `future` that waits for input to these `sockets`, which the thread then reads itself.
pub(crate) fn block_reading<'a, T>(
    sockets: impl IntoIterator<Item = &'a Arc<Core>>,
    limit: Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    thread_local!(static PARKER: Arc<Parker> = Parker::new());
    // Thread-locals may be gone already when a destructor closes a socket.
    let parker = PARKER.try_with(Arc::clone).unwrap_or_else(|_| Parker::new());
    let waker = Waker::from(Arc::clone(&parker));
    // If the caller is inside a runtime after all, its budget must not make this wait for it.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let (mut sockets, mut lookout, mut deadline) = (Some(sockets), Lookout::default(), None);
    loop {
        parker.state.swap(AWAKE, Ordering::AcqRel);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        } else if let Some(sockets) = sockets.take() {
            if limit.is_zero() {
                let mut has_moved = false;
                for core in sockets {
                    has_moved |= core.borrowing.get().glance();
                }
                if !has_moved {
                    return None;
                }
                deadline = Some(Instant::now());
                continue;
            }
            deadline =
                (limit != Duration::MAX).then(|| Instant::now().checked_add(limit)).flatten();
            sockets.into_iter().for_each(|core| lookout.add(core, true));
        }
        if lookout.may_spin() {
            lookout.spin(deadline, || parker.is_woken());
        } else {
            let left =
                deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
            parker.sleep(&mut lookout, &waker, Some(left).filter(|left| !left.is_zero())?);
        }
    }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_on_reading([], future)
}

pub(crate) fn block_on_reading<'a, T>(
    sockets: impl IntoIterator<Item = &'a Arc<Core>>,
    future: impl Future<Output = T>,
) -> T {
    block_reading(sockets, Duration::MAX, future).expect("an unlimited wait does not time out")
}
