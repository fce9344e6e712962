//! The backend's plain functions.

use std::ffi::{CStr, CString, c_int, c_long, c_short};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyInt;
use zestmq_libzmq as c;
use zestmq_libzmq::hosted::{self, Polled};

use crate::calls::{call, yield_gil};
use crate::failure::Result;
use crate::interpreter::Interpreter;
use crate::number::whole;
use crate::socket::Socket;

/// Waits for some (socket or file, events) pairs, and returns those that are ready.
///
/// A socket that is already closed is never ready. Waiting for ever on only such sockets is an error.
#[pyfunction]
#[pyo3(signature = (sockets, timeout=-1), text_signature = "(sockets, timeout=-1)")]
pub fn zmq_poll<'py>(
    py: Python<'py>,
    mut sockets: Vec<[Bound<'py, PyAny>; 2]>,
    #[pyo3(from_py_with = whole)] timeout: c_long,
) -> Result<Vec<(Bound<'py, PyAny>, c_short)>> {
    if sockets.is_empty() {
        return Ok(Vec::new());
    }
    sockets.retain(|[it, _]| !it.cast::<Socket>().is_ok_and(|socket| socket.get().is_closed()));
    if sockets.is_empty() && timeout < 0 {
        return Err(libc::ENOTSOCK.into());
    }
    let items = sockets.iter().map(|[it, events]| Ok((polled(it)?, whole(events)?)));
    let items = items.collect::<Result<Vec<_>>>()?;
    let happened = poll(py, &items, timeout)?;
    let ready = sockets.iter().zip(&items).zip(happened).filter(|&(_, events)| events != 0);
    Ok(ready
        .map(|(([object, _], (polled, _)), events)| match *polled {
            Polled::Socket(_) => (object.clone(), events),
            Polled::Descriptor(fd) => (PyInt::new(py, fd).into_any(), events),
        })
        .collect())
}

pub fn poll(
    py: Python<'_>,
    items: &[(Polled<'_>, c_short)],
    timeout: c_long,
) -> Result<Vec<c_short>> {
    let happened = Interpreter::host(|host| hosted::poll(host, items, timeout))?;
    if timeout == 0 && happened.iter().all(|&events| events == 0) {
        yield_gil(py);
    }
    Ok(happened)
}

fn polled<'a>(object: &'a Bound<'_, PyAny>) -> Result<Polled<'a>> {
    if let Ok(socket) = object.cast::<Socket>() {
        return Ok(Polled::Socket(socket.get().shared()?));
    }
    if object.is_instance_of::<PyInt>() {
        return Ok(Polled::Descriptor(object.extract()?));
    }
    let Some(fileno) = object.getattr_opt(intern!(object.py(), "fileno"))? else {
        let text = format!("Cannot poll {object:?}: it is no socket or int, and has no fileno()");
        return Err(PyTypeError::new_err(text).into());
    };
    let descriptor = call(&fileno, (), None).and_then(|number| number.extract()).map_err(|cause| {
        PyValueError::new_err(format!("Cannot poll {object:?}: its fileno() failed: {cause}"))
    });
    Ok(Polled::Descriptor(descriptor?))
}

/// Whether a transport or mechanism is present. "zestmq" is.
#[pyfunction]
pub fn has(capability: CString) -> bool {
    // SAFETY: the text is terminated.
    unsafe { c::zmq_has(capability.as_ptr()) != 0 }
}

/// Describes an error code.
#[pyfunction]
pub fn strerror(#[pyo3(from_py_with = whole)] errno: c_int) -> String {
    // SAFETY: it returns terminated text for any number.
    unsafe { CStr::from_ptr(c::zmq_strerror(errno)) }.to_string_lossy().into_owned()
}

/// The calling thread's errno.
#[pyfunction]
pub fn zmq_errno() -> c_int {
    c::zmq_errno()
}

/// The release of libzmq whose behaviour this is.
#[pyfunction]
pub fn zmq_version_info() -> (c_int, c_int, c_int) {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: each pointer is to an int.
    unsafe { c::zmq_version(&raw mut major, &raw mut minor, &raw mut patch) };
    (major, minor, patch)
}
