//! Who is at the other end.

use std::any::Any;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use zestmq_zmtp::SessionCommand;

use crate::{Address, Endpoint, Metadata, Stats};

/// Announced by an end that would share memory.
pub(crate) const SHM_PROPERTY: &str = "X-Zestmq-Shm";

/// Announced by publishers and subscribers, which then may send each other the feed commands.
pub(crate) const FEED_PROPERTY: (&str, &[u8]) = ("X-Zestmq-Feed", b"1");

/// Announced by an end that keeps sessions. Those that do also know the feed commands.
pub(crate) const SESSION_PROPERTY: (&str, &[u8]) = SessionCommand::PROPERTY;

/// Announced by the ends of `rpc`, which then tell each other more than requests and replies.
pub(crate) const CALLS_PROPERTY: (&str, &[u8]) = zestmq_zmtp::calls::PROPERTY;

/// Announced under CURVE over a WebSocket, by an end that can keep its heartbeats inside the cipher.
pub(crate) const SEALED_PING_PROPERTY: &str = "X-Zestmq-Ping";

/// Names one peer of a socket.
///
/// An accepted connection gets a new id, unless it resumes a session. A `connect` keeps its id through every redial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PeerId {
    serial: NonZeroU32,
    slot: u32,
}

impl PeerId {
    pub(crate) fn new(slot: usize) -> Self {
        // Shared by all sockets, so that one socket's id means nothing to another.
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let serial = NonZeroU32::new(NEXT.fetch_add(1, Ordering::Relaxed));
        Self { serial: serial.unwrap_or(NonZeroU32::MAX), slot: slot as u32 }
    }

    #[inline]
    pub(crate) fn serial(self) -> NonZeroU32 {
        self.serial
    }

    #[inline]
    pub(crate) fn slot(self) -> usize {
        self.slot as usize
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.serial)
    }
}

/// What one connection's handshake established.
#[derive(Debug)]
pub(crate) struct Profile {
    pub address: Address,
    pub descriptor: Option<i64>,
    pub routing_id: Bytes,
    pub metadata: Metadata,
    /// The memory that those properties take, which the peer chooses.
    pub size: usize,
    pub user_id: Option<String>,
    pub granted: Metadata,
    /// A keyed hash of its credentials, type and routing id. Only a peer with the same can take its place.
    pub identity: u64,
    /// A number that all the connections of one session share, and no other connection of the socket has.
    pub lineage: u64,
    /// Both ends know the feed commands.
    pub has_feed: bool,
    /// For a drop-in layer's own form of all this.
    pub memo: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Profile {
    pub fn new(address: Address, descriptor: Option<i64>, metadata: Metadata) -> Self {
        let routing_id = Bytes::copy_from_slice(metadata.get("Identity").unwrap_or_default());
        // Each property has five bytes of lengths.
        let size = metadata.iter().map(|(name, value)| 5 + name.len() + value.len()).sum();
        Self {
            address,
            descriptor,
            routing_id,
            metadata,
            size,
            user_id: None,
            granted: Metadata::default(),
            identity: 0,
            lineage: 0,
            has_feed: false,
            memo: OnceLock::new(),
        }
    }

    /// Whether the protocol itself, rather than an application, defines this property.
    pub fn is_standard(name: &str) -> bool {
        [
            "Socket-Type",
            "Identity",
            SHM_PROPERTY,
            FEED_PROPERTY.0,
            SESSION_PROPERTY.0,
            CALLS_PROPERTY.0,
            SEALED_PING_PROPERTY,
        ]
        .iter()
        .any(|standard| standard.eq_ignore_ascii_case(name))
    }

    pub fn announces(&self, (name, value): (&str, &[u8])) -> bool {
        self.metadata.get(name) == Some(value)
    }

    /// Whether messages have anything to gain from carrying it.
    pub fn is_notable(&self) -> bool {
        self.user_id.is_some()
            || !self.granted.is_empty()
            || self.metadata.iter().any(|(name, _)| !Self::is_standard(name))
    }
}

/// One peer of a socket, at one instant.
///
/// The methods that return an `Option` give `None` while a `connect` has no connection.
#[derive(Clone, Debug)]
pub struct Peer {
    pub(crate) id: PeerId,
    pub(crate) endpoint: Endpoint,
    pub(crate) profile: Option<Arc<Profile>>,
    pub(crate) stats: Stats,
    pub(crate) has_session: bool,
}

impl Peer {
    /// The id that its messages and events carry.
    pub fn id(&self) -> PeerId {
        self.id
    }

    /// The endpoint that was bound or connected to reach it.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Whether it has a connection that completed its handshake.
    pub fn is_connected(&self) -> bool {
        self.profile.is_some()
    }

    /// Whether it is a zestmq socket that keeps a session with this one, and so confirms messages.
    pub fn has_session(&self) -> bool {
        self.has_session
    }

    /// Its end of the connection.
    pub fn address(&self) -> Option<&Address> {
        Some(&self.profile.as_ref()?.address)
    }

    /// The identity that it announced or that a ROUTER gave it, if any.
    pub fn routing_id(&self) -> Option<&[u8]> {
        Some(&self.profile.as_ref()?.routing_id[..]).filter(|id| !id.is_empty())
    }

    /// The properties that it announced about itself.
    pub fn metadata(&self) -> Option<&Metadata> {
        Some(&self.profile.as_ref()?.metadata)
    }

    /// The user id that the authenticator gave it, if any.
    pub fn user_id(&self) -> Option<&str> {
        self.profile.as_ref()?.user_id.as_deref()
    }

    /// The traffic with it.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }
}
