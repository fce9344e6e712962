//! Settings for the drop-in layers alone.

use bytes::Bytes;

type Tuner = fn(i64, i32);

/// Behaviour of other libraries that their drop-ins need and only the engine can give.
#[derive(Clone, Debug, Default)]
pub struct Quirks {
    /// Give up on an endpoint that refuses the handshake or breaks the protocol.
    pub stop_after_refusal: bool,
    /// Give up on an endpoint where nobody listens.
    pub stop_if_nobody_listens: bool,
    /// Give up on an endpoint whose handshake fails in any way.
    pub stop_after_failed_handshake: bool,
    /// Give up on an endpoint as soon as it has been disconnected, whatever is queued for it.
    pub stop_after_disconnect: bool,
    /// A send never waits for a peer that has left. A `connect` takes messages while all others are full, and
    /// keeps its share for as long as it has never had a connection.
    pub queue_for_absent_peers: bool,
    /// A publisher's `connect` keeps its subscriptions when the connection ends.
    pub keep_subscriptions: bool,
    /// An unbind only stops listening, and the connections that it accepted go on.
    pub keep_peers_after_unbind: bool,
    /// A disconnect hands nothing back, so what is unread or on its way never comes again.
    pub discard_at_disconnect: bool,
    /// Any socket types may meet over inproc.
    pub any_type_over_inproc: bool,
    /// Every received message carries its sender's address and metadata.
    pub describe_every_message: bool,
    /// Frames in shared memory may be written to, which changes only the receiver's copy.
    pub writable_frames: bool,
    /// An IPC bind replaces a live socket or an empty file, and leaves its own file behind.
    pub takes_over_ipc_path: bool,
    /// The largest frame to receive.
    pub max_frame_size: Option<u64>,
    /// The pipes of this bind or connect conflate, whatever the socket's others do.
    pub conflate: bool,
    /// Over inproc, reading makes room only in steps of half the receive HWM.
    pub make_room_in_halves: bool,
    /// A caller that fills a pipe writes it only if it holds this many messages. So under a tiny HWM
    /// a quick sender finds it full, before the kernel's buffers are.
    pub shortest_filled_batch: usize,
    /// The greeting's version waits for the peer's signature. A mismatch of mechanisms with libzmq may
    /// then show as a mere disconnection.
    pub send_signature_alone: bool,
    /// Announce sessions alone, since libzmq applies its limit on messages to the handshake.
    pub omit_feed_property: bool,
    /// Ping ZMTP 3.0 peers without waiting for them to ping first.
    pub ping_zmtp_3_0: bool,
    /// Discard what the kernel holds of a lost connection, if the inbox is still full since an earlier one.
    pub salvage_once: bool,
    /// A close gives up on a peer that shows no sign of life. The function tells how many bytes
    /// the system still holds of what was written to a descriptor.
    pub leave_frozen_peers: Option<fn(i64) -> usize>,
    /// Each function is given the descriptor of every new connection, and the value paired with it.
    pub tune: Vec<(Tuner, i32)>,
    /// Sent first on every connection.
    pub send_on_connect: Option<Bytes>,
    /// An empty frame is received from every new peer.
    pub announce_connect: bool,
    /// Received from a peer whose connection has ended.
    pub receive_on_disconnect: Option<Bytes>,
    /// A WebSocket listener answers at every path.
    pub any_websocket_path: bool,
    /// The address in a DGRAM's messages ends with a zero byte.
    pub terminate_addresses: bool,
    /// Dial through this proxy.
    #[cfg(feature = "raw-socks")]
    pub socks_proxy: Option<Box<zestmq_transport::SocksProxy>>,
}
