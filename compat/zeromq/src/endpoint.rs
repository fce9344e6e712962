//! Endpoints as the original models them. They reach the engine as text.

use std::fmt::{self, Display};
use std::net::{AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use thiserror::Error;

use crate::{ZmqError, ZmqResult};

/// Why text is no endpoint.
#[derive(Debug, Error)]
pub enum EndpointError {
    #[error(transparent)]
    Address(#[from] AddrParseError),
    #[error("{0} is neither tcp nor ipc")]
    UnknownTransport(String),
    #[error("{0:?} is not of the form {1}")]
    Form(String, &'static str),
}

/// A place to bind or to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Endpoint {
    /// `tcp://host:port`.
    Tcp(Host, u16),
    /// `ipc://path`. The connecting end of a Unix socket has no path.
    Ipc(Option<PathBuf>),
}

impl Endpoint {
    /// The TCP endpoint of an address.
    pub fn from_tcp_addr(address: SocketAddr) -> Self {
        Self::Tcp(Host::from(address.ip()), address.port())
    }

    /// The TCP endpoint of a host name.
    pub fn from_tcp_domain(name: String, port: u16) -> Self {
        Self::Tcp(Host::Domain(name), port)
    }

    /// Its scheme.
    pub fn transport(&self) -> Transport {
        if matches!(self, Self::Tcp(..)) { Transport::Tcp } else { Transport::Ipc }
    }
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        let not = |form| EndpointError::Form(text.to_owned(), form);
        let parts = text.split_once("://").filter(|(_, address)| !address.is_empty());
        let (scheme, address) = parts.ok_or_else(|| not("transport://address"))?;
        if scheme.parse::<Transport>()? == Transport::Ipc {
            return Ok(Self::Ipc(Some(address.into())));
        }
        let parts = address.rsplit_once(':').filter(|(_, port)| !port.starts_with('+'));
        (parts.and_then(|(host, port)| Some(Self::Tcp(host.parse().ok()?, port.parse().ok()?))))
            .ok_or_else(|| not("tcp://host:port, with a port from 0 to 65535"))
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.transport())?;
        match self {
            Self::Tcp(Host::Ipv6(ip), port) => write!(f, "[{ip}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Ipc(path) => {
                write!(f, "{}", path.as_deref().unwrap_or("????".as_ref()).display())
            }
        }
    }
}

/// The part of a TCP endpoint before its port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// An IPv4 address.
    Ipv4(Ipv4Addr),
    /// An IPv6 address, parsed with or without brackets.
    Ipv6(Ipv6Addr),
    /// Any other text.
    Domain(String),
}

impl FromStr for Host {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        if text.is_empty() {
            return Err(EndpointError::Form(String::new(), "name or IP address"));
        }
        let ip = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inside) => inside.parse().map(IpAddr::V6),
            None => text.parse(),
        };
        Ok(ip.map_or_else(|_| Self::Domain(text.to_owned()), Self::from))
    }
}

impl TryFrom<String> for Host {
    type Error = EndpointError;

    fn try_from(text: String) -> Result<Self, EndpointError> {
        text.parse()
    }
}

impl From<IpAddr> for Host {
    fn from(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => Self::Ipv4(ip),
            IpAddr::V6(ip) => Self::Ipv6(ip),
        }
    }
}

impl TryFrom<Host> for IpAddr {
    type Error = ZmqError;

    fn try_from(host: Host) -> ZmqResult<Self> {
        match host {
            Host::Domain(_) => Err(ZmqError::Other("the host is a name, not an IP address")),
            Host::Ipv4(ip) => Ok(ip.into()),
            Host::Ipv6(ip) => Ok(ip.into()),
        }
    }
}

impl Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(name) => f.write_str(name),
            Self::Ipv4(ip) => write!(f, "{ip}"),
            Self::Ipv6(ip) => write!(f, "{ip}"),
        }
    }
}

/// The scheme of an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// `tcp`.
    Tcp,
    /// `ipc`: Unix sockets.
    Ipc,
}

impl Transport {
    /// As it is written in an endpoint.
    pub const fn as_str(&self) -> &'static str {
        if matches!(self, Self::Tcp) { "tcp" } else { "ipc" }
    }
}

impl FromStr for Transport {
    type Err = EndpointError;

    fn from_str(scheme: &str) -> Result<Self, EndpointError> {
        ([Self::Tcp, Self::Ipc].into_iter().find(|known| known.as_str() == scheme))
            .ok_or_else(|| EndpointError::UnknownTransport(scheme.to_owned()))
    }
}

impl TryFrom<&str> for Transport {
    type Error = EndpointError;

    fn try_from(scheme: &str) -> Result<Self, EndpointError> {
        Self::from_str(scheme)
    }
}

impl Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for &str {}
    impl Sealed for super::Endpoint {}
}

/// An [`Endpoint`] or its text.
pub trait TryIntoEndpoint: sealed::Sealed + Send {
    /// Parses it if need be.
    fn try_into(self) -> Result<Endpoint, EndpointError>;
}

impl TryIntoEndpoint for &str {
    fn try_into(self) -> Result<Endpoint, EndpointError> {
        Endpoint::from_str(self)
    }
}

impl TryIntoEndpoint for Endpoint {
    fn try_into(self) -> Result<Endpoint, EndpointError> {
        Ok(self)
    }
}
