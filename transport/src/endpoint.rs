//! The text form of endpoints.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use crate::error::{EndpointError, Fault};
use crate::host::{Host, HostPort};

/// The size of `sun_path`, less its terminator.
pub(crate) const MAX_IPC_PATH: usize =
    if cfg!(any(target_os = "linux", target_os = "android", windows)) { 107 } else { 103 };

/// A place to bind or to connect to. Parsing one looks nothing up, and cloning one is cheap.
///
/// | Form | Meaning |
/// |---|---|
/// | `tcp://127.0.0.1:5555`, `tcp://[::1]:5555`, `tcp://[fe80::1%eth0]:5555` | An IP address |
/// | `tcp://example.org:5555` | A host name, resolved anew for each attempt |
/// | `tcp://*:5555`, `tcp://eth0:5555` | Bind every interface, or the named one |
/// | `tcp://127.0.0.1:*`, `tcp://127.0.0.1:0` | Bind a free port |
/// | `tcp://eth0:0;example.org:5555` | Connect from the first address to the second |
/// | `tls://example.org:5555` | Any form of `tcp://`, inside TLS. Needs the `tls` feature |
/// | `ws://example.org:5555/feed`, `wss://example.org` | The same over a WebSocket. The path is optional, and so is the port: 80, or 443 for `wss://`. Needs the `ws` feature, and `wss://` also `tls` |
/// | `udp://127.0.0.1:5555`, `udp://239.0.0.1:5555`, `udp://eth0;[ff15::1]:5555` | Datagrams, to one address or to a multicast group on an optional interface. Needs the `udp` feature |
/// | `ipc:///run/feed`, `ipc://@feed` | A Unix socket: a file, or an abstract name on Linux. On Windows, both stand for a named pipe |
/// | `ipc://*` | Bind a new name that is private to this user |
/// | `shm:///run/feed` | The same forms as `ipc://`, with large frames in shared memory. Needs Linux, and the `shm` feature |
/// | `inproc://feed` | A socket in this process |
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint(Arc<Form>);

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Tcp { source: Option<HostPort>, target: HostPort, layers: Layers },
    Udp { interface: Option<Host>, target: HostPort },
    Ipc(IpcName),
    Shm(IpcName),
    Inproc(String),
}

/// What runs on top of TCP.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layers {
    has_tls: bool,
    websocket_path: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum IpcName {
    Temporary,
    Abstract(String),
    File(String),
}

impl Endpoint {
    /// The TCP or UDP port, unless it is left for the system to choose.
    pub fn port(&self) -> Option<u16> {
        match self.form() {
            Form::Tcp { target, .. } | Form::Udp { target, .. } => {
                target.port.filter(|&port| port != 0)
            }
            Form::Ipc(_) | Form::Shm(_) | Form::Inproc(_) => None,
        }
    }

    /// The host's name or address, with no brackets, of an endpoint that has a port.
    #[doc(hidden)]
    pub fn host(&self) -> Option<String> {
        let (Form::Tcp { target, .. } | Form::Udp { target, .. }) = self.form() else {
            return None;
        };
        Some(match &target.host {
            Host::Ip(ip) => ip.to_string(),
            Host::Zoned(ip, _) => ip.to_string(),
            host => host.to_string(),
        })
    }

    /// Whether its host is a name, whose address may change.
    #[doc(hidden)]
    pub fn has_host_name(&self) -> bool {
        matches!(self.form(), Form::Tcp { target, .. } | Form::Udp { target, .. } if matches!(target.host, Host::Name(_)))
    }

    /// Whether it is a `tls://` or `wss://` endpoint.
    #[doc(hidden)]
    pub fn has_tls(&self) -> bool {
        matches!(self.form(), Form::Tcp { layers, .. } if layers.has_tls)
    }

    /// The path of a `ws://` or `wss://` endpoint.
    #[doc(hidden)]
    pub fn websocket_path(&self) -> Option<&str> {
        let Form::Tcp { layers, .. } = self.form() else { return None };
        layers.websocket_path.as_deref()
    }

