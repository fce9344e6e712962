//! The ownership of a pipe, and what becomes of it when its runtime ends.
//!
//! The runtime drops its tasks then. One that has messages left to deliver goes on, on the background runtime,
//! with the connection that it had.

use std::future::{pending, poll_fn};
use std::ops::{Deref, DerefMut};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_core::future::BoxFuture;
use futures_lite::FutureExt;
use tokio::time::sleep;

use crate::engine::{Core, State};
use crate::event::Subject;
use crate::pipes::Origin;
use crate::runtime::process::spawn;
use crate::tuning::UNREACHED_LINGER;
use crate::{IoRuntime, PeerId, lock};

/// Work to be begun on another runtime.
pub(super) type Sequel = Box<dyn FnOnce(Arc<Owner>) -> BoxFuture<'static, ()> + Send>;

/// However its task ends, the pipe is released.
pub(super) struct Owner {
    pub core: Arc<Core>,
    pub id: PeerId,
    pub origin: Arc<Origin>,
    /// The connection that its task had when that was dropped.
    rescued: Mutex<Option<Sequel>>,
}

impl Owner {
    pub fn new(core: &Arc<Core>, id: PeerId, origin: &Arc<Origin>) -> Arc<Self> {
        Arc::new(Self {
            core: Arc::clone(core),
            id,
            origin: Arc::clone(origin),
            rescued: Mutex::default(),
        })
    }

    pub fn subject(&self) -> Subject {
        Subject::new(&self.origin.endpoint, Some(self.id))
    }

    /// Runs `work`, or returns `None` as soon as the pipe needs no connection any more.
    pub async fn while_wanted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let is_done = self.core.with(|state| {
                state.pipes[self.id].owner = Some(cx.waker().clone());
                state.pipes.is_done(self.id)
            });
            if is_done { Poll::Ready(None) } else { work.as_mut().poll(cx).map(Some) }
        })
        .await
    }

    /// Waits until the pattern has finished with the last connection.
    pub async fn await_work(&self) {
        let is_busy = || self.core.with(|state| state.pipes[self.id].has_pending_work());
        let done = poll_fn(|_| if is_busy() { Poll::Pending } else { Poll::Ready(()) });
        self.while_wanted(done).await;
    }

    /// Waits for a connection that resumes the pipe's session, for as long as that lasts.
    pub async fn next_resuming_connection<T: 'static>(&self) -> Option<Box<T>> {
        let resuming = poll_fn(|cx| {
            self.core.with(|State { pipes, .. }| match pipes.take_resuming_connection(self.id) {
                None if pipes[self.id].has_session() && !pipes.is_done(self.id) => {
                    pipes[self.id].owner = Some(cx.waker().clone());
                    Poll::Pending
                }
                resuming => Poll::Ready(resuming),
            })
        });
        resuming.await?.downcast().ok()
    }

    /// Starts its task. If the runtime ends first, any [kept](Self::keep) connection is resumed, and then
    /// comes the `sequel`.
    pub fn spawn(
        self: &Arc<Self>,
        work: impl Future<Output = ()> + Send + 'static,
        sequel: Option<Sequel>,
    ) {
        let task =
            Task { owner: Arc::clone(self), work: Some(Box::pin(work)), sequel, is_running: false };
        spawn(&self.origin.runtime, task);
    }

    /// Holds a connection so that it is given to `resume`, rather than dropped with its task.
    pub fn keep<T: Send + 'static>(&self, value: T, resume: Resume<T>) -> Rescuable<'_, T> {
        Rescuable { owner: self, value: Some(value), resume }
    }

    fn has_more_to_deliver(&self, state: &State) -> bool {
        let pipe = &state.pipes[self.id];
        let has_tail = pipe.link.is_some() && pipe.stats().sent.messages > 0;
        state.lingers_at_exit()
            && !pipe.is_in_process()
            && (has_tail || !state.pipes.is_done(self.id))
    }

    fn rescue(self: Arc<Self>, sequel: Option<Sequel>) {
        let (core, id) = (Arc::clone(&self.core), self.id);
        core.lose_runtime(self.origin.runtime.id());
        let is_wanted = core.with(|state| {
            // Any handshake has ended with the task.
            state.pipes.stop_awaiting_answer(id);
            self.has_more_to_deliver(state)
        });
        let runtime = is_wanted.then(|| IoRuntime::Background.handle()).flatten();
        let Some(runtime) = runtime.filter(|it| core.start_housekeeping(it).is_ok()) else {
            return core.with(|state| state.pipes.give_up(id));
        };
        let steps = [lock(&self.rescued).take(), sequel];
        let working = async move {
            for step in steps.into_iter().flatten() {
                step(Arc::clone(&self)).await;
            }
        };
        let giving_up = async move {
            sleep(UNREACHED_LINGER).await;
            while core.with(|state| state.pipes[id].link.is_some()) {
                sleep(UNREACHED_LINGER).await;
            }
            core.with(|state| state.pipes.give_up(id));
            pending().await
        };
        spawn(&runtime, working.or(giving_up));
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A connection hands the pipe back as it is dropped, which must come first.
        *lock(&self.rescued) = None;
        self.core.with(|state| state.release(self.id));
        self.core.end_events_if_done();
    }
}

struct Task {
    owner: Arc<Owner>,
    work: Option<BoxFuture<'static, ()>>,
    sequel: Option<Sequel>,
    /// If it is dropped meanwhile, that is for a panic.
    is_running: bool,
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.is_running = true;
        let polled = self.work.as_mut().map_or(Poll::Ready(()), |work| work.poll(cx));
        self.work.take_if(|_| polled.is_ready());
        self.is_running = false;
        polled
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let is_unfinished = self.work.take().is_some();
        if is_unfinished && !self.is_running {
            Arc::clone(&self.owner).rescue(self.sequel.take());
        }
    }
}

type Resume<T> = fn(T, Arc<Owner>) -> BoxFuture<'static, ()>;

pub(super) struct Rescuable<'a, T: Send + 'static> {
    owner: &'a Owner,
    value: Option<T>,
    resume: Resume<T>,
}

const IS_KEPT: &str = "only giving it up takes the value";

impl<T: Send> Rescuable<'_, T> {
    pub fn into_inner(mut self) -> T {
        self.value.take().expect(IS_KEPT)
    }
}

impl<T: Send> Deref for Rescuable<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect(IS_KEPT)
    }
}

impl<T: Send> DerefMut for Rescuable<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect(IS_KEPT)
    }
}

impl<T: Send> Drop for Rescuable<'_, T> {
    fn drop(&mut self) {
        if let (Some(value), resume) = (self.value.take(), self.resume) {
            *lock(&self.owner.rescued) = Some(Box::new(move |owner| resume(value, owner)));
        }
    }
}
