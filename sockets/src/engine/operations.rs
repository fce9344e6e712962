//! Sending and receiving. Each commits within one poll, which makes it cancel safe.

use std::future::poll_fn;
use std::task::{Context, Poll};

use super::{Core, Credit, State, Topic, Wait, yield_to_runtime};
use crate::pattern::Subscriber;
use crate::{Closed, Delivery, Limit, Message, RecvError, SendError, Subscription};

/// Why a send did not go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these mirror SendError")]
pub enum Refusal {
    Full,
    /// A peer is full and may not be for long: try again before dropping.
    Relieving,
    TimedOut,
    Unroutable,
    OutOfTurn,
    TooManyBytes(usize),
    TooManyFrames(usize),
    Empty,
    Closed,
}

impl Refusal {
    #[cold]
    pub(crate) fn with(self, message: Message) -> SendError {
        match self {
            Self::Full | Self::Relieving => SendError::Full(message),
            Self::TimedOut => SendError::TimedOut(message),
            Self::Unroutable => SendError::Unroutable(message),
            Self::OutOfTurn => SendError::OutOfTurn(message),
            Self::TooManyBytes(most) => {
                SendError::TooLarge(message, Limit::MessageSize(most as u64))
            }
            Self::TooManyFrames(most) => SendError::TooLarge(message, Limit::Frames(most)),
            Self::Empty => SendError::Empty(message),
            Self::Closed => SendError::Closed(message),
        }
    }
}

impl State {
    fn send(&mut self, message: &Message) -> Result<Delivery, Refusal> {
        let (most_frames, most_bytes) = self.pipes.largest_message;
        if self.is_closed() {
            Err(Refusal::Closed)
        } else if message.is_empty() {
            Err(Refusal::Empty)
        } else if message.len() > most_frames {
            Err(Refusal::TooManyFrames(most_frames))
        } else if message.byte_len() > most_bytes {
            Err(Refusal::TooManyBytes(most_bytes))
        } else {
            self.credit.spend(1, message.byte_len());
            self.pattern.send(&mut self.pipes, message)
        }
    }

    pub fn recv(&mut self) -> Result<Message, RecvError> {
        if self.is_closed() {
            Err(RecvError::Closed)
        } else if self.pattern.must_send_first() {
            Err(RecvError::OutOfTurn)
        } else {
            let message = self.pattern.recv(&mut self.pipes).ok_or(RecvError::Empty)?;
            self.credit.spend(1, message.byte_len());
            Ok(message)
        }
    }

    /// Whether a send would be accepted now, judging by its first frame if that is known.
    pub fn check_send(&mut self, first_frame: Option<&[u8]>) -> Result<(), Refusal> {
        if self.is_closed() {
            return Err(Refusal::Closed);
        }
        self.pattern.check_send(&mut self.pipes, first_frame)
    }

    pub fn is_senders_turn(&mut self) -> bool {
        self.check_send(None) != Err(Refusal::OutOfTurn)
    }

    /// Returns whether the credit had run out.
    fn renew_credit(&mut self) -> bool {
        let is_spent = self.credit.is_spent() && !self.is_closed();
        if is_spent {
            self.credit = Credit::for_peers(self.pipes.joined);
        }
        is_spent
    }

    fn park(&mut self, wait: &mut Wait, cx: &Context<'_>) {
        self.credit = Credit::for_peers(self.pipes.joined);
        wait.register(&mut self.pipes, cx.waker());
    }
}

impl Core {
    #[inline]
    pub fn try_send(&self, message: &Message) -> Result<Delivery, Refusal> {
        self.send_quickly(message).map_or_else(|| self.try_send_fully(message), Ok)
    }

    fn try_send_fully(&self, message: &Message) -> Result<Delivery, Refusal> {
        loop {
            let outcome = self.with(|state| {
                state.renew_credit();
                state.send(message)
            });
            if outcome != Err(Refusal::Relieving) {
                return outcome;
            }
        }
    }

    #[inline(always)]
    pub fn poll_send(
        &self,
        cx: &mut Context<'_>,
        wait: &mut Wait,
        message: &Message,
    ) -> Poll<Result<Delivery, Refusal>> {
        match self.send_quickly(message) {
            Some(delivery) => Poll::Ready(Ok(delivery)),
            None => self.poll_send_fully(cx, wait, message),
        }
    }

