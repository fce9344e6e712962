//! A call as its caller holds it.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, mem};

use super::dispatcher::{Dispatcher, Ending, Terms};
use super::error::{CallError, CallErrorKind};
use super::inflow::Batch;
use super::server::CallId;
use crate::blocking::block_on_reading;
use crate::engine::{Core, Waiter};
use crate::pipes::Body;
use crate::rpc::wire::ENVELOPE;
use crate::socket::Closer;
use crate::{Message, PeerId, SendError};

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
    /// It began among so many calls that the link's task reads their replies in batches.
    is_in_crowd: bool,
}

/// Tells which server a call occupies, also once that is [abandoned](super::Client::call). It keeps neither the
/// call nor its client open, and dropping it does nothing.
pub struct CallTracker {
    core: Arc<Core>,
    /// The call's id and number, unless it never began.
    call: Option<(CallId, u64)>,
}

impl CallTracker {
    /// `None` while the call waits for a server, and once it occupies none any more. Never waits.
    pub fn server(&self) -> Option<PeerId> {
        let (id, number) = self.call?;
        self.core.setting(|it: &Dispatcher| it.server_of(id, number))
    }
}

impl fmt::Debug for CallTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallTracker").finish_non_exhaustive()
    }
}

enum Progress {
    New { request: Message, terms: Terms },
    Started(CallId),
    Rejected(CallError),
    Over,
}

impl Call {
    pub(super) fn new(client: &Arc<Closer>, request: Message) -> Self {
        let progress = Progress::New { request, terms: Terms::default() };
        Self(PendingCall {
            client: Arc::clone(client),
            progress,
            waiter: Waiter::default(),
            is_in_crowd: false,
        })
    }

    /// Limits the whole call, with its waiting and all its attempts, from when it begins. The error
    /// says where it had got to, which a timeout around the future cannot, and the server learns the
    /// [time left](crate::rpc::Request::time_left). Default: the [client's](super::Client::set_timeout).
    ///
    /// It has no effect on a call that has been polled.
    pub fn timeout(mut self, limit: Duration) -> Self {
        if let Progress::New { terms, .. } = &mut self.0.progress {
            terms.timeout = Some(limit);
        }
        self
    }

    /// Replaces the client's number of [attempts](super::Client::set_attempts), for this call.
    ///
    /// It has no effect on a call that has been polled.
    pub fn attempts(mut self, most: u32) -> Self {
        if let Progress::New { terms, .. } = &mut self.0.progress {
            terms.attempts = Some(most);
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
        pending.until_queued().await;
        pending
    }

    /// Blocks for its outcome.
    pub(in crate::rpc) fn wait(self) -> Ending {
        block_on_reading([&Arc::clone(self.0.core())], self)
    }

    pub(super) fn start_stream(mut self) -> PendingCall {
        if let Progress::New { terms, .. } = &mut self.0.progress {
            terms.is_stream = true;
        }
        self.start()
    }

    #[cfg(feature = "serde")]
    pub(in crate::rpc) fn request_mut(&mut self) -> Option<&mut Message> {
        if let Progress::New { request, .. } = &mut self.0.progress { Some(request) } else { None }
    }

    pub(super) fn start(mut self) -> PendingCall {
        self.0.start(None);
        self.0
    }
}

impl PendingCall {
    /// The server that has the call now. `None` while it waits for one, and once it is over.
    pub fn server(&self) -> Option<PeerId> {
        let Progress::Started(id) = self.progress else { return None };
        self.client.0.setting(|it: &Dispatcher| Some(it.job_of(id)?.server))
    }

    /// Follows the call beyond its timeout or cancellation. Ask before its outcome is taken.
    pub fn tracker(&self) -> CallTracker {
        let core = Arc::clone(self.core());
        let call = match self.progress {
            Progress::Started(id) => core.setting(|it: &Dispatcher| Some((id, it.number_of(id)?))),
            _ => None,
        };
        CallTracker { core, call }
    }

