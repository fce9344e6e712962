//! Sending and receiving Python's objects.
//!
//! Each call runs in its socket's critical section, so that no other thread's frame lands inside its
//! message. That section stands in for the GIL on a free-threaded Python: a call gives it up to wait.

use std::ffi::c_int;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple};
use pyo3::{ffi, intern};
use zestmq_libzmq::unsigned::{ZMQ_DONTWAIT, ZMQ_SNDMORE};

use super::Socket;
use crate::buffer::{Buffer, WritableBuffer};
use crate::failure::Result;
use crate::frame::Frame;
use crate::interpreter::Interpreter;
use crate::{lending, pyzmq};

/// A frame from this size may take long enough to copy or write for other threads to use the GIL.
const LARGE: usize = 64 * 1024;

/// The arguments that pyzmq's sends and receives have in common.
#[derive(Clone, Copy)]
pub struct Manner {
    pub flags: c_int,
    pub copy: bool,
    pub track: bool,
}

impl Manner {
    pub fn without_waiting(self) -> Self {
        Self { flags: self.flags | ZMQ_DONTWAIT as c_int, ..self }
    }
}

/// Returns the frame's tracker, or `None`.
#[inline]
pub fn send<'py>(
    socket: &Bound<'py, Socket>,
    data: &Bound<'py, PyAny>,
    manner: Manner,
) -> Result<Bound<'py, PyAny>> {
    with_critical_section(socket, || send_part(socket, data, manner))
}

#[inline]
fn send_part<'py>(
    socket: &Bound<'py, Socket>,
    data: &Bound<'py, PyAny>,
    manner: Manner,
) -> Result<Bound<'py, PyAny>> {
    match data.cast_exact::<PyBytes>() {
        Ok(bytes) if manner.copy => {
            send_copy(socket, bytes.as_bytes(), manner.flags)?;
            Ok(socket.py().None().into_bound(socket.py()))
        }
        _ => send_any(socket, data, manner),
    }
}

fn send_any<'py>(
    socket: &Bound<'py, Socket>,
    data: &Bound<'py, PyAny>,
    Manner { flags, copy, track }: Manner,
) -> Result<Bound<'py, PyAny>> {
    let (py, shared) = (socket.py(), socket.get().shared()?);
    let send_frame = |frame: &zestmq_libzmq::hosted::Frame| {
        let send = || Interpreter::host(|host| shared.send_frame(host, frame, flags));
        if frame.bytes().len() < LARGE { send() } else { py.detach(send) }
    };
    if let Ok(frame) = data.cast::<Frame>() {
        let tracker = frame.getattr(intern!(py, "tracker"))?;
        if track && tracker.is_none() {
            Err(PyValueError::new_err("Not a tracked message: make the Frame with track=True"))?;
        }
        return send_frame(frame.get().content()).map(|()| tracker);
    }
    if data.is_instance_of::<PyString>() {
        Err(PyTypeError::new_err("A str cannot be sent as it is: use send_string"))?;
    }
    let buffer = Buffer::of(data)?;
    let bytes = buffer.as_ref();
    if copy {
        return send_copy(socket, bytes, flags).map(|()| py.None().into_bound(py));
    }
    if (bytes.len() as f64) < socket.getattr(intern!(py, "copy_threshold"))?.extract()? {
        send_copy(socket, bytes, flags)?;
        return Ok(pyzmq::finished_tracker(py)?.clone());
    }
    let (frame, tracker) = lending::lend(py, buffer, track)?;
    let outcome = send_frame(&frame);
    lending::drop_sent(py, frame);
    outcome.map(|()| tracker.unwrap_or_else(|| py.None()).into_bound(py))
}

#[inline]
fn send_copy(socket: &Bound<'_, Socket>, bytes: &[u8], flags: c_int) -> Result<()> {
    let shared = socket.get().shared()?;
    let send = || Interpreter::host(|host| shared.send(host, bytes, flags));
    if bytes.len() < LARGE { send() } else { socket.py().detach(send) }
}

