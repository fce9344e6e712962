//! Why a call failed, kept as a number until Python must see it.

use std::ffi::c_int;

use pyo3::prelude::*;
use zestmq_libzmq::ETERM;
use zestmq_libzmq::hosted::take_reason;

use crate::calls::{call, yield_gil};
use crate::pyzmq;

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
            Failure::Errno(errno) => Python::attach(|py| {
                exception(py, errno).map_or_else(|error| error, PyErr::from_value)
            }),
            Failure::Raised(error) => *error,
        }
    }
}

fn exception(py: Python<'_>, errno: c_int) -> PyResult<Bound<'_, PyAny>> {
    if let (libc::EINVAL, Some(reason)) = (errno, take_reason()) {
        return call(pyzmq::error_class(py)?, (errno, reason.to_string_lossy()), None);
    }
    let class = match errno {
        libc::EAGAIN => {
            yield_gil(py);
            pyzmq::again_class(py)
        }
        ETERM => pyzmq::terminated_class(py),
        _ => pyzmq::error_class(py),
    };
    call(class?, (errno,), None)
}
