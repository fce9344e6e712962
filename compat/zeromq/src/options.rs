//! The caller's options, and the engine's settings that give the original's behaviour.

use std::time::Duration;

use zestmq::raw::Switches;
use zestmq::{Metadata, Options, Verbosity};

use crate::util::PeerIdentity;
use crate::{IS_0_6, SocketType};

/// How long [`connect`](crate::Socket::connect) tries, unless the options say otherwise.
pub const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Users of 0.7 may send this many before anyone reads. 0.6 has no queue, so there it stays short.
const SEND_HWM: usize = if IS_0_6 { 1000 } else { 100_000 };
const FIRST_REDIAL: Duration = Duration::from_millis(50);

/// Settings for [`Socket::with_options`](crate::Socket::with_options).
pub struct SocketOptions {
    pub(crate) connect_timeout: Option<Duration>,
    identity: Option<PeerIdentity>,
    largest_read: Option<usize>,
}

impl Default for SocketOptions {
    fn default() -> Self {
        Self { connect_timeout: Some(DEFAULT_CONNECT_TIMEOUT), identity: None, largest_read: None }
    }
}

impl SocketOptions {
    /// The name that the socket announces to its peers.
    pub fn peer_identity(&mut self, identity: PeerIdentity) -> &mut Self {
        self.identity = Some(identity);
        self
    }

    /// How long [`connect`](crate::Socket::connect) tries.
    pub fn connect_timeout(&mut self, limit: Duration) -> &mut Self {
        self.connect_timeout = Some(limit);
        self
    }

    /// Lets [`connect`](crate::Socket::connect) try for ever.
    pub fn no_connect_timeout(&mut self) -> &mut Self {
        self.connect_timeout = None;
        self
    }

    /// Stops reading from a peer once `max_size` bytes of its messages are unread, and keeps reads
    /// to that size, or to 4 KiB if that is more. Larger messages still arrive. The engine grows
    /// and shrinks its buffers by itself, so the other two arguments are only checked.
    ///
    /// # Panics
    ///
    /// If an argument is 0, or `max_size` is below `initial_size` or above `isize::MAX / 2`.
    #[cfg(not(zeromq_0_6))]
    pub fn read_buffer(
        &mut self,
        initial_size: usize,
        max_size: usize,
        short_reads: usize,
    ) -> &mut Self {
        assert!(initial_size.min(short_reads) > 0, "initial_size and short_reads must not be 0");
        assert!((initial_size..=usize::MAX / 4).contains(&max_size), "max_size is out of range");
        self.largest_read = Some(max_size);
        self
    }

    pub(crate) fn for_engine(&self) -> Options {
        // By itself the engine announces an identity only on the types that a ROUTER can address.
        let mut metadata = Metadata::default();
        if let Some(identity) = &self.identity {
            metadata.insert("Identity", identity);
        }
        // With no connection there is no queue, so that a send can report having no peer.
        let options = Options::default().immediate(true).metadata(metadata);
        let unread_bytes = self.largest_read.unwrap_or(options.get_recv_hwm_bytes());
        options.send_hwm(SEND_HWM).recv_hwm_bytes(unread_bytes).redial_interval(FIRST_REDIAL)
    }

    pub(crate) fn switches(&self, socket_type: SocketType) -> Switches {
        Switches {
            routing_id: self.identity.clone().map(Into::into).unwrap_or_default(),
            nodrop: socket_type == SocketType::XPUB || IS_0_6,
            verbosity: Verbosity::Verboser,
            relaxed: true,
            mandatory: true,
            handover: true,
            ..Switches::default()
        }
    }
}
