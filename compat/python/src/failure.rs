//! Why a call failed, kept as a number until Python must see it.

use std::ffi::c_int;

use pyo3::prelude::*;
use zestmq_libzmq::ETERM;

pyo3::import_exception!(zmq.error, Again);
pyo3::import_exception!(zmq.error, ContextTerminated);
pyo3::import_exception!(zmq.error, ZMQError);

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Errno(c_int),
    /// Boxed, to keep the results of successful calls small.
    Raised(Box<PyErr>),
}

impl From<c_int> for Failure {
    fn from(errno: c_int) -> Self {
        Self::Errno(errno)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Raised(Box::new(error))
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Errno(libc::EAGAIN) => Again::new_err(libc::EAGAIN),
            Failure::Errno(ETERM) => ContextTerminated::new_err(ETERM),
            Failure::Errno(errno) => ZMQError::new_err(errno),
            Failure::Raised(error) => *error,
        }
    }
}
