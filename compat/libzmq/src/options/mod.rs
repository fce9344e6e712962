//! A socket's options, kept by number as libzmq keeps them.

mod context;
mod credentials;
mod filters;
mod loose;
mod network;
mod table;
#[cfg(feature = "transports")]
mod tls;
mod translate;

use std::ffi::c_int;
use std::ops::Index;

use bytes::Bytes;
use zeroize::Zeroizing;

use crate::constants::*;
use crate::errno::{Result, ensure};
use crate::foreign::until_zero;
use crate::keys;
use crate::system::Descriptor;
pub use context::ContextOptions;
use credentials::Credentials;
use filters::Filters;
pub use loose::Loose;
use network::Network;

/// The longest name of a network device, with its terminator.
const DEVICE_NAME: usize = 16;

/// Index it by an option's number for the value of one that is an `int`.
pub struct Options {
    pub socket_type: c_int,
    integers: [c_int; table::OPTIONS],
    affinity: u64,
    max_frame_size: i64,
    pub routing_id: Bytes,
    pub connect_routing_id: Option<Bytes>,
    welcome: Bytes,
    /// `ZMQ_HELLO_MSG`, `ZMQ_DISCONNECT_MSG` and `ZMQ_HICCUP_MSG`.
    hello: Option<Bytes>,
    farewell: Option<Bytes>,
    hiccup: Option<Bytes>,
    metadata: zestmq::Metadata,
    network: Network,
    device: Vec<u8>,
    credentials: Credentials,
    filters: Filters,
}

