//! The text form of endpoints.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use crate::error::{EndpointError, Fault};

/// The size of `sun_path`, less its terminator.
pub(crate) const MAX_IPC_PATH: usize =
    if cfg!(any(target_os = "linux", target_os = "android")) { 107 } else { 103 };

/// The longest name that DNS can carry, with a final dot.
const MAX_HOST_NAME: usize = 254;

/// A place to bind or to connect to. Parsing one looks nothing up, and cloning one is cheap.
///
/// | Form | Meaning |
/// |---|---|
/// | `tcp://127.0.0.1:5555`, `tcp://[::1]:5555`, `tcp://[fe80::1%eth0]:5555` | An IP address |
/// | `tcp://example.org:5555` | A host name, resolved anew for each attempt |
/// | `tcp://*:5555`, `tcp://eth0:5555` | Bind every interface, or the named one |
/// | `tcp://127.0.0.1:*`, `tcp://127.0.0.1:0` | Bind a free port |
/// | `tcp://eth0:0;example.org:5555` | Connect from the first address to the second |
/// | `ipc:///run/feed`, `ipc://@feed` | A Unix socket: a file, or an abstract name on Linux |
/// | `ipc://*` | Bind a file in a new private temporary directory |
/// | `shm:///run/feed` | The same forms as `ipc://`, with large frames in shared memory. Needs Linux, and the `shm` feature |
/// | `inproc://feed` | A socket in this process |
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint(Arc<Form>);

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Tcp { source: Option<HostPort>, target: HostPort },
    Ipc(IpcName),
    Shm(IpcName),
    Inproc(String),
}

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

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum IpcName {
    Temporary,
    Abstract(String),
    File(String),
}

impl Endpoint {
    /// The TCP port, unless it is left for the system to choose.
    pub fn port(&self) -> Option<u16> {
        match self.form() {
            Form::Tcp { target, .. } => target.port.filter(|&port| port != 0),
            Form::Ipc(_) | Form::Shm(_) | Form::Inproc(_) => None,
        }
    }

    /// The name of an `inproc://` endpoint.
    #[doc(hidden)]
    pub fn inproc_name(&self) -> Option<&str> {
        match self.form() {
            Form::Inproc(name) => Some(name),
            _ => None,
        }
    }

    /// Whether it is a `shm://` endpoint.
    #[doc(hidden)]
    pub fn shares_memory(&self) -> bool {
        matches!(self.form(), Form::Shm(_))
    }

    /// Refuses the forms that can only be connected to.
    #[doc(hidden)]
    pub fn check_bind(&self) -> Result<(), EndpointError> {
        match self.form() {
            Form::Tcp { source: Some(_), .. } => Err(EndpointError::new(self, Fault::SourceOnBind)),
            _ => Ok(()),
        }
    }

    /// Refuses the forms that can only be bound.
    #[doc(hidden)]
    pub fn check_connect(&self) -> Result<(), EndpointError> {
        let wildcard = match self.form() {
            Form::Tcp { target, .. } => target.host == Host::Any || self.port().is_none(),
            Form::Ipc(name) | Form::Shm(name) => *name == IpcName::Temporary,
            Form::Inproc(_) => false,
        };
        if wildcard { Err(EndpointError::new(self, Fault::WildcardOnConnect)) } else { Ok(()) }
    }

    pub(crate) fn new(form: Form) -> Self {
        Self(Arc::new(form))
    }

    pub(crate) fn tcp(address: SocketAddr) -> Self {
        let host = match address {
            SocketAddr::V6(v6) if v6.scope_id() != 0 => {
                Host::Zoned(*v6.ip(), v6.scope_id().to_string())
            }
            _ => Host::Ip(address.ip().to_canonical()),
        };
        Self::new(Form::Tcp { source: None, target: HostPort { host, port: Some(address.port()) } })
    }

    pub(crate) fn form(&self) -> &Form {
        &self.0
    }
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        Form::parse(text).map(Self::new).map_err(|fault| EndpointError::new(text, fault))
    }
}

impl Form {
    fn parse(text: &str) -> Result<Self, Fault> {
        match text.split_once("://").ok_or(Fault::NoScheme)? {
            ("", _) => Err(Fault::NoScheme),
            ("shm", _) if !cfg!(all(feature = "shm", target_os = "linux")) => Err(Fault::NoShm),
            ("tcp" | "ipc" | "shm" | "inproc", "") => Err(Fault::Empty),
            ("tcp", address) => {
                let (source, target) = match address.split_once(';') {
                    Some((source, target)) => (Some(HostPort::parse(source)?), target),
                    None => (None, address),
                };
                Ok(Self::Tcp { source, target: HostPort::parse(target)? })
            }
            ("ipc", path) => IpcName::parse(path).map(Self::Ipc),
            ("shm", path) => IpcName::parse(path).map(Self::Shm),
            ("inproc", name) => Ok(Self::Inproc(name.to_owned())),
            _ => Err(Fault::UnknownScheme),
        }
    }
}

impl HostPort {
    fn parse(text: &str) -> Result<Self, Fault> {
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
    fn parse(text: &str) -> Option<Self> {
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

impl IpcName {
    pub(crate) fn parse(text: &str) -> Result<Self, Fault> {
        match text.strip_prefix('@') {
            Some("") => Err(Fault::Empty),
            _ if text.len() > MAX_IPC_PATH => Err(Fault::PathTooLong(text.len())),
            Some(name) => Ok(Self::Abstract(name.to_owned())),
            None if text == "*" => Ok(Self::Temporary),
            None if text.contains('\0') => Err(Fault::ZeroByte),
            None => Ok(Self::File(text.to_owned())),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.form() {
            Form::Tcp { source: Some(source), target } => write!(f, "tcp://{source};{target}"),
            Form::Tcp { source: None, target } => write!(f, "tcp://{target}"),
            Form::Ipc(name) => write!(f, "ipc://{name}"),
            Form::Shm(name) => write!(f, "shm://{name}"),
            Form::Inproc(name) => write!(f, "inproc://{name}"),
        }
    }
}

impl fmt::Display for IpcName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Temporary => f.write_str("*"),
            Self::Abstract(name) => write!(f, "@{name}"),
            Self::File(path) => f.write_str(path),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.to_string()).finish()
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Any => f.write_str("*"),
            Host::Ip(IpAddr::V4(ip)) => write!(f, "{ip}"),
            Host::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
            Host::Zoned(ip, zone) => write!(f, "[{ip}%{zone}]"),
            Host::Name(name) => f.write_str(name),
        }?;
        match self.port {
            Some(port) => write!(f, ":{port}"),
            None => f.write_str(":*"),
        }
    }
}
