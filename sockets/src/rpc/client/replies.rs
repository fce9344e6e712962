//! A call with many replies, as its caller holds it.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};

use super::call::{Call, CallTracker, PendingCall};
use super::dispatcher::Ending;
use super::error::CallError;
use super::inflow::Batch;
use crate::blocking::block_reading;
use crate::{Message, PeerId};

/// The replies of a [stream](super::Call::stream), from one server and in order. Dropping it cancels the call.
///
/// If the call fails, the error follows the replies that came, and is the last item. So a stream that ends with
/// no error is complete.
#[must_use = "dropping a stream cancels it"]
pub struct Replies {
    call: PendingCall,
    /// Fetched together, so that most replies need no lock.
    batch: Batch,
    has_ended: bool,
}

impl Call {
    /// Begins the call at once, and lets the server [send](crate::rpc::Request::send) many replies. A plain server's
    /// one reply is a whole stream.
    ///
    /// Timeouts cover the stream up to its end. Once a reply has come, the call is never repeated. On a call that
    /// has been polled, this gives its one reply.
    ///
    /// ```
    /// # async fn chat(client: zestmq::rpc::Client) -> Result<(), zestmq::rpc::CallError> {
    /// let mut tokens = client.call("Tell me a story").stream();
    /// while let Some(token) = tokens.next().await {
    ///     print!("{}", token?);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn stream(self) -> Replies {
        Replies { call: self.start_stream(), batch: Batch::default(), has_ended: false }
    }
}

impl Replies {
    /// Waits for the next reply. Returns `None` after the last, or after an error.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it has taken nothing, and the call goes on.
    #[inline]
    pub async fn next(&mut self) -> Option<Result<Message, CallError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// Blocks for the next reply. Returns `None` if `limit` passes first.
    pub(in crate::rpc) fn wait(&mut self, limit: Duration) -> Option<Option<Ending>> {
        block_reading([&Arc::clone(self.call.core())], limit, self.next())
    }

    /// Waits while the call is [held back](super::Client::set_max_waiting), as
    /// [`Call::queued`](super::Call::queued) does.
    ///
    /// # Cancel safety
    ///
    /// Cancelling cancels the call.
    pub async fn queued(mut self) -> Self {
        self.call.until_queued().await;
        self
    }

    /// The [server that has the call](PendingCall::server) now.
    pub fn server(&self) -> Option<PeerId> {
        self.call.server()
    }

    /// [Follows the call](PendingCall::tracker) beyond its timeout or cancellation.
    pub fn tracker(&self) -> CallTracker {
        self.call.tracker()
    }
}

impl Stream for Replies {
    type Item = Result<Message, CallError>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { call, batch, has_ended } = &mut *self;
        if *has_ended {
            return Poll::Ready(None);
        } else if !batch.is_empty() {
            ready!(call.poll_turn(cx.waker()));
        } else if let Some(outcome) = ready!(call.poll_batch(batch, cx.waker())) {
            *has_ended = true;
            // A last reply with no frames stands for none.
            return Poll::Ready(
                Some(outcome).filter(|it| !it.as_ref().is_ok_and(Message::is_empty)),
            );
        }
        Poll::Ready(batch.pop().map(|reply| Ok(reply.aligned())))
    }
}

impl FusedStream for Replies {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl fmt::Debug for Replies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replies").finish_non_exhaustive()
    }
}
