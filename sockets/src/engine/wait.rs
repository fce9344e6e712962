//! Waiting for a socket's state to change. A condition is checked and its waker stored under the
//! same lock, so no wake-up is lost.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use tokio::time::Instant;

use super::timeslice::{self, Turn};
use super::{Core, State};
use crate::pattern::Pattern;
use crate::pipes::{Ticket, WakeReason};

/// What one operation remembers between polls. Whoever holds it must [cancel](Core::cancel) it, or
/// it would keep its place in line and any room that it was given.
#[derive(Debug, Default)]
pub(crate) struct Waiter {
    pub(super) ticket: Option<Ticket>,
    /// The turn in which it found its time slice used up.
    pub(super) yielded: Option<Turn>,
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
        self.pipes.watch(&mut waiter.ticket, reason, waker);
    }

    /// Gives up a place in line whose wake-up has been used.
    #[inline]
    pub(super) fn leave(&mut self, waiter: &mut Waiter) {
        if let Some(ticket) = waiter.ticket {
            self.pipes.leave(ticket);
            waiter.ticket = None;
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
            self.end_claim(unused, true);
        }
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
            waiter.yielded.take().into_iter().for_each(timeslice::note_cancelled);
            if waiter.ticket.is_some() {
                core.with(|state| state.cancel(waiter));
            }
        }
        if waiter.ticket.is_some() || waiter.yielded.is_some() {
            cancel(self, waiter);
        }
    }

    /// Waits until `condition` gives a value.
    pub async fn until<T>(
        &self,
        reason: WakeReason,
        mut condition: impl FnMut(&mut State) -> Option<T>,
    ) -> T {
        let mut waiting = self.waiting();
        poll_fn(|cx| {
            self.poll_with(&mut waiting.waiter, cx.waker(), |state, waiter| {
                let outcome = condition(state);
                match outcome {
                    Some(_) => state.cancel(waiter),
                    None => state.watch(waiter, reason, cx.waker()),
                }
                outcome.map_or(Poll::Pending, Poll::Ready)
            })
        })
        .await
    }

    /// Polls a pattern that keeps wakers of its own. It never yields.
    #[inline]
    pub fn poll_pattern<P: Pattern, T>(
        &self,
        waker: &Waker,
        poll: impl FnOnce(&mut P) -> Poll<T>,
    ) -> Poll<T> {
        self.with(|state| {
            if state.lost_runtime.is_some() && state.is_being_cancelled(waker) {
                return Poll::Pending;
            }
            state.pattern_as().map_or(Poll::Pending, |(pattern, _)| poll(pattern))
        })
    }

    /// Waits for such a pattern, after yielding if the task's time is up.
    pub async fn wait_on_pattern<P: Pattern>(&self, poll: impl Fn(&mut P, &Waker) -> Poll<()>) {
        let mut waiting = self.waiting();
        poll_fn(|cx| {
            self.poll_with(&mut waiting.waiter, cx.waker(), |state, _| {
                state.pattern_as().map_or(Poll::Pending, |(pattern, _)| poll(pattern, cx.waker()))
            })
        })
        .await;
    }

    /// Polls under the lock, unless the task must yield first.
    pub(super) fn poll_with<T>(
        &self,
        waiter: &mut Waiter,
        waker: &Waker,
        poll: impl FnOnce(&mut State, &mut Waiter) -> Poll<T>,
    ) -> Poll<T> {
        let polled = self.with(|state| {
            if state.lost_runtime.is_some() && state.is_being_cancelled(waker) {
                return Some(Poll::Pending);
            }
            state.pace.end_run();
            (!state.is_slice_over(Instant::now(), waiter)).then(|| poll(state, waiter))
        });
        polled.unwrap_or_else(|| {
            timeslice::end_slice(waker);
            Poll::Pending
        })
    }
}
