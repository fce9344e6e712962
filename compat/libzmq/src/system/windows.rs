//! Windows, where only sockets can be polled and there are no signals.

use std::ffi::{CStr, c_int, c_short, c_void};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::windows::io::{AsRawSocket, FromRawSocket, OwnedSocket, RawSocket};
use std::thread;
use std::time::Duration;

use windows_sys::Win32::Networking::WinSock::{self, WSAPOLLFD, WSAPoll};
// `WSAPoll` refuses `POLLPRI`, and gives urgent data this name.
pub use windows_sys::Win32::Networking::WinSock::{
    POLLRDBAND as POLLPRI, POLLRDNORM as POLLIN, POLLWRNORM as POLLOUT,
};

use super::{Tuner, milliseconds};
use crate::constants::ZMQ_TCP_MAXRT;
use crate::errno::{Result, code_of, ensure};
use crate::threads::ThreadOptions;

/// `zmq_fd_t`.
pub type Descriptor = RawSocket;
pub type SignalMask = c_void;

#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "it is `pollfd`")]
pub struct PollFd {
    pub fd: Descriptor,
    pub events: c_short,
    pub revents: c_short,
}

/// Windows has none, so programs declare this themselves.
#[derive(Debug)]
#[repr(C)]
#[allow(non_camel_case_types)]
pub struct iovec {
    pub iov_base: *mut c_void,
    pub iov_len: usize,
}

unsafe extern "C" {
    #[link_name = "_errno"]
    pub fn errno_location() -> *mut c_int;
}

pub const TUNERS: &[Tuner] = &[(ZMQ_TCP_MAXRT, |socket, milliseconds| {
    let seconds = ((milliseconds - 1) / 1000 + 1).to_ne_bytes();
    let (level, option) = (WinSock::IPPROTO_TCP, WinSock::TCP_MAXRT);
    // SAFETY: the pointer and the size are those of the array.
    unsafe {
        WinSock::setsockopt(socket as _, level, option, seconds.as_ptr(), seconds.len() as _)
    };
})];

/// Programs count on a context to start Winsock for their own sockets too.
pub fn start_networking() {
    // SAFETY: the call fills in plain data. It may be repeated.
    unsafe { WinSock::WSAStartup(0x202, &mut WinSock::WSADATA::default()) };
}

/// The system's numbers are not those of `errno.h`.
pub fn errno_of(error: &io::Error) -> Option<c_int> {
    Some(match (error.raw_os_error().unwrap_or(0), error.kind()) {
        (WinSock::WSAENOTSOCK, _) => libc::ENOTSOCK,
        (WinSock::WSAEMFILE, _) => libc::EMFILE,
        (WinSock::WSAENOBUFS, _) => libc::ENOBUFS,
        (_, ErrorKind::AddrNotAvailable) => libc::EADDRNOTAVAIL,
        (_, ErrorKind::BrokenPipe) => libc::EPIPE,
        (_, ErrorKind::ConnectionAborted) => libc::ECONNABORTED,
        (_, ErrorKind::ConnectionRefused) => libc::ECONNREFUSED,
        (_, ErrorKind::ConnectionReset) => libc::ECONNRESET,
        (_, ErrorKind::HostUnreachable) => libc::EHOSTUNREACH,
        (_, ErrorKind::NetworkDown) => libc::ENETDOWN,
        (_, ErrorKind::NetworkUnreachable) => libc::ENETUNREACH,
        (_, ErrorKind::InvalidFilename) => libc::ENAMETOOLONG,
        (1.., ErrorKind::NotFound) => libc::ENOENT,
        (_, ErrorKind::OutOfMemory) => libc::ENOMEM,
        (_, ErrorKind::PermissionDenied) => libc::EACCES,
        _ => return None,
    })
}

