//! Integer arguments, as pyzmq's own backend takes them.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyInt;

use crate::calls::call;

/// Any number, without its fraction. Programs compute timeouts and sizes, or write `1e3`.
#[inline]
pub fn whole<'py, T>(object: &Bound<'py, PyAny>) -> PyResult<T>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr>,
{
    // `int` alone would also parse text.
    // SAFETY: the object is alive.
    if object.is_instance_of::<PyInt>() || unsafe { ffi::PyNumber_Check(object.as_ptr()) } == 0 {
        return object.extract();
    }
    call(&object.py().get_type::<PyInt>(), (object,), None)?.extract()
}
