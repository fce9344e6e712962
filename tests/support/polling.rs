//! Operations that have to wait, held where a test can look at them.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use tokio::task::{JoinHandle, yield_now};
use zestmq::kind::Sends;
use zestmq::{SendError, Socket};

use crate::until;

/// Polls `future` as far as it goes without waiting.
pub async fn poll_now<F: Future>(mut future: Pin<&mut F>) -> Poll<F::Output> {
    // The first two polls may be spent on letting other tasks run.
    poll_fn(|cx| {
        let ready = (0..3).map(|_| future.as_mut().poll(cx)).find(Poll::is_ready);
        Poll::Ready(ready.unwrap_or(Poll::Pending))
    })
    .await
}

/// Starts `future` and cancels it. Returns whether it had to wait.
pub async fn would_wait(future: impl Future) -> bool {
    poll_now(pin!(future)).await.is_pending()
}

/// Returns once `future` is waiting on a task of its own, which only its own waker can resume.
pub async fn parked<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let (started, has_started) = tokio::sync::oneshot::channel();
    let task = tokio::spawn(async move {
        let mut future = pin!(future);
        assert!(poll_now(future.as_mut()).await.is_pending(), "it did not wait");
        started.send(()).unwrap();
        future.await
    });
    has_started.await.unwrap();
    task
}

/// A send that is waiting for room.
pub async fn parked_send<K: Sends>(
    socket: &Socket<K>,
    message: impl zestmq::IntoMessage,
) -> JoinHandle<Result<K::Sent, SendError>> {
    let (socket, message) = (socket.clone(), message.into());
    parked(async move { socket.send(message).await }).await
}

/// Lets the runtime do its I/O and run other tasks, `turns` times.
pub async fn yield_times(turns: usize) {
    for _ in 0..turns {
        yield_now().await;
    }
}

#[derive(Debug, Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// An operation that is polled only when the test says so.
#[derive(Debug)]
pub struct Parked<F> {
    future: Pin<Box<F>>,
    wakes: Arc<Wakes>,
}

impl<F: Future> Parked<F> {
    /// Polls `future` until it really waits.
    pub async fn new(future: F) -> Self {
        let mut parked = Self { future: Box::pin(future), wakes: Arc::default() };
        // A wake-up that comes within a turn was only a yield.
        loop {
            parked.wakes.0.store(0, SeqCst);
            assert!(parked.poll().is_pending());
            yield_now().await;
            if !parked.is_woken() {
                return parked;
            }
        }
    }

    fn poll(&mut self) -> Poll<F::Output> {
        self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.wakes.clone())))
    }

    /// Whether its waker has fired since.
    pub fn is_woken(&self) -> bool {
        self.wakes.0.load(SeqCst) > 0
    }

    /// Waits for its waker, and then runs it to its end.
    pub async fn finish(self) -> F::Output {
        until(|| self.is_woken()).await;
        self.future.await
    }
}