/// libzmq's words for an error, where they are not the C library's.
pub fn own_words(code: c_int) -> Option<&'static CStr> {
    Some(match code {
        libc::EADDRINUSE => c"Address in use",
        libc::EADDRNOTAVAIL => c"Address not available",
        libc::ECONNREFUSED => c"Connection refused",
        libc::EINPROGRESS => c"Operation in progress",
        libc::ENETDOWN => c"Network is down",
        libc::ENOBUFS => c"No buffer space available",
        libc::ENOTSUP => c"Not supported",
        libc::EPROTONOSUPPORT => c"Protocol not supported",
        _ => return None,
    })
}

/// # Safety
///
/// It is open, and nobody else will close it meanwhile.
pub unsafe fn own(descriptor: Descriptor) -> OwnedSocket {
    unsafe { OwnedSocket::from_raw_socket(descriptor) }
}

/// A socket that is readable from a `write` until a `read`. The two take turns.
///
/// It is connected to itself, which takes one port and leaves none in TIME_WAIT.
pub struct Notifier(UdpSocket);

impl Notifier {
    pub fn new() -> Result<Self> {
        let open = || {
            let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
            socket.connect(socket.local_addr()?)?;
            socket.set_nonblocking(true).map(|()| Self(socket))
        };
        let notifier = open().map_err(|error| code_of(&error))?;
        // Anyone could send to it until it was connected.
        while notifier.0.recv(&mut [0]).map_err(|error| error.kind()) != Err(ErrorKind::WouldBlock)
        {
        }
        Ok(notifier)
    }

    pub fn write(&self) {
        // It holds a few bytes at most, so this cannot fail.
        let _ = self.0.send(&[0]);
    }

    /// Returns whether there had been a write.
    pub fn read(&self) -> bool {
        self.0.recv(&mut [0]).is_ok()
    }

    pub fn descriptor(&self) -> Descriptor {
        self.0.as_raw_socket()
    }
}

/// Returns how many are ready.
pub fn poll(
    descriptors: &mut [PollFd],
    timeout: Option<Duration>,
    mask: Option<&SignalMask>,
) -> Result<c_int> {
    ensure(mask.is_none(), libc::ENOTSUP)?;
    // Unlike poll(2), `WSAPoll` reports a negative descriptor, and refuses an empty list.
    let is_watched = |it: &&mut PollFd| it.fd.cast_signed() >= 0;
    let to_system = |it: &mut PollFd| WSAPOLLFD { fd: it.fd as _, events: it.events, revents: 0 };
    descriptors.iter_mut().for_each(|it| it.revents = 0);
    let mut watched = Vec::from_iter(descriptors.iter_mut().filter(is_watched).map(to_system));
    if watched.is_empty() {
        thread::sleep(timeout.unwrap_or(Duration::MAX));
        return Ok(0);
    }
    // SAFETY: the pointer and the count come from one vector.
    let ready = unsafe { WSAPoll(watched.as_mut_ptr(), watched.len() as _, milliseconds(timeout)) };
    if ready < 0 {
        return Err(code_of(&io::Error::last_os_error()));
    }
    for (it, polled) in descriptors.iter_mut().filter(is_watched).zip(watched) {
        // poll(2) calls the end of a stream readable.
        let has_ended = polled.revents & WinSock::POLLHUP != 0;
        it.revents = polled.revents | if has_ended { it.events & POLLIN } else { 0 };
    }
    Ok(ready)
}

/// Windows does not tell, so only a peer that speaks shows life.
pub fn unread_by_peer(_descriptor: i64) -> usize {
    0
}

pub fn sleep(seconds: u32) {
    thread::sleep(Duration::from_secs(seconds.into()));
}

/// No peer has a user id here.
pub fn is_member(_user: u32, _group: u32) -> bool {
    false
}

/// As in libzmq, only the name applies.
pub fn shape_this_thread(_: &ThreadOptions) {}

#[allow(missing_docs, reason = "there are no signals to mask")]
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    start()
}

/// No signal ends a wait here.
pub fn handles_signals() -> bool {
    false
}

pub fn holding_signals<T>(action: impl FnOnce(Option<&SignalMask>) -> T) -> T {
    action(None)
}
