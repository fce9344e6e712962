//! The Python objects that native calls need. They are looked up late, since pyzmq imports us.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::number::whole;

macro_rules! imports {
    ($($function:ident = $module:literal $name:literal;)*) => {$(
        pub fn $function(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
            static FOUND: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            FOUND.import(py, $module, $name)
        }
    )*};
}

imports! {
    again_class = "zmq.error" "Again";
    terminated_class = "zmq.error" "ContextTerminated";
    error_class = "zmq.error" "ZMQError";
    socket_class = "zmq" "Socket";
    frame_class = "zmq" "Frame";
    new_tracker = "zestmq._tracking" "new_tracker";
    finished_tracker = "zmq" "_FINISHED_TRACKER";
}

/// Programs may change it at any time.
pub fn copy_threshold(py: Python<'_>) -> PyResult<usize> {
    static PACKAGE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let package = PACKAGE.get_or_try_init(py, || py.import("zmq").map(Bound::unbind))?;
    let threshold = package.bind(py).getattr(intern!(py, "COPY_THRESHOLD"))?;
    if threshold.is_none() { Ok(0) } else { whole(&threshold) }
}
