//! Who is at the other end of a connection.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

/// The remote end of a connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// A TCP peer. An IPv4 peer of a dual-stack listener has its plain IPv4 address.
    Tcp(SocketAddr),
    /// A process on this host, with the credentials that the system reports for it.
    Ipc {
        /// Its process id.
        pid: Option<i32>,
        /// Its effective user id.
        uid: Option<u32>,
        /// Its effective group id.
        gid: Option<u32>,
    },
    /// A socket in this process.
    Inproc,
    /// Where a RADIO sends its datagrams, or where a DISH or DGRAM receives them.
    Udp(SocketAddr),
}

impl Address {
    /// The IP address of a TCP or UDP peer.
    pub fn ip(&self) -> Option<IpAddr> {
        match self {
            Self::Tcp(address) | Self::Udp(address) => Some(address.ip()),
            Self::Ipc { .. } | Self::Inproc => None,
        }
    }

    pub(crate) fn tcp(mut address: SocketAddr) -> Self {
        address.set_ip(address.ip().to_canonical());
        Self::Tcp(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) | Self::Udp(address) => address.fmt(f),
            Self::Ipc { pid: Some(pid), .. } => write!(f, "process {pid}"),
            Self::Ipc { pid: None, .. } => f.write_str("a local process"),
            Self::Inproc => f.write_str("this process"),
        }
    }
}
