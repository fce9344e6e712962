//! What only Linux can do.

use std::io;
use std::time::Duration;

use socket2::{SockFilter, Socket, Type};
use tokio::io::{Interest, Ready};

pub fn set_retransmit_timeout(socket: &Socket, timeout: Duration) -> io::Result<()> {
    socket.set_tcp_user_timeout(Some(timeout.min(Duration::from_millis(i32::MAX as u64))))
}

pub fn bind_device(socket: &Socket, device: &str) -> io::Result<()> {
    socket.bind_device(Some(device.as_bytes()))
}

/// Has a TCP socket strip the data from whatever arrives, and still act on the headers. Linux never cuts a
/// segment shorter than its header.
pub fn ignore_input(socket: &Socket) -> io::Result<()> {
    const KEEP_BYTES: u16 = 0x06;
    socket.attach_filter(&[SockFilter::new(KEEP_BYTES, 0, 0, 1)])
}

/// A dual-stack bind claims the IPv4 port by itself.
pub fn free_ipv4_port(port: u16, _: Type) -> io::Result<u16> {
    Ok(port)
}

/// By default it would hear every group that any socket of this host has joined.
#[cfg(feature = "udp")]
pub fn hear_only_own_groups(socket: &Socket, is_ipv6: bool) -> io::Result<()> {
    let mut outcome = socket.set_multicast_all_v4(false);
    if is_ipv6 {
        outcome = outcome.and_then(|()| socket.set_multicast_all_v6(false));
    }
    match outcome {
        // qemu lacks the option, and so does IPv6 before Linux 4.20. UDP works without it.
        Err(error) if error.raw_os_error() == Some(libc::ENOPROTOOPT) => Ok(()),
        outcome => outcome,
    }
}

/// Waits until a socket's peer has stopped sending, given the socket's `ready`.
pub async fn hung_up<F>(ready: impl Fn(Interest) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<Ready>>,
{
    // tokio wakes a wait for priority data, which is never asked of the system here, also when
    // the read side closes. No other interest ignores plain unread data.
    ready(Interest::PRIORITY).await.map(drop)
}
