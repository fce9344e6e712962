//! Accepting byte streams.

use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::sync::oneshot;
use zestmq_transport::{Listener, Stream};

use super::carrier::{Bound, add_binding, await_backlog};
use super::driver::serve_accepted;
use super::owner::Owner;
use crate::engine::Core;
use crate::event::Subject;
use crate::pipes::Origin;
use crate::runtime::process::spawn;
use crate::{AttachError, EventKind, lock};

/// The pause after a failed accept, which would otherwise fail again at once.
const BACKOFF: Duration = Duration::from_millis(100);

/// Shared with the accepting task, so that unbinding frees the address without waiting for it.
type Slot = Arc<Mutex<Option<Listener>>>;

pub(super) fn listen(
    core: &Arc<Core>,
    mut origin: Origin,
    listener: io::Result<Listener>,
) -> Bound {
    let requested = origin.endpoint.clone();
    let listener =
        listener.map_err(|cause| AttachError::Bind { endpoint: requested.clone(), cause })?;
    origin.endpoint = listener.endpoint().clone();
    let descriptor = listener.descriptor();
    let (origin, slot) = (Arc::new(origin), Arc::new(Mutex::new(Some(listener))));
    let (stop_accepting, stopped) = oneshot::channel::<()>();
    let emptied = Arc::clone(&slot);
    let bound = add_binding(core, &origin, requested, descriptor, move || {
        let listener = lock(&emptied).take();
        drop((listener, stop_accepting));
    })?;
    let accepting = accept_all(Arc::clone(core), Arc::clone(&origin), slot);
    spawn(&origin.runtime, async { drop(stopped.await) }.or(accepting));
    Ok(bound)
}

async fn accept_all(core: Arc<Core>, origin: Arc<Origin>, slot: Slot) {
    let subject = || Subject::new(&origin.endpoint, None);
    loop {
        await_backlog(&core, subject, EventKind::AcceptFailed).await;
        let accept =
            poll_fn(|cx| lock(&slot).as_mut().map_or(Poll::Pending, |l| l.poll_accept(cx)));
        match accept.await {
            Ok(stream) => welcome(&core, &origin, stream.into()),
            Err(error) => {
                core.events.emit(&subject(), EventKind::AcceptFailed(error.into()));
                tokio::time::sleep(BACKOFF).await;
            }
        }
    }
}

fn welcome(core: &Arc<Core>, origin: &Arc<Origin>, stream: Box<Stream>) {
    let terms = origin.gate.terms();
    if !terms.accept_filter.admits(&stream.address) {
        let refusal = io::Error::from(io::ErrorKind::PermissionDenied).into();
        let subject = Subject::new(&origin.endpoint, None).over(&stream);
        return core.events.emit(&subject, EventKind::AcceptFailed(refusal));
    }
    let added = core.with(|state| state.add_accepted(origin));
    let subject = Subject::new(&origin.endpoint, added.as_ref().ok().copied()).over(&stream);
    core.events.emit(&subject, EventKind::Accepted);
    match added {
        Ok(id) => {
            let owner = Owner::new(core, id, origin);
            let serving = Arc::clone(&owner);
            owner.spawn(serve_accepted(serving, stream, terms), None);
        }
        Err(cause) => core.events.emit(&subject, EventKind::HandshakeFailed(cause)),
    }
}
