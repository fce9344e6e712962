//! The native half of the Python package `zestmq`, a backend for pyzmq.
//!
//! libzmq's behaviour comes from `zestmq-libzmq`. This crate turns Python's objects into its
//! arguments, and has the calls that a program makes for every message. The rest is Python.

#![cfg(any(target_os = "linux", target_os = "macos", windows))]
#![allow(missing_debug_implementations, reason = "only Python sees these types")]

mod buffer;
mod calls;
mod context;
mod failure;
mod frame;
mod functions;
mod interpreter;
mod keys;
mod lending;
mod number;
mod proxy;
mod pyzmq;
mod shadows;
mod socket;
mod system;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use crate::context::Context;
    #[pymodule_export]
    use crate::frame::Frame;
    #[pymodule_export]
    use crate::functions::{has, strerror, zmq_errno, zmq_poll, zmq_version_info};
    #[pymodule_export]
    use crate::keys::{curve_keypair, curve_public};
    #[pymodule_export]
    use crate::lending::stop_returning_loans;
    #[pymodule_export]
    use crate::proxy::{monitored_queue, proxy_steerable};
    #[pymodule_export]
    use crate::socket::{Bookmark, Socket, method_as};
}
