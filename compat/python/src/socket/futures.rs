//! The calls of an async socket that need not wait. `_futures.py` has those that do.

use std::cell::Cell;
use std::ffi::c_int;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit, intern};
use zestmq_libzmq::unsigned::ZMQ_DONTWAIT;

use super::Socket;
use crate::calls::{call, call_method, set_attribute};
use crate::failure::{Failure, Result};
use crate::pyzmq;

thread_local!(static THREAD: ThreadId = thread::current().id());

#[derive(Clone, Copy)]
pub enum Direction {
    Send,
    Receive { may_wait: bool },
}

/// Stays awake for a message, unless receives that did so have kept the loop from its other work for long.
fn spin(socket: &Socket) -> bool {
    const TIME_SLICE: Duration = Duration::from_micros(500);
    thread_local!(static SLICE_START: Cell<Option<Instant>> = const { Cell::new(None) });
    let start = SLICE_START.take().unwrap_or_else(Instant::now);
    let has_message = start.elapsed() < TIME_SLICE && socket.shared().is_ok_and(|it| it.spin());
    SLICE_START.set(has_message.then_some(start));
    has_message
}

/// What every call needs of an async socket and its loop. Looking these up would take longer than
/// the rest of the call, since Python 3.11 makes a system call to find the loop.
#[pyclass(frozen, module = "zestmq._native")]
struct LoopBinding {
    /// Those who wait, by direction.
    lines: [Py<PyAny>; 2],
    /// One that wraps a subclass's socket must go through that socket's methods.
    wraps_subclass: bool,
    future_class: Py<PyAny>,
    future_arguments: Py<PyDict>,
    is_loop_running: Py<PyAny>,
    thread: ThreadId,
}

#[pymethods]
impl LoopBinding {
    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        let others = [&self.future_class, self.future_arguments.as_any(), &self.is_loop_running];
        self.lines.iter().chain(others).try_for_each(|object| visit.call(object))
    }
}

impl LoopBinding {
    #[inline]
    fn of<'py>(socket: &Bound<'py, Socket>) -> PyResult<Bound<'py, Self>> {
        let (py, name) = (socket.py(), intern!(socket.py(), "_loop_binding"));
        if let Ok(last) = socket.getattr(name)?.cast_into_exact::<Self>()
            && last.get().thread == THREAD.with(|id| *id)
            && call(last.get().is_loop_running.bind(py), (), None)?.is_truthy()?
        {
            return Ok(last);
        }
        let binding = Bound::new(py, Self::new(socket)?)?;
        set_attribute(socket, name, &binding).map(|()| binding)
    }

    #[cold]
    fn new(socket: &Bound<'_, Socket>) -> PyResult<Self> {
        let py = socket.py();
        let attribute = |name| socket.getattr(name).map(Bound::unbind);
        let event_loop = call_method(&*py.import("asyncio")?, "get_event_loop", (), None)?;
        Ok(Self {
            lines: [attribute("_send_futures")?, attribute("_recv_futures")?],
            wraps_subclass: !socket
                .getattr("_shadow_sock")?
                .get_type()
                .is(pyzmq::socket_class(py)?),
            future_class: attribute("_Future")?,
            future_arguments: [("loop", &event_loop)].into_py_dict(py)?.unbind(),
            is_loop_running: event_loop.getattr("is_running")?.unbind(),
            thread: thread::current().id(),
        })
    }
}

impl Direction {
    pub fn receive(flags: c_int) -> Self {
        Self::Receive { may_wait: flags & ZMQ_DONTWAIT as c_int == 0 }
    }
}

/// A finished future, or `None` if the call must take its place in line.
#[inline]
pub fn finish_now<'py>(
    socket: &Bound<'py, Socket>,
    direction: Direction,
    attempt: impl Fn() -> Result<Bound<'py, PyAny>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = socket.py();
    // First, so that a missing event loop cannot cost a message.
    let binding = LoopBinding::of(socket)?;
    let LoopBinding { lines, wraps_subclass, future_class, future_arguments, .. } = binding.get();
    let [own_line, other_line] = match direction {
        Direction::Send => [&lines[0], &lines[1]],
        Direction::Receive { .. } => [&lines[1], &lines[0]],
    };
    if *wraps_subclass || own_line.is_truthy(py)? {
        return Ok(None);
    }
    let mut outcome = attempt();
    if let (Err(Failure::Errno(libc::EAGAIN)), Direction::Receive { may_wait: true }) =
        (&outcome, direction)
        && spin(socket.get())
    {
        outcome = attempt();
    }
    let (setter, outcome) = match (outcome, direction) {
        (Ok(result), _) => (intern!(py, "set_result"), result),
        // A receive also waits when it is out of turn.
        (Err(Failure::Errno(_)), Direction::Receive { .. }) => return Ok(None),
        (Err(Failure::Errno(libc::EAGAIN)), Direction::Send) => return Ok(None),
        (Err(failure), _) => {
            (intern!(py, "set_exception"), PyErr::from(failure).into_bound_py_any(py)?)
        }
    };
    let future = call(future_class.bind(py), (), Some(future_arguments.bind(py)))?;
    future.call_method1(setter, (outcome,))?;
    // The attempt may have cleared the descriptor, or passed the turn of a REQ or a REP.
    if other_line.is_truthy(py)? {
        call_method(socket, intern!(py, "_schedule_remaining_events"), (), None)?;
    }
    Ok(Some(future))
}
