//! The native base of `zmq.Socket`.
//!
//! A method whose name starts with `_plain` is pyzmq's own, kept for the cases that are not native.

mod futures;
mod methods;
mod naming;
mod transfer;

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use zestmq_libzmq::hosted;

use crate::failure::Result;
use crate::shadows::Shadows;
pub use naming::method_as;

static OPEN: Shadows<hosted::Socket> = Shadows::new();

#[pyclass(subclass, frozen, module = "zestmq._native")]
#[derive(Default)]
pub struct Socket(OnceLock<Arc<hosted::Socket>>);

/// The place in a socket's stream before one receive.
#[pyclass(frozen, module = "zestmq._native")]
pub struct Bookmark(hosted::Bookmark, Arc<hosted::Socket>);

#[pymethods]
impl Bookmark {
    /// Puts back what that receive took, for the next one. A closed socket has no next one.
    fn rewind(&self) {
        let _closed = self.1.rewind(&self.0);
    }
}

impl Socket {
    #[inline]
    pub fn shared(&self) -> hosted::Result<&Arc<hosted::Socket>> {
        self.0.get().ok_or(libc::ENOTSOCK)
    }

    pub fn is_closed(&self) -> bool {
        self.shared().map_or(true, |shared| shared.is_closed())
    }

    fn join(&self, shared: Arc<hosted::Socket>) -> Result<()> {
        Ok(self.0.set(shared).map_err(|_| libc::EINVAL)?)
    }
}
