//! The only way into Python code.
//!
//! Python before 3.14 ends a daemon thread that asks for the GIL during finalization by unwinding its
//! stack, and Rust aborts the process if that reaches PyO3's calls. Here the thread sleeps instead.

use std::hint::black_box;
use std::{mem, ptr, thread};

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

type Object<'py> = Bound<'py, PyAny>;

struct SleepOnUnwind;

impl Drop for SleepOnUnwind {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

pub fn call<'py>(
    function: &Object<'py>,
    arguments: impl IntoPyObject<
        'py,
        Target = PyTuple,
        Output = Bound<'py, PyTuple>,
        Error: Into<PyErr>,
    >,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    type Raw = *mut PyObject;
    type Declared = unsafe extern "C" fn(Raw, Raw, Raw) -> Raw;
    type Unwinding = unsafe extern "C-unwind" fn(Raw, Raw, Raw) -> Raw;

    let py = function.py();
    let arguments = arguments.into_pyobject(py).map_err(Into::into)?;
    let keywords = keywords.map_or(ptr::null_mut(), Bound::as_ptr);
    let guard = SleepOnUnwind;
    // SAFETY: the two ABIs differ only in unwinding. The objects are alive, and the result is new.
    let result = unsafe {
        // Hidden, or the optimiser would go by the declaration, and leave the guard out.
        let call = black_box(mem::transmute::<Declared, Unwinding>(ffi::PyObject_Call));
        call(function.as_ptr(), arguments.as_ptr(), keywords)
    };
    mem::forget(guard);
    // SAFETY: as above.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}

pub fn call_method<'py>(
    object: &Object<'py>,
    name: impl IntoPyObject<'py, Target = PyString>,
    arguments: impl IntoPyObject<
        'py,
        Target = PyTuple,
        Output = Bound<'py, PyTuple>,
        Error: Into<PyErr>,
    >,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    call(&object.getattr(name)?, arguments, keywords)
}

/// Goes round pyzmq's `__setattr__`, which is Python code that looks for an option of that name.
pub fn set_attribute(
    object: &Object<'_>,
    name: &Bound<'_, PyString>,
    value: &Object<'_>,
) -> PyResult<()> {
    // SAFETY: the objects are alive.
    match unsafe { ffi::PyObject_GenericSetAttr(object.as_ptr(), name.as_ptr(), value.as_ptr()) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(object.py())),
    }
}

/// Lets other threads run, for a program that asks again and again without waiting.
pub fn yield_gil(py: Python<'_>) {
    py.detach(|| ());
}
