//! Options of the operating system's sockets.

use std::io;
use std::time::Duration;

use socket2::{Domain, Socket, TcpKeepalive, Type};

use crate::system::{NO_BUFFER_SPACE, UNSET_KEEPALIVE, set_retransmit_timeout, set_tos};

/// Linux refuses keepalive settings beyond these.
const KEEPALIVE_TIMES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(32_767));
const MAX_KEEPALIVE_PROBES: u32 = 127;
/// macOS refuses a buffer of no bytes. Linux's smallest is larger than this anyway.
const BUFFER_SIZES: (usize, usize) = (1024, i32::MAX as usize);

/// How to set up listeners and connections. `None` leaves a choice to the system.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether IPv6 is used beside IPv4.
    pub ipv6: bool,
    /// Whether TCP probes idle connections.
    pub keepalive: Option<bool>,
    /// Silence before the first probe, in whole seconds.
    pub keepalive_idle: Option<Duration>,
    /// Time between probes, in whole seconds.
    pub keepalive_interval: Option<Duration>,
    /// Unanswered probes that end a connection.
    pub keepalive_probes: Option<u32>,
    /// `SO_SNDBUF`, in bytes.
    pub send_buffer: Option<usize>,
    /// `SO_RCVBUF`, in bytes.
    pub recv_buffer: Option<usize>,
    /// Connections that may wait to be accepted.
    pub backlog: u32,
    /// The IPv4 type of service and IPv6 traffic class.
    pub tos: Option<u8>,
    /// How long one address may take to answer.
    pub connect_timeout: Option<Duration>,
    /// How long sent data may stay unacknowledged (`TCP_USER_TIMEOUT`, Linux only).
    pub retransmit_timeout: Option<Duration>,
    /// The only interface to use (`SO_BINDTODEVICE`, Linux only).
    pub device: Option<String>,
    /// Whether an `ipc://` bind takes its path from a live socket or an empty file, and leaves its
    /// own file there when it ends. Programs written for libzmq on Unix count on both.
    pub takes_over_ipc_path: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ipv6: true,
            keepalive: Some(true),
            keepalive_idle: None,
            keepalive_interval: None,
            keepalive_probes: None,
            send_buffer: None,
            recv_buffer: None,
            backlog: 1024,
            tos: None,
            connect_timeout: None,
            retransmit_timeout: None,
            device: None,
            takes_over_ipc_path: false,
        }
    }
}

impl Settings {
    /// A non-blocking, close-on-exec stream socket. Its buffers are sized before it connects or
    /// listens, because TCP settles its window scale in the opening handshake.
    pub(crate) fn open(&self, domain: Domain) -> io::Result<Socket> {
        let socket = Socket::new(domain, Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        self.size_buffers(&socket)?;
        Ok(socket)
    }

    pub(crate) fn listen(&self, socket: &Socket) -> io::Result<()> {
        socket.listen(self.backlog.try_into().unwrap_or(i32::MAX))
    }

    pub(crate) fn size_buffers(&self, socket: &Socket) -> io::Result<()> {
        let (smallest, largest) = BUFFER_SIZES;
        let resize = |size: Option<usize>, set: fn(&Socket, usize) -> io::Result<()>| {
            match size.map_or(Ok(()), |size| set(socket, size.clamp(smallest, largest))) {
                // macOS says this of a buffer that is already as large as it allows, as that of an
                // accepted socket is if its listener's was.
                Err(error) if error.raw_os_error() == Some(NO_BUFFER_SPACE) => Ok(()),
                outcome => outcome,
            }
        };
        resize(self.send_buffer, Socket::set_send_buffer_size)?;
        resize(self.recv_buffer, Socket::set_recv_buffer_size)
    }

    pub(crate) fn tune_tcp(&self, socket: &Socket, is_ipv6: bool) -> io::Result<()> {
        socket.set_tcp_nodelay(true)?;
        match self.keepalive {
            Some(true) => socket.set_tcp_keepalive(&self.keepalive_schedule())?,
            Some(false) => socket.set_keepalive(false)?,
            None => {}
        }
        if let Some(tos) = self.tos {
            set_tos(socket, tos.into(), is_ipv6)?;
        }
        if let Some(timeout) = self.retransmit_timeout {
            set_retransmit_timeout(socket, timeout)?;
        }
        Ok(())
    }

    fn keepalive_schedule(&self) -> TcpKeepalive {
        let (shortest, longest) = KEEPALIVE_TIMES;
        let mut schedule = TcpKeepalive::new();
        if let Some(idle) = self.keepalive_idle.or(UNSET_KEEPALIVE.map(|(idle, _)| idle)) {
            schedule = schedule.with_time(idle.clamp(shortest, longest));
        }
        if let Some(interval) = self.keepalive_interval.or(UNSET_KEEPALIVE.map(|(_, gap)| gap)) {
            schedule = schedule.with_interval(interval.clamp(shortest, longest));
        }
        if let Some(probes) = self.keepalive_probes {
            schedule = schedule.with_retries(probes.clamp(1, MAX_KEEPALIVE_PROBES));
        }
        schedule
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn every_setting_reaches_the_socket_within_the_systems_range() {
        let settings = Settings {
            keepalive_idle: Some(Duration::from_millis(1)),
            keepalive_interval: Some(Duration::MAX),
            keepalive_probes: Some(3),
            send_buffer: Some(10_000),
            recv_buffer: Some(20_000),
            tos: Some(0x28),
            retransmit_timeout: Some(Duration::from_secs(7)),
            ..Settings::default()
        };
        let socket = settings.open(Domain::IPV6).unwrap();
        settings.tune_tcp(&socket, true).unwrap();
        assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
        let times =
            (socket.tcp_keepalive_time().unwrap(), socket.tcp_keepalive_interval().unwrap());
        assert_eq!(times, KEEPALIVE_TIMES);
        assert_eq!(socket.tcp_keepalive_retries().unwrap(), 3);
        // Linux doubles buffer sizes, to cover its bookkeeping.
        assert_eq!(socket.send_buffer_size().unwrap(), 20_000);
        assert_eq!(socket.recv_buffer_size().unwrap(), 40_000);
        assert_eq!((socket.tos_v4().unwrap(), socket.tclass_v6().unwrap()), (0x28, 0x28));
        assert_eq!(socket.tcp_user_timeout().unwrap(), settings.retransmit_timeout);
    }
}
