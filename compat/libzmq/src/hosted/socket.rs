//! A socket that is locked for each step of a call, so that another thread may close it at any time.

use std::ffi::{c_int, c_long, c_short, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, TryLockError};

use zestmq::raw::{self, Process};
use zestmq::{Stats, Subscription};

use super::Frame;
use super::frame::Labelled;
use crate::constants::{ZMQ_DONTWAIT, ZMQ_PAIR};
use crate::errno::{ETERM, Result};
use crate::foreign::Handle;
use crate::message::{self, Outgoing};
use crate::monitor::Format;
use crate::proxy::Proxy;
use crate::signal::{Host, Wait};
use crate::socket::{self, Access, IN, Incoming, OUT, is_thread_safe, wait_and_retry};
use crate::system::Descriptor;
use crate::{lock, zmq_pollitem_t};

/// After [`close`](Self::close) every call fails with `ENOTSOCK`, even one that was waiting.
pub struct Socket {
    open: Mutex<Option<socket::Socket>>,
    maker: Process,
    is_single: bool,
}

/// What undoes a receive.
pub struct Bookmark(Incoming);

/// C holds its thread-safe sockets in this form.
impl Handle for Socket {
    const TAG: u32 = u32::from_be_bytes(*b"\xE5zts");
    const IMPOSTOR: c_int = libc::ENOTSOCK;
}

impl Access for &Socket {
    #[inline(always)]
    fn with<T>(self, step: impl FnOnce(&mut socket::Socket) -> Result<T>) -> Result<T> {
        step(self.lock()?.as_mut().ok_or(libc::ENOTSOCK)?)
    }
}

impl Socket {
    pub(crate) fn new(socket: socket::Socket) -> Self {
        let is_single = is_thread_safe(socket.socket_type());
        Self { open: Mutex::new(Some(socket)), maker: Process::default(), is_single }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Result<MutexGuard<'_, Option<socket::Socket>>> {
        match self.open.try_lock() {
            Ok(guard) => Ok(guard),
            // The thread that held it at the `fork` is not in this process.
            Err(TryLockError::WouldBlock) if self.is_inherited() => Err(ETERM),
            Err(_) => Ok(lock(&self.open)),
        }
    }

    pub fn is_inherited(&self) -> bool {
        !self.maker.is_current()
    }

    pub fn is_closed(&self) -> bool {
        self.lock().is_ok_and(|open| open.is_none())
    }

    pub fn close(&self) {
        if let Some(socket) = self.lock().ok().and_then(|mut open| open.take()) {
            socket.signal().raise();
            socket.close();
        }
    }

    /// Shows `read` what a buffer of `room` bytes would get.
    pub fn option(&self, option: c_int, room: usize, read: impl FnOnce(&[u8])) -> Result<()> {
        self.with(|socket| {
            socket.option(option)?.render(room, |bytes| {
                read(bytes);
                Ok(())
            })
        })
    }

    pub fn set_option(&self, option: c_int, value: &[u8]) -> Result<()> {
        self.with(|socket| socket.set_option(option, Some(value)))
    }

    pub fn bind(&self, endpoint: &str) -> Result<()> {
        self.with(|socket| socket.bind(endpoint))
    }

    pub fn connect(&self, endpoint: &str) -> Result<()> {
        self.with(|socket| socket.connect(endpoint)).map(drop)
    }

    pub fn connect_peer(&self, endpoint: &str) -> Result<u32> {
        self.with(|socket| socket.connect_peer(endpoint)).map(raw::number)
    }

    pub fn change_group(&self, change: Subscription<'_>) -> Result<()> {
        self.with(|socket| socket.change_group(change))
    }

    /// Undoes a bind or a connect.
    pub fn detach(&self, endpoint: &str) -> Result<()> {
        self.with(|socket| socket.detach(endpoint))
    }

    pub fn monitor(&self, endpoint: Option<&str>, events: c_int) -> Result<()> {
        self.with(|socket| socket.set_monitor(endpoint, Format::new(events as u64, 1, ZMQ_PAIR)?))
    }

    /// Unlike `ZMQ_EVENTS`, it leaves the descriptor as it is.
    pub fn events(&self) -> Result<c_short> {
        self.with(|socket| {
            socket.glance();
            socket.events()
        })
    }

    /// Stays awake briefly for a message, and returns whether one has come. The caller must ask for
    /// `ZMQ_EVENTS` before it waits for the descriptor.
    pub fn spin(&self) -> bool {
        self.visit(socket::Socket::spin) == Ok(true)
    }

    pub fn stats(&self) -> Result<Stats> {
        self.with(|socket| socket.stats())
    }

    #[inline(always)]
    pub fn send(&self, host: &mut impl Host, bytes: &[u8], flags: c_int) -> Result<()> {
        self.send_outgoing(host, bytes, flags)
    }

    pub fn send_frame(&self, host: &mut impl Host, frame: &Frame, flags: c_int) -> Result<()> {
        let label = frame.label();
        self.send_outgoing(host, Labelled(frame.get(), label.as_deref()), flags)
    }

