//! Sockets on any Unix.

use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::Socket;

/// A socket that the system made: an `OwnedFd` on Unix, and an `OwnedSocket` on Windows.
pub type OwnedSocket = std::os::fd::OwnedFd;

/// A write to a closed connection must not raise SIGPIPE, which would end a C host program.
pub const SEND_FLAGS: i32 = libc::MSG_NOSIGNAL;
pub const NO_SUCH_FAMILY: i32 = libc::EAFNOSUPPORT;
pub const NO_BUFFER_SPACE: i32 = libc::ENOBUFS;
/// A keepalive time that is not set stays the system's.
pub const UNSET_KEEPALIVE: Option<(Duration, Duration)> = None;

pub fn descriptor(socket: &impl AsRawFd) -> i64 {
    socket.as_raw_fd().into()
}

pub fn keep_from_children(socket: &Socket) -> io::Result<()> {
    socket.set_cloexec(true)
}

/// Old connections in TIME_WAIT must not hold the port.
pub fn claim_port(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_address(true)
}

#[cfg(feature = "udp")]
pub fn share_port(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(true)
}

pub fn set_tos(socket: &Socket, tos: u32, is_ipv6: bool) -> io::Result<()> {
    if !is_ipv6 {
        return socket.set_tos_v4(tos);
    }
    // Linux needs this for the socket's IPv4 peers. Others refuse it.
    let _ = socket.set_tos_v4(tos);
    socket.set_tclass_v6(tos)
}
