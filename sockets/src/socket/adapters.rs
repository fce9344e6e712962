//! Sockets as `Stream` and `Sink`.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use futures_lite::FutureExt;
use futures_sink::Sink;
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use super::Socket;
use crate::engine::{Core, Waiter};
use crate::kind::{Ability, Receives, Sends};
use crate::pipes::{Body, Pipe, Refusal, WakeReason};
use crate::runtime::process::spawn;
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
    /// How many messages the sink has been given since it was last flushed.
    fed: usize,
    /// Waits for the kernel, where there is a timer.
    flushing: Option<JoinHandle<bool>>,
    /// That wait is the second of this flush. The first may have been left by a cancelled one.
    is_second_wait: bool,
}

impl Default for Adapters {
    fn default() -> Self {
        let (receiving, sending) = (Waiter::for_stream(), Waiter::default());
        Self {
            receiving,
            sending,
            unsent: None,
            in_line: None,
            fed: 0,
            flushing: None,
            is_second_wait: false,
        }
    }
}

impl Adapters {
    pub fn cancel(&mut self, core: &Core) {
        core.cancel(&mut self.receiving);
        core.cancel(&mut self.sending);
        self.forget_inherited_tasks(core);
        self.in_line.take().inspect(JoinHandle::abort);
        self.flushing.take().inspect(JoinHandle::abort);
    }

    fn forget_inherited_tasks(&mut self, core: &Core) {
        if core.is_inherited() {
            mem::forget((self.in_line.take(), self.flushing.take()));
        }
    }

    /// Waits until the `awaited` pipes have handed the kernel what they hold, for at most the linger time.
    fn poll_written(
        &mut self,
        core: &Arc<Core>,
        awaited: fn(&Pipe) -> bool,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let task = match &mut self.flushing {
            Some(task) => task,
            idle => {
                let is_behind =
                    |pipe: &Pipe| awaited(pipe) && pipe.is_behind(pipe.outbox.position());
                let runtime =
                    core.with(|it| it.runtime().filter(|_| it.pipes.iter().any(is_behind)));
                let Some(runtime) = runtime else {
                    self.is_second_wait = false;
                    return Poll::Ready(());
                };
                idle.insert(spawn(&runtime, flush_within_linger(Arc::clone(core), awaited)))
            }
        };
        let is_written = ready!(unconstrained(task).poll(cx)).unwrap_or(false);
        (self.flushing, self.is_second_wait) = (None, is_written && !self.is_second_wait);
        if self.is_second_wait { self.poll_written(core, awaited, cx) } else { Poll::Ready(()) }
    }

    fn poll_queued(&mut self, core: &Arc<Core>, cx: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        self.forget_inherited_tasks(core);
        let Some(message) = &self.unsent else { return Poll::Ready(Ok(())) };
        if let Some(task) = &mut self.in_line {
            let outcome = ready!(unconstrained(task).poll(cx)).unwrap_or(Err(Refusal::NoRuntime));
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
        self.in_line =
            Some(spawn(&runtime, async move { shared.send(Body::Message(&copy)).await }));
        self.poll_queued(core, cx)
    }
}

async fn flush_within_linger(core: Arc<Core>, awaited: fn(&Pipe) -> bool) -> bool {
    let linger = core.options().linger.unwrap_or(Duration::MAX);
    let outcome = timeout(linger, core.flush(awaited)).await;
    if outcome.is_err() {
        tracing::warn!("a sink has waited for the linger time, and its messages are still queued");
    }
    outcome == Ok(Ok(()))
}

impl<K: Sends> Socket<K> {
    fn poll_sink_written(
        mut self: Pin<&mut Self>,
        awaited: fn(&Pipe) -> bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), SendError>> {
        let (outcome, this) = (ready!(self.as_mut().poll_ready(cx)), self.get_mut());
        if outcome.is_ok() {
            ready!(this.adapters.poll_written(&this.core, awaited, cx));
        }
        this.adapters.fed = 0;
        Poll::Ready(outcome)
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

/// Sends as [`Socket::send`] does.
///
/// Flushing or closing the sink waits until what the socket has queued reaches the kernel. After the
/// [linger](crate::Options::linger) time it logs a warning and returns, and the messages stay queued.
/// Closing the sink leaves the socket open for its other handles; [`Socket::close`] closes it, and
/// reports what was not sent. Two flushes wait for less:
///
/// - One after just one message, which is what `SinkExt::send` does, waits only until that is
///   queued, so that a stream of them shares its writes.
/// - On the types that can drop, such as PUB and ROUTER, it waits for no peer that is absent or takes
///   no more.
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

    fn start_send(self: Pin<&mut Self>, mut message: Message) -> Result<(), SendError> {
        self.core.pool.take_in(&mut message);
        let adapters = &mut self.get_mut().adapters;
        match &mut adapters.unsent {
            Some(_) => return Err(SendError::Full(message)),
            unsent => *unsent = Some(message),
        }
        adapters.fed = match adapters.flushing.take().inspect(JoinHandle::abort) {
            // The flush that was under way is given up, so this message is the first since.
            Some(_) => 1,
            None => adapters.fed.saturating_add(1),
        };
        adapters.is_second_wait = false;
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        if self.adapters.fed != 1 {
            let waits = [Ability::Deals, Ability::Answers, Ability::Unframed];
            let is_lossy = !waits.into_iter().any(|it| self.core.kind.has(it));
            return self.poll_sink_written(if is_lossy { Pipe::is_flowing } else { |_| true }, cx);
        }
        let outcome = ready!(self.as_mut().poll_ready(cx));
        self.adapters.fed = 0;
        Poll::Ready(outcome)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        self.poll_sink_written(|_| true, cx)
    }
}

#[cfg(feature = "tower")]
impl<K> Socket<K> {
    /// Waits in the line of receivers until the pattern has something for one, or the socket stops.
    pub(crate) fn poll_for<T>(
        &mut self,
        waker: &std::task::Waker,
        condition: impl FnOnce(&mut crate::engine::State, bool) -> Result<T, crate::pipes::Awaited>,
    ) -> Poll<T> {
        let has_waited = self.adapters.receiving.is_in_line();
        self.core
            .poll_for(&mut self.adapters.receiving, waker, |state| condition(state, has_waited))
    }
}
