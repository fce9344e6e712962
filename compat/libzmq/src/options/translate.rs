//! From libzmq's options to the engine's.

use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

use zestmq::raw::{Quirks, Switches};
use zestmq::{Approval, Endpoint, SocketType, Verbosity};

use super::{Loose, Options};
use crate::constants::*;
use crate::context::Membership;
use crate::errno::Result;
use crate::monitor::Monitor;
use crate::system::{TUNERS, unread_by_peer};
use crate::zap::Zap;

/// Stands for a heartbeat timeout of 0, which libzmq takes to mean none.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// What a zestmq peer adds to its handshake, which `ZMQ_MAXMSGSIZE` must not count.
const SESSION_PROPERTY: usize = 14;

impl Options {
    pub fn pattern(&self) -> SocketType {
        use SocketType::*;
        const BY_NUMBER: [SocketType; 21] = [
            Pair, Pub, Sub, Req, Rep, Dealer, Router, Pull, Push, XPub, XSub, Stream, Server,
            Client, Radio, Dish, Gather, Scatter, Dgram, Peer, Channel,
        ];
        if self.is_unframed() { Stream } else { BY_NUMBER[self.socket_type as usize] }
    }

    /// The option's value, unless it is negative.
    fn given<T: TryFrom<u32>>(&self, option: c_int) -> Option<T> {
        u32::try_from(self[option]).ok()?.try_into().ok()
    }

    fn milliseconds(&self, option: c_int) -> Option<Duration> {
        self.given(option).map(Duration::from_millis)
    }

    /// For the times that 0 turns off.
    fn period(&self, option: c_int) -> Option<Duration> {
        self.milliseconds(option).filter(|time| !time.is_zero())
    }

    /// Everything but the access rules, which are dear to work out and matter only to binds and connects.
    pub fn for_engine(&self, names: &zestmq::Context) -> zestmq::Options {
        let options = zestmq::Options::default();
        let handshake_size = match usize::try_from(self.max_frame_size) {
            Ok(limit) => {
                limit.saturating_add(SESSION_PROPERTY).min(options.get_max_handshake_size())
            }
            Err(_) => options.get_max_handshake_size(),
        };
        let seconds = |option| self.given(option).map(Duration::from_secs);
        let keepalive_idle = seconds(ZMQ_TCP_KEEPALIVE_IDLE).or(options.get_tcp_keepalive_idle());
        let keepalive_interval =
            seconds(ZMQ_TCP_KEEPALIVE_INTVL).or(options.get_tcp_keepalive_interval());
        let keepalive_probes =
            self.given(ZMQ_TCP_KEEPALIVE_CNT).or(options.get_tcp_keepalive_probes());
        let heartbeat_timeout = self.milliseconds(ZMQ_HEARTBEAT_TIMEOUT);
        options
            .context(names.clone())
            .send_hwm(self[ZMQ_SNDHWM] as usize)
            .recv_hwm(self[ZMQ_RCVHWM] as usize)
            .linger(self.milliseconds(ZMQ_LINGER))
            .immediate(self.is_on(ZMQ_IMMEDIATE))
            .redial_interval(self.period(ZMQ_RECONNECT_IVL))
            .redial_max(self.period(ZMQ_RECONNECT_IVL_MAX).unwrap_or_default())
            .connect_timeout(self.period(ZMQ_CONNECT_TIMEOUT))
            .handshake_timeout(self.period(ZMQ_HANDSHAKE_IVL))
            .heartbeat_interval(self.period(ZMQ_HEARTBEAT_IVL))
            .heartbeat_timeout(
                heartbeat_timeout.map(|time| if time.is_zero() { CENTURY } else { time }),
            )
            .heartbeat_ttl(self.period(ZMQ_HEARTBEAT_TTL))
            .ipv6(self.is_on(ZMQ_IPV6))
            .tcp_keepalive(self.is_on(ZMQ_TCP_KEEPALIVE))
            .tcp_keepalive_idle(keepalive_idle)
            .tcp_keepalive_interval(keepalive_interval)
            .tcp_keepalive_probes(keepalive_probes)
            .send_buffer(self.given::<usize>(ZMQ_SNDBUF))
            .recv_buffer(self.given::<usize>(ZMQ_RCVBUF))
            .listen_backlog(self[ZMQ_BACKLOG] as u32)
            .tos(self.is_on(ZMQ_TOS).then_some(self[ZMQ_TOS] as u8))
            .metadata(self.metadata.clone())
            .max_handshake_size(handshake_size)
            // libzmq has none of these limits.
            .send_hwm_bytes(0)
            .recv_hwm_bytes(0)
            .max_message_size(0)
            .max_frames(0)
            .max_subscriptions(0)
            .max_subscription_bytes(0)
            .max_backlog(0)
    }

