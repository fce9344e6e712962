//! The native base of `zmq.Frame`.

use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use pyo3::{ffi, intern};
use zestmq_libzmq::hosted;

use crate::buffer::Buffer;
use crate::calls::set_attribute;
use crate::failure::Result;
use crate::number::whole;
use crate::{lending, pyzmq};

#[pyclass(subclass, frozen, module = "zestmq._native")]
#[derive(Default)]
pub struct Frame {
    /// Set once, because buffers point into it. Copies share it.
    content: OnceLock<Arc<hosted::Frame>>,
    bytes: OnceLock<Py<PyBytes>>,
    more: AtomicBool,
}

impl Frame {
    pub fn content(&self) -> &Arc<hosted::Frame> {
        self.content.get_or_init(Arc::default)
    }

    /// Makes a `zmq.Frame` without the cost of its `__init__`.
    pub fn received(
        py: Python<'_>,
        content: hosted::Frame,
        track: bool,
    ) -> PyResult<Bound<'_, Self>> {
        let class = pyzmq::frame_class(py)?;
        let frame = class.call_method1(intern!(py, "__new__"), (class,))?.cast_into::<Self>()?;
        frame.get().set_more(content.has_more());
        frame.get().content.get_or_init(|| content.into());
        if track {
            set_attribute(&frame, intern!(py, "tracker"), pyzmq::finished_tracker(py)?)?;
        }
        Ok(frame)
    }
}

#[pymethods]
impl Frame {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    #[pyo3(signature = (data=None, track=false, copy=None, copy_threshold=None, **_kwargs))]
    fn __init__(
        slf: &Bound<'_, Self>,
        data: Option<&Bound<'_, PyAny>>,
        #[pyo3(from_py_with = Bound::is_truthy)] track: bool,
        copy: Option<&Bound<'_, PyAny>>,
        copy_threshold: Option<&Bound<'_, PyAny>>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> Result<()> {
        let py = slf.py();
        let mut tracker = None;
        if let Some(data) = data {
            if data.is_instance_of::<PyString>() {
                Err(PyTypeError::new_err("A frame needs bytes or a buffer: encode the str first"))?;
            }
            let buffer = Buffer::of(data)?;
            let len = buffer.as_ref().len();
            let copies = match (copy, copy_threshold) {
                (Some(copy), _) => copy.is_truthy()?,
                (None, Some(threshold)) => len < whole(threshold)?,
                (None, None) => len < pyzmq::copy_threshold(py)?,
            };
            let content;
            (content, tracker) = match copies {
                true => (hosted::Frame::copy_of(buffer.as_ref())?, None),
                false => lending::lend(py, buffer, track)?,
            };
            slf.get().content.set(content.into()).map_err(|_| libc::EINVAL)?;
        }
        if track {
            let finished = pyzmq::finished_tracker(py)?.as_unbound();
            set_attribute(
                slf,
                intern!(py, "tracker"),
                tracker.as_ref().unwrap_or(finished).bind(py),
            )?;
        }
        Ok(())
    }

    fn __len__(&self) -> usize {
        self.content().bytes().len()
    }

    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = slf.get().content().bytes();
        let (data, len) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as isize);
        // SAFETY: the view holds the frame, and so its content. It is writable as in libzmq.
        match unsafe { ffi::PyBuffer_FillInfo(view, slf.as_ptr(), data, len, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }

    /// A copy of the content, made once.
    #[getter]
    fn bytes(&self, py: Python<'_>) -> &Py<PyBytes> {
        self.bytes.get_or_init(|| PyBytes::new(py, self.content().bytes()).unbind())
    }

    /// Whether more frames of its message follow.
    #[getter]
    pub fn more(&self) -> bool {
        self.more.load(Ordering::Relaxed)
    }

    #[setter]
    fn set_more(&self, #[pyo3(from_py_with = Bound::is_truthy)] more: bool) {
        self.more.store(more, Ordering::Relaxed);
    }

    fn _share(&self, original: &Self) {
        self.content.get_or_init(|| Arc::clone(original.content()));
    }

    fn _routing_id(&self) -> u32 {
        self.content().routing_id()
    }

    fn _set_routing_id(&self, #[pyo3(from_py_with = whole)] routing_id: u32) -> Result<()> {
        Ok(self.content().set_routing_id(routing_id)?)
    }

    fn _group(&self) -> Vec<u8> {
        self.content().group().into_bytes()
    }

    fn _set_group(&self, group: CString) -> Result<()> {
        Ok(self.content().set_group(&group)?)
    }

    fn _number(&self, property: c_int) -> Result<c_int> {
        Ok(self.content().number(property)?)
    }

    fn _property(&self, name: &str) -> Result<&[u8]> {
        Ok(self.content().property(name).ok_or(libc::EINVAL)?.to_bytes())
    }
}
