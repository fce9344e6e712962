//! Why a client that connects has no server.

use std::collections::BTreeMap;

use super::error::{CallError, CallErrorKind};
use crate::pipes::Pipes;
use crate::{Cause, PeerId};

/// Each `connect`, and why its handshake failed if that is how its latest attempt ended.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<PeerId, Option<Cause>>);

impl Refusals {
    pub fn note(&mut self, id: PeerId, cause: Option<Cause>) {
        self.0.insert(id, cause);
    }

    pub fn forget(&mut self, id: PeerId) {
        self.0.remove(&id);
    }

    /// Whether all gave a reason. One that only hung up may be restarting, or behind a proxy.
    pub fn are_unanimous(&self) -> bool {
        self.0.values().all(|cause| cause.as_ref().is_some_and(Cause::is_refusal))
    }

    /// The error for a call that gives up while no server is connected.
    pub fn explain(&self, pipes: &Pipes) -> CallError {
        let refusal = self.0.iter().find_map(|(&id, cause)| pipes.get(id).zip(cause.as_ref()));
        refusal.map_or(CallError::new(CallErrorKind::NoServer), |(pipe, cause)| {
            CallError::new(CallErrorKind::Refused).at(&pipe.origin.endpoint, Some(cause))
        })
    }
}
