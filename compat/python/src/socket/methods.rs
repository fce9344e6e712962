//! The socket's methods, with pyzmq's signatures.

use std::ffi::{c_int, c_long, c_short};
use std::net::IpAddr;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCFunction, PyDict, PyString, PyTuple};
use pyo3::{ffi, intern};
use zestmq::{Endpoint, Subscription};
use zestmq_libzmq::hosted::Polled;

use super::futures::{Direction, finish_now};
use super::transfer::{self, Manner};
use super::{Bookmark, OPEN, Socket};
use crate::calls::call_method;
use crate::context::Context;
use crate::failure::Result;
use crate::number::whole;
use crate::{functions, shadows};

type Object<'py> = Bound<'py, PyAny>;

/// Whether neither a subclass nor a patch has replaced one of our methods on this socket.
fn is_native(socket: &Bound<'_, Socket>, name: &Bound<'_, PyString>) -> PyResult<bool> {
    let method = socket.getattr(name)?;
    // SAFETY: it has just been found to be a built-in function.
    Ok(method.is_instance_of::<PyCFunction>()
        && unsafe { ffi::PyCFunction_GetSelf(method.as_ptr()) } == socket.as_ptr())
}

/// Whether a bind must ask a resolver, which may be slow.
fn names_a_host(endpoint: &str) -> bool {
    let host = endpoint.parse::<Endpoint>().ok().and_then(|endpoint| endpoint.host());
    host.is_some_and(|host| host != "*" && host.parse::<IpAddr>().is_err())
}

#[pymethods]
impl Socket {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    fn _open(
        &self,
        py: Python<'_>,
        context: &Context,
        #[pyo3(from_py_with = whole)] socket_type: c_int,
    ) -> Result<()> {
        self.join(OPEN.add(py, context.shared()?.socket(socket_type)?))
    }

    fn _join(&self, py: Python<'_>, address: usize) -> Result<()> {
        self.join(OPEN.find(py, address).ok_or(libc::ENOTSOCK)?)
    }

    fn _address(&self) -> usize {
        self.0.get().map_or(0, shadows::address)
    }

    fn _is_closed(&self) -> bool {
        self.is_closed()
    }

    fn _is_inherited(&self) -> bool {
        self.shared().is_ok_and(|shared| shared.is_inherited())
    }

    fn _close(&self, py: Python<'_>) -> Result<()> {
        let shared = self.shared()?;
        shared.close();
        OPEN.remove(py, shared);
        Ok(())
    }

    fn _number(&self, #[pyo3(from_py_with = whole)] option: c_int) -> Result<c_int> {
        let mut value = [0; size_of::<c_int>()];
        let read = |bytes: &[u8]| value[..bytes.len()].copy_from_slice(bytes);
        self.shared()?.option(option, size_of::<c_int>(), read)?;
        Ok(c_int::from_ne_bytes(value))
    }

