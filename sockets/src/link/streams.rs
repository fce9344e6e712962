//! The carrier of `tcp://`, `ipc://` and whatever runs on them: byte streams, each with a task.

use std::sync::Arc;
use std::{io, thread};

use futures_core::future::BoxFuture;
use tokio::runtime::Handle;
use zestmq_transport::{Listener, Settings};

use super::carrier::{Bound, Carrier, Outcome, await_backlog};
use super::driver::serve;
use super::listener::listen;
use super::owner::Owner;
use crate::engine::Core;
use crate::pipes::Origin;
use crate::runtime::process::spawn;
use crate::{AttachError, Cause, EventKind};

pub(super) struct Streams;

impl Carrier for Streams {
    fn bind_blocking(&self, core: &Arc<Core>, origin: Origin) -> Bound {
        let listener =
            open_now(&origin, |settings| Listener::bind_blocking(&origin.endpoint, settings));
        listen(core, origin, listener)
    }

    fn bind<'a>(&'a self, core: &'a Arc<Core>, origin: Origin) -> BoxFuture<'a, Bound> {
        let (endpoint, settings) = (origin.endpoint.clone(), settings(&origin));
        // A listener belongs to the runtime that made it, which need not be the caller's.
        let opening =
            spawn(&origin.runtime, async move { Listener::bind(&endpoint, &settings).await });
        Box::pin(async { listen(core, origin, opening.await.map_err(|_| AttachError::NoRuntime)?) })
    }

    fn dial(&self, owner: Arc<Owner>) -> BoxFuture<'static, Outcome> {
        Box::pin(async move { attempt(&owner).await })
    }
}

/// Makes a listener for the origin's runtime, without waiting for that runtime.
pub(super) fn open_now<T: Send>(
    origin: &Origin,
    open: impl FnOnce(&Settings) -> io::Result<T> + Send,
) -> io::Result<T> {
    let open = || {
        let _entered = origin.runtime.enter();
        open(&settings(origin))
    };
    if !Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
        return open();
    }
    // In an exit handler, this thread can no longer enter a runtime.
    thread::scope(|scope| {
        let opened = thread::Builder::new().spawn_scoped(scope, open)?.join();
        opened.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(super) fn settings(origin: &Origin) -> Settings {
    origin.options.transport_settings(&origin.quirks)
}

async fn attempt(owner: &Owner) -> Outcome {
    let (events, origin) = (&owner.core.events, &owner.origin);
    let dial = Box::pin(async {
        await_backlog(&owner.core, || owner.subject(), EventKind::ConnectFailed).await;
        events.emit(&owner.subject(), EventKind::Connecting);
        #[cfg(feature = "raw-socks")]
        if let Some(proxy) = &origin.quirks.socks_proxy {
            let limit = origin.options.handshake_timeout.unwrap_or(std::time::Duration::MAX);
            return proxy.dial(&origin.endpoint, &settings(origin), limit).await.map(Box::new);
        }
        zestmq_transport::dial(&origin.endpoint, &settings(origin)).await.map(Box::new)
    });
    match owner.while_wanted(dial).await {
        Some(Ok(stream)) => {
            events.emit(&owner.subject().over(&stream), EventKind::Connected);
            serve(owner, stream, origin.gate.terms()).await
        }
        Some(Err(error)) => {
            let cause = Cause::from(error);
            events.emit(&owner.subject(), EventKind::ConnectFailed(cause.clone()));
            Outcome::failed(cause)
        }
        None => Outcome::failed(Cause::Closed),
    }
}
