//! Settings that every socket type shares.

#[cfg(any(feature = "tls", feature = "ws"))]
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "tls")]
use rustls::{ClientConfig, ServerConfig, pki_types::ServerName};
use zestmq_transport::Settings;
use zestmq_zmtp::Limits;

use crate::security::{AcceptFilter, Security};
use crate::settings::quirks::Quirks;
use crate::{Address, Context, IoRuntime, Metadata};

const MIB: usize = 1 << 20;

/// Declares each option once: its documentation, setter, any getter, type and default.
macro_rules! options {
    ($(
        $(#[$doc:meta])* $name:ident $(, $get:ident)? $(if $feature:literal)?: $type:ty [$given:ty] = $default:expr;
    )*) => {
        /// Settings that every socket type shares. Those of one pattern are methods of its
        /// [`Socket`](crate::Socket).
        ///
        /// A limit of 0 means no limit. Queue sizes, the `linger` options, `max_peers`, `max_backlog`,
        /// `max_shared_memory`, `max_unconfirmed`, `max_absent`, `confirm_later` and the subscription limits
        /// can [change](crate::Socket::update_options) at any time, and so can the size limits on sends. Each
        /// `bind` and `connect` keeps the other settings as they were when it was called, or has [its
        /// own](crate::Socket::bind_with), except that an open one takes the security that comes later.
        /// Security, heartbeats and limits on received messages guard connections: inproc peers are trusted,
        /// and UDP has only the size limit.
        ///
        /// ```
        /// # use std::time::Duration;
        /// let options = zestmq::Options::default().send_hwm(100).linger(Duration::from_secs(1));
        /// assert_eq!(options.get_send_hwm(), 100);
        /// ```
        #[derive(Clone, Debug)]
        pub struct Options {
            $($(#[cfg(feature = $feature)])? pub(crate) $name: $type,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($(#[cfg(feature = $feature)])? $name: $default,)* }
            }
        }

        impl Options {$(
            $(#[$doc])*
            $(#[cfg(feature = $feature)])?
            #[must_use]
            pub fn $name(mut self, value: $given) -> Self {
                self.$name = value.into();
                self
            }

            $(
                #[doc = concat!("The value of [`", stringify!($name), "`](Self::", stringify!($name), ").")]
                pub fn $get(&self) -> $type {
                    Clone::clone(&self.$name)
                }
            )?
        )*}
    };
}

type Time = Option<Duration>;

options! {
    /// How many messages may wait to be written to one peer. Default: 1,000.
    send_hwm, get_send_hwm: usize [usize] = 1000;
    /// The size at which one peer's outgoing queue is full, frame headers included. A queue below
    /// it admits any one message. Default: 64 MiB.
    send_hwm_bytes, get_send_hwm_bytes: usize [usize] = 64 * MIB;
    /// How many unread messages from one peer make the socket stop reading from it. The read that
    /// reaches the mark is kept whole: at most 256 KiB. Default: 1,000.
    recv_hwm, get_recv_hwm: usize [usize] = 1000;
    /// The size of unread messages from one peer that makes the socket stop reading from it.
    /// Default: 64 MiB.
    recv_hwm_bytes, get_recv_hwm_bytes: usize [usize] = 64 * MIB;
    /// How long queued messages may take to leave after a close, unbind or disconnect. `None` is
    /// for ever. Default: 10 s.
    linger, get_linger: Time [impl Into<Time>] = Some(Duration::from_secs(10));
    /// Lingering also waits until each peer has read all that it was sent, which it shows by hanging up or by
    /// having answered every message. Without that, a slow peer may lose what is still in the kernel's
    /// buffers when this process ends. Default: on.
    linger_until_read: bool [bool] = true;
    /// The end of the program or of the socket's runtime lingers as a close does, and gives up after a second on
    /// a peer that cannot be reached. Default: on.
    linger_at_exit: bool [bool] = true;
    /// Drops and [counts](crate::DropReason::Expired) a message that has waited this long in a peer's
    /// queue, so that a peer that returns is not handed stale ones. It cannot reach what the kernel
    /// holds, nor the 64 KiB that are being written. Default: never.
    send_expiry: Time [impl Into<Time>] = None;
    /// Queue only to completed connections. Otherwise a `connect` has a queue from the start and
    /// keeps it through redials. Default: off.
    immediate: bool [bool] = false;

    /// Offer peers what ZMTP does not define: sessions, notices, shared memory, sealed WebSocket
    /// heartbeats, and all that `rpc` says beyond requests and replies. Only zestmq takes those up.
    /// `ZESTMQ_EXTENSIONS=off` in the environment turns them off whatever this says. Default: on.
    extensions: bool [bool] = true;
    /// How long a zestmq peer whose connection has broken may take to resume its session. Default: 15 s.
    session_timeout, get_session_timeout: Duration [Duration] = Duration::from_secs(15);
    /// When a peer is given up, send again what it had not confirmed, to its successor or to another peer,
    /// rather than [count](crate::Stats::unconfirmed) it. It may then arrive twice. Default: off.
    resend_unconfirmed: bool [bool] = false;
    /// Confirm a message to its zestmq sender when the application [says so](crate::Socket::confirm),
    /// rather than when it is received. REQ, XPUB and `rpc` cannot. Default: off.
    confirm_later: bool [bool] = false;
    /// The memory for copies of messages that are sent and not yet confirmed. Past it, the oldest copies of the
    /// peer that has most go. No send waits for that, but those messages cannot be sent again. Default: 256 MiB.
    max_unconfirmed: usize [usize] = 256 * MIB;
    /// The memory for the queues of peers that may resume, with 8 KiB for each. Past it, the session that holds
    /// most ends. Default: 256 MiB.
    max_absent: usize [usize] = 256 * MIB;

    /// The wait before dialling again, plus jitter of up to as much again. `None` gives up after
    /// one attempt or connection. Default: 100 ms.
    redial_interval: Time [impl Into<Time>] = Some(Duration::from_millis(100));
    /// The wait doubles after each failure, up to this. Default: 2 s.
    redial_max: Duration [Duration] = Duration::from_secs(2);
    /// How long to try one TCP address. Default: as long as the system does.
    connect_timeout: Time [impl Into<Time>] = None;
    /// How long a handshake may take, authentication included. Default: 30 s.
    handshake_timeout: Time [impl Into<Time>] = Some(Duration::from_secs(30));
    /// How often to ping peers. One that speaks ZMTP 3.0 is pinged only once it has pinged. Pings are
    /// always answered. Zero is never. Default: never, but every 5 s between the ends of [`rpc`](crate::rpc).
    heartbeat_interval: Time [impl Into<Time>] = None;
    /// How long after a ping a silent peer is dropped. Default: the interval, or 15 s with `rpc`'s default one.
    heartbeat_timeout: Time [impl Into<Time>] = None;
    /// Pings ask the peer to drop this connection after so long a silence, at most 65.5 s.
    /// Default: they do not.
    heartbeat_ttl: Time [impl Into<Time>] = None;
    /// How long a receive stays awake for its message before it sleeps, which saves the time that waking takes.
    /// It does so only while that has lately paid, and never with less than two processors. A task yields to
    /// the others meanwhile. The socket's latest bind or connect decides. `ZESTMQ_BUSY_POLL` in the environment
    /// overrides it, in microseconds. Default: 50 µs.
    busy_poll: Time [impl Into<Time>] = Some(Duration::from_micros(50));
    /// Where connections are made, and normally read and written. Choose another thread if dialling
    /// and accepting must go on while the tasks around the socket compute or block. Default: the
    /// current runtime.
    io_runtime: IoRuntime [impl Into<IoRuntime>] = IoRuntime::Current;

    /// The largest message to send or receive, all frames together. Default: 1 GiB.
    max_message_size, get_max_message_size: usize [usize] = 1024 * MIB;
    /// The most frames in a message to send or receive. Default: 100,000.
    max_frames: usize [usize] = 100_000;
    /// The largest command before the handshake ends. Default: 64 KiB.
    max_handshake_size, get_max_handshake_size: usize [usize] = 64 * 1024;
    /// The most topics that one peer may subscribe to. Default: 1,000,000.
    max_subscriptions: usize [usize] = 1_000_000;
    /// The most bytes in one peer's topics. Default: 64 MiB.
    max_subscription_bytes: usize [usize] = 64 * MIB;
    /// The most peers connected at once. Further ones are turned away. Default: no limit.
    max_peers: usize [usize] = 0;
    /// The memory for unread messages of peers that left, and for an XPUB's unread subscriptions.
    /// Past it, accepting, dialling or reading pauses until the application catches up.
    /// Default: 64 MiB.
    max_backlog: usize [usize] = 64 * MIB;

    /// The most shared memory for the large frames that are on their way to `shm://` peers, or that
    /// those still hold. Past it, frames go through the socket. Default: 256 MiB.
    max_shared_memory: usize [usize] = 256 * MIB;

    /// Use IPv6 as well as IPv4. Default: on.
    ipv6: bool [bool] = true;
    /// Let TCP probe idle connections. With the default times, it notices within a minute that a peer's
    /// host has gone. Default: on.
    tcp_keepalive: bool [bool] = true;
    /// The silence before the first probe. `None` is the system's. Default: 20 s.
    tcp_keepalive_idle, get_tcp_keepalive_idle: Time [impl Into<Time>] = Some(Duration::from_secs(20));
    /// The time between probes. `None` is the system's. Default: 5 s.
    tcp_keepalive_interval, get_tcp_keepalive_interval: Time [impl Into<Time>] = Some(Duration::from_secs(5));
    /// How many unanswered probes end the connection. `None` is the system's. Default: 6, but `None` on
    /// Windows, where wine and older releases refuse any other.
    tcp_keepalive_probes, get_tcp_keepalive_probes: Option<u32> [impl Into<Option<u32>>] = cfg!(unix).then_some(6);
    /// The kernel's send buffer for each connection. Default: the system's.
    send_buffer: Option<usize> [impl Into<Option<usize>>] = None;
    /// The kernel's receive buffer for each connection. Default: the system's.
    recv_buffer: Option<usize> [impl Into<Option<usize>>] = None;
    /// How many connections may wait in the kernel to be accepted. Default: 1,024.
    listen_backlog: u32 [u32] = 1024;
    /// The IP type of service, or traffic class. Default: the system's.
    tos: Option<u8> [impl Into<Option<u8>>] = None;
    /// The only network interface or VRF that TCP uses, such as `"eth1"`. Linux only. Default:
    /// empty, for any.
    device: String [impl Into<String>] = String::new();

    /// How many routers a multicast datagram may pass, plus one. Default: 1, for the local network.
    multicast_hops if "udp": u8 [u8] = 1;
    /// Whether sockets of this host hear its multicast datagrams. Windows cannot turn that off. Default: on.
    multicast_loop if "udp": bool [bool] = true;

    /// The web pages that may connect to a `ws://` or `wss://` bind. Each is like
    /// `https://example.org`, with a port of `*` for any, or is `*` for every page. Other programs than
    /// browsers name no origin, and are not checked. Default: the pages that the browser's own machine
    /// serves, at `http://localhost:*`, `http://127.0.0.1:*` and `http://[::1]:*`.
    allowed_origins if "ws": Arc<[String]> [impl Into<Arc<[String]>>] =
        ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"].map(String::from).into();

    /// What a `tls://` or `wss://` bind needs: its certificate, and whether clients must have one.
    tls_server if "tls": Option<Arc<ServerConfig>> [impl Into<Option<Arc<ServerConfig>>>] = None;
    /// What a `tls://` or `wss://` connect needs: whom it trusts, and any certificate of its own.
    tls_client if "tls": Option<Arc<ClientConfig>> [impl Into<Option<Arc<ClientConfig>>>] = None;
    /// The name that a server's certificate must have. Default: the endpoint's host.
    tls_server_name if "tls": Option<ServerName<'static>> [impl Into<Option<ServerName<'static>>>] = None;

    /// The mechanism, credentials and authenticator. Default: none, and anyone may connect.
    security, get_security: Security [Security] = Security::unchosen();
    /// Decides by its address whether to keep an accepted connection, before a byte is exchanged, and
    /// whether to keep a datagram. It runs on the listener's task, and must not block. Default: all are kept.
    accept_filter: AcceptFilter [impl Fn(&Address) -> bool + Send + Sync + 'static] = AcceptFilter::default();
    /// Properties to announce to peers. Names for applications start with `X-`. Default: none.
    metadata: Metadata [Metadata] = Metadata::default();
    /// The scope of `inproc://` names. Default: the whole process.
    context: Context [Context] = Context::global();
}

/// Turns "0 means no limit" into a number that plain comparisons can use.
pub(crate) fn or_unlimited(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

impl Options {
    /// Applies a caller's `change`. If that starts afresh from the defaults, the security and the
    /// accept filter stay all the same: only their own setters take them off.
    pub(crate) fn changed_by(&self, change: impl FnOnce(Self) -> Self) -> Self {
        let mut changed = change(self.clone());
        if !changed.security.is_chosen() {
            changed.security = self.security.clone();
        }
        if !changed.accept_filter.is_set() {
            changed.accept_filter = self.accept_filter.clone();
        }
        changed
    }

    /// Why one bind or connect cannot have these options, on a socket that has the `others`.
    pub(crate) fn check_for_one_endpoint(&self, others: &Self) -> Result<(), &'static str> {
        macro_rules! same {
            ($($name:ident),*) => {$(
                if self.$name != others.$name {
                    return Err(concat!(stringify!($name), " belongs to the whole socket: set it with update_options"));
                }
            )*};
        }
        same!(
            send_hwm,
            send_hwm_bytes,
            recv_hwm,
            recv_hwm_bytes,
            linger,
            linger_until_read,
            linger_at_exit
        );
        same!(max_peers, max_backlog, max_shared_memory, max_subscriptions, max_subscription_bytes);
        same!(max_unconfirmed, max_absent, confirm_later);
        Ok(())
    }

    /// Applies `ZESTMQ_EXTENSIONS` and `ZESTMQ_BUSY_POLL`.
    pub(crate) fn heed_environment(&mut self) -> Result<(), &'static str> {
        match std::env::var_os("ZESTMQ_EXTENSIONS").unwrap_or_default().to_str() {
            Some("" | "on") => {}
            Some("off") => self.extensions = false,
            _ => return Err("the variable ZESTMQ_EXTENSIONS must be on or off"),
        }
        if let Some(time) = std::env::var_os("ZESTMQ_BUSY_POLL").filter(|it| !it.is_empty()) {
            let time = time.to_str().and_then(|time| time.parse().ok());
            let time =
                time.ok_or("the variable ZESTMQ_BUSY_POLL must be a number of microseconds")?;
            self.busy_poll = Some(Duration::from_micros(time));
        }
        Ok(())
    }

    pub(crate) fn transport_settings(&self, quirks: &Quirks) -> Settings {
        Settings {
            ipv6: self.ipv6,
            keepalive: Some(self.tcp_keepalive),
            keepalive_idle: self.tcp_keepalive_idle,
            keepalive_interval: self.tcp_keepalive_interval,
            keepalive_probes: self.tcp_keepalive_probes,
            send_buffer: self.send_buffer,
            recv_buffer: self.recv_buffer,
            backlog: self.listen_backlog,
            tos: self.tos,
            connect_timeout: self.connect_timeout,
            device: Some(self.device.clone()).filter(|name| !name.is_empty()),
            retransmit_timeout: None,
            takes_over_ipc_path: quirks.takes_over_ipc_path,
        }
    }

    pub(crate) fn wire_limits(&self, quirks: &Quirks) -> Limits {
        Limits {
            message_size: or_unlimited(self.max_message_size) as u64,
            frame_size: quirks.max_frame_size.unwrap_or(u64::MAX),
            frames: or_unlimited(self.max_frames),
            handshake_size: or_unlimited(self.max_handshake_size),
        }
    }
}
