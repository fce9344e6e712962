//! Frames that are sent from a Python object's own memory, and how the object gets it back.
//!
//! The engine finishes with a frame on any thread and under locks, where taking the GIL could
//! deadlock. So the loan joins a queue, which a thread of our own empties.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::{io, mem};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use zestmq_libzmq::hosted::{self, PerProcess};

use crate::buffer::Buffer;
use crate::calls::{call, call_method};
use crate::failure::Result;
use crate::frame::Frame;
use crate::pyzmq;

static RETURNS: OnceLock<PerProcess<Returns>> = OnceLock::new();
/// Spares each receive a look at the queue. It changes under the queue's lock, and stays set until
/// the buffers that were taken out have been released.
static HAS_RETURNS: AtomicBool = AtomicBool::new(false);
thread_local!(static WILL_RETURN: Cell<bool> = const { Cell::new(false) });

#[derive(Default)]
struct Returns {
    queue: Mutex<Vec<(Buffer, Option<Py<PyAny>>)>>,
    thread: OnceLock<Thread>,
    /// Held while the thread is started, so that two lenders do not start one each.
    starting: Mutex<()>,
    /// Held while the thread is in the interpreter, so that the interpreter cannot end under it.
    is_stopped: Mutex<bool>,
}

fn returns() -> &'static Returns {
    RETURNS.get_or_init(PerProcess::default).get()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The buffer, and the event behind its tracker.
struct Loan(Option<(Buffer, Option<Py<PyAny>>)>);

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |(buffer, _)| buffer.as_ref())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let returns = returns();
        let mut queue = lock(&returns.queue);
        queue.extend(self.0.take());
        HAS_RETURNS.store(true, Ordering::Release);
        drop(queue);
        if !WILL_RETURN.get() {
            returns.thread.get().map(Thread::unpark);
        }
    }
}

/// Drops a frame that has been sent. If it was copied or written at once, that ends its loan, and
/// the thread need not wake.
pub fn drop_sent(py: Python<'_>, frame: hosted::Frame) {
    WILL_RETURN.set(true);
    drop(frame);
    WILL_RETURN.set(false);
    return_loans(py);
}

/// A frame of the buffer's memory. With `track`, also a tracker that finishes when the loan ends.
///
/// At a limit on threads nobody could end the loan, so the frame is a copy.
pub fn lend(
    py: Python<'_>,
    buffer: Buffer,
    track: bool,
) -> Result<(hosted::Frame, Option<Py<PyAny>>)> {
    if start_thread().is_err() {
        let tracker = track.then(|| pyzmq::finished_tracker(py)).transpose()?;
        return Ok((hosted::Frame::copy_of(buffer.as_ref())?, tracker.cloned().map(Bound::unbind)));
    }
    let tracking = track.then(|| call(pyzmq::new_tracker(py)?, (), None)?.extract());
    let (tracker, event) = tracking.transpose()?.unzip();
    Ok((hosted::Frame::lent(Loan(Some((buffer, event)))), tracker))
}

fn start_thread() -> io::Result<()> {
    let returns = returns();
    let _starting = lock(&returns.starting);
    if returns.thread.get().is_none() {
        let run = || {
            while !*lock(&returns.is_stopped) {
                thread::park();
                let is_stopped = lock(&returns.is_stopped);
                if !*is_stopped && HAS_RETURNS.load(Ordering::Acquire) {
                    Python::try_attach(return_loans);
                }
            }
        };
        let builder = thread::Builder::new().name("zestmq/loans".into());
        let started = hosted::without_signals(|| builder.spawn(run))?;
        returns.thread.get_or_init(|| started.thread().clone());
    }
    Ok(())
}

/// Receives call this too: a program that has had the reply to a `bytearray` may resize it at once.
#[inline]
pub fn return_loans(py: Python<'_>) {
    if HAS_RETURNS.load(Ordering::Acquire) {
        for event in release_buffers(py).into_iter().flatten() {
            if let Err(error) = call_method(event.bind(py), intern!(py, "set"), (), None) {
                error.write_unraisable(py, None);
            }
        }
    }
}

/// Empties the queue, and returns the events of its loans.
///
/// Without a GIL, the critical section makes a receive wait for a release that another thread has
/// begun. A mutex could deadlock, since a release may run any `__del__`.
fn release_buffers(py: Python<'_>) -> Vec<Option<Py<PyAny>>> {
    let queue = &returns().queue;
    with_critical_section(&py.get_type::<Frame>(), || {
        let loans = mem::take(&mut *lock(queue));
        let (buffers, events): (Vec<_>, Vec<_>) = loans.into_iter().unzip();
        drop(buffers);
        let queue = lock(queue);
        HAS_RETURNS.store(!queue.is_empty(), Ordering::Release);
        events
    })
}

/// Keeps the thread out of an interpreter that is about to end.
#[pyfunction]
pub fn stop_returning_loans(py: Python<'_>) {
    let returns = returns();
    py.detach(|| *lock(&returns.is_stopped) = true);
}
