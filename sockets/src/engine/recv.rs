//! The only way out of a pipe. A receive commits within one poll, which makes it cancel safe.

use std::future::poll_fn;

use std::sync::MutexGuard;
use std::task::{Poll, Waker};

use super::{Core, State, Waiter, Waiting, timeslice, unlock};
use crate::pipes::{Refusal, WakeReason};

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
        match state.pipes.lanes.inbound.take_small() {
            Some(message) => Ok(message),
            None => self.take_any(state, waiter, waker),
        }
    }

    // Not inlined, to keep the stack frame of a small receive by lane small.
    #[inline(never)]
    fn take_any(
        &self,
        mut state: MutexGuard<'_, State>,
        waiter: &mut Waiter,
        waker: Option<&Waker>,
    ) -> Taken {
        if let Some(message) = state.pipes.lanes.inbound.take_any() {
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
            // It has discarded its way to the end of an inbox, and an inproc peer may have more.
            (Err(RecvError::Empty), None) if !state.pipes.effects.is_empty() => {
                unlock(state);
                return self.with(State::recv).map(Message::aligned);
            }
            (Err(RecvError::NoRuntime), Some(waker)) if state.is_being_cancelled(waker) => {
                outcome = Err(&RecvError::Empty);
            }
            (Ok(_), _) => {
                state.leave(waiter);
                state.consider_inbound_lane();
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

    /// Appends up to `limit` messages that are there now, under one hold of the lock.
    pub fn try_recv_many(&self, messages: &mut Vec<Message>, limit: usize) {
        let (start, mut state) = (messages.len(), self.lock());
        for _ in 0..limit {
            let by_lane = state.pipes.lanes.inbound.take_small();
            let Some(message) = by_lane.or_else(|| state.recv_next()) else { break };
            messages.push(message);
        }
        unlock(state);
        messages[start..].iter_mut().for_each(Message::align);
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
    #[inline]
    fn consider_inbound_lane(&mut self) {
        if self.pace.wants_lanes(true) {
            self.pattern.open_inbound_lane(&mut self.pipes);
        }
    }

    #[inline(never)]
    fn recv_next(&mut self) -> Option<Message> {
        self.pipes.lanes.inbound.take_any().or_else(|| {
            self.pipes.leave_inbound_lane();
            self.pattern.recv(&mut self.pipes).inspect(|_| self.consider_inbound_lane())
        })
    }

    /// The caller need not act on it, so the next in line is woken to look too.
    #[cfg(feature = "tower")]
    pub fn poll_can_recv(&mut self, waiter: &mut Waiter, waker: &Waker) -> Poll<()> {
        if self.failure.is_some() || self.pattern.can_recv(&mut self.pipes) {
            self.cancel(waiter);
            return Poll::Ready(());
        }
        self.pipes.wait_for_message(&mut waiter.ticket, waker);
        Poll::Pending
    }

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
