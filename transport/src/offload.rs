//! Running slow work, such as a name's lookup or a large cipher box, off the runtime's threads.
//!
//! tokio's blocking pool does not serve: it panics when no thread can be started, and the
//! application's own jobs can keep it busy for any length of time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use tokio::sync::oneshot;

use crate::is_clock_paused;

/// The most threads at once in the process. Further work waits for one of them to end.
const MOST_THREADS: usize = 128;
const RETRY: Duration = Duration::from_millis(2);

/// A count rather than a semaphore, whose lock a `fork` could copy while it is held.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// The right to run one thread.
struct ThreadPermit;

impl ThreadPermit {
    async fn take() -> Self {
        let one_more = |count| (count < MOST_THREADS).then_some(count + 1);
        while THREADS.fetch_update(Relaxed, Relaxed, one_more).is_err() {
            tokio::time::sleep(RETRY).await;
        }
        Self
    }
}

impl Drop for ThreadPermit {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
}

/// Runs `work` on a thread of its own, or on the caller's if the system will start no more or the clock is paused.
///
/// Fails if `work` panics. If this is cancelled, work that has begun goes on to its end.
pub async fn offload<T, F>(work: F) -> io::Result<T>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    // A paused clock would skip to the next timeout while the thread works.
    if is_clock_paused() {
        return Ok(work());
    }
    let permit = ThreadPermit::take().await;
    let ((hand_over, take_over), (finish, finished)) = (mpsc::channel::<F>(), oneshot::channel());
    let worker = move || {
        let _permit = permit;
        let _abandoned = take_over.recv().map(|work| finish.send(work()));
    };
    // A thread that fails to start drops its end of the channel, which gives the work back.
    let _started = thread::Builder::new().name("zestmq-job".into()).spawn(worker);
    match hand_over.send(work) {
        Ok(()) => finished.await.map_err(|_| io::Error::other("a background job panicked")),
        Err(mpsc::SendError(work)) => Ok(work()),
    }
}
