//! The only way into a pipe. A send commits within one poll, which makes it cancel safe.

use std::future::poll_fn;
use std::sync::MutexGuard;
use std::task::{Poll, Waker};

use super::{Core, State, Waiter, Waiting, unlock};
use crate::message::datagram::LARGEST_DATAGRAM;
use crate::pattern::Pattern;
use crate::pipes::{Body, Pipes, Refusal, Reservation, Size, WakeReason};
use crate::runtime::budget;
use crate::{Closed, Delivery, Limit, Message, SendError};

/// The outcome of an [`offer`](Core::offer) that was given a waker, as that of a poll.
#[inline(always)]
pub(crate) fn pending_if_full(
    outcome: Result<Delivery, Refusal>,
) -> Poll<Result<Delivery, Refusal>> {
    match outcome {
        Err(Refusal::Full) => Poll::Pending,
        outcome => Poll::Ready(outcome),
    }
}

impl Core {
    /// With a waker, `Full` means that it will be woken to try again.
    #[inline(always)]
    pub fn offer<'w>(
        &self,
        body: Body<'_>,
        waiter: &mut Waiter,
        waker: impl Into<Option<&'w Waker>>,
    ) -> Result<Delivery, Refusal> {
        // Compiled for each kind of body and of waker, which saves a fifth of a small send.
        match body {
            Body::Frame(frame) => self.send_or_wait(frame, waiter, waker),
            Body::Frames(frames) => self.send_or_wait(frames, waiter, waker),
            Body::Message(message) => self.send_or_wait(message, waiter, waker),
        }
    }

    #[inline(never)]
    fn send_or_wait<'b, 'w>(
        &self,
        body: impl Into<Body<'b>> + Copy,
        waiter: &mut Waiter,
        waker: impl Into<Option<&'w Waker>>,
    ) -> Result<Delivery, Refusal> {
        let waker = waker.into();
        if self.must_yield(waiter, waker) {
            return Err(Refusal::Full);
        }
        let (mut state, can_yield) = (self.lock(), waker.is_some() && self.is_cooperative);
        let is_unusual =
            waiter.ticket.is_some() || state.pipes.rules().check_size(body.into().size()).is_err();
        let outcome = if is_unusual {
            state.send_in_line(body.into(), waiter, can_yield)
        } else if let Some(delivery) = state.pipes.lanes.outbound.push(body.into()) {
            return Ok(delivery);
        } else {
            state.send(body, can_yield)
        };
        if outcome.is_ok() && state.pipes.effects.is_empty() {
            return outcome;
        }
        self.follow_up(state, outcome, body.into(), waiter, waker)
    }

    /// Does whatever a send has left to do: running its effects, trying again, or waiting.
    #[inline(never)]
    fn follow_up<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        mut outcome: Result<Delivery, Refusal>,
        body: Body<'_>,
        waiter: &mut Waiter,
        waker: Option<&Waker>,
    ) -> Result<Delivery, Refusal> {
        while outcome == Err(Refusal::Writing) {
            unlock(state);
            state = self.lock();
            outcome = state.send_in_line(body, waiter, waker.is_some() && self.is_cooperative);
        }
        match (outcome, waker) {
            (Err(Refusal::Full), Some(waker)) => {
                state.pipes.wait_for_room(
                    &mut waiter.ticket,
                    body.first_frame(),
                    body.bytes(),
                    waker,
                );
            }
            (Err(Refusal::NoRuntime), Some(waker)) if state.yields_to_shutdown(waiter, waker) => {
                outcome = Err(Refusal::Full)
            }
            (Err(Refusal::Stalled), Some(waker)) => {
                unlock(state);
                budget::yield_now(waker);
                return Err(Refusal::Full);
            }
            _ => {}
        }
        unlock(state);
        outcome
    }

    /// A send that neither waits nor yields, for a pattern that needs more than a body to choose its
    /// route. `send` is told why a message of this size may not go, if so.
    #[inline]
    pub fn send_by<P: Pattern, T>(
        &self,
        size: Size,
        send: impl FnOnce(&mut P, &mut Pipes, Result<(), Refusal>) -> T,
    ) -> T {
        self.with(|state| {
            let verdict =
                state.prepare_to_route().and_then(|()| state.pipes.rules().check_size(size));
            let (pattern, pipes) = state.pattern_as().expect("a socket's kind decides its pattern");
            send(pattern, pipes, verdict)
        })
    }

    #[inline]
    pub fn try_send(&self, body: Body<'_>) -> Result<Delivery, Refusal> {
        self.offer(body, &mut Waiter::default(), None)
    }

    /// Sends the first messages under one hold of the lock, until one is refused. Returns how many.
    /// The caller must [send](Self::send) that one, which may only need to yield first.
    pub fn try_send_many<'b>(&self, bodies: impl Iterator<Item = Body<'b>>) -> usize {
        let mut state = self.lock();
        let mut count = 0;
        for body in bodies {
            let is_sent = match body {
                Body::Frame(frame) => state.try_send(frame, self.is_cooperative),
                body => state.try_send(body, self.is_cooperative),
            };
            if !is_sent {
                break;
            }
            count += 1;
        }
        unlock(state);
        count
    }

    #[inline]
    pub fn poll_send(
        &self,
        body: Body<'_>,
        waiter: &mut Waiter,
        waker: &Waker,
    ) -> Poll<Result<Delivery, Refusal>> {
        pending_if_full(self.offer(body, waiter, waker))
    }

    #[inline]
    pub fn send(&self, body: Body<'_>) -> impl Future<Output = Result<Delivery, Refusal>> {
        let mut waiting = self.waiting();
        poll_fn(move |cx| waiting.core.poll_send(body, &mut waiting.waiter, cx.waker()))
    }

    /// Waits in line as a send would, and keeps the room for an [`offer`](Self::offer).
    pub async fn reserve(&self, first_frame: Option<&[u8]>) -> Result<Waiting<'_>, Closed> {
        let (mut waiting, body) = (self.waiting(), first_frame.map(Body::Frame));
        poll_fn(|cx| {
            self.poll_with(&mut waiting.waiter, cx.waker(), |state, waiter| {
                match state.attempt(waiter, |state, waiter| state.reserve(body, waiter)) {
                    Err(Refusal::Full) => state.pipes.wait_for_room(
                        &mut waiter.ticket,
                        first_frame.unwrap_or_default(),
                        0,
                        cx.waker(),
                    ),
                    Err(Refusal::OutOfTurn) => {
                        state.watch(waiter, WakeReason::Writable, cx.waker())
                    }
                    // The send will meet any other refusal again, and has a message to hand back.
                    _ => return Poll::Ready(state.check_open()),
                }
                Poll::Pending
            })
        })
        .await?;
        Ok(waiting)
    }

    #[cold]
    pub fn explain(&self, refusal: Refusal, message: Message) -> SendError {
        let largest = || self.with(|state| state.pipes.rules().largest());
        match refusal {
            Refusal::Full | Refusal::Writing | Refusal::Stalled => SendError::Full(message),
            Refusal::Unroutable => SendError::Unroutable(message),
            Refusal::OutOfTurn => SendError::OutOfTurn(message),
            Refusal::TooManyFrames => SendError::TooLarge(message, Limit::Frames(largest().frames)),
            Refusal::TooManyBytes => {
                SendError::TooLarge(message, Limit::MessageSize(largest().bytes as u64))
            }
            Refusal::TooLargeForUdp => {
                SendError::TooLarge(message, Limit::Datagram(LARGEST_DATAGRAM))
            }
            Refusal::Multipart => SendError::Multipart(message),
            Refusal::InvalidGroup => SendError::InvalidGroup(message),
            Refusal::Empty => SendError::Empty(message),
            Refusal::Closed => SendError::Closed(message),
            Refusal::NoRuntime => SendError::NoRuntime(message),
        }
    }
}

