//! The socket's own task. It does the work that patterns put off, ends linger times, and by being
//! dropped shows that its runtime has shut down.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Core, State, Waiter, yield_to_runtime};
use crate::pipes::WakeReason;

struct Housekeeping {
    core: Arc<Core>,
    waiter: Waiter,
    timer: Option<Pin<Box<Sleep>>>,
}

enum Next {
    Yield,
    Sleep(Option<Instant>),
    End,
}

impl Core {
    /// Does nothing if the task runs there already.
    pub(super) fn start_housekeeping(self: &Arc<Self>, runtime: &Handle) {
        let is_new = self.with(|State { runtimes, .. }| {
            let is_new = !runtimes.contains(&runtime.id());
            runtimes.extend(is_new.then(|| runtime.id()));
            is_new
        });
        if is_new {
            let core = Arc::clone(self);
            runtime.spawn(Housekeeping { core, waiter: Waiter::default(), timer: None });
        }
    }
}

impl Future for Housekeeping {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { core, waiter, timer } = self.get_mut();
        let next = core.with(|state| {
            // Being woken by its own work would keep the runtime from its timers.
            state.leave(waiter);
            let State { pattern, pipes, .. } = state;
            while let Some((_, id)) = pipes.first_to_expire().filter(|it| it.0 <= Instant::now()) {
                pipes.expire(id);
            }
            if pipes.work_on_next(|pipes, id| pattern.work(pipes, id)) {
                return Next::Yield;
            } else if state.has_ended() {
                return Next::End;
            }
            state.watch(waiter, WakeReason::Housekeeping, cx.waker());
            Next::Sleep(state.pipes.first_to_expire().map(|(end, _)| end))
        });
        match next {
            Next::Yield => yield_to_runtime(cx.waker()),
            Next::Sleep(end) => {
                *timer = end.map(|end| Box::pin(sleep_until(end)));
                if timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
                    cx.waker().wake_by_ref();
                }
            }
            Next::End => return Poll::Ready(()),
        }
        Poll::Pending
    }
}

impl Drop for Housekeeping {
    fn drop(&mut self) {
        self.core.cancel(&mut self.waiter);
        self.core.lose_runtime();
    }
}
