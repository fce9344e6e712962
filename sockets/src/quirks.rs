//! Settings for the drop-in layers alone.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::Address;

/// Behaviour of other libraries that their drop-ins need and only the engine can give.
#[derive(Clone, Debug, Default)]
pub struct Quirks {
    /// Give up on an endpoint that refuses the handshake or breaks the protocol.
    pub stop_after_refusal: bool,
    /// A `connect` that lost its peer still takes its share of messages.
    pub deal_to_lost_peers: bool,
    /// A publisher's `connect` keeps its subscriptions when the connection ends.
    pub keep_subscriptions: bool,
    /// An unbind only stops listening, and the connections that it accepted go on.
    pub keep_peers_after_unbind: bool,
    /// Any socket types may meet over inproc.
    pub any_type_over_inproc: bool,
    /// Every received message carries its sender's address and metadata.
    pub describe_every_message: bool,
    /// An IPC bind deletes whatever is at its path.
    pub replace_ipc_file: bool,
    /// The largest frame to receive.
    pub max_frame_size: Option<u64>,
    /// How long TCP retransmits before it gives up.
    pub retransmit_timeout: Option<Duration>,
    /// The network device to use.
    pub device: Option<String>,
    /// Who may connect, checked before a byte is exchanged.
    pub accept_filter: Option<AcceptFilter>,
}

/// Says whether to keep a connection from this address.
#[derive(Clone)]
pub struct AcceptFilter(pub Arc<dyn Fn(&Address) -> bool + Send + Sync>);

impl fmt::Debug for AcceptFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AcceptFilter")
    }
}