    /// Whether it is a `udp://` endpoint.
    #[doc(hidden)]
    pub fn is_udp(&self) -> bool {
        matches!(self.form(), Form::Udp { .. })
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
            Form::Tcp { target, .. } | Form::Udp { target, .. } => {
                target.host == Host::Any || self.port().is_none()
            }
            Form::Ipc(name) | Form::Shm(name) => *name == IpcName::Temporary,
            Form::Inproc(_) => false,
        };
        if wildcard { Err(EndpointError::new(self, Fault::WildcardOnConnect)) } else { Ok(()) }
    }

    pub(crate) fn new(form: Form) -> Self {
        Self(Arc::new(form))
    }

    /// The same kind of endpoint at another address, or else a `tcp://` one.
    pub(crate) fn at(&self, address: SocketAddr) -> Self {
        let target = address.into();
        Self::new(match self.form() {
            Form::Udp { interface, .. } => Form::Udp { interface: interface.clone(), target },
            Form::Tcp { layers, .. } => Form::Tcp { source: None, target, layers: layers.clone() },
            _ => return Self::tcp(address),
        })
    }

    pub(crate) fn tcp(address: SocketAddr) -> Self {
        Self::new(Form::Tcp { source: None, target: address.into(), layers: Layers::default() })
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
            ("ws" | "wss", _) if !cfg!(feature = "ws") => Err(Fault::NoFeature("ws")),
            ("tls" | "wss", _) if !cfg!(feature = "tls") => Err(Fault::NoFeature("tls")),
            ("udp", _) if !cfg!(feature = "udp") => Err(Fault::NoFeature("udp")),
            ("tcp" | "tls" | "ws" | "wss" | "udp" | "ipc" | "shm" | "inproc", "") => {
                Err(Fault::Empty)
            }
            (scheme @ ("tcp" | "tls"), address) => {
                let layers = Layers { has_tls: scheme == "tls", websocket_path: None };
                Self::parse_tcp(trim_after_port(address), layers, None)
            }
            (scheme @ ("ws" | "wss"), rest) => {
                let rest = rest.trim_end();
                let (address, path) = rest.find('/').map_or((rest, "/"), |at| rest.split_at(at));
                if !path.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"#<>`".contains(&byte)) {
                    return Err(Fault::BadPath);
                }
                let (has_tls, websocket_path) = (scheme == "wss", Some(path.to_owned()));
                let usual_port = if has_tls { 443 } else { 80 };
                Self::parse_tcp(address, Layers { has_tls, websocket_path }, Some(usual_port))
            }
            ("udp", address) => {
                let (interface, target) = split_source(trim_after_port(address));
                let interface =
                    interface.map(|it| Host::parse(it).ok_or(Fault::BadHost)).transpose()?;
                let target = HostPort::parse(target)?;
                match target.host {
                    Host::Ip(ip) if ip.is_multicast() => {}
                    _ if interface.is_some() => return Err(Fault::InterfaceForUnicast),
                    _ => {}
                }
                Ok(Self::Udp { interface, target })
            }
            ("ipc", path) => IpcName::parse(path).map(Self::Ipc),
            ("shm", path) => IpcName::parse(path).map(Self::Shm),
            ("inproc", name) => Ok(Self::Inproc(name.to_owned())),
            _ => Err(Fault::UnknownScheme),
        }
    }

    fn parse_tcp(address: &str, layers: Layers, usual_port: Option<u16>) -> Result<Self, Fault> {
        let (source, target) = split_source(address);
        let source = source.map(HostPort::parse).transpose()?;
        let target = match (HostPort::parse(target), usual_port) {
            (Err(Fault::NoPort), Some(_)) if !target.ends_with(':') => {
                HostPort { host: Host::parse(target).ok_or(Fault::BadHost)?, port: usual_port }
            }
            (target, _) => target?,
        };
        Ok(Self::Tcp { source, target, layers })
    }
}

/// Configuration files leave a slash, a space or a line's end after the port, and libzmq takes those.
fn trim_after_port(address: &str) -> &str {
    address.trim_end_matches(|it: char| it == '/' || it.is_whitespace())
}

fn split_source(address: &str) -> (Option<&str>, &str) {
    address.split_once(';').map_or((None, address), |(source, target)| (Some(source), target))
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
            Form::Tcp { source, target, layers: Layers { has_tls, websocket_path } } => {
                f.write_str(match (websocket_path, has_tls) {
                    (None, false) => "tcp://",
                    (None, true) => "tls://",
                    (Some(_), false) => "ws://",
                    (Some(_), true) => "wss://",
                })?;
                source.iter().try_for_each(|source| write!(f, "{source};"))?;
                write!(f, "{target}{}", websocket_path.as_deref().unwrap_or_default())
            }
            Form::Udp { interface: Some(interface), target } => {
                write!(f, "udp://{interface};{target}")
            }
            Form::Udp { interface: None, target } => write!(f, "udp://{target}"),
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
