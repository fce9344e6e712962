//! What every family of endpoints provides, and the parts that they have in common.

use std::io;
use std::sync::Arc;

use futures_core::future::BoxFuture;

use super::owner::Owner;
use crate::engine::{Binding, Core};
use crate::event::Subject;
use crate::pipes::{Origin, WakeReason};
use crate::{AttachError, Cause, Endpoint, EventKind, Options};

pub(super) type Bound = Result<Endpoint, AttachError>;

pub(super) trait Carrier: Sync {
    /// Returns the endpoint as resolved. May block while a name is looked up.
    fn bind_blocking(&self, core: &Arc<Core>, origin: Origin) -> Bound;

    /// For a carrier that may have to look up a name.
    fn bind<'a>(&'a self, core: &'a Arc<Core>, origin: Origin) -> BoxFuture<'a, Bound> {
        Box::pin(async move { self.bind_blocking(core, origin) })
    }

    /// Begins one attempt. The future lasts as long as the connection, and dropping it ends that.
    fn dial(&self, owner: Arc<Owner>) -> BoxFuture<'static, Outcome>;
}

pub(super) const NO_HANDSHAKE: &str =
    "UDP and STREAM have no handshake, and so no mechanism or authenticator";

/// Refuses every peer of an endpoint with no handshake, once its socket has gained security.
pub(super) fn check_needs_no_handshake(terms: &Options) -> Result<(), Cause> {
    match terms.security.is_set() {
        true => Err(io::Error::new(io::ErrorKind::Unsupported, NO_HANDSHAKE).into()),
        false => Ok(()),
    }
}

/// Announces an open listener and records it, with what will `close` it.
pub(super) fn add_binding(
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
pub(super) struct Outcome {
    pub reached: Reached,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reached {
    Nobody,
    Handshake,
    Ready,
}

impl Outcome {
    pub fn failed(cause: Cause) -> Self {
        Self { reached: Reached::Nobody, cause }
    }
}

/// Waits while peers that left hold too much memory, after saying so in a `failure` event.
pub(super) async fn await_backlog(
    core: &Core,
    subject: impl Fn() -> Subject,
    failure: fn(Cause) -> EventKind,
) {
    if let Err(cause) = core.with(|state| state.check_backlog()) {
        core.events.emit(&subject(), failure(cause));
        core.until(WakeReason::Changed, |state| state.check_backlog().ok()).await;
    }
}
