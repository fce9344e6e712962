//! Binding, and accepting connections.

use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use zestmq_transport::{Listener, Settings, Stream};

use super::{Owner, await_backlog, connection, inproc};
use crate::engine::{Binding, Core, Origin, Role};
use crate::event::Subject;
use crate::{AttachError, Endpoint, EventKind, lock};

/// The pause after a failed accept, which would otherwise fail again at once.
const BACKOFF: Duration = Duration::from_millis(100);

/// Shared with the accepting task, so that unbinding frees the address without waiting for it.
type Slot = Arc<Mutex<Option<Listener>>>;

pub(crate) async fn bind(core: &Arc<Core>, endpoint: Endpoint) -> Result<Endpoint, AttachError> {
    let origin = prepare(core, endpoint)?;
    if origin.endpoint.inproc_name().is_some() {
        return inproc::bind(core, origin);
    }
    let (endpoint, settings) = (origin.endpoint.clone(), settings(&origin));
    // A listener belongs to the runtime that made it, which need not be the caller's.
    let opening =
        core.choose_runtime()?.spawn(async move { Listener::bind(&endpoint, &settings).await });
    listen(core, origin, opening.await.map_err(|_| AttachError::NoRuntime)?)
}

/// Binds on the caller's thread, with the listener that `open` makes.
pub(crate) fn bind_with(
    core: &Arc<Core>,
    endpoint: Endpoint,
    open: impl FnOnce(&Endpoint, &Settings) -> io::Result<Listener>,
) -> Result<Endpoint, AttachError> {
    let origin = prepare(core, endpoint)?;
    if origin.endpoint.inproc_name().is_some() {
        return inproc::bind(core, origin);
    }
    let _entered = core.choose_runtime()?.enter();
    let listener = open(&origin.endpoint, &settings(&origin));
    listen(core, origin, listener)
}

fn prepare(core: &Core, endpoint: Endpoint) -> Result<Origin, AttachError> {
    endpoint.check_bind()?;
    let origin = core.with(|state| state.origin(Role::Bind, endpoint))?;
    core.choose_runtime()?;
    Ok(origin)
}

fn settings(origin: &Origin) -> Settings {
    origin.options.transport_settings(&origin.quirks)
}

fn listen(
    core: &Arc<Core>,
    mut origin: Origin,
    listener: io::Result<Listener>,
) -> Result<Endpoint, AttachError> {
    let requested = origin.endpoint.clone();
    let listener =
        listener.map_err(|cause| AttachError::Bind { endpoint: requested.clone(), cause })?;
    origin.endpoint = listener.endpoint().clone();
    let mut subject = Subject::new(&origin.endpoint, None);
    subject.descriptor = Some(listener.descriptor());

    let (origin, slot) = (Arc::new(origin), Arc::new(Mutex::new(Some(listener))));
    let (stop_accepting, stopped) = futures::channel::oneshot::channel::<()>();
    let stop = {
        let (core, slot, subject) = (Arc::clone(core), Arc::clone(&slot), subject.clone());
        Box::new(move || {
            let listener = lock(&slot).take();
            drop((listener, stop_accepting));
            core.events.emit(&subject, EventKind::Unbound);
        })
    };
    core.events.emit(&subject, EventKind::Listening);
    core.with(|state| state.add_binding(Binding { origin: Arc::clone(&origin), requested, stop }))?;
    let accepting = Box::pin(accept_all(Arc::clone(core), origin, slot));
    core.spawn(async move { drop(futures::future::select(stopped, accepting).await) });
    Ok(subject.endpoint)
}

async fn accept_all(core: Arc<Core>, origin: Arc<Origin>, slot: Slot) {
    let subject = || Subject::new(&origin.endpoint, None);
    loop {
        await_backlog(&core, subject, EventKind::AcceptFailed).await;
        let accept =
            poll_fn(|cx| lock(&slot).as_mut().map_or(Poll::Pending, |l| l.poll_accept(cx)));
        match accept.await {
            Ok(stream) => welcome(&core, &origin, stream),
            Err(error) => {
                core.events.emit(&subject(), EventKind::AcceptFailed(error.into()));
                tokio::time::sleep(BACKOFF).await;
            }
        }
    }
}

fn welcome(core: &Arc<Core>, origin: &Arc<Origin>, stream: Stream) {
    if origin.quirks.accept_filter.as_ref().is_some_and(|filter| !filter.0(&stream.address)) {
        let refusal = io::Error::from(io::ErrorKind::PermissionDenied).into();
        let subject = Subject::new(&origin.endpoint, None).over(&stream);
        return core.events.emit(&subject, EventKind::AcceptFailed(refusal));
    }
    let added = core.with(|state| state.add_accepted(origin));
    let subject = Subject::new(&origin.endpoint, added.as_ref().ok().copied()).over(&stream);
    core.events.emit(&subject, EventKind::Accepted);
    match added {
        Ok(id) => {
            let owner = Owner { core: Arc::clone(core), id, origin: Arc::clone(origin) };
            core.spawn(async move { drop(connection::serve(&owner, stream).await) });
        }
        Err(cause) => core.events.emit(&subject, EventKind::HandshakeFailed(cause)),
    }
}