/// The frames of a list or tuple that is not empty and holds only buffers.
pub fn sendable<'py>(parts: &Bound<'py, PyAny>) -> Option<Bound<'py, PyTuple>> {
    // A copy, since another thread could change a list while the first frame waits.
    let parts = match parts.cast_exact::<PyList>() {
        Ok(list) => list.to_tuple(),
        Err(_) => parts.cast_exact::<PyTuple>().ok()?.clone(),
    };
    let is_buffer = |part: Borrowed<'_, '_, PyAny>| {
        // SAFETY: the object is alive.
        let may_be = || unsafe { ffi::PyObject_CheckBuffer(part.as_ptr()) } != 0;
        part.is_exact_instance_of::<PyBytes>() || (may_be() && Buffer::of(&part).is_ok())
    };
    (!parts.is_empty() && parts.iter_borrowed().all(is_buffer)).then_some(parts)
}

pub fn send_multipart<'py>(
    socket: &Bound<'py, Socket>,
    parts: &Bound<'py, PyTuple>,
    manner: Manner,
) -> Result<Bound<'py, PyAny>> {
    let last = parts.len() - 1;
    let with_more = Manner { flags: manner.flags | ZMQ_SNDMORE as c_int, ..manner };
    with_critical_section(socket, || {
        for part in parts.iter_borrowed().take(last) {
            send_part(socket, &part, with_more)?;
        }
        send_part(socket, &*parts.get_borrowed_item(last)?, manner)
    })
}

/// Runs one of Python's receive calls, and then returns the loans that have ended.
#[inline]
fn receiving<T>(socket: &Bound<'_, Socket>, receive: impl FnOnce() -> Result<T>) -> Result<T> {
    let received = with_critical_section(socket, receive)?;
    lending::return_loans(socket.py());
    Ok(received)
}

#[inline]
pub fn recv<'py>(socket: &Bound<'py, Socket>, manner: Manner) -> Result<Bound<'py, PyAny>> {
    receiving(socket, || Ok(recv_part(socket, manner)?.0))
}

/// Also returns whether more frames follow.
#[inline]
fn recv_part<'py>(
    socket: &Bound<'py, Socket>,
    manner: Manner,
) -> Result<(Bound<'py, PyAny>, bool)> {
    let (py, shared) = (socket.py(), socket.get().shared()?);
    if manner.copy {
        // Making bytes runs no Python code, which could come back for the socket's lock.
        let copy = |bytes: &[u8]| Ok(PyBytes::new(py, bytes).into_any());
        Interpreter::host(|host| shared.receive_with(host, manner.flags, copy))
    } else {
        let content = Interpreter::host(|host| shared.receive_frame(host, manner.flags))?;
        let more = content.has_more();
        Ok((Frame::received(py, content, manner.track)?.into_any(), more))
    }
}

pub fn recv_multipart<'py>(
    socket: &Bound<'py, Socket>,
    manner: Manner,
) -> Result<Bound<'py, PyAny>> {
    receiving(socket, || {
        let (first, mut more) = recv_part(socket, manner)?;
        let parts = PyList::empty(socket.py());
        parts.append(first)?;
        while more {
            let part;
            (part, more) = recv_part(socket, manner)?;
            parts.append(part)?;
        }
        Ok(parts.into_any())
    })
}

/// Returns the frame's whole size.
pub fn recv_into(
    socket: &Bound<'_, Socket>,
    into: &Bound<'_, PyAny>,
    limit: isize,
    flags: c_int,
) -> Result<usize> {
    let (shared, buffer) = (socket.get().shared()?, WritableBuffer::of(into)?);
    let limit = match usize::try_from(limit) {
        Ok(0) => buffer.len(),
        Ok(limit) if limit <= buffer.len() => limit,
        _ => {
            let text = format!("nbytes={limit} does not fit a buffer of {} bytes", buffer.len());
            return Err(PyValueError::new_err(text).into());
        }
    };
    let fill = |frame: &[u8]| {
        buffer.fill(&frame[..frame.len().min(limit)]);
        Ok(frame.len())
    };
    receiving(socket, || Ok(Interpreter::host(|host| shared.receive_with(host, flags, fill))?.0))
}
