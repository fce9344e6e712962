//! The calls of an async socket that need not wait. `_futures.py` has those that do.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::Socket;
use crate::failure::{Failure, Result};
use crate::pyzmq;

#[derive(Clone, Copy)]
pub enum Direction {
    Send,
    Receive,
}

/// A finished future, or `None` if the call must take its place in line.
#[inline]
pub fn finish_now<'py>(
    socket: &Bound<'py, Socket>,
    direction: Direction,
    attempt: impl FnOnce() -> Result<Bound<'py, PyAny>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = socket.py();
    let (sends, receives) = (intern!(py, "_send_futures"), intern!(py, "_recv_futures"));
    let (own_line, other_line) = match direction {
        Direction::Send => (sends, receives),
        Direction::Receive => (receives, sends),
    };
    let has_waiters = |line: &Bound<'_, PyString>| socket.getattr(line)?.is_truthy();
    // One that wraps a subclass's socket must go through that socket's methods.
    let wrapped = socket.getattr(intern!(py, "_shadow_sock"))?;
    if has_waiters(own_line)? || !wrapped.get_type().is(pyzmq::socket_class(py)?) {
        return Ok(None);
    }
    // First, so that a missing event loop cannot cost a message.
    let future = socket.getattr(intern!(py, "_Future"))?.call0()?;
    match (attempt(), direction) {
        (Ok(result), _) => future.call_method1(intern!(py, "set_result"), (result,))?,
        // A receive also waits when it is out of turn.
        (Err(Failure::Errno(_)), Direction::Receive) => return Ok(None),
        (Err(Failure::Errno(libc::EAGAIN)), Direction::Send) => return Ok(None),
        (Err(failure), _) => future.call_method1("set_exception", (PyErr::from(failure),))?,
    };
    // The attempt may have cleared the descriptor, or passed the turn of a REQ or a REP.
    if has_waiters(other_line)? {
        socket.call_method0(intern!(py, "_schedule_remaining_events"))?;
    }
    Ok(Some(future))
}
