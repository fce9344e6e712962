//! How a call that waits reaches its sockets.

use std::ffi::c_void;
use std::marker::PhantomData;

use super::Socket;
use crate::errno::Result;
use crate::foreign::Handle;

/// A socket that is held for a step at a time, and never across a sleep. So one socket may play
/// several parts in a call, and a host may let other threads use it meanwhile.
pub trait Access: Copy {
    /// Steps do not nest.
    fn with<T>(self, step: impl FnOnce(&mut Socket) -> Result<T>) -> Result<T>;

    /// For a step that cannot fail.
    #[inline(always)]
    fn visit<T>(self, step: impl FnOnce(&mut Socket) -> T) -> Result<T> {
        self.with(|socket| Ok(step(socket)))
    }
}

/// A socket that nobody else uses during the call.
#[derive(Clone, Copy)]
pub struct Lent<'a>(*mut Socket, PhantomData<&'a mut Socket>);

impl Lent<'_> {
    /// # Safety
    ///
    /// As for [`Handle::borrow`].
    #[inline]
    pub unsafe fn find(handle: *mut c_void) -> Result<Self> {
        unsafe { Socket::find(handle) }.map(|socket| Self(socket, PhantomData))
    }
}

impl<'a> From<&'a mut Socket> for Lent<'a> {
    fn from(socket: &'a mut Socket) -> Self {
        Self(socket, PhantomData)
    }
}

impl Access for Lent<'_> {
    #[inline(always)]
    fn with<T>(self, step: impl FnOnce(&mut Socket) -> Result<T>) -> Result<T> {
        // SAFETY: the socket is lent, and no step nests another.
        step(unsafe { &mut *self.0 })
    }
}
