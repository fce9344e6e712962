//! What moves a pipe's messages.
//!
//! A [`Carrier`] binds and dials one family of endpoints. Those that make byte streams share a
//! connection task, whose `framing` says how messages are put on the stream.

mod connection;
mod dialler;
mod framing;
mod handshake;
mod hang_up;
mod inproc;
mod listener;
mod output;
mod pulse;
mod reader;
#[cfg_attr(not(all(feature = "shm", target_os = "linux")), path = "shm/absent.rs")]
mod shm;
mod sorter;
mod streams;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "udp")]
mod udp;
#[cfg_attr(not(feature = "ws"), path = "websocket/absent.rs")]
mod websocket;
mod writer;

use std::convert::identity;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_core::future::BoxFuture;

pub(crate) use dialler::connect;
pub(crate) use inproc::is_bound;

use crate::engine::{Binding, Core};
use crate::event::Subject;
use crate::kind::{Ability, Definition};
use crate::pipes::{Origin, Role, WakeReason};
use crate::{AttachError, Cause, Endpoint, EventKind, Options, PeerId};

type Bound = Result<Endpoint, AttachError>;

trait Carrier: Sync {
    /// Returns the endpoint as resolved. May block while a name is looked up.
    fn bind_blocking(&self, core: &Arc<Core>, origin: Origin) -> Bound;

    /// For a carrier that may have to look up a name.
    fn bind<'a>(&'a self, core: &'a Arc<Core>, origin: Origin) -> BoxFuture<'a, Bound> {
        Box::pin(async move { self.bind_blocking(core, origin) })
    }

    /// Begins one attempt. The future lasts as long as the connection, and dropping it ends that.
    fn dial(&self, owner: Arc<Owner>) -> BoxFuture<'static, Outcome>;
}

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

const NO_HANDSHAKE: &str = "UDP and STREAM have no handshake, and so no mechanism or authenticator";

/// Refuses every peer of an endpoint with no handshake, once its socket has gained security.
fn check_needs_no_handshake(terms: &Options) -> Result<(), Cause> {
    match terms.security.is_set() {
        true => Err(io::Error::new(io::ErrorKind::Unsupported, NO_HANDSHAKE).into()),
        false => Ok(()),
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

/// Announces an open listener and records it, with what will `close` it.
fn add_binding(
    core: &Arc<Core>,
    origin: &Arc<Origin>,
    requested: Endpoint,
    descriptor: i64,
    close: impl FnOnce() + Send + 'static,
) -> Bound {
    let subject = Subject { descriptor: Some(descriptor), ..Subject::new(&origin.endpoint, None) };
    core.events.emit(&subject, EventKind::Listening);
    let owner = Arc::clone(core);
    let stop = Box::new(move || {
        close();
        owner.events.emit(&subject, EventKind::Unbound);
    });
    core.with(|state| state.add_binding(Binding { origin: Arc::clone(origin), requested, stop }))?;
    Ok(origin.endpoint.clone())
}

/// How one attempt to connect ended.
struct Outcome {
    reached: Reached,
    cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reached {
    Nobody,
    Handshake,
    Ready,
}

impl Outcome {
    fn failed(cause: Cause) -> Self {
        Self { reached: Reached::Nobody, cause }
    }
}

/// Waits while peers that left hold too much memory, after saying so in a `failure` event.
async fn await_backlog(
    core: &Core,
    subject: impl Fn() -> Subject,
    failure: fn(Cause) -> EventKind,
) {
    if let Err(cause) = core.with(|state| state.check_backlog()) {
        core.events.emit(&subject(), failure(cause));
        core.until(WakeReason::Changed, |state| state.check_backlog().ok()).await;
    }
}

/// The ownership of a pipe. However its task ends, even with its runtime, the pipe is released.
struct Owner {
    core: Arc<Core>,
    id: PeerId,
    origin: Arc<Origin>,
}

impl Owner {
    fn subject(&self) -> Subject {
        Subject::new(&self.origin.endpoint, Some(self.id))
    }

    /// Runs `work`, or returns `None` as soon as the pipe needs no connection any more.
    async fn while_wanted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let is_done = self.core.with(|state| {
                state.pipes[self.id].owner = Some(cx.waker().clone());
                state.pipes[self.id].is_done()
            });
            if is_done { Poll::Ready(None) } else { work.as_mut().poll(cx).map(Some) }
        })
        .await
    }

    /// Waits until the pattern has finished with the last connection.
    async fn await_work(&self) {
        let is_busy = || self.core.with(|state| state.pipes[self.id].has_pending_work());
        let done = poll_fn(|_| if is_busy() { Poll::Pending } else { Poll::Ready(()) });
        self.while_wanted(done).await;
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.core.with(|state| state.release(self.id));
        self.core.end_events_if_done();
    }
}