    #[inline(always)]
    fn send_outgoing(
        &self,
        host: &mut impl Host,
        frame: impl Outgoing,
        flags: c_int,
    ) -> Result<()> {
        if self.is_single {
            return self.send_single(host, frame, flags);
        }
        self.retry(host, OUT, flags, |socket| socket.send(frame, flags | ZMQ_DONTWAIT))
    }

    #[inline(never)]
    pub(crate) fn send_single(
        &self,
        host: &mut impl Host,
        frame: impl Outgoing,
        flags: c_int,
    ) -> Result<()> {
        self.retry(host, OUT, flags, |socket| socket.send_single(frame, flags))
    }

    #[inline(never)]
    pub(crate) fn receive_single_with<T>(
        &self,
        host: &mut impl Host,
        flags: c_int,
        mut read: impl FnMut(&[u8]) -> Result<T>,
    ) -> Result<(T, bool)> {
        self.retry(host, IN, flags, |socket| {
            socket.receive_single(|_, message, body| Ok((read(&message[body])?, false)))
        })
    }

    /// Shows `read` the next frame, under the lock. Also returns whether more follow.
    #[inline(always)]
    pub fn receive_with<T>(
        &self,
        host: &mut impl Host,
        flags: c_int,
        mut read: impl FnMut(&[u8]) -> Result<T>,
    ) -> Result<(T, bool)> {
        if self.is_single {
            return self.receive_single_with(host, flags, read);
        }
        self.retry(host, IN, flags, |socket| {
            Ok((socket.receive_with(ZMQ_DONTWAIT, &mut read)?, socket.is_mid_message()))
        })
    }

    pub fn receive_frame(&self, host: &mut impl Host, flags: c_int) -> Result<Frame> {
        let mut frame = message::Frame::empty();
        self.receive_into(host, &mut frame, flags).map(|()| frame.into())
    }

    #[inline(never)]
    pub(crate) fn receive_into(
        &self,
        host: &mut impl Host,
        frame: &mut message::Frame,
        flags: c_int,
    ) -> Result<()> {
        self.retry(host, IN, flags, |socket| match self.is_single {
            true => socket.receive_single_into(frame),
            false => socket.receive_into(frame, ZMQ_DONTWAIT),
        })
    }

    /// Marks the place of the next receive, or fails as that would without waiting.
    pub fn bookmark(&self) -> Result<Bookmark> {
        self.with(socket::Socket::bookmark).map(Bookmark)
    }

    pub fn rewind(&self, bookmark: &Bookmark) -> Result<()> {
        self.visit(|socket| {
            socket.rewind(bookmark.0.clone());
            socket.signal().raise();
        })
    }

    #[inline(always)]
    fn retry<T>(
        &self,
        host: &mut impl Host,
        direction: c_short,
        flags: c_int,
        mut attempt: impl FnMut(&mut socket::Socket) -> Result<T>,
    ) -> Result<T> {
        match self.with(&mut attempt) {
            Err(libc::EAGAIN) if flags & ZMQ_DONTWAIT == 0 => {
                wait_and_retry(self, host, direction, 0, attempt)
            }
            outcome => outcome,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Polled<'a> {
    Socket(&'a Socket),
    Descriptor(Descriptor),
}

/// Waits for the given events of any item, and returns those of each that happened.
pub fn poll(
    host: &mut impl Host,
    items: &[(Polled<'_>, c_short)],
    timeout: c_long,
) -> Result<Vec<c_short>> {
    let to_c = |&(polled, events): &(Polled<'_>, c_short)| {
        let item = zmq_pollitem_t { events, ..Default::default() };
        match polled {
            Polled::Socket(it) => zmq_pollitem_t { socket: ptr::from_ref(it) as _, ..item },
            Polled::Descriptor(fd) => zmq_pollitem_t { fd, ..item },
        }
    };
    let mut in_c: Vec<_> = items.iter().map(to_c).collect();
    // SAFETY: every pointer was made above from a reference that outlives the call.
    let find = |socket: *mut c_void| Ok(unsafe { &*socket.cast::<Socket>() });
    crate::poll::poll(host, &mut in_c, timeout, &mut Wait::default(), find)?;
    Ok(in_c.into_iter().map(|item| item.revents).collect())
}

/// Forwards between the `ends` until `control` says `TERMINATE`, or until an error.
pub fn proxy(
    host: &mut impl Host,
    ends: [&Socket; 2],
    capture: Option<&Socket>,
    control: Option<&Socket>,
) -> Result<()> {
    Proxy::new(host, ends, capture, control).run()
}

/// Forwards between the `ends` until an error. `capture` gets each message after the prefix of the
/// end that it came from. Between two ROUTERs the first two frames change places.
pub fn monitored_queue(
    host: &mut impl Host,
    ends: [&Socket; 2],
    capture: &Socket,
    prefixes: [Vec<u8>; 2],
) -> Result<()> {
    Proxy::monitored(host, ends, capture, prefixes.map(Into::into))?.run()
}
