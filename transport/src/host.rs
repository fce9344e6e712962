//! The host and port in an endpoint.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use crate::error::Fault;

/// The longest name that DNS can carry, with a final dot.
const MAX_HOST_NAME: usize = 254;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    pub host: Host,
    /// `None` is `*`, which means what 0 does but prints as it was written.
    pub port: Option<u16>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    Any,
    Ip(IpAddr),
    /// An IPv6 address with the name or index of its interface.
    Zoned(Ipv6Addr, String),
    Name(String),
}

impl HostPort {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let (host, port) = text.rsplit_once(':').ok_or(Fault::NoPort)?;
        let port = match port {
            "*" => None,
            _ if port.is_empty() || port.ends_with(']') => return Err(Fault::NoPort),
            _ if port.starts_with('+') => return Err(Fault::BadPort),
            _ => Some(port.parse().map_err(|_| Fault::BadPort)?),
        };
        Ok(Self { host: Host::parse(host).ok_or(Fault::BadHost)?, port })
    }
}

impl Host {
    pub fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(ip) = bare.parse() {
            Some(Self::Ip(ip))
        } else if let Some((ip, zone)) = bare.split_once('%') {
            let ip = ip.parse().ok()?;
            is_name(zone).then(|| Self::Zoned(ip, zone.to_owned()))
        } else if text == "*" {
            Some(Self::Any)
        } else {
            is_name(text).then(|| Self::Name(text.to_owned()))
        }
    }
}

/// Whether this can name a host or an interface. One colon is allowed, for aliases like `eth0:1`.
fn is_name(text: &str) -> bool {
    text.len() <= MAX_HOST_NAME
        && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte))
        && text.matches(':').count() <= 1
}

impl From<SocketAddr> for HostPort {
    fn from(address: SocketAddr) -> Self {
        let host = match address {
            SocketAddr::V6(v6) if v6.scope_id() != 0 => {
                Host::Zoned(*v6.ip(), v6.scope_id().to_string())
            }
            _ => Host::Ip(address.ip().to_canonical()),
        };
        Self { host, port: Some(address.port()) }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Host::Any => f.write_str("*"),
            Host::Ip(IpAddr::V4(ip)) => write!(f, "{ip}"),
            Host::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
            Host::Zoned(ip, zone) => write!(f, "[{ip}%{zone}]"),
            Host::Name(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.host),
            None => write!(f, "{}:*", self.host),
        }
    }
}
