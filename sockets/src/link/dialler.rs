//! Connecting, and connecting again.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;

use super::carrier::{Carrier, Outcome, Reached};
use super::owner::{Owner, Sequel};
use crate::engine::Core;
use crate::pipes::Origin;
use crate::runtime::process::random;
use crate::{AttachError, Cause, EventKind, PeerId};

/// How long a dialler that gives up after a handshake still takes messages. A peer on this host can
/// refuse before `connect` has returned, and programs for libzmq rely on the send that follows.
const GRACE: Duration = Duration::from_millis(50);

pub(super) fn start(
    core: &Arc<Core>,
    carrier: &'static dyn Carrier,
    origin: Origin,
) -> Result<PeerId, AttachError> {
    let origin = Arc::new(origin);
    let (id, is_new) = core.add_dialled(&origin)?;
    if is_new {
        spawn(Owner::new(core, id, &origin), carrier);
    }
    Ok(id)
}

pub(super) fn spawn(owner: Arc<Owner>, carrier: &'static dyn Carrier) {
    // Begun here, because callers expect an inproc connection to exist when `connect` returns.
    let first_attempt = carrier.dial(Arc::clone(&owner));
    let sequel: Sequel = Box::new(move |owner| Box::pin(redial(owner, carrier, None)));
    owner.spawn(redial(Arc::clone(&owner), carrier, Some(first_attempt)), Some(sequel));
}

async fn redial(
    owner: Arc<Owner>,
    carrier: &dyn Carrier,
    mut first_attempt: Option<BoxFuture<'static, Outcome>>,
) {
    let (options, mut backoff) = (&owner.origin.options, Duration::ZERO);
    loop {
        let outcome =
            first_attempt.take().unwrap_or_else(|| carrier.dial(Arc::clone(&owner))).await;
        owner.await_work().await;
        if outcome.reached != Reached::Ready {
            let is_in_handshake = outcome.reached == Reached::Handshake;
            owner.core.with(|state| state.dial_failed(owner.id, &outcome.cause, is_in_handshake));
        }
        let Some(interval) = options.redial_interval else { return };
        if is_final(&owner, &outcome) {
            if outcome.reached == Reached::Handshake {
                owner.while_wanted(tokio::time::sleep(GRACE)).await;
            }
            return;
        }
        let previous = if outcome.reached == Reached::Ready { Duration::ZERO } else { backoff };
        backoff = previous.saturating_mul(2).min(options.redial_max).max(interval);
        // With a fixed routing id, the peer needs time to see that the old connection is gone.
        if matches!(outcome.cause, Cause::RequestAbandoned) && owner.origin.routing_id.is_empty() {
            continue;
        }
        let jitter =
            interval.min(Duration::from_secs(3600)).mul_f64(random() as f64 / u64::MAX as f64);
        let delay = backoff.saturating_add(jitter);
        owner.core.events.emit(&owner.subject(), EventKind::Retrying(delay));
        if owner.while_wanted(tokio::time::sleep(delay)).await.is_none() {
            return;
        }
    }
}

fn is_final(owner: &Owner, Outcome { reached, cause }: &Outcome) -> bool {
    let quirks = &owner.origin.quirks;
    let is_unheard =
        matches!(cause, Cause::Io(error) if error.kind() == ErrorKind::ConnectionRefused);
    (quirks.stop_after_refusal && cause.is_refusal())
        || (quirks.stop_if_nobody_listens && is_unheard)
        || (quirks.stop_after_failed_handshake && *reached == Reached::Handshake)
        || owner.core.with(|state| {
            state.pipes.is_done(owner.id)
                || (quirks.stop_after_disconnect && state.pipes[owner.id].is_closed())
        })
}
