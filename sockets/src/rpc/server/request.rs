//! A request in the application's hand.

use std::fmt;
use std::io::ErrorKind;
use std::ops::Deref;
use std::sync::Arc;

use thiserror::Error;

use super::intake::Intake;
use crate::error::into_io_errors;
use crate::pipes::Body;
use crate::routing::hops_of;
use crate::socket::Closer;
use crate::{IntoMessage, Message, PeerId, SendError};

/// A request that awaits its [reply](Self::reply). It derefs to its [`Message`], which has the frames
/// after the envelope and the sender's [user id](Message::user_id). It keeps its server open.
///
/// Dropping it frees its place and is [counted](super::RequestStats::unanswered), but the client is
/// not told, and waits for as long as its timeouts allow.
#[must_use = "a request that is dropped is never answered"]
pub struct Request {
    server: Arc<Closer>,
    message: Message,
    hops: Message,
    is_settled: bool,
}

/// Why a reply was not queued. Its request stays unanswered.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyError {
    /// The connection that brought the request has ended.
    #[error("the client has left")]
    ClientLeft,
    /// The reply is empty or, with its envelope, over one of the server's own limits, or the server
    /// has closed.
    #[error(transparent)]
    Send(Box<SendError>),
}

into_io_errors! {
    ReplyError: |error| match error {
        ReplyError::ClientLeft => ErrorKind::ConnectionReset,
        ReplyError::Send(error) => error.io_kind(),
    };
}

impl Request {
    #[inline]
    pub(super) fn new(server: &Arc<Closer>, mut message: Message) -> Self {
        let hops = hops_of(&message);
        message.remove_front(hops.len() + 1);
        Self { server: Arc::clone(server), message, hops, is_settled: false }
    }

    /// The client that sent it. [`Server::peer`](super::Server::peer) says more about it.
    pub fn peer(&self) -> PeerId {
        self.message.peer().expect("a received message has a peer")
    }

    /// Queues the reply. It never waits, and is never dropped for want of room: a client that reads
    /// slowly has its further requests put off instead.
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

    #[inline]
    pub(in crate::rpc) fn reply_now(self, answer: impl IntoMessage) -> Result<(), ReplyError> {
        let answer = self.server.0.pool.message_of(answer);
        self.reply_with(answer)
    }

    fn reply_with(mut self, answer: Message) -> Result<(), ReplyError> {
        let (core, body) = (&self.server.0, Body::Message(&answer));
        self.is_settled = true;
        let delivery = core.send_by(body.size(), |intake: &mut Intake, pipes, verdict| {
            let delivery = verdict.and_then(|()| {
                pipes.send(intake.route(pipes, &self.message, &self.hops), body, false)
            });
            intake.settle(pipes, &self.message, delivery.is_ok_and(|it| it.taken() > 0));
            delivery
        });
        match delivery {
            Ok(delivery) if delivery.taken() > 0 => Ok(()),
            Ok(_) => Err(ReplyError::ClientLeft),
            Err(refusal) => Err(ReplyError::Send(Box::new(core.explain(refusal, answer)))),
        }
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
        if !self.is_settled {
            let core = &self.server.0;
            core.with_pattern(|intake: &mut Intake, pipes| {
                intake.settle(pipes, &self.message, false)
            });
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("peer", &self.peer())
            .field("frames", &self.message)
            .finish()
    }
}
