//! Sockets as `Stream` and `Sink`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::{Sink, Stream};

use super::Socket;
use crate::engine::{Core, Waiter};
use crate::kind::{Receives, Sends};
use crate::pipes::Body;
use crate::{Message, SendError};

/// What one handle remembers between polls.
pub(super) struct Adapters {
    receiving: Waiter,
    sending: Waiter,
    /// Given to the sink and not yet queued.
    unsent: Option<Message>,
}

impl Default for Adapters {
    fn default() -> Self {
        Self { receiving: Waiter::for_stream(), sending: Waiter::default(), unsent: None }
    }
}

impl Adapters {
    pub fn cancel(&mut self, core: &Core) {
        core.cancel(&mut self.receiving);
        core.cancel(&mut self.sending);
    }
}

/// The received messages, until the socket is closed. A REQ or REP yields the next one only after
/// it has sent in its turn.
///
/// A message wakes every handle that waits in this way. To share a socket among many tasks, call
/// [`recv`](Socket::recv), which wakes one.
impl<K: Receives> Stream for Socket<K> {
    type Item = Message;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        let this = self.get_mut();
        this.core.poll_recv(&mut this.adapters.receiving, cx.waker()).map(Result::ok)
    }
}

/// Sends as [`Socket::send`] does. Flushing or closing the sink waits until its last message is
/// queued, and leaves the socket open: call [`Socket::close`] to wait for the peers.
impl<K: Sends> Sink<Message> for Socket<K> {
    type Error = SendError;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        let this = self.get_mut();
        let Adapters { sending, unsent, .. } = &mut this.adapters;
        let Some(message) = unsent else { return Poll::Ready(Ok(())) };
        let outcome = ready!(this.core.poll_send(Body::Message(message), sending, cx.waker()));
        let message = unsent.take().unwrap_or_default();
        Poll::Ready(outcome.map(drop).map_err(|refusal| this.core.explain(refusal, message)))
    }

    fn start_send(self: Pin<&mut Self>, message: Message) -> Result<(), SendError> {
        match &mut self.get_mut().adapters.unsent {
            Some(_) => return Err(SendError::Full(message)),
            unsent => *unsent = Some(message),
        }
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        self.poll_ready(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        self.poll_ready(cx)
    }
}
