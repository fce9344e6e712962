//! The native base of `zmq.Context`.

use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use zestmq_libzmq::hosted;

use crate::failure::Result;
use crate::interpreter::Interpreter;
use crate::number::whole;
use crate::shadows::{self, Shadows};

static OPEN: Shadows<hosted::Context> = Shadows::new();

#[pyclass(subclass, frozen, module = "zestmq._native")]
#[derive(Default)]
pub struct Context {
    shared: OnceLock<Arc<hosted::Context>>,
}

impl Context {
    pub fn shared(&self) -> hosted::Result<&Arc<hosted::Context>> {
        self.shared.get().ok_or(libc::EFAULT)
    }
}

#[pymethods]
impl Context {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    fn _open(&self, py: Python<'_>, #[pyo3(from_py_with = whole)] io_threads: c_int) -> Result<()> {
        let context = OPEN.add(py, hosted::Context::new(io_threads)?);
        Ok(self.shared.set(context).map_err(|_| libc::EINVAL)?)
    }

    fn _join(&self, py: Python<'_>, address: usize) -> Result<()> {
        let context = OPEN.find(py, address).ok_or(libc::EFAULT)?;
        Ok(self.shared.set(context).map_err(|_| libc::EINVAL)?)
    }

    fn _address(&self) -> usize {
        self.shared.get().map_or(0, shadows::address)
    }

    fn _option(&self, #[pyo3(from_py_with = whole)] option: c_int) -> Result<c_int> {
        Ok(self.shared()?.option(option)?)
    }

    fn _set_option(&self, #[pyo3(from_py_with = whole)] option: c_int, value: c_int) -> Result<()> {
        Ok(self.shared()?.set_option(option, value)?)
    }

    fn _terminate(&self, py: Python<'_>) -> Result<()> {
        let Some(context) = self.shared.get() else { return Ok(()) };
        // On the wheel a forked child's `term` does nothing, so programs call it with sockets open.
        if context.is_inherited() && context.has_open_sockets() {
            return Ok(());
        }
        Interpreter::host(|host| context.terminate(host))?;
        if !context.is_inherited() {
            OPEN.remove(py, context);
        }
        Ok(())
    }
}