    #[cold]
    fn poll_send_fully(
        &self,
        cx: &mut Context<'_>,
        wait: &mut Wait,
        message: &Message,
    ) -> Poll<Result<Delivery, Refusal>> {
        loop {
            let (outcome, may_yield) = self.with(|state| {
                let must_yield = state.renew_credit() && state.cooperative;
                let outcome =
                    if must_yield { Err(Refusal::Relieving) } else { state.send(message) };
                if outcome == Err(Refusal::Full) {
                    state.park(wait, cx);
                }
                (outcome, state.cooperative)
            });
            match outcome {
                Err(Refusal::Relieving) if may_yield => yield_to_runtime(cx),
                Err(Refusal::Relieving) => continue,
                Err(Refusal::Full) => {}
                outcome => return Poll::Ready(outcome),
            }
            return Poll::Pending;
        }
    }

    #[inline]
    pub fn send(&self, message: &Message) -> impl Future<Output = Result<Delivery, Refusal>> {
        let mut waiting = self.waiting(Topic::Room);
        poll_fn(move |cx| self.poll_send(cx, waiting.wait(), message))
    }

    /// Like [`send`](Self::send), for a caller who has tried the usual case.
    pub fn send_fully(&self, message: &Message) -> impl Future<Output = Result<Delivery, Refusal>> {
        let mut waiting = self.waiting(Topic::Room);
        poll_fn(move |cx| self.poll_send_fully(cx, waiting.wait(), message))
    }

    #[inline]
    pub fn try_recv(&self) -> Result<Message, RecvError> {
        self.recv_quickly().map_or_else(|| self.try_recv_fully(), Ok)
    }

    fn try_recv_fully(&self) -> Result<Message, RecvError> {
        self.with(|state| {
            state.renew_credit();
            state.recv()
        })
    }

    /// With `await_turn`, a REQ or REP that must send first waits for that instead of failing.
    #[inline(always)]
    pub fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        wait: &mut Wait,
        await_turn: bool,
    ) -> Poll<Result<Message, RecvError>> {
        if let Some(message) = self.recv_quickly() {
            return Poll::Ready(Ok(message));
        }
        // Taken apart, so that the usual result need not pass through memory to meet this one.
        match self.poll_recv_fully(cx, wait, await_turn) {
            Poll::Ready(Ok(message)) => Poll::Ready(Ok(message)),
            Poll::Ready(Err(error)) => Poll::Ready(Err(error)),
            Poll::Pending => Poll::Pending,
        }
    }

    #[cold]
    fn poll_recv_fully(
        &self,
        cx: &mut Context<'_>,
        wait: &mut Wait,
        await_turn: bool,
    ) -> Poll<Result<Message, RecvError>> {
        let outcome = self.with(|state| {
            if state.renew_credit() && state.cooperative {
                return None;
            }
            match state.recv() {
                Err(RecvError::Empty) => state.park(wait, cx),
                Err(RecvError::OutOfTurn) if await_turn => state.park(wait, cx),
                outcome => return Some(Poll::Ready(outcome)),
            }
            Some(Poll::Pending)
        });
        outcome.unwrap_or_else(|| {
            yield_to_runtime(cx);
            Poll::Pending
        })
    }

    #[inline]
    pub fn recv(&self, await_turn: bool) -> impl Future<Output = Result<Message, RecvError>> {
        let mut waiting = self.waiting(Topic::Messages);
        poll_fn(move |cx| self.poll_recv(cx, waiting.wait(), await_turn))
    }

    pub fn change_subscription(&self, change: Subscription<'_>) -> Result<(), Closed> {
        let message = change.into();
        self.with(|state| {
            let is_open = !state.is_closed();
            let (subscriber, pipes) =
                state.pattern_as::<Subscriber>().filter(|_| is_open).ok_or(Closed)?;
            subscriber.apply(pipes, change, &message);
            Ok(())
        })
    }

    /// Waits until what was queued at the call has been written or dropped.
    pub async fn flush(&self) -> Result<(), Closed> {
        let mut targets: Vec<_> = self.with(|state| {
            let busy = state.pipes.iter().filter(|pipe| pipe.is_behind(pipe.enqueued));
            busy.map(|pipe| (pipe.id, pipe.enqueued)).collect()
        });
        self.until(Topic::Changes, |state| {
            if state.is_closed() {
                return Some(Err(Closed));
            }
            while let Some(&(id, target)) = targets.last() {
                if state.pipes.get(id).is_some_and(|pipe| pipe.is_behind(target)) {
                    return None;
                }
                targets.pop();
            }
            Some(Ok(()))
        })
        .await
    }
}
