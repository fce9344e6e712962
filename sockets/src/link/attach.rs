//! Binding and connecting: the checks, and the choice of a carrier.

use std::convert::identity;
use std::sync::Arc;

use bytes::Bytes;

use super::carrier::{Bound, Carrier, NO_HANDSHAKE};
use super::owner::Owner;
#[cfg(feature = "tls")]
use super::tls;
#[cfg(feature = "udp")]
use super::udp;
use super::{dialler, inproc, listener, streams};
use crate::engine::Core;
use crate::kind::{Ability, Definition};
use crate::pipes::{Origin, Role};
use crate::{AttachError, Endpoint, Options, PeerId};

fn carrier(endpoint: &Endpoint) -> &'static dyn Carrier {
    #[cfg(feature = "udp")]
    if endpoint.is_udp() {
        return &udp::Datagrams;
    }
    if endpoint.inproc_name().is_some() { &inproc::Inproc } else { &streams::Streams }
}

/// The settings for a bind or a connect: the socket's, as `change` alters them for it alone.
pub(crate) fn origin(
    core: &Arc<Core>,
    role: Role,
    endpoint: Endpoint,
    change: impl FnOnce(Options) -> Options,
) -> Result<Origin, AttachError> {
    match role {
        Role::Bind => endpoint.check_bind()?,
        Role::Connect => endpoint.check_connect()?,
    }
    let origin = core.origin(role, endpoint, change)?;
    match check_transport(core.kind, &origin) {
        Ok(()) => Ok(origin),
        Err(reason) => Err(AttachError::Incompatible { endpoint: origin.endpoint, reason }),
    }
}

fn check_transport(kind: &Definition, origin: &Origin) -> Result<(), &'static str> {
    let (endpoint, is_unframed) = (&origin.endpoint, kind.has(Ability::Unframed));
    let udp = if origin.role == Role::Bind { Ability::BindsUdp } else { Ability::DialsUdp };
    if endpoint.is_udp() && !kind.has(udp) {
        return Err("over UDP a RADIO connects, and a DISH or a DGRAM binds");
    } else if (endpoint.is_udp() || is_unframed) && origin.options.security.is_set() {
        return Err(NO_HANDSHAKE);
    } else if !endpoint.is_udp() && is_unframed && kind.has(Ability::BindsUdp) {
        return Err("a DGRAM only binds udp://");
    } else if endpoint.websocket_path().is_some() && is_unframed {
        return Err("a STREAM has no frames to put in WebSocket messages");
    }
    #[cfg(all(windows, feature = "udp"))]
    if endpoint.is_udp() && !origin.options.multicast_loop && udp::will_send(kind) {
        return Err("on Windows a sender cannot turn multicast_loop off");
    }
    #[cfg(feature = "tls")]
    tls::check(origin)?;
    Ok(())
}

pub(crate) async fn bind(core: &Arc<Core>, origin: Origin) -> Bound {
    carrier(&origin.endpoint).bind(core, origin).await
}

pub(crate) fn bind_blocking(core: &Arc<Core>, origin: Origin) -> Bound {
    carrier(&origin.endpoint).bind_blocking(core, origin)
}

/// Accepts from a socket that already listens. `unbind` also knows it by its `alias`.
pub(crate) fn adopt(
    core: &Arc<Core>,
    alias: Option<Endpoint>,
    fd: zestmq_transport::OwnedSocket,
) -> Bound {
    let endpoint = alias.clone().map_or_else(|| "ipc://*".parse(), Ok)?;
    let mut origin = origin(core, Role::Bind, endpoint, identity)?;
    if origin.endpoint.is_udp() {
        let reason = "only a listening stream socket can be adopted";
        return Err(AttachError::Incompatible { endpoint: origin.endpoint, reason });
    }
    let adopt = |settings: &_| zestmq_transport::Listener::adopt(fd, settings);
    let listener =
        streams::open_now(&origin, adopt).map_err(AttachError::Adopt)?.named_like(&origin.endpoint);
    origin.endpoint = alias.unwrap_or_else(|| listener.endpoint().clone());
    listener::listen(core, origin, Ok(listener))
}

pub(crate) fn connect(
    core: &Arc<Core>,
    endpoint: Endpoint,
    peer_name: Option<Bytes>,
    change: impl FnOnce(Options) -> Options,
) -> Result<PeerId, AttachError> {
    let origin = Origin { peer_name, ..origin(core, Role::Connect, endpoint, change)? };
    dialler::start(core, carrier(&origin.endpoint), origin)
}

/// Dials for a further pipe that a pattern has added to one of its `connect`s.
pub(crate) fn dial(core: &Arc<Core>, id: PeerId, origin: &Arc<Origin>) {
    dialler::spawn(Owner::new(core, id, origin), carrier(&origin.endpoint));
}
