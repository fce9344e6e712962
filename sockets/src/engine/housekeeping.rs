//! The socket's own task. It does the work that patterns put off, meets deadlines, keeps their
//! alarms, and by being dropped shows that its runtime has shut down.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::runtime::{self, Handle};
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Core, State, Waiter};
use crate::pipes::{Deadline, WakeReason};
use crate::runtime::budget::yield_to_runtime;
use crate::runtime::process::spawn;
use crate::{AttachError, Cause, PeerId};

struct Housekeeping {
    core: Arc<Core>,
    runtime: runtime::Id,
    waiter: Waiter,
    timer: Option<Pin<Box<Sleep>>>,
    /// The connections have had a turn since the alarm fell due.
    has_yielded: bool,
}

enum Next {
    Yield,
    Sleep(Option<Instant>),
    End,
}

impl Core {
    /// Does nothing if the task runs there already. Fails if that runtime has shut down.
    pub fn start_housekeeping(self: &Arc<Self>, runtime: &Handle) -> Result<(), AttachError> {
        let is_new = |state: &mut State| state.runtimes.iter().all(|it| it.id() != runtime.id());
        if !self.with(is_new) {
            return Ok(());
        }
        // Such a runtime drops a task at once, which must not end the socket's other connections.
        let probe = runtime.spawn(pending::<()>());
        if probe.is_finished() {
            return Err(AttachError::NoRuntime);
        }
        probe.abort();
        if self.with(|state| is_new(state).then(|| state.runtimes.push(runtime.clone()))).is_some()
        {
            let core = Arc::clone(self);
            spawn(
                runtime,
                Housekeeping {
                    core,
                    runtime: runtime.id(),
                    waiter: Waiter::default(),
                    timer: None,
                    has_yielded: false,
                },
            );
        }
        Ok(())
    }
}

impl State {
    /// A runtime on which the socket has a bind or a connect.
    pub fn runtime(&self) -> Option<Handle> {
        self.runtimes.first().cloned()
    }

    fn meet(&mut self, id: PeerId, deadline: Deadline, now: Instant) {
        let Self { pattern, pipes, .. } = self;
        match deadline {
            Deadline::Expiry => self.expire_messages(id),
            Deadline::Linger => pipes.give_up(id),
            Deadline::Desertion => pipes.desert(id),
            Deadline::Absence if pipes[id].has_session() => {
                let cause = pipes.absence_cause(id);
                pattern.disconnect(pipes, id, cause);
            }
            Deadline::Absence => pipes.drop_kept_for_successor(id),
            Deadline::Goodbye => pipes.stop_awaiting_confirmations(id),
            Deadline::Answer => pipes.check_answer(id),
            Deadline::Frozen => pipes.check_frozen(id),
            Deadline::Drain if pipes[id].wants_input() => {
                pattern.disconnect(pipes, id, Cause::Closed)
            }
            Deadline::Drain => pipes.begin_drain(id),
            Deadline::CallerBuffers => pipes.copy_caller_buffers(id, now),
        }
    }
}

impl Future for Housekeeping {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { core, waiter, timer, has_yielded, .. } = self.get_mut();
        let next = core.with(|state| {
            // Being woken by its own work would keep the runtime from its timers.
            state.leave(waiter);
            let now = Instant::now();
            while let Some((id, deadline)) = state.pipes.next_due(now) {
                state.meet(id, deadline, now);
            }
            let State { pattern, pipes, .. } = state;
            if pipes.take_new_giver() {
                let takers = pipes.ids(|pipe| pipe.link.is_some() && pipe.outbox.has_room());
                takers.into_iter().for_each(|id| pattern.deal_to(pipes, id));
            }
            // On a runtime that was kept busy, what the alarm is about may have arrived in time.
            *has_yielded = pipes.is_alarm_due(now) && !*has_yielded;
            if *has_yielded {
                return Next::Yield;
            } else if pipes.take_alarm(now) {
                pattern.alarm(pipes, now);
            }
            if pipes.work_on_next(|pipes, id| pattern.work(pipes, id)) {
                return Next::Yield;
            } else if state.has_ended() {
                return Next::End;
            }
            state.watch(waiter, WakeReason::Housekeeping, cx.waker());
            Next::Sleep(state.pipes.next_deadline())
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
        self.core.lose_runtime(self.runtime);
    }
}
