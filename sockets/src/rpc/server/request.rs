//! A request in the application's hand.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::ops::Deref;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, thread};

use thiserror::Error;
use tokio::time::Instant;

use super::intake::{Intake, Key};
use crate::engine::Waiter;
use crate::error::into_io_errors;
use crate::pipes::{Body, Refusal, Size};
use crate::routing::hops_of;
use crate::rpc::Failure;
use crate::rpc::wire::ENVELOPE;
use crate::socket::{Closer, Outgoing};
use crate::{IntoMessage, Message, PeerId, SendError};

/// A request that awaits its [reply](Self::reply) or its [failure](Self::fail). It derefs to its [`Message`], which
/// has the frames after the envelope and the sender's [user id](Message::user_id). It keeps its server open.
///
/// Dropping it, as `?` and a panic do, fails its call at once as [`Dropped`](crate::rpc::CallErrorKind::Dropped).
/// A plain client, such as a REQ, cannot be told that, and waits for as long as its timeouts allow.
#[must_use = "a request that is dropped fails"]
pub struct Request {
    server: Arc<Closer>,
    message: Message,
    /// A plain client's envelope.
    hops: Message,
    peer: PeerId,
    key: Key,
    is_finished: bool,
}

/// Why an answer was not queued.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyError {
    /// The connection that brought the request has ended.
    #[error("the client has left")]
    ClientLeft,
    /// The stream's caller has dropped it, has run out of time or has left.
    #[error("the call has been cancelled")]
    Cancelled,
    /// The caller expects one reply.
    #[error("the caller did not ask for a stream")]
    NotAStream,
    /// The client is a plain socket, which takes nothing but a reply.
    #[error("a plain client cannot be told of a failure")]
    PlainClient,
    /// The reply is empty or, with its envelope, over one of the server's own limits, or the server
    /// has closed.
    #[error(transparent)]
    Send(Box<SendError>),
}

into_io_errors! {
    ReplyError: |error| match error {
        ReplyError::ClientLeft => ErrorKind::ConnectionReset,
        ReplyError::Cancelled => ErrorKind::BrokenPipe,
        ReplyError::NotAStream | ReplyError::PlainClient => ErrorKind::Unsupported,
        ReplyError::Send(error) => error.io_kind(),
    };
}

impl Request {
    #[inline]
    pub(super) fn new(server: &Arc<Closer>, mut message: Message) -> Self {
        let (key, mut hops) = (Key(message.content().label), Message::new());
        if key.is_plain() {
            hops = hops_of(&message);
            message.remove_front(hops.len() + 1);
        }
        let peer = message.peer().expect("a received message has a peer");
        Self { server: Arc::clone(server), message, hops, peer, key, is_finished: false }
    }

    /// The client that sent it. [`Server::peer`](super::Server::peer) says more about it.
    pub fn peer(&self) -> PeerId {
        self.peer
    }

    /// Whether its caller asked for a [stream](crate::rpc::Call::stream), and so takes what is [sent](Self::send).
    pub fn is_stream(&self) -> bool {
        self.key.is_stream()
    }

