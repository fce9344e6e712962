//! The only way out of a pipe. A receive commits within one poll, which makes it cancel safe.

use std::future::poll_fn;
use std::sync::MutexGuard;
use std::task::{Poll, Waker};

use super::{Core, State, Waiter, Waiting, timeslice, unlock};
use crate::pipes::{Refusal, WakeReason};
use crate::queue::Queue;
use crate::{Message, RecvError};

/// The error is as wide as a message, so that either is returned in registers.
type Taken = Result<Message, &'static RecvError>;

impl Core {
    /// With a waker, `Empty` means that it will be woken to try again.
    #[inline(never)]
    fn take<'w>(&self, waiter: &mut Waiter, waker: impl Into<Option<&'w Waker>>) -> Taken {
        let (waker, mut state) = (waker.into(), self.lock());
        if state.must_yield(waiter, waker.is_some()) {
            drop(state);
            waker.into_iter().for_each(timeslice::end_slice);
            return Err(&RecvError::Empty);
        }
        match state.pipes.lanes.inbound.take(Queue::pop_small) {
            Some(message) => Ok(message),
            None => Self::take_any(state, waiter, waker),
        }
    }

    // Not inlined, to keep the stack frame of a small receive by lane small.
    #[inline(never)]
    fn take_any(
        mut state: MutexGuard<'_, State>,
        waiter: &mut Waiter,
        waker: Option<&Waker>,
    ) -> Taken {
        if let Some(message) = state.pipes.lanes.inbound.take(Queue::pop_any) {
            drop(state);
            return Ok(message.aligned());
        }
        state.pipes.leave_inbound_lane();
        let mut outcome = state.recv();
        match (&outcome, waker) {
            (Err(RecvError::Empty | RecvError::OutOfTurn), Some(waker)) if waiter.is_stream => {
                state.watch(waiter, WakeReason::Readable, waker);
                outcome = Err(&RecvError::Empty);
            }
            (Err(RecvError::Empty), Some(waker)) => {
                state.pipes.wait_for_message(&mut waiter.ticket, waker);
                state.pace.end_run();
            }
            (Err(RecvError::NoRuntime), Some(waker)) if state.is_being_cancelled(waker) => {
                outcome = Err(&RecvError::Empty);
            }
            (Ok(_), _) => {
                state.leave(waiter);
                if state.pace.wants_lanes(true) {
                    let State { pattern, pipes, .. } = &mut *state;
                    pattern.open_inbound_lane(pipes);
                }
            }
            _ => {}
        }
        unlock(state);
        outcome.map(Message::aligned)
    }

    #[inline]
    pub fn try_recv(&self) -> Result<Message, RecvError> {
        self.take(&mut Waiter::default(), None).map_err(|error| *error)
    }

    #[inline]
    pub fn poll_recv(
        &self,
        waiter: &mut Waiter,
        waker: &Waker,
    ) -> Poll<Result<Message, RecvError>> {
        match self.take(waiter, waker).map_err(|error| *error) {
            Err(RecvError::Empty) => Poll::Pending,
            outcome => Poll::Ready(outcome),
        }
    }

    #[inline]
    pub fn recv(&self, waiter: Waiter) -> impl Future<Output = Result<Message, RecvError>> {
        let mut waiting = Waiting { core: self, waiter };
        poll_fn(move |cx| waiting.core.poll_recv(&mut waiting.waiter, cx.waker()))
    }
}

impl State {
    /// Closing discards what is unread. Losing the runtime does not, so that can still be read.
    #[inline]
    pub fn recv(&mut self) -> Taken {
        if let Some(message) = self.pattern.recv(&mut self.pipes) {
            self.pace.note_received();
            return Ok(message);
        }
        self.pace.note_empty();
        Err(match self.failure {
            Some(Refusal::Closed) => &RecvError::Closed,
            Some(_) => &RecvError::NoRuntime,
            None if self.pattern.must_send_first() => &RecvError::OutOfTurn,
            None => &RecvError::Empty,
        })
    }
}
