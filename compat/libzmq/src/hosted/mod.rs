//! The interface for a language's runtime: libzmq's behaviour through handles that any thread may share,
//! and waits that the [`Host`] carries out.
//!
//! Nothing here is offered to users, and it may change in any release. Errors are `errno` values.

#![allow(missing_docs, missing_debug_implementations, reason = "zmq.h describes each call")]

mod frame;
mod socket;

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use zestmq::raw::{PerProcess, Process};

use crate::context::{self, ContextHandle};
use crate::errno::ensure;
pub use crate::errno::{Result, take_reason};
pub use crate::signal::{Deadline, Host, Watched};
pub use crate::system::{Descriptor, without_signals};
pub use frame::Frame;
pub use socket::{Bookmark, Polled, Socket, monitored_queue, poll, proxy};

/// Once it has terminated every call fails with `EFAULT`.
pub struct Context {
    handle: ContextHandle,
    has_ended: AtomicBool,
}

impl Context {
    pub fn new(io_threads: c_int) -> Result<Self> {
        Ok(Self { handle: context::Context::new_handle(io_threads)?, has_ended: false.into() })
    }

    fn current(&self) -> Result<&Arc<context::Context>> {
        ensure(!self.has_ended.load(Ordering::Relaxed), libc::EFAULT)?;
        Ok(context::Context::current(&self.handle))
    }

    pub fn option(&self, option: c_int) -> Result<c_int> {
        self.current()?.options().get(option)
    }

    pub fn set_option(&self, option: c_int, value: c_int) -> Result<()> {
        self.current()?.set_option(option, value)
    }

    pub fn socket(&self, socket_type: c_int) -> Result<Socket> {
        crate::socket::Socket::new(self.current()?, socket_type).map(Socket::new)
    }

    /// Whether another process made it. It must then never be dropped.
    pub fn is_inherited(&self) -> bool {
        self.handle.is_inherited()
    }

    /// Only those that this process made count.
    pub fn has_open_sockets(&self) -> bool {
        context::Context::current(&self.handle).has_open_sockets()
    }

    /// Waits until every socket that this process made is closed and has lingered.
    pub fn terminate(&self, host: &mut impl Host) -> Result<()> {
        context::Context::current(&self.handle).terminate(host)?;
        self.has_ended.store(true, Ordering::Relaxed);
        Ok(())
    }
}
