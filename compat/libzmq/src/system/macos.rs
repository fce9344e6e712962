//! macOS.

use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{mem, ptr};

pub use libc::__error as errno_location;

use super::milliseconds;
use super::unix::{checked, set_option, timespec};
use super::{Descriptor, POLLIN, POLLOUT, POLLPRI, PollFd, SignalMask, Tuner};
use crate::constants::ZMQ_TCP_MAXRT;
use crate::errno::{Result, code_of, ensure};
use crate::threads::ThreadOptions;

/// From `netinet/tcp.h`. It counts in seconds.
const TCP_RXT_CONNDROPTIME: c_int = 0x80;

pub const TUNERS: &[Tuner] = &[(ZMQ_TCP_MAXRT, |socket, milliseconds| {
    set_option(socket, libc::IPPROTO_TCP, TCP_RXT_CONNDROPTIME, (milliseconds - 1) / 1000 + 1);
})];

/// A descriptor that is readable from a `write` until a `read`. The two take turns.
pub struct Notifier {
    reader: UnixStream,
    writer: UnixStream,
}

impl Notifier {
    pub fn new() -> Result<Self> {
        let (reader, writer) = UnixStream::pair().map_err(|error| code_of(&error))?;
        reader.set_nonblocking(true).map_err(|error| code_of(&error))?;
        Ok(Self { reader, writer })
    }

    pub fn write(&self) {
        // It holds a few bytes at most, so this cannot fail.
        let _ = (&self.writer).write(&[0]);
    }

    /// Returns whether there had been a write.
    pub fn read(&self) -> bool {
        (&self.reader).read(&mut [0]).is_ok()
    }

    pub fn descriptor(&self) -> Descriptor {
        self.reader.as_raw_fd()
    }
}

/// Returns how many are ready.
pub fn poll(
    descriptors: &mut [PollFd],
    timeout: Option<Duration>,
    mask: Option<&SignalMask>,
) -> Result<c_int> {
    if let Some(mask) = mask {
        return select(descriptors, timeout, mask);
    }
    let (count, timeout) = (descriptors.len() as _, milliseconds(timeout));
    // SAFETY: the pointer and the count come from one slice.
    checked(unsafe { libc::poll(descriptors.as_mut_ptr(), count, timeout) })
}

/// macOS has no `ppoll`, and only this call changes the mask and sleeps in one step.
fn select(
    descriptors: &mut [PollFd],
    timeout: Option<Duration>,
    mask: &SignalMask,
) -> Result<c_int> {
    let end = descriptors.iter().map(|it| it.fd).fold(-1, c_int::max);
    ensure(end < libc::FD_SETSIZE as c_int, libc::EINVAL)?;
    let timeout = timeout.map(timespec);
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let watches = |it: &PollFd, event| it.fd >= 0 && it.events & event != 0;
    // SAFETY: the sets are plain data, and every descriptor that they are given fits.
    unsafe {
        let mut sets = [POLLIN, POLLOUT, POLLPRI].map(|event| (event, mem::zeroed()));
        for (event, set) in &mut sets {
            let watching = descriptors.iter().filter(|it| watches(it, *event));
            watching.for_each(|it| libc::FD_SET(it.fd, set));
        }
        let [(_, readable), (_, writable), (_, urgent)] = &mut sets;
        let ready = checked(libc::pselect(end + 1, readable, writable, urgent, timeout, mask))?;
        for it in descriptors {
            let happened = sets
                .iter()
                .filter(|(event, set)| watches(it, *event) && libc::FD_ISSET(it.fd, set));
            it.revents = happened.fold(0, |all, (event, _)| all | event);
        }
        Ok(ready)
    }
}

/// The bytes that a TCP peer has not acknowledged.
pub fn unread_by_peer(descriptor: i64) -> usize {
    let (mut unread, mut size): (c_int, _) = (0, size_of::<c_int>() as libc::socklen_t);
    let (level, place) = (libc::SOL_SOCKET, (&raw mut unread).cast());
    // SAFETY: the call writes one int, or nothing if it fails.
    unsafe { libc::getsockopt(descriptor as c_int, level, libc::SO_NWRITE, place, &mut size) };
    unread as usize
}

/// As in libzmq, only the name applies.
pub fn shape_this_thread(_: &ThreadOptions) {}