    /// How much longer its caller will wait, if that has a timeout. It is counted from the request's arrival, so
    /// the two machines' clocks need not agree.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.server.0.setting(|intake: &Intake| intake.deadline(self.key))
    }

    /// Whether nobody waits for it any more: its caller has dropped the call, has run out of time or has left.
    pub fn is_cancelled(&self) -> bool {
        self.server.0.setting(|intake: &Intake| intake.is_cancelled(self.key))
    }

    /// Waits until it [is cancelled](Self::is_cancelled). The future does not borrow the request, and also ends
    /// once that has been answered or dropped.
    ///
    /// ```
    /// # async fn work(_: &zestmq::Message) -> String { String::new() }
    /// # async fn handle(request: zestmq::rpc::Request) {
    /// tokio::select! {
    ///     answer = work(&request) => { _ = request.reply(answer).await }
    ///     () = request.cancelled() => {}
    /// }
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancelling it does nothing.
    pub fn cancelled(&self) -> impl Future<Output = ()> + Send + Unpin + use<> {
        let (core, key) = (Arc::clone(&self.server.0), self.key);
        let serial = core.setting(|intake: &Intake| intake.serial(key));
        poll_fn(move |cx| {
            core.with_pattern(|it: &mut Intake, pipes| {
                it.poll_cancelled(pipes, key, serial, cx.waker())
            })
        })
    }

    /// Queues the reply, which for a stream is the last. It never waits, and is never dropped for want of room: a
    /// client that reads slowly has its further requests put off instead. If the reply cannot be sent, the call fails.
    ///
    /// # Cancel safety
    ///
    /// The reply is queued when this is first polled. Before that, dropping it drops the request.
    #[inline]
    pub async fn reply(self, answer: impl IntoMessage) -> Result<(), ReplyError> {
        let turn = self.server.0.yield_if_due();
        let outcome = self.reply_now(answer);
        turn.await;
        outcome
    }

    /// Fails the call, after any replies that were [sent](Self::send). The call is not repeated. It never waits.
    ///
    /// # Cancel safety
    ///
    /// As for [`reply`](Self::reply).
    pub async fn fail(self, failure: Failure) -> Result<(), ReplyError> {
        self.fail_now(&failure)
    }

    /// Queues one of a stream's replies. It waits while the caller is about a megabyte behind, which holds up no
    /// other call. [`end`](Self::end), [`reply`](Self::reply) or [`fail`](Self::fail) must follow the last.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it has sent nothing.
    #[inline]
    pub fn send(&self, item: impl IntoMessage) -> impl Future<Output = Result<(), ReplyError>> {
        let (mut item, mut waiter) = (Outgoing::new(&self.server.0, item), Waiter::default());
        poll_fn(move |cx| {
            if !self.is_stream() {
                return Poll::Ready(Err(ReplyError::NotAStream));
            }
            let sent = item.with_body(|body| self.poll_send(body, &mut waiter, cx.waker()));
            Poll::Ready(match ready!(sent) {
                Ok(true) => Ok(()),
                Ok(false) => Err(ReplyError::Cancelled),
                Err(refusal) => Err(self.explain(refusal, item.take_message())),
            })
        })
    }

    /// Tells the caller that its stream is complete. It never waits. A call that is no stream fails.
    ///
    /// # Cancel safety
    ///
    /// As for [`reply`](Self::reply).
    pub async fn end(self) -> Result<(), ReplyError> {
        self.end_now()
    }

    fn poll_send(
        &self,
        body: Body<'_>,
        waiter: &mut Waiter,
        waker: &Waker,
    ) -> Poll<Result<bool, Refusal>> {
        let core = &self.server.0;
        if core.must_yield(waiter, Some(waker)) {
            return Poll::Pending;
        }
        core.send_by(body.size().behind(ENVELOPE), |intake: &mut Intake, pipes, verdict| {
            verdict?;
            intake.poll_send(pipes, self.key, body, waker).map(Ok)
        })
    }

    #[inline]
    pub(in crate::rpc) fn reply_now(self, answer: impl IntoMessage) -> Result<(), ReplyError> {
        let answer = self.server.0.pool.message_of(answer);
        self.reply_with(answer)
    }

    fn reply_with(mut self, answer: Message) -> Result<(), ReplyError> {
        let (core, body) = (&self.server.0, Body::Message(&answer));
        // A plain client's envelope is checked as it is queued.
        let size = body.size().behind(if self.key.is_plain() { Size::default() } else { ENVELOPE });
        let outcome = core.send_by(size, |intake: &mut Intake, pipes, verdict| {
            verdict.and_then(|()| intake.reply(pipes, self.key, self.peer, &self.hops, body))
        });
        match outcome {
            Ok(is_there) => {
                self.is_finished = true;
                is_there.then_some(()).ok_or(ReplyError::ClientLeft)
            }
            Err(refusal) => {
                let error = self.explain(refusal, answer);
                Err(self.give_up(error))
            }
        }
    }

    pub(in crate::rpc) fn fail_now(mut self, failure: &Failure) -> Result<(), ReplyError> {
        let error =
            if self.key.is_plain() { ReplyError::PlainClient } else { ReplyError::ClientLeft };
        self.fail_with(failure, true).then_some(()).ok_or(error)
    }

    pub(in crate::rpc) fn end_now(mut self) -> Result<(), ReplyError> {
        if !self.is_stream() {
            return Err(self.give_up(ReplyError::NotAStream));
        }
        self.is_finished = true;
        let is_there = self.server.0.with_pattern(|it: &mut Intake, pipes| it.end(pipes, self.key));
        is_there.then_some(()).ok_or(ReplyError::ClientLeft)
    }

    /// Tells the caller why it gets no answer.
    #[cold]
    fn give_up(&mut self, error: ReplyError) -> ReplyError {
        self.fail_with(&Failure::unsendable(&error), false);
        error
    }

    fn fail_with(&mut self, failure: &Failure, is_chosen: bool) -> bool {
        self.is_finished = true;
        self.server
            .0
            .with_pattern(|it: &mut Intake, pipes| it.fail(pipes, self.key, failure, is_chosen))
    }

    fn explain(&self, refusal: Refusal, answer: Message) -> ReplyError {
        ReplyError::Send(Box::new(self.server.0.explain(refusal, answer)))
    }

    #[cfg(any(feature = "tower", feature = "serde"))]
    pub(super) fn take_message(&mut self) -> Message {
        std::mem::take(&mut self.message)
    }
}

impl Deref for Request {
    type Target = Message;

    #[inline]
    fn deref(&self) -> &Message {
        &self.message
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if !self.is_finished {
            let how = if thread::panicking() {
                "its handler panicked"
            } else {
                "its handler gave no answer"
            };
            self.fail_with(&Failure::dropped(how), false);
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("peer", &self.peer).field("frames", &self.message).finish()
    }
}
