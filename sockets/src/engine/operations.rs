//! Sending and receiving. Each commits within one poll, which makes it cancel safe.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use super::{Core, State, Topic, Wait};
use crate::pattern::Subscriber;
use crate::{Closed, Delivery, Limit, Message, RecvError, SendError, Subscription};

/// A loop that never has to wait must still let the runtime accept, write and fire timers. tokio's
/// own budget of 128 operations would cap batches, so callers yield after about this many bytes.
pub(super) const CREDIT: usize = 1 << 20;
const COST_PER_MESSAGE: usize = 128;

/// Why a send did not go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these mirror SendError")]
pub enum Refusal {
    Full,
    /// The pattern has arranged for a write, after which the send must be tried again.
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
    #[inline(always)]
    fn send(&mut self, message: &Message) -> Result<Delivery, Refusal> {
        let (frames, bytes) = (message.len(), message.byte_len());
        let (most_frames, most_bytes) = self.pipes.largest_message;
        if self.is_closed() {
            return Err(Refusal::Closed);
        } else if frames == 0 {
            return Err(Refusal::Empty);
        } else if frames > most_frames {
            return Err(Refusal::TooManyFrames(most_frames));
        } else if bytes > most_bytes {
            return Err(Refusal::TooManyBytes(most_bytes));
        }
        self.spend(bytes);
        self.pattern.send(&mut self.pipes, message)
    }

    #[inline(always)]
    pub fn recv(&mut self) -> Result<Message, RecvError> {
        if self.is_closed() {
            return Err(RecvError::Closed);
        }
        self.pattern.recv(&mut self.pipes)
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

    #[inline]
    fn spend(&mut self, bytes: usize) {
        self.credit = self.credit.saturating_sub(COST_PER_MESSAGE + bytes);
    }

    #[inline]
    fn must_yield(&mut self) -> bool {
        let spent = self.credit == 0;
        if spent {
            self.credit = CREDIT;
        }
        spent && self.cooperative
    }

    #[cold]
    fn park(&mut self, wait: &mut Wait, cx: &Context<'_>) {
        self.credit = CREDIT;
        wait.register(&mut self.pipes, cx.waker());
    }
}

/// Has the task polled again after the runtime has looked at its I/O and timers.
#[cold]
pub(crate) fn yield_to_runtime(cx: &mut Context<'_>) {
    let _pending = pin!(tokio::task::yield_now()).poll(cx);
}

impl Core {
    pub fn try_send(&self, message: &Message) -> Result<Delivery, Refusal> {
        loop {
            match self.with(|state| state.send(message)) {
                Err(Refusal::Relieving) => {}
                outcome => return outcome,
            }
        }
    }

    pub fn poll_send(
        &self,
        cx: &mut Context<'_>,
        wait: &mut Wait,
        message: &Message,
    ) -> Poll<Result<Delivery, Refusal>> {
        loop {
            let outcome = self.with(|state| {
                if state.must_yield() {
                    return None;
                }
                let outcome = state.send(message);
                match outcome {
                    Err(Refusal::Full) => state.park(wait, cx),
                    _ => wait.leave(&mut state.pipes),
                }
                Some(outcome)
            });
            match outcome {
                Some(Err(Refusal::Relieving)) => continue,
                Some(Err(Refusal::Full)) => {}
                Some(outcome) => return Poll::Ready(outcome),
                None => yield_to_runtime(cx),
            }
            return Poll::Pending;
        }
    }

    #[inline]
    pub fn send(&self, message: &Message) -> impl Future<Output = Result<Delivery, Refusal>> {
        let mut waiting = self.waiting(Topic::Room);
        poll_fn(move |cx| self.poll_send(cx, waiting.wait(), message))
    }

    pub fn try_recv(&self) -> Result<Message, RecvError> {
        self.with(State::recv)
    }

    /// With `await_turn`, a REQ or REP that must send first waits for that instead of failing.
    pub fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        wait: &mut Wait,
        await_turn: bool,
    ) -> Poll<Result<Message, RecvError>> {
        let mut must_yield = false;
        let outcome = self.with(|state| {
            must_yield = state.must_yield();
            if must_yield {
                return Poll::Pending;
            }
            let outcome = state.recv();
            match &outcome {
                Ok(message) => state.spend(message.byte_len()),
                Err(RecvError::Closed) => {}
                Err(RecvError::OutOfTurn) if !await_turn => {}
                Err(_) => {
                    state.park(wait, cx);
                    return Poll::Pending;
                }
            }
            wait.leave(&mut state.pipes);
            Poll::Ready(outcome)
        });
        if must_yield {
            yield_to_runtime(cx);
        }
        outcome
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
