//! The only way out of a pipe. A receive commits within one poll, which makes it cancel safe.

use std::future::poll_fn;
use std::sync::MutexGuard;
use std::task::{Poll, Waker};

use super::borrowing::WaitRole;
use super::{Core, State, Waiter, Waiting, unlock};
use crate::pipes::{Refusal, WakeReason};
use crate::{Message, RecvError};

/// The error is as wide as a message, so that either is returned in registers.
type Taken = Result<Message, &'static RecvError>;

impl Core {
    /// With a waker, `Empty` means that it will be woken to try again.
    #[inline(never)]
    fn take<'w>(&self, waiter: &mut Waiter, waker: impl Into<Option<&'w Waker>>) -> Taken {
        let waker = waker.into();
        if self.must_yield(waiter, waker) {
            return Err(&RecvError::Empty);
        }
        let mut state = self.lock();
        if waiter.role == WaitRole::None
            && let Some(message) = state.pipes.lanes.inbound.take_small()
        {
            return Ok(message);
        }
        self.take_or_read(state, waiter, waker)
    }

    // Not inlined, to keep the stack frame of a small receive by lane small.
    #[inline(never)]
    fn take_or_read<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        waiter: &mut Waiter,
        waker: Option<&Waker>,
    ) -> Taken {
        loop {
            let outcome = self.take_any(state, waiter, waker);
            if !matches!(outcome, Err(RecvError::Empty)) {
                self.end_wait(&mut waiter.role);
                return outcome;
            } else if !waker.is_some_and(|waker| self.spin_in_task(&mut waiter.role, waker)) {
                return outcome;
            }
            state = self.lock();
        }
    }

    #[inline(always)]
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
            }
            // It has discarded its way to the end of an inbox, and an inproc peer may have more.
            (Err(RecvError::Empty), None) if !state.pipes.effects.is_empty() => {
                unlock(state);
                return self.with(State::recv).map(Message::aligned);
            }
            (Err(RecvError::NoRuntime), Some(waker)) if state.yields_to_shutdown(waiter, waker) => {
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

    /// Takes a message that has been read already.
    #[inline]
    pub fn take_unread(&self) -> Result<Message, RecvError> {
        self.take(&mut Waiter::default(), None).map_err(|error| *error)
    }

    #[inline]
    pub fn try_recv(&self) -> Result<Message, RecvError> {
        match self.take_unread() {
            Err(RecvError::Empty) if self.borrowing.get().glance() => self.take_unread(),
            outcome => outcome,
        }
    }

    /// Appends up to `limit` messages that are there now.
    pub fn try_recv_many(&self, messages: &mut Vec<Message>, limit: usize) {
        let (start, mut may_have_more) = (messages.len(), true);
        while may_have_more {
            let (before, mut state) = (messages.len(), self.lock());
            for _ in before - start..limit {
                let by_lane = state.pipes.lanes.inbound.take_small();
                let Some(message) = by_lane.or_else(|| state.recv_next()) else { break };
                messages.push(message);
            }
            // Taking an inbox's last message has an inproc peer refill it.
            may_have_more = (before + 1..start + limit).contains(&messages.len())
                && !state.pipes.effects.is_empty();
            unlock(state);
        }
        messages[start..].iter_mut().for_each(Message::align);
    }

    #[inline]
    pub fn poll_recv(
        &self,
        waiter: &mut Waiter,
        waker: &Waker,
    ) -> Poll<Result<Message, RecvError>> {
        match self.take(waiter, waker) {
            Err(RecvError::Empty) => Poll::Pending,
            outcome => Poll::Ready(outcome.map_err(|error| *error)),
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
        if self.pipes.lanes.are_due(true) {
            self.pattern.open_inbound_lane(&mut self.pipes);
        }
    }

    #[inline(never)]
    fn recv_next(&mut self) -> Option<Message> {
        self.pipes.lanes.inbound.take_any().or_else(|| {
            self.pipes.leave_inbound_lane();
            self.hand_out().inspect(|_| self.consider_inbound_lane())
        })
    }

    #[inline(always)]
    fn hand_out(&mut self) -> Option<Message> {
        let message = self.pattern.recv(&mut self.pipes)?;
        self.pipes.note_handed_out(message.peer(), 1);
        Some(message)
    }

    /// Closing discards what is unread. Losing the runtime does not, so that can still be read.
    #[inline]
    pub fn recv(&mut self) -> Taken {
        if let Some(message) = self.hand_out() {
            return Ok(message);
        }
        Err(match self.failure {
            Some(Refusal::Closed) => &RecvError::Closed,
            Some(_) => &RecvError::NoRuntime,
            None => match self.pattern.why_empty() {
                RecvError::Empty if self.has_received_all() => &RecvError::Closed,
                error => error,
            },
        })
    }
}
