//! The carrier of `tcp://` and `ipc://`: byte streams, each with a task.

use std::io;
use std::sync::Arc;

use futures::future::BoxFuture;
use zestmq_transport::{Listener, Settings};

use super::listener::listen;
use super::{Bound, Carrier, Outcome, Owner, await_backlog, connection};
use crate::engine::Core;
use crate::pipes::Origin;
use crate::{AttachError, Cause, Endpoint, EventKind};

pub(super) struct Streams;

impl Carrier for Streams {
    fn bind_blocking(&self, core: &Arc<Core>, origin: Origin) -> Bound {
        bind_with(core, origin, Listener::bind_blocking)
    }

    fn bind<'a>(&'a self, core: &'a Arc<Core>, origin: Origin) -> BoxFuture<'a, Bound> {
        let (endpoint, settings) = (origin.endpoint.clone(), settings(&origin));
        // A listener belongs to the runtime that made it, which need not be the caller's.
        let opening =
            origin.runtime.spawn(async move { Listener::bind(&endpoint, &settings).await });
        Box::pin(async { listen(core, origin, opening.await.map_err(|_| AttachError::NoRuntime)?) })
    }

    fn dial(&self, owner: Arc<Owner>) -> BoxFuture<'static, Outcome> {
        Box::pin(async move { attempt(&owner).await })
    }
}

/// Binds on the caller's thread, with the listener that `open` makes.
pub(super) fn bind_with(
    core: &Arc<Core>,
    origin: Origin,
    open: impl FnOnce(&Endpoint, &Settings) -> io::Result<Listener>,
) -> Bound {
    let entered = origin.runtime.enter();
    let listener = open(&origin.endpoint, &settings(&origin));
    drop(entered);
    listen(core, origin, listener)
}

fn settings(origin: &Origin) -> Settings {
    origin.options.transport_settings(&origin.quirks)
}

async fn attempt(owner: &Owner) -> Outcome {
    let (events, origin) = (&owner.core.events, &owner.origin);
    let dial = Box::pin(async {
        await_backlog(&owner.core, || owner.subject(), EventKind::ConnectFailed).await;
        events.emit(&owner.subject(), EventKind::Connecting);
        zestmq_transport::dial(&origin.endpoint, &settings(origin)).await
    });
    match owner.while_wanted(dial).await {
        Some(Ok(stream)) => {
            events.emit(&owner.subject().over(&stream), EventKind::Connected);
            connection::serve(owner, stream).await
        }
        Some(Err(error)) => {
            let cause = Cause::from(error);
            events.emit(&owner.subject(), EventKind::ConnectFailed(cause.clone()));
            Outcome::failed(cause)
        }
        None => Outcome::failed(Cause::Closed),
    }
}
