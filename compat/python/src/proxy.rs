//! Forwarding between sockets, without the GIL.

use std::ffi::c_int;

use pyo3::prelude::*;
use zestmq_libzmq::hosted;

use crate::buffer::Buffer;
use crate::failure::Result;
use crate::interpreter::{Interpreter, Proxying};
use crate::socket::Socket;
use crate::system::is_main_thread;

fn shared(socket: &Socket) -> hosted::Result<&hosted::Socket> {
    socket.shared().map(|shared| &**shared)
}

fn run(
    py: Python<'_>,
    forward: impl FnOnce(&mut Proxying<'_>) -> hosted::Result<()> + Send,
) -> Result<c_int> {
    let is_main_thread = is_main_thread(py)?;
    py.detach(|| Interpreter::host(|host| forward(&mut Proxying::new(host, is_main_thread))))?;
    Ok(0)
}

/// Forwards messages both ways, until `control` says TERMINATE or until an error.
#[pyfunction]
#[pyo3(signature = (frontend, backend, capture=None, control=None))]
pub fn proxy_steerable(
    py: Python<'_>,
    frontend: &Socket,
    backend: &Socket,
    capture: Option<&Socket>,
    control: Option<&Socket>,
) -> Result<c_int> {
    let ends = [shared(frontend)?, shared(backend)?];
    let capture = capture.map(shared).transpose()?;
    let control = control.map(shared).transpose()?;
    run(py, |host| hosted::proxy(host, ends, capture, control))
}

/// The native half of `zmq.devices.monitored_queue`.
#[pyfunction]
pub fn monitored_queue(
    py: Python<'_>,
    in_socket: &Socket,
    out_socket: &Socket,
    mon_socket: &Socket,
    in_prefix: &Bound<'_, PyAny>,
    out_prefix: &Bound<'_, PyAny>,
) -> Result<c_int> {
    let (ends, capture) = ([shared(in_socket)?, shared(out_socket)?], shared(mon_socket)?);
    let copy = |prefix| Buffer::of(prefix).map(|buffer| buffer.as_ref().to_vec());
    let prefixes = [copy(in_prefix)?, copy(out_prefix)?];
    run(py, |host| hosted::monitored_queue(host, ends, capture, prefixes))
}
