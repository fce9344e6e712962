//! One call of `bind` or `connect`, with the settings that it keeps.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use tokio::runtime::Handle;

use super::Gate;
use crate::report::peer::{CALLS_PROPERTY, Profile};
use crate::settings::quirks::Quirks;
use crate::{Endpoint, Options};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Bind,
    Connect,
}

pub(crate) struct Origin {
    pub role: Role,
    /// For a bind, as resolved.
    pub endpoint: Endpoint,
    /// Those that say who may come in are kept up to date in the `gate`.
    pub options: Options,
    pub gate: Gate,
    pub quirks: Quirks,
    /// Where its tasks run.
    pub runtime: Handle,
    /// That runtime is the application's, which may keep it busy.
    pub needs_backstop: bool,
    /// The routing id that this socket announces.
    pub routing_id: Bytes,
    /// The routing id that a ROUTER gives to the peer.
    pub peer_name: Option<Bytes>,
    /// It is one of the socket's binds. Changed only under the socket's lock.
    pub is_bound: AtomicBool,
}

impl Origin {
    /// Whether an end of `rpc` speaks its extension with this peer.
    pub fn extends_calls(&self, peer: &Profile) -> bool {
        self.options.extensions && peer.announces(CALLS_PROPERTY)
    }

    pub fn is_listening(&self) -> bool {
        self.is_bound.load(Ordering::Relaxed)
    }
}
