//! Native methods under pyzmq's names.
//!
//! One native class has both the blocking and the async form of a method, so its own names cannot
//! be those that programs see. A wrapper in Python would cost more than the call that it wraps.

use std::ffi::CString;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyType};

use super::Socket;

/// The socket's method `native`, as if `owner` had defined it with this name and docstring.
#[pyfunction]
pub fn method_as<'py>(
    native: &str,
    owner: &Bound<'py, PyType>,
    name: CString,
    doc: CString,
) -> PyResult<Bound<'py, PyAny>> {
    let py = owner.py();
    let socket = Bound::new(py, Socket::default())?;
    let bound = socket.getattr(native)?.cast_into::<PyCFunction>().map_err(PyErr::from)?;
    // SAFETY: it is a built-in function, and is alive.
    let (function, ml_flags, receiver) = unsafe {
        let bound = bound.as_ptr();
        (
            ffi::PyCFunction_GetFunction(bound),
            ffi::PyCFunction_GetFlags(bound),
            ffi::PyCFunction_GetSelf(bound),
        )
    };
    let suits_owner = receiver == socket.as_ptr() && owner.is_subclass_of::<Socket>()?;
    let Some(function) = function.filter(|_| suits_owner) else {
        return Err(PyTypeError::new_err(format!("{native} cannot be a method of {owner}")));
    };
    // Python keeps pointers to the definition and its text for as long as it runs.
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: name.into_raw(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunction: function },
        ml_flags,
        ml_doc: doc.into_raw(),
    }));
    // SAFETY: the flags are the function's own, and the descriptor gives it only instances of
    // `owner`, which are sockets.
    unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewMethod(owner.as_type_ptr(), definition))
    }
}
