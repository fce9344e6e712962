//! How a call that waits reaches its sockets.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

use super::Socket;
use crate::errno::Result;
use crate::foreign::Handle;
use crate::hosted;
use crate::message::{Frame, Outgoing};
use crate::signal::CProgram;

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

/// A socket of either kind, as C holds it.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    Lent(Lent<'a>),
    /// One of the thread-safe types.
    Shared(&'a hosted::Socket),
}

impl Found<'_> {
    /// # Safety
    ///
    /// As for [`Handle::borrow`], though other threads may use a thread-safe socket.
    #[inline]
    pub unsafe fn find(handle: *mut c_void) -> Result<Self> {
        match unsafe { Socket::find(handle) } {
            Ok(socket) => Ok(Self::Lent(Lent(socket, PhantomData))),
            Err(_) => unsafe { hosted::Socket::find(handle).map(|socket| Self::Shared(&*socket)) },
        }
    }

    #[inline(always)]
    pub fn send(self, frame: impl Outgoing, flags: c_int) -> Result<()> {
        match self {
            Self::Lent(socket) => socket.with(|socket| socket.send(frame, flags)),
            Self::Shared(socket) => socket.send_single(&mut CProgram, frame, flags),
        }
    }

    /// Also returns whether more frames follow.
    #[inline(always)]
    pub fn receive_with<T>(
        self,
        flags: c_int,
        read: impl FnMut(&[u8]) -> Result<T>,
    ) -> Result<(T, bool)> {
        match self {
            Self::Lent(socket) => {
                socket.with(|it| Ok((it.receive_with(flags, read)?, it.is_mid_message())))
            }
            Self::Shared(socket) => socket.receive_single_with(&mut CProgram, flags, read),
        }
    }

    #[inline(always)]
    pub fn receive_into(self, frame: &mut Frame, flags: c_int) -> Result<()> {
        match self {
            Self::Lent(socket) => socket.with(|socket| socket.receive_into(frame, flags)),
            Self::Shared(socket) => socket.receive_into(&mut CProgram, frame, flags),
        }
    }
}

impl Access for Found<'_> {
    #[inline(always)]
    fn with<T>(self, step: impl FnOnce(&mut Socket) -> Result<T>) -> Result<T> {
        let mut guard;
        step(match self {
            // SAFETY: as for `Lent`.
            Self::Lent(Lent(socket, _)) => unsafe { &mut *socket },
            Self::Shared(socket) => {
                guard = socket.lock()?;
                guard.as_mut().ok_or(libc::ENOTSOCK)?
            }
        })
    }
}
