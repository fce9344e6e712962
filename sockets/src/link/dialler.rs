//! Connecting, and connecting again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{Owner, await_backlog, connection, inproc};
use crate::engine::{Core, Origin, Role};
use crate::{AttachError, Cause, Endpoint, EventKind};

/// How one attempt ended.
pub(super) struct Outcome {
    pub was_ready: bool,
    pub cause: Cause,
}

impl Outcome {
    pub fn failed(cause: Cause) -> Self {
        Self { was_ready: false, cause }
    }
}

pub(crate) fn connect(
    core: &Arc<Core>,
    endpoint: Endpoint,
    peer_name: Option<Bytes>,
) -> Result<(), AttachError> {
    endpoint.check_connect()?;
    let origin = core.with(|state| state.origin(Role::Connect, endpoint))?;
    let origin = Arc::new(Origin { peer_name, ..origin });
    core.choose_runtime()?;
    if let Some(id) = core.with(|state| state.add_dialled(&origin))? {
        let owner = Owner { core: Arc::clone(core), id, origin };
        // Callers expect an inproc connection to exist when `connect` returns.
        let first_call = inproc::Call::place(&owner);
        core.spawn(redial(Dialler { first_call, owner }));
    }
    Ok(())
}

/// The call is declared first because it must end before its pipe is released.
struct Dialler {
    first_call: Option<inproc::Call>,
    owner: Owner,
}

async fn redial(mut dialler: Dialler) {
    let owner = &dialler.owner;
    let options = &owner.origin.options;
    let mut backoff = Duration::ZERO;
    loop {
        let outcome = match dialler.first_call.take().or_else(|| inproc::Call::place(owner)) {
            Some(call) => call.outcome(owner).await,
            None => attempt(owner).await,
        };
        let Some(interval) = options.redial_interval else { return };
        if is_final(owner, &outcome.cause) {
            return;
        }
        let previous = if outcome.was_ready { Duration::ZERO } else { backoff };
        backoff = previous.saturating_mul(2).min(options.redial_max).max(interval);
        // With a fixed routing id, the peer needs time to see that the old connection is gone.
        if matches!(outcome.cause, Cause::RequestAbandoned) && owner.origin.routing_id.is_empty() {
            continue;
        }
        let jitter = interval.min(Duration::from_secs(3600)).mul_f64(fastrand::f64());
        let delay = backoff.saturating_add(jitter);
        owner.core.events.emit(&owner.subject(), EventKind::Retrying(delay));
        if owner.while_wanted(tokio::time::sleep(delay)).await.is_none() {
            return;
        }
    }
}

fn is_final(owner: &Owner, cause: &Cause) -> bool {
    let is_refusal = matches!(cause, Cause::Protocol(_) | Cause::Limit(_));
    (is_refusal && owner.origin.quirks.stop_after_refusal)
        || owner.core.with(|state| state.pipes[owner.id].is_done())
}

async fn attempt(owner: &Owner) -> Outcome {
    let (events, origin) = (&owner.core.events, &owner.origin);
    let dial = Box::pin(async {
        await_backlog(&owner.core, || owner.subject(), EventKind::ConnectFailed).await;
        events.emit(&owner.subject(), EventKind::Connecting);
        let settings = origin.options.transport_settings(&origin.quirks);
        zestmq_transport::dial(&origin.endpoint, &settings).await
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
