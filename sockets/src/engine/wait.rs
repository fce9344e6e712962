//! Waiting for a socket's state to change. A condition is checked and its waker stored under the
//! same lock, so no wake-up is lost.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use tokio::runtime::Handle;

use super::borrowing::WaitRole;
use super::{Core, State};
use crate::Closed;
use crate::pattern::Pattern;
use crate::pipes::{Awaited, Gauge, Ticket, WakeReason};
use crate::runtime::budget::{self, Yields};

/// Other wake-ups can have a task polled again before its worker sees that the runtime has ended.
const MOST_SHUTDOWN_YIELDS: u8 = 16;

/// What one operation remembers between polls. Whoever holds it must [cancel](Core::cancel) it, or
/// it would keep its place in line and any room that it was given.
#[derive(Debug, Default)]
pub(crate) struct Waiter {
    pub(super) ticket: Option<Ticket>,
    yields: Yields,
    pub(super) role: WaitRole,
    /// How often it has yielded so that a runtime which is shutting down can drop it.
    shutdown_yields: u8,
    /// It receives for a stream, which may be left unpolled at any time. So it is woken by every
    /// message and takes no other receiver's wake-up. On REQ and REP it waits for its turn.
    pub(super) is_stream: bool,
}

impl Waiter {
    pub fn for_stream() -> Self {
        Self { is_stream: true, ..Self::default() }
    }

    pub fn is_in_line(&self) -> bool {
        self.ticket.is_some()
    }
}

/// A [`Waiter`] that cancels itself.
pub(crate) struct Waiting<'a> {
    pub core: &'a Core,
    pub waiter: Waiter,
}

impl Drop for Waiting<'_> {
    #[inline]
    fn drop(&mut self) {
        self.core.cancel(&mut self.waiter);
    }
}

impl State {
    pub fn watch(&mut self, waiter: &mut Waiter, reason: WakeReason, waker: &Waker) {
        self.pipes.wait(&mut waiter.ticket, Awaited::Event(reason), waker);
    }

    /// Gives up a place in line whose wake-up has been used.
    #[inline]
    pub(super) fn leave(&mut self, waiter: &mut Waiter) {
        if let Some(ticket) = waiter.ticket.take() {
            self.pipes.leave(ticket);
        }
    }

    /// Gives up a place in line, and passes on the room or the wake-up that came with it.
    #[inline(never)]
    pub fn cancel(&mut self, waiter: &mut Waiter) {
        let Some(ticket) = waiter.ticket.take() else { return };
        if self.pipes.leave(ticket) && self.pattern.can_recv(&mut self.pipes) {
            self.pipes.wake_receivers(1);
        }
        if let Some(unused) = self.pipes.claim(ticket) {
            self.end_claim(&unused);
        }
    }

    /// Has a caller on the runtime that was lost yield first. If it is a task there, it is dropped
    /// meanwhile, where an error would only make it panic as the program ends.
    #[inline]
    pub(super) fn yields_to_shutdown(&mut self, waiter: &mut Waiter, waker: &Waker) -> bool {
        let is_current = |lost| Handle::try_current().is_ok_and(|current| current.id() == lost);
        let yields = self.lost_runtime.is_some_and(is_current)
            && waiter.shutdown_yields < MOST_SHUTDOWN_YIELDS;
        if yields {
            waiter.shutdown_yields += 1;
            let waker = waker.clone();
            self.pipes.effects.later(move || budget::yield_now(&waker));
        }
        yields
    }
}

