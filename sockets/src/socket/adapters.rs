//! Sockets as `Stream` and `Sink`.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Sink, Stream};
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;

use super::Socket;
use crate::engine::{Core, Waiter};
use crate::kind::{Receives, Sends};
use crate::pipes::{Body, Refusal, WakeReason};
use crate::{Delivery, Message, SendError};

/// What one handle remembers between polls.
pub(super) struct Adapters {
    receiving: Waiter,
    sending: Waiter,
    /// Given to the sink and not yet queued.
    unsent: Option<Message>,
    /// Waits in line with a copy of that message. A sink may be left unpolled at any time, and
    /// would then keep the room that it was given.
    in_line: Option<JoinHandle<Result<Delivery, Refusal>>>,
}

impl Default for Adapters {
    fn default() -> Self {
        let (receiving, sending) = (Waiter::for_stream(), Waiter::default());
        Self { receiving, sending, unsent: None, in_line: None }
    }
}

impl Adapters {
    pub fn cancel(&mut self, core: &Core) {
        core.cancel(&mut self.receiving);
        core.cancel(&mut self.sending);
        self.in_line.take().inspect(JoinHandle::abort);
    }

    fn poll_queued(&mut self, core: &Arc<Core>, cx: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        let Some(message) = &self.unsent else { return Poll::Ready(Ok(())) };
        if let Some(task) = &mut self.in_line {
            let outcome =
                ready!(unconstrained(task).poll_unpin(cx)).unwrap_or(Err(Refusal::NoRuntime));
            self.in_line = None;
            return Poll::Ready(outcome.map(drop));
        }
        let polled = core.poll_send(Body::Message(message), &mut self.sending, cx.waker());
        if polled.is_ready() || !self.sending.is_in_line() {
            return polled.map_ok(drop);
        }
        let runtime = core.with(|state| {
            state.cancel(&mut self.sending);
            let runtime = state.runtime();
            if runtime.is_none() {
                state.watch(&mut self.sending, WakeReason::Writable, cx.waker());
            }
            runtime
        });
        let Some(runtime) = runtime else { return Poll::Pending };
        let (shared, copy) = (Arc::clone(core), message.clone());
        self.in_line = Some(runtime.spawn(async move { shared.send(Body::Message(&copy)).await }));
        self.poll_queued(core, cx)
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
///
/// A message that has begun to wait for room goes on waiting until this handle is dropped, even if
/// the sink is not polled again.
impl<K: Sends> Sink<Message> for Socket<K> {
    type Error = SendError;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        let this = self.get_mut();
        let outcome = ready!(this.adapters.poll_queued(&this.core, cx));
        let message = this.adapters.unsent.take().unwrap_or_default();
        Poll::Ready(outcome.map_err(|refusal| this.core.explain(refusal, message)))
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