impl State {
    /// Queues the whole of a message that is within the limits, or nothing.
    #[inline(always)]
    fn send<'b>(
        &mut self,
        body: impl Into<Body<'b>> + Copy,
        can_yield: bool,
    ) -> Result<Delivery, Refusal> {
        self.prepare_to_route()?;
        let delivery = self.pattern.send(&mut self.pipes, &body.into(), can_yield)?;
        if self.pipes.lanes.are_due(false) {
            self.pattern.open_lanes(&mut self.pipes, body.into(), delivery);
        }
        Ok(delivery)
    }

    #[inline(always)]
    fn try_send<'b>(&mut self, body: impl Into<Body<'b>> + Copy, can_yield: bool) -> bool {
        self.pipes.rules().check_size(body.into().size()).is_ok()
            && (self.pipes.lanes.outbound.push(body.into()).is_some()
                || self.send(body, can_yield).is_ok())
    }

    #[inline(always)]
    fn prepare_to_route(&mut self) -> Result<(), Refusal> {
        self.pipes.close_lanes();
        self.pipes.forget_needs();
        self.failure.map_or(Ok(()), Err)
    }

    /// Like [`send`](Self::send), for a message that may be over a limit, or whose sender may have
    /// a place in line. It keeps that only if it must go on waiting.
    #[cold]
    #[inline(never)]
    fn send_in_line(
        &mut self,
        body: Body<'_>,
        waiter: &mut Waiter,
        can_yield: bool,
    ) -> Result<Delivery, Refusal> {
        let outcome = self.attempt(waiter, |state, _| {
            let verdict = state.pipes.rules().check_size(body.size());
            verdict.map_err(|refusal| state.failure.unwrap_or(refusal))?;
            state.send(body, can_yield)
        });
        if outcome != Err(Refusal::Full) {
            self.cancel(waiter);
        }
        outcome
    }

    /// Runs `action` with the room that was kept for this waiter, and passes on what is left of it.
    fn attempt<T>(
        &mut self,
        waiter: &mut Waiter,
        action: impl FnOnce(&mut Self, &mut Waiter) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.pipes.close_lanes();
        let claim = waiter.ticket.and_then(|ticket| self.pipes.claim(ticket));
        for &id in claim.iter().flat_map(|claim| &*claim.pipes) {
            self.pattern.writable(&mut self.pipes, id);
        }
        let outcome = action(self, waiter);
        self.pipes.close_lanes();
        if let Some(claim) = claim {
            self.end_claim(&claim);
        }
        outcome
    }

    #[inline(never)]
    pub(super) fn end_claim(&mut self, claim: &Reservation) {
        self.pipes.end_claim(claim);
        for &id in &*claim.pipes {
            if self.pipes.get(id).is_some_and(|pipe| pipe.outbox.has_room()) {
                self.pattern.offer_room(&mut self.pipes, id);
            }
        }
    }

    fn reserve(&mut self, body: Option<Body<'_>>, waiter: &mut Waiter) -> Result<(), Refusal> {
        self.prepare_to_route()?;
        let route = self.pattern.route(&mut self.pipes, body)?;
        self.pipes.check_room(&route)?;
        let peers = self.pipes.awaited(&route).map(|pipe| pipe.id).collect();
        self.pipes.reserve(&mut waiter.ticket, peers);
        Ok(())
    }

    /// Whether a send would be accepted now, judging by its first frame if that is known.
    pub fn check_send(&mut self, first_frame: Option<&[u8]>) -> Result<(), Refusal> {
        self.prepare_to_route()?;
        let route = self.pattern.route(&mut self.pipes, first_frame.map(Body::Frame))?;
        self.pipes.check_room(&route)
    }
}
