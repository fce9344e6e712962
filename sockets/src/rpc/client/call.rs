//! A call as its caller holds it.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, mem};

use super::dispatcher::{Dispatcher, Terms};
use super::error::{CallError, CallErrorKind};
use super::servers::{CallId, Tag};
use crate::engine::Waiter;
use crate::pipes::{Body, Size};
use crate::socket::Closer;
use crate::{Message, SendError};

/// A [call](super::Client::call) that begins when it is first polled. It keeps its client open.
#[derive(Debug)]
#[must_use = "a call does nothing unless it is awaited"]
pub struct Call(PendingCall);

/// A [call](super::Client::call) that is under way, polled or not. Dropping it cancels the call.
#[must_use = "dropping a call cancels it"]
pub struct PendingCall {
    client: Arc<Closer>,
    progress: Progress,
    /// It never has a place in line, since the dispatcher keeps the call's waker.
    waiter: Waiter,
}

enum Progress {
    New { request: Message, timeout: Option<Duration>, attempts: Option<u32> },
    Started(CallId),
    Rejected(CallError),
    Over,
}

impl Call {
    pub(super) fn new(client: &Arc<Closer>, request: Message) -> Self {
        let progress = Progress::New { request, timeout: None, attempts: None };
        Self(PendingCall { client: Arc::clone(client), progress, waiter: Waiter::default() })
    }

    /// Limits the whole call, with its waiting and all its attempts, from when it begins. The error
    /// says where it had got to, which a timeout around the future cannot. Default: no limit.
    ///
    /// It has no effect on a call that has been polled.
    pub fn timeout(mut self, limit: Duration) -> Self {
        if let Progress::New { timeout, .. } = &mut self.0.progress {
            *timeout = Some(limit);
        }
        self
    }

    /// Replaces the client's number of [attempts](super::Client::set_attempts), for this call.
    ///
    /// It has no effect on a call that has been polled.
    pub fn attempts(mut self, most: u32) -> Self {
        if let Progress::New { attempts, .. } = &mut self.0.progress {
            *attempts = Some(most);
        }
        self
    }

    /// Begins the call, and waits only while it is [held back](super::Client::set_max_waiting).
    /// That keeps a producer from running ahead of the workers.
    ///
    /// ```
    /// # async fn farm(client: zestmq::rpc::Client, jobs: Vec<String>) {
    /// for job in jobs {
    ///     let pending = client.call(job).queued().await;
    ///     tokio::spawn(async move { println!("{:?}", pending.await) });
    /// }
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancelling cancels the call.
    pub async fn queued(self) -> PendingCall {
        let mut pending = self.start();
        if let PendingCall { client, progress: Progress::Started(id), waiter } = &mut pending {
            poll_fn(|cx| {
                let is_queued = |it: &mut Dispatcher| it.poll_queued(*id, cx.waker());
                client.0.poll_pattern(waiter, cx.waker(), is_queued)
            })
            .await;
        }
        pending
    }

    pub(super) fn start(mut self) -> PendingCall {
        self.0.start(None);
        self.0
    }
}

impl PendingCall {
    /// Returns whether this has begun it.
    #[inline]
    fn start(&mut self, waker: Option<&Waker>) -> bool {
        let Progress::New { request, timeout, attempts } = &mut self.progress else { return false };
        let (core, mut request) = (&self.client.0, mem::take(request));
        let terms = Terms { timeout: *timeout, attempts: *attempts };
        let size =
            Body::Message(&request).size().behind(Size { frames: 2, bytes: size_of::<Tag>() });
        let started = core.send_by(size, |dispatcher: &mut Dispatcher, pipes, verdict| {
            verdict.inspect_err(|_| dispatcher.count_rejected())?;
            let id = dispatcher.begin(pipes, mem::take(&mut request), terms, waker);
            Ok((id, pipes.len() == 0))
        });
        self.progress = match started {
            Ok((id, has_no_peer)) => {
                // Its first bind or connect, which starts the task that keeps time, may be yet to come.
                if has_no_peer
                    && terms.timeout.is_some()
                    && core.start_own_task(&core.options().io_runtime).is_err()
                {
                    let error = CallError::unsendable(SendError::NoRuntime(request));
                    core.with_pattern(|it: &mut Dispatcher, pipes| it.fail(pipes, id, error));
                }
                Progress::Started(id)
            }
            Err(refusal) => {
                Progress::Rejected(CallError::unsendable(core.explain(refusal, request)))
            }
        };
        matches!(self.progress, Progress::Started(_))
    }
}

impl Future for Call {
    type Output = Result<Message, CallError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}

impl Future for PendingCall {
    type Output = Result<Message, CallError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.start(Some(cx.waker())) {
            return Poll::Pending;
        }
        let Self { client, progress, waiter } = &mut *self;
        let outcome =
            ready!(client.0.poll_pattern(
                waiter,
                cx.waker(),
                |it: &mut Dispatcher| match progress {
                    Progress::Started(id) => it.poll_outcome(*id, cx.waker()),
                    Progress::Rejected(error) => Poll::Ready(Err(error.clone())),
                    _ => Poll::Ready(Err(CallError::new(CallErrorKind::Closed))),
                }
            ));
        self.progress = Progress::Over;
        Poll::Ready(outcome.map(Message::aligned))
    }
}

impl Drop for PendingCall {
    #[inline]
    fn drop(&mut self) {
        if let Progress::Started(id) = self.progress {
            self.client.0.with_pattern(|it: &mut Dispatcher, pipes| it.cancel(pipes, id));
        }
    }
}

impl fmt::Debug for PendingCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCall").finish_non_exhaustive()
    }
}