impl Core {
    #[inline]
    pub fn waiting(&self) -> Waiting<'_> {
        Waiting { core: self, waiter: Waiter::default() }
    }

    #[inline]
    pub fn cancel(&self, waiter: &mut Waiter) {
        #[inline(never)]
        fn cancel(core: &Core, waiter: &mut Waiter) {
            if waiter.ticket.is_some() {
                core.with(|state| state.cancel(waiter));
            }
            core.end_wait(&mut waiter.role);
        }
        if waiter.ticket.is_some() || waiter.role != WaitRole::None {
            cancel(self, waiter);
        }
    }

    /// Counts an operation against its thread's budget. If this returns true it will be woken.
    #[inline(always)]
    pub fn must_yield(&self, waiter: &mut Waiter, waker: Option<&Waker>) -> bool {
        waker.is_some_and(|waker| {
            self.is_cooperative && budget::must_yield(&mut waiter.yields, waker)
        })
    }

    /// Counts an operation that never waits against its thread's budget, and yields if that is used up.
    #[inline]
    pub fn yield_if_due(&self) -> impl Future<Output = ()> + use<> {
        let (is_cooperative, mut yields) = (self.is_cooperative, Yields::default());
        poll_fn(move |cx| match is_cooperative && budget::must_yield(&mut yields, cx.waker()) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        })
    }

    /// Polls under the lock, unless the task must yield first.
    #[inline]
    pub(super) fn poll_with<T>(
        &self,
        waiter: &mut Waiter,
        waker: &Waker,
        poll: impl FnOnce(&mut State, &mut Waiter) -> Poll<T>,
    ) -> Poll<T> {
        if self.must_yield(waiter, Some(waker)) {
            return Poll::Pending;
        }
        self.with(|state| {
            if state.yields_to_shutdown(waiter, waker) {
                Poll::Pending
            } else {
                poll(state, waiter)
            }
        })
    }

    /// Polls a `condition` that gives a value, or says what to wait for.
    pub fn poll_for<T>(
        &self,
        waiter: &mut Waiter,
        waker: &Waker,
        condition: impl FnOnce(&mut State) -> Result<T, Awaited>,
    ) -> Poll<T> {
        self.poll_with(waiter, waker, |state, waiter| match condition(state) {
            Ok(value) => {
                state.cancel(waiter);
                Poll::Ready(value)
            }
            Err(awaited) => {
                state.pipes.wait(&mut waiter.ticket, awaited, waker);
                Poll::Pending
            }
        })
    }

    /// Polls something that a peer's message brings about. While that is pending the task may read for itself.
    #[inline]
    pub fn poll_input<T>(
        &self,
        waiter: &mut Waiter,
        waker: &Waker,
        mut poll: impl FnMut(&mut Waiter) -> Poll<T>,
    ) -> Poll<T> {
        loop {
            let polled = poll(waiter);
            if polled.is_ready() {
                self.end_wait(&mut waiter.role);
                return polled;
            } else if waiter.yields.is_yielding() || !self.spin_in_task(&mut waiter.role, waker) {
                return polled;
            }
        }
    }

    pub async fn wait_for<T>(
        &self,
        mut condition: impl FnMut(&mut State) -> Result<T, Awaited>,
    ) -> T {
        let mut waiting = self.waiting();
        poll_fn(|cx| self.poll_for(&mut waiting.waiter, cx.waker(), &mut condition)).await
    }

    /// Waits until `condition` gives a value.
    pub async fn until<T>(
        &self,
        reason: WakeReason,
        mut condition: impl FnMut(&mut State) -> Option<T>,
    ) -> T {
        self.wait_for(|state| condition(state).ok_or(Awaited::Event(reason))).await
    }

    /// Waits until a gauge has `reached` this level, or the socket stops working.
    pub async fn until_level(
        &self,
        gauge: Gauge,
        level: usize,
        reached: impl Fn(&mut State) -> bool,
    ) -> Result<(), Closed> {
        self.wait_for(|state| match state.check_open() {
            Ok(()) if !reached(state) => Err(Awaited::Level(gauge.clone(), level)),
            outcome => Ok(outcome),
        })
        .await
    }

    /// Polls a pattern that keeps wakers of its own.
    #[inline]
    pub fn poll_pattern<P: Pattern, T>(
        &self,
        waiter: &mut Waiter,
        waker: &Waker,
        poll: impl FnOnce(&mut P) -> Poll<T>,
    ) -> Poll<T> {
        self.poll_with(waiter, waker, |state, _| {
            state.pattern_as().map_or(Poll::Pending, |(pattern, _)| poll(pattern))
        })
    }
}