    /// The value may be a secret, so it is copied nowhere but into the result.
    fn _option<'py>(
        &self,
        py: Python<'py>,
        #[pyo3(from_py_with = whole)] option: c_int,
        room: usize,
        is_text: bool,
    ) -> Result<Bound<'py, PyBytes>> {
        let mut value = PyBytes::new(py, b"");
        self.shared()?.option(option, room, |bytes| {
            value =
                PyBytes::new(py, bytes.strip_suffix(b"\0").filter(|_| is_text).unwrap_or(bytes));
        })?;
        Ok(value)
    }

    fn _set_option(&self, #[pyo3(from_py_with = whole)] option: c_int, value: &[u8]) -> Result<()> {
        Ok(self.shared()?.set_option(option, value)?)
    }

    fn _bind(&self, py: Python<'_>, endpoint: &str) -> Result<()> {
        // The wheel keeps the GIL. Programs that start a thread and soon end its context count on
        // that thread to get through its binds.
        let bind = || self.shared()?.bind(endpoint);
        Ok(if names_a_host(endpoint) { py.detach(bind) } else { bind() }?)
    }

    fn _connect(&self, endpoint: &str) -> Result<()> {
        Ok(self.shared()?.connect(endpoint)?)
    }

    fn _connect_peer(&self, endpoint: &str) -> Result<u32> {
        Ok(self.shared()?.connect_peer(endpoint)?)
    }

    fn _change_group(&self, group: &str, joins: bool) -> Result<()> {
        let change = if joins { Subscription::Subscribe } else { Subscription::Cancel };
        Ok(self.shared()?.change_group(change(group.as_bytes()))?)
    }

    fn _detach(&self, endpoint: &str) -> Result<()> {
        Ok(self.shared()?.detach(endpoint)?)
    }

    fn _monitor(
        &self,
        endpoint: Option<&str>,
        #[pyo3(from_py_with = whole)] events: c_int,
    ) -> Result<()> {
        Ok(self.shared()?.monitor(endpoint, events)?)
    }

    fn _stats<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        Ok(pythonize::pythonize(py, &self.shared()?.stats()?).map_err(PyErr::from)?)
    }

    fn _bookmark(&self) -> Result<Bookmark> {
        let shared = self.shared()?;
        Ok(Bookmark(shared.bookmark()?, Arc::clone(shared)))
    }

    fn _events(&self) -> Result<c_short> {
        Ok(self.shared()?.events()?)
    }

    fn _receives_natively(slf: &Bound<'_, Self>) -> PyResult<bool> {
        let py = slf.py();
        Ok(is_native(slf, intern!(py, "recv"))? && is_native(slf, intern!(py, "recv_multipart"))?)
    }

    fn _poll(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = whole)] events: c_short,
        timeout: c_long,
    ) -> Result<c_short> {
        let items = [(Polled::Socket(self.shared()?), events)];
        Ok(functions::poll(py, &items, timeout)?[0])
    }

    /// Sends one frame: bytes, any contiguous buffer, or a Frame.
    ///
    /// Where the socket's type waits at its high-water mark, this blocks, or raises Again under
    /// DONTWAIT or after SNDTIMEO. With copy=False a large buffer is sent from its own memory, and
    /// track=True returns a MessageTracker that tells when it may be changed.
    #[pyo3(signature = (data, flags=0, copy=true, track=false, routing_id=None, group=None))]
    fn send<'py>(
        slf: &Bound<'py, Self>,
        data: &Object<'py>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
        routing_id: Option<&Object<'py>>,
        group: Option<&Object<'py>>,
    ) -> Result<Object<'py>> {
        if routing_id.is_some() || group.is_some() {
            return Ok(call_method(
                slf,
                "_plain_send",
                (data, flags, copy, track, routing_id, group),
                None,
            )?);
        }
        transfer::send(slf, data, Manner { flags, copy, track })
    }

    /// Sends a sequence of frames as one message. It blocks and tracks as send does.
    #[pyo3(signature = (msg_parts, flags=0, copy=true, track=false, **kwargs))]
    fn _send_multipart<'py>(
        slf: &Bound<'py, Self>,
        msg_parts: &Object<'py>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Object<'py>> {
        if is_native(slf, intern!(slf.py(), "send"))?
            && let Some(parts) = transfer::sendable(msg_parts)
        {
            return transfer::send_multipart(slf, &parts, Manner { flags, copy, track });
        }
        Ok(call_method(slf, "_plain_send_multipart", (msg_parts, flags, copy, track), kwargs)?)
    }

    /// Receives one frame, as bytes, or with copy=False as a Frame.
    ///
    /// It blocks until there is one, or raises Again under DONTWAIT or after RCVTIMEO.
    #[pyo3(signature = (flags=0, copy=true, track=false))]
    fn recv<'py>(
        slf: &Bound<'py, Self>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
    ) -> Result<Object<'py>> {
        transfer::recv(slf, Manner { flags, copy, track })
    }

    /// Receives a message as a list of frames. It blocks as recv does.
    #[pyo3(signature = (flags=0, copy=true, track=false))]
    fn _recv_multipart<'py>(
        slf: &Bound<'py, Self>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
    ) -> Result<Object<'py>> {
        if is_native(slf, intern!(slf.py(), "recv"))? {
            return transfer::recv_multipart(slf, Manner { flags, copy, track });
        }
        Ok(call_method(slf, "_plain_recv_multipart", (flags, copy, track), None)?)
    }

    /// Receives one frame into a buffer, cut to fit it or nbytes, and returns the frame's size.
    #[pyo3(signature = (buffer, /, *, nbytes=0, flags=0))]
    fn recv_into(
        slf: &Bound<'_, Self>,
        buffer: &Object<'_>,
        #[pyo3(from_py_with = whole)] nbytes: isize,
        #[pyo3(from_py_with = whole)] flags: c_int,
    ) -> Result<usize> {
        transfer::recv_into(slf, buffer, nbytes, flags)
    }

    /// Returns a future that finishes when the frame is queued. Cancelled before, it is not sent.
    #[pyo3(signature = (data, flags=0, copy=true, track=false, **kwargs))]
    fn _send_async<'py>(
        slf: &Bound<'py, Self>,
        data: &Object<'py>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let manner = Manner { flags, copy, track }.without_waiting();
        if kwargs.is_none()
            && let Some(sent) =
                finish_now(slf, Direction::Send, || transfer::send(slf, data, manner))?
        {
            return Ok(sent);
        }
        call_method(slf, "_plain_send_async", (data, flags, copy, track), kwargs)
    }

    /// Returns a future that finishes when the message is queued. Cancelled before, it is not sent.
    #[pyo3(signature = (msg_parts, flags=0, copy=true, track=false, **kwargs))]
    fn _send_multipart_async<'py>(
        slf: &Bound<'py, Self>,
        msg_parts: &Object<'py>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let manner = Manner { flags, copy, track }.without_waiting();
        if let Some(parts) = transfer::sendable(msg_parts)
            && let Some(sent) =
                finish_now(slf, Direction::Send, || transfer::send_multipart(slf, &parts, manner))?
        {
            return Ok(sent);
        }
        call_method(slf, "_plain_send_multipart_async", (msg_parts, flags, copy, track), kwargs)
    }

    /// Returns a future of the next frame. Cancelling it, or the task that awaits it, loses nothing.
    #[pyo3(signature = (flags=0, copy=true, track=false))]
    fn _recv_async<'py>(
        slf: &Bound<'py, Self>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
    ) -> PyResult<Object<'py>> {
        let manner = Manner { flags, copy, track }.without_waiting();
        match finish_now(slf, Direction::receive(flags), || transfer::recv(slf, manner))? {
            Some(received) => Ok(received),
            None => {
                call_method(slf, intern!(slf.py(), "_plain_recv_async"), (flags, copy, track), None)
            }
        }
    }

    /// Returns a future of the next message. Cancelling it, or the task that awaits it, loses nothing.
    #[pyo3(signature = (flags=0, copy=true, track=false))]
    fn _recv_multipart_async<'py>(
        slf: &Bound<'py, Self>,
        #[pyo3(from_py_with = whole)] flags: c_int,
        #[pyo3(from_py_with = Bound::is_truthy)] copy: bool,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
    ) -> PyResult<Object<'py>> {
        let manner = Manner { flags, copy, track }.without_waiting();
        match finish_now(slf, Direction::receive(flags), || transfer::recv_multipart(slf, manner))?
        {
            Some(received) => Ok(received),
            None => call_method(
                slf,
                intern!(slf.py(), "_plain_recv_multipart_async"),
                (flags, copy, track),
                None,
            ),
        }
    }
}
