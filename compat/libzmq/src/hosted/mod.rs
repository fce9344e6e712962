//! The door for a language's runtime: libzmq's behaviour through handles that any thread may share,
//! and waits that the [`Host`] carries out.
//!
//! Nothing here is offered to users, and it may change in any release. Errors are `errno` values.

#![allow(missing_docs, missing_debug_implementations, reason = "zmq.h describes each call")]

mod frame;
mod socket;

use std::ffi::c_int;

pub use zestmq::raw::{PerProcess, Process};

use crate::context::{self, ContextHandle};
pub use crate::errno::Result;
pub use crate::signal::{Deadline, Host};
pub use crate::threads::without_signals;
pub use frame::Frame;
pub use socket::{Bookmark, Polled, Socket, poll, proxy};

pub struct Context(ContextHandle);

impl Context {
    pub fn new(io_threads: c_int) -> Result<Self> {
        context::Context::new_handle(io_threads).map(Self)
    }

    pub fn option(&self, option: c_int) -> Result<c_int> {
        context::Context::current(&self.0).options().get(option)
    }

    pub fn set_option(&self, option: c_int, value: c_int) -> Result<()> {
        context::Context::current(&self.0).set_option(option, value)
    }

    pub fn socket(&self, socket_type: c_int) -> Result<Socket> {
        crate::socket::Socket::new(context::Context::current(&self.0), socket_type).map(Socket::new)
    }

    /// Waits until every socket is closed and has lingered.
    pub fn terminate(&self, host: &mut impl Host) -> Result<()> {
        context::Context::current(&self.0).terminate(host)
    }
}
