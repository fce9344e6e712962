//! The bytes of a Python object.

use std::ffi::c_int;
use std::slice;

use pyo3::ffi;
use pyo3::prelude::*;

/// Contiguous in either order, and of any element type. PyO3's own buffer insists on a format, a
/// shape and strides, so it refuses numpy's dates and scalars, and ctypes' objects.
pub struct Buffer(Box<ffi::Py_buffer>);

// SAFETY: the exporter keeps the bytes in place until the release, which takes the GIL.
unsafe impl Send for Buffer {}

impl Buffer {
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::request(object, ffi::PyBUF_ANY_CONTIGUOUS)
    }

    fn request(object: &Bound<'_, PyAny>, flags: c_int) -> PyResult<Self> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the view is boxed, since exporters point into it.
        match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &raw mut *view, flags) } {
            0 => Ok(Self(view)),
            _ => Err(PyErr::fetch(object.py())),
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match self.0.len {
            0 => &[],
            // SAFETY: the view is contiguous and not yet released.
            len => unsafe { slice::from_raw_parts(self.0.buf.cast(), len as usize) },
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this is the view's one release.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&raw mut *self.0) });
    }
}

pub struct WritableBuffer(Buffer);

impl WritableBuffer {
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Buffer::request(object, ffi::PyBUF_ANY_CONTIGUOUS | ffi::PyBUF_WRITABLE).map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().len()
    }

    /// Writes as much of `bytes` as fits.
    pub fn fill(&self, bytes: &[u8]) {
        let len = bytes.len().min(self.len());
        if len > 0 {
            // SAFETY: both have that length. They overlap if the buffer was lent over inproc.
            unsafe { self.0.0.buf.cast::<u8>().copy_from(bytes.as_ptr(), len) };
        }
    }
}