    /// Adds what says who may connect, and over which device.
    pub fn with_access_rules(
        &self,
        options: zestmq::Options,
        endpoint: &Endpoint,
        membership: &Membership,
        monitor: &Arc<Monitor>,
    ) -> Result<zestmq::Options> {
        let security = self.credentials.security(Zap {
            names: membership.context.names.clone(),
            runtime: membership.runtime.clone(),
            monitor: Arc::clone(monitor),
            domain: self.credentials.domain.clone(),
            routing_id: self.routing_id.clone(),
            enforces_domain: self.is_on(ZMQ_ZAP_ENFORCE_DOMAIN),
            maps_ipv4: self.is_on(ZMQ_IPV6),
        })?;
        let has_handshake = !self.is_unframed() && !endpoint.is_udp();
        let is_ignored = !has_handshake && Loose::IgnoredSecurity.is_restored()?;
        let device = String::from_utf8_lossy(&self.device).trim_end_matches('\0').to_owned();
        let options = if is_ignored { options } else { options.security(security) }.device(device);
        let filters = self.filters.clone();
        Ok(match filters.is_empty() {
            true => options,
            false => options.accept_filter(move |peer: &_| filters.admit(peer)),
        })
    }

    #[allow(clippy::needless_update, reason = "other drop-ins add quirks of their own")]
    pub fn quirks(&self, is_inproc: bool, is_bind: bool) -> Quirks {
        let is = |types: &[c_int]| types.contains(&self.socket_type);
        let stops = |bit| self[ZMQ_RECONNECT_STOP] & bit != 0;
        let notifies = |bit| self[ZMQ_ROUTER_NOTIFY] & bit != 0;
        let farewell = match is_bind {
            true => self.farewell.clone().filter(|_| is(&[ZMQ_ROUTER, ZMQ_SERVER, ZMQ_PEER])),
            false => self.hiccup.clone().filter(|_| is(&[ZMQ_DEALER, ZMQ_CLIENT, ZMQ_PEER])),
        };
        let greets =
            is(&[ZMQ_ROUTER, ZMQ_DEALER, ZMQ_SERVER, ZMQ_CLIENT, ZMQ_PEER]) && !self.is_unframed();
        let tuners = TUNERS.iter().map(|&(option, tune)| (tune, self[option]));
        let can_conflate =
            matches!(self.socket_type, ZMQ_PUSH | ZMQ_PULL | ZMQ_PUB | ZMQ_SUB | ZMQ_DEALER);
        Quirks {
            stop_after_refusal: true,
            queue_for_absent_peers: true,
            keep_subscriptions: true,
            any_type_over_inproc: true,
            keep_peers_after_unbind: is_inproc,
            describe_every_message: true,
            takes_over_ipc_path: true,
            max_frame_size: self.max_frame_size.try_into().ok(),
            conflate: can_conflate && self.is_on(ZMQ_CONFLATE),
            make_room_in_halves: true,
            shortest_filled_batch: 4,
            send_signature_alone: true,
            omit_feed_property: true,
            writable_frames: true,
            ping_zmtp_3_0: true,
            salvage_once: true,
            discard_at_disconnect: true,
            leave_frozen_peers: Some(unread_by_peer),
            stop_if_nobody_listens: stops(ZMQ_RECONNECT_STOP_CONN_REFUSED),
            stop_after_failed_handshake: stops(ZMQ_RECONNECT_STOP_HANDSHAKE_FAILED),
            stop_after_disconnect: stops(ZMQ_RECONNECT_STOP_AFTER_DISCONNECT),
            tune: tuners.filter(|&(_, value)| value != 0).collect(),
            send_on_connect: self.hello.clone().filter(|_| greets),
            announce_connect: notifies(ZMQ_NOTIFY_CONNECT),
            receive_on_disconnect: farewell
                .or(notifies(ZMQ_NOTIFY_DISCONNECT).then(Default::default)),
            any_websocket_path: true,
            terminate_addresses: true,
            ..Quirks::default()
        }
    }

    pub fn switches(&self) -> Switches {
        Switches {
            routing_id: self.routing_id.clone(),
            probe: self.is_on(ZMQ_PROBE_ROUTER),
            // Unlike the others, libzmq leaves this to later binds and connects.
            conflate: false,
            nodrop: self.is_on(ZMQ_XPUB_NODROP),
            invert: self.is_on(ZMQ_INVERT_MATCHING),
            verbosity: match (self.is_on(ZMQ_XPUB_VERBOSER), self.is_on(ZMQ_XPUB_VERBOSE)) {
                (true, _) => Verbosity::Verboser,
                (_, true) => Verbosity::Verbose,
                _ if self.is_on(ZMQ_XSUB_VERBOSE_UNSUBSCRIBE) => Verbosity::Verboser,
                _ => Verbosity::Distinct,
            },
            approval: match (self.is_on(ZMQ_XPUB_MANUAL), self.is_on(ZMQ_XPUB_MANUAL_LAST_VALUE)) {
                (true, true) => Approval::ManualLastValue,
                (true, false) => Approval::Manual,
                (false, _) => Approval::Automatic,
            },
            welcome: self.welcome.clone(),
            relaxed: self.is_on(ZMQ_REQ_RELAXED),
            correlate: self.is_on(ZMQ_REQ_CORRELATE),
            mandatory: self.is_on(ZMQ_ROUTER_MANDATORY),
            handover: self.is_on(ZMQ_ROUTER_HANDOVER),
        }
    }
}