/// An option's value, and how it fits a caller's buffer.
pub enum Reading<'a> {
    /// Needs a buffer of its very size, as does `Wide`.
    Integer(c_int),
    Wide([u8; 8]),
    /// Tolerates a larger buffer, as does `Descriptor`.
    State(c_int),
    Descriptor(Descriptor),
    Bytes(&'a [u8]),
    /// Gets a terminator.
    Text(&'a [u8]),
    /// The buffer's size chooses between bytes and Z85.
    Key(&'a [u8; 32]),
}

impl Reading<'_> {
    /// Hands `write` the bytes for a buffer of this size.
    pub fn render(self, room: usize, write: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        let deliver = |bytes: &[u8], is_exact: bool| {
            ensure(room == bytes.len() || (room > bytes.len() && !is_exact), libc::EINVAL)?;
            write(bytes)
        };
        match self {
            Self::Integer(value) => deliver(&value.to_ne_bytes(), true),
            Self::Wide(bytes) => deliver(&bytes, true),
            Self::State(value) => deliver(&value.to_ne_bytes(), false),
            Self::Descriptor(value) => deliver(&value.to_ne_bytes(), false),
            Self::Bytes(bytes) => deliver(bytes, false),
            Self::Text(text) => deliver(&Zeroizing::new([text, b"\0"].concat()), false),
            Self::Key(key) if room == key.len() => deliver(key, true),
            Self::Key(key) => deliver(&keys::encode(key), true),
        }
    }
}

impl Index<c_int> for Options {
    type Output = c_int;

    #[inline]
    fn index(&self, option: c_int) -> &c_int {
        &self.integers[option as usize]
    }
}

impl Options {
    pub fn new(socket_type: c_int, context: &ContextOptions) -> Self {
        let mut integers = std::array::from_fn(|option| {
            table::integer(option as c_int).map_or(0, |it| it.default)
        });
        integers[ZMQ_IPV6 as usize] = context.ipv6.into();
        if !context.blocky || matches!(socket_type, ZMQ_SUB | ZMQ_XSUB | ZMQ_DISH) {
            integers[ZMQ_LINGER as usize] = 0;
        }
        Self {
            socket_type,
            integers,
            affinity: 0,
            max_frame_size: -1,
            routing_id: Bytes::new(),
            connect_routing_id: None,
            welcome: Bytes::new(),
            hello: None,
            farewell: None,
            hiccup: None,
            metadata: zestmq::Metadata::default(),
            network: Network::default(),
            device: Vec::new(),
            credentials: Credentials::default(),
            filters: Filters::default(),
        }
    }

    #[inline]
    pub fn is_on(&self, option: c_int) -> bool {
        self[option] != 0
    }

    /// Whether connections carry plain bytes instead of ZMTP.
    #[inline]
    pub fn is_unframed(&self) -> bool {
        self.socket_type == ZMQ_STREAM || self.is_on(ZMQ_ROUTER_RAW)
    }

    /// `None` stands for a null pointer, which clears some options.
    pub fn set(&mut self, option: c_int, value: Option<&[u8]>) -> Result<()> {
        let bytes = value.unwrap_or_default();
        match option {
            ZMQ_AFFINITY => self.affinity = u64::from_ne_bytes(array_of(bytes)?),
            ZMQ_MAXMSGSIZE => self.max_frame_size = i64::from_ne_bytes(array_of(bytes)?),
            ZMQ_ROUTING_ID => self.routing_id = Bytes::copy_from_slice(short(bytes)?),
            ZMQ_CONNECT_ROUTING_ID
                if matches!(self.socket_type, ZMQ_ROUTER | ZMQ_REP | ZMQ_STREAM) =>
            {
                self.connect_routing_id = Some(Bytes::copy_from_slice(short(bytes)?));
            }
            ZMQ_XPUB_WELCOME_MSG if matches!(self.socket_type, ZMQ_PUB | ZMQ_XPUB) => {
                self.welcome = Bytes::copy_from_slice(bytes);
            }
            ZMQ_HELLO_MSG => self.hello = frame_of(bytes),
            ZMQ_DISCONNECT_MSG => self.farewell = frame_of(bytes),
            ZMQ_HICCUP_MSG => self.hiccup = frame_of(bytes),
            ZMQ_METADATA => self.add_property(bytes)?,
            ZMQ_BINDTODEVICE if value == Some(&[]) => return Err(libc::EINVAL),
            ZMQ_BINDTODEVICE if bytes.len() <= DEVICE_NAME => self.device = bytes.to_vec(),
            ZMQ_TCP_ACCEPT_FILTER => self.filters.set_network(value, self.is_on(ZMQ_IPV6))?,
            ZMQ_IPC_FILTER_PID | ZMQ_IPC_FILTER_UID | ZMQ_IPC_FILTER_GID => {
                self.filters.set_process(option, value)?;
            }
            ZMQ_IPV4ONLY => self.set_integer(ZMQ_IPV6, 1_i32.wrapping_sub(integer_of(bytes)?))?,
            _ if table::integer(option).is_some() => {
                self.set_integer(option, integer_of(bytes)?)?
            }
            _ => self
                .network
                .set(option, value)
                .unwrap_or_else(|| self.credentials.set(option, value))?,
        }
        Ok(())
    }

    /// The text is like `X-name:value`. The first value of a name stands.
    fn add_property(&mut self, text: &[u8]) -> Result<()> {
        let text = until_zero(text);
        let (name, value) = text.split_at(text.iter().position(|&byte| byte == b':').unwrap_or(0));
        let name = str::from_utf8(name).map_err(|_| libc::EINVAL)?;
        ensure(name.starts_with("X-") && name.len() <= 255 && value.len() > 1, libc::EINVAL)?;
        if self.metadata.get(name).is_none() {
            self.metadata.insert(name, &value[1..]);
        }
        Ok(())
    }

    fn set_integer(&mut self, option: c_int, value: c_int) -> Result<()> {
        let rule = table::integer(option).ok_or(libc::EINVAL)?;
        let suits_type = rule.types.is_none_or(|types| types.contains(&self.socket_type));
        ensure(suits_type && rule.range.contains(&value), libc::EINVAL)?;
        if matches!(option, ZMQ_XPUB_VERBOSE | ZMQ_XPUB_VERBOSER) {
            // They are one setting, and the later call stands.
            self.integers[ZMQ_XPUB_VERBOSE as usize] = 0;
            self.integers[ZMQ_XPUB_VERBOSER as usize] = 0;
        }
        if option == ZMQ_XPUB_MANUAL_LAST_VALUE {
            self.integers[ZMQ_XPUB_MANUAL as usize] = value;
        }
        self.integers[option as usize] = match option {
            ZMQ_HEARTBEAT_TTL => value / 100 * 100,
            _ if rule.is_truth => (value != 0).into(),
            _ => value,
        };
        Ok(())
    }

    pub fn get(&self, option: c_int) -> Result<Reading<'_>> {
        Ok(match option {
            ZMQ_TYPE => Reading::Integer(self.socket_type),
            ZMQ_AFFINITY => Reading::Wide(self.affinity.to_ne_bytes()),
            ZMQ_MAXMSGSIZE => Reading::Wide(self.max_frame_size.to_ne_bytes()),
            ZMQ_ROUTING_ID => Reading::Bytes(&self.routing_id),
            ZMQ_BINDTODEVICE => Reading::Text(&self.device),
            ZMQ_IPV4ONLY => Reading::Integer(1 - self[ZMQ_IPV6]),
            _ if table::integer(option).is_some_and(|rule| rule.is_readable) => {
                Reading::Integer(self[option])
            }
            _ => self.network.get(option).map_or_else(|| self.credentials.get(option), Ok)?,
        })
    }
}

fn frame_of(value: &[u8]) -> Option<Bytes> {
    (!value.is_empty()).then(|| Bytes::copy_from_slice(value))
}

fn array_of<const N: usize>(value: &[u8]) -> Result<[u8; N]> {
    value.try_into().map_err(|_| libc::EINVAL)
}

fn integer_of(value: &[u8]) -> Result<c_int> {
    array_of(value).map(c_int::from_ne_bytes)
}

/// A value that ZMTP carries behind one length byte.
fn short(value: &[u8]) -> Result<&[u8]> {
    ensure((1..=255).contains(&value.len()), libc::EINVAL).map(|()| value)
}