    pub(super) fn core(&self) -> &Arc<Core> {
        &self.client.0
    }

    pub(super) async fn until_queued(&mut self) {
        let Self { client, progress: Progress::Started(id), waiter, .. } = self else { return };
        poll_fn(|cx| {
            let is_queued = |it: &mut Dispatcher| it.poll_queued(*id, cx.waker());
            client.0.poll_pattern(waiter, cx.waker(), is_queued)
        })
        .await;
    }

    /// Pending if its task must yield first.
    #[inline]
    pub(super) fn poll_turn(&mut self, waker: &Waker) -> Poll<()> {
        if self.client.0.must_yield(&mut self.waiter, Some(waker)) {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    /// Fills an empty `batch` with a stream's replies, or else gives the call's ending.
    pub(super) fn poll_batch(&mut self, batch: &mut Batch, waker: &Waker) -> Poll<Option<Ending>> {
        let Progress::Started(id) = self.progress else {
            return Pin::new(self).poll(&mut Context::from_waker(waker)).map(Some);
        };
        let core = &self.client.0;
        let mut poll = |it: &mut Dispatcher| match it.fetch(id, batch) {
            Some(credit) => Poll::Ready((credit, None)),
            None => it.poll_outcome(id, waker).map(|ending| (None, Some(ending))),
        };
        let poll = |waiter: &mut Waiter| core.poll_pattern(waiter, waker, &mut poll);
        let (credit, ending) = ready!(core.poll_input(&mut self.waiter, waker, poll));
        if let Some(weight) = credit {
            core.with_pattern(|it: &mut Dispatcher, pipes| it.give_credit(pipes, id, weight));
        } else if ending.is_some() {
            self.progress = Progress::Over;
        }
        Poll::Ready(ending.map(|ending| ending.map(Message::aligned)))
    }

    /// Returns whether this has begun it.
    #[inline]
    fn start(&mut self, waker: Option<&Waker>) -> bool {
        let Progress::New { request, terms } = &mut self.progress else { return false };
        let (core, mut request, terms) = (&self.client.0, mem::take(request), *terms);
        let size = Body::Message(&request).size().behind(ENVELOPE);
        let started = core.send_by(size, |dispatcher: &mut Dispatcher, pipes, verdict| {
            verdict.inspect_err(|_| dispatcher.count_rejected())?;
            let id = dispatcher.begin(pipes, mem::take(&mut request), terms, waker);
            self.is_in_crowd = dispatcher.is_crowded();
            Ok((id, pipes.len() == 0 && terms.timeout.or(dispatcher.limits.timeout).is_some()))
        });
        self.progress = match started {
            Ok((id, needs_timer)) => {
                // Its first bind or connect, which starts the task that keeps time, may be yet to come.
                if needs_timer && core.start_own_task(&core.options().io_runtime).is_err() {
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
        let mut is_new = self.start(Some(cx.waker()));
        let Self { client, progress, waiter, is_in_crowd } = &mut *self;
        let poll = |it: &mut Dispatcher| match &*progress {
            Progress::Started(id) => it.poll_outcome(*id, cx.waker()),
            Progress::Rejected(error) => Poll::Ready(Err(error.clone())),
            _ => Poll::Ready(Err(CallError::new(CallErrorKind::Closed))),
        };
        // Beginning the call has stored its waker.
        let mut poll = |waiter: &mut Waiter| match mem::take(&mut is_new) {
            true => Poll::Pending,
            false => client.0.poll_pattern(waiter, cx.waker(), poll),
        };
        let outcome = ready!(match is_in_crowd {
            true => poll(waiter),
            false => client.0.poll_input(waiter, cx.waker(), poll),
        });
        self.progress = Progress::Over;
        Poll::Ready(outcome.map(Message::aligned))
    }
}

impl Drop for PendingCall {
    #[inline]
    fn drop(&mut self) {
        self.client.0.cancel(&mut self.waiter);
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
