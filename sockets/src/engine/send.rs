//! The only way into a pipe. A send commits within one poll, which makes it cancel safe.

use std::future::poll_fn;
use std::sync::MutexGuard;
use std::task::{Poll, Waker};

use super::{Core, State, Waiter, Waiting, timeslice, unlock, yield_to_runtime};
use crate::pattern::Pattern;
use crate::pipes::{Body, Occasion, Pipe, Pipes, Refusal, Reservation, Size, WakeReason};
use crate::{Closed, Delivery};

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

#[inline]
fn unlock_after_send(state: MutexGuard<'_, State>, is_sent: bool) {
    let is_computing = is_sent && state.pace.has_computed();
    if unlock(state) && is_computing {
        timeslice::release_woken_task();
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
        let (waker, mut state) = (waker.into(), self.lock());
        if state.must_yield(waiter, waker.is_some()) {
            drop(state);
            waker.into_iter().for_each(timeslice::end_slice);
            return Err(Refusal::Full);
        }
        let outcome =
            if waiter.ticket.is_some() || state.size_limits.check(body.into().size()).is_err() {
                state.send_in_line(body.into(), waiter, waker.is_some())
            } else if let Some(delivery) = state.pipes.lanes.outbound.push(body.into()) {
                return Ok(delivery);
            } else {
                state.send(body, waker.is_some())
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
            outcome = state.send_in_line(body, waiter, waker.is_some());
        }
        if let Err(Refusal::Full | Refusal::Stalled) = outcome {
            state.pace.note_full();
        }
        if let (Err(Refusal::Full), Some(waker)) = (outcome, waker) {
            state.pipes.wait_for_room(&mut waiter.ticket, body.bytes(), waker);
        }
        if outcome == Err(Refusal::NoRuntime)
            && waker.is_some_and(|it| state.is_being_cancelled(it))
        {
            outcome = Err(Refusal::Full);
        }
        unlock_after_send(state, outcome.is_ok());
        if outcome == Err(Refusal::Stalled) {
            waker.into_iter().for_each(yield_to_runtime);
            return Err(Refusal::Full);
        }
        outcome
    }

    /// A send that neither waits nor yields, for a pattern that needs more than a body to choose its
    /// route. `send` is told why a message of this size may not go, if so.
    #[inline]
    pub fn send_by<P: Pattern, T>(
        &self,
        size: Size,
        send: impl FnOnce(&mut P, &mut Pipes, Result<Occasion, Refusal>) -> T,
    ) -> T {
        let mut state = self.lock();
        state.must_yield(&mut Waiter::default(), false);
        let verdict = state.prepare_to_route().and_then(|()| state.size_limits.check(size));
        let occasion = verdict.map(|()| state.occasion(false));
        let (pattern, pipes) = state.pattern_as().expect("a socket's kind decides its pattern");
        let result = send(pattern, pipes, occasion);
        state.pace.note_sent();
        unlock_after_send(state, true);
        result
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
                Body::Frame(frame) => state.try_send(frame),
                body => state.try_send(body),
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
                    Err(Refusal::Full) => {
                        state.pipes.wait_for_room(&mut waiter.ticket, 0, cx.waker())
                    }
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

    /// Waits until what was queued at the call has been written or dropped, in the `awaited` pipes.
    pub async fn flush(&self, awaited: fn(&Pipe) -> bool) -> Result<(), Closed> {
        let mut targets: Vec<_> = self.with(|state| {
            let busy = state.pipes.iter().filter(|pipe| pipe.is_behind(pipe.enqueued()));
            busy.map(|pipe| (pipe.id, pipe.enqueued())).collect()
        });
        self.until(WakeReason::Changed, |state| {
            while let Some(&(id, target)) = targets.last().filter(|_| state.failure.is_none()) {
                if state.pipes.get(id).is_some_and(|pipe| awaited(pipe) && pipe.is_behind(target)) {
                    state.pipes.settle(id);
                    return None;
                }
                targets.pop();
            }
            Some(state.check_open())
        })
        .await
    }
}

impl State {
    #[inline(always)]
    fn occasion(&self, is_async: bool) -> Occasion {
        Occasion {
            affordable_writes: self.pace.affordable_writes,
            can_yield: is_async && self.pace.is_cooperative,
        }
    }

    /// Queues the whole of a message that is within the limits, or nothing.
    #[inline(always)]
    fn send<'b>(
        &mut self,
        body: impl Into<Body<'b>> + Copy,
        is_async: bool,
    ) -> Result<Delivery, Refusal> {
        let occasion = self.occasion(is_async);
        self.prepare_to_route()?;
        let delivery = self.pattern.send(&mut self.pipes, &body.into(), occasion)?;
        self.pace.note_sent();
        if self.pace.wants_lanes(false) {
            self.pattern.open_lanes(&mut self.pipes, body.into(), delivery);
        }
        Ok(delivery)
    }

    #[inline(always)]
    fn try_send<'b>(&mut self, body: impl Into<Body<'b>> + Copy) -> bool {
        self.size_limits.check(body.into().size()).is_ok()
            && (self.pipes.lanes.outbound.push(body.into()).is_some()
                || self.send(body, true).is_ok())
    }

    #[inline(always)]
    fn prepare_to_route(&mut self) -> Result<(), Refusal> {
        self.pipes.close_lanes();
        self.pipes.forget_full_peer();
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
        is_async: bool,
    ) -> Result<Delivery, Refusal> {
        let outcome = self.attempt(waiter, |state, _| {
            state
                .size_limits
                .check(body.size())
                .map_err(|refusal| state.failure.unwrap_or(refusal))?;
            state.send(body, is_async)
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
        for &id in claim.iter().flat_map(|claim| &claim.pipes) {
            self.pattern.writable(&mut self.pipes, id);
        }
        let outcome = action(self, waiter);
        self.pipes.close_lanes();
        if let Some(claim) = claim {
            self.end_claim(claim, !matches!(outcome, Err(Refusal::Full)));
        }
        outcome
    }

    /// Room that one sender had no use for is of no use to others who would take any pipe.
    #[inline(never)]
    pub(super) fn end_claim(&mut self, claim: Reservation, is_usable: bool) {
        for id in claim.pipes {
            self.pipes.end_claim(id);
            if !is_usable {
                self.pipes.grant_room(id, false);
            } else if self.pipes.get(id).is_some_and(|pipe| self.pipes.has_room(pipe)) {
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
