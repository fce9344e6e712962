//! Sockets on Windows.

use std::io;
use std::os::windows::io::AsRawSocket;
use std::time::Duration;

use socket2::Socket;
use windows_sys::Win32::Networking::WinSock::{WSAEAFNOSUPPORT, WSAENOBUFS};

/// A socket that the system made: an `OwnedFd` on Unix, and an `OwnedSocket` on Windows.
pub type OwnedSocket = std::os::windows::io::OwnedSocket;

pub const SEND_FLAGS: i32 = 0;
pub const NO_SUCH_FAMILY: i32 = WSAEAFNOSUPPORT;
pub const NO_BUFFER_SPACE: i32 = WSAENOBUFS;
/// Windows' own idle time and interval. One call sets both, and socket2 would pass 0 for either.
pub const UNSET_KEEPALIVE: Option<(Duration, Duration)> =
    Some((Duration::from_secs(2 * 3600), Duration::from_secs(1)));

pub fn descriptor(socket: &impl AsRawSocket) -> i64 {
    socket.as_raw_socket() as i64
}

pub fn keep_from_children(socket: &Socket) -> io::Result<()> {
    socket.set_no_inherit(true)
}

/// With no option, old connections do not hold the port, and a second listener is refused.
/// `SO_REUSEADDR` would allow one, and `SO_EXCLUSIVEADDRUSE` would hold the port while they drain.
pub fn claim_port(_: &Socket) -> io::Result<()> {
    Ok(())
}

#[cfg(feature = "udp")]
pub fn share_port(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_address(true)
}

/// Windows has no traffic class for IPv6, so only the IPv4 peers of such a socket can get this.
pub fn set_tos(socket: &Socket, tos: u32, is_ipv6: bool) -> io::Result<()> {
    socket.set_tos_v4(tos).or_else(|error| if is_ipv6 { Ok(()) } else { Err(error) })
}
