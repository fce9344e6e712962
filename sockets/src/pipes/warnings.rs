//! Logging that messages were dropped, at most once a second.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{Pipes, WakeReason};
use crate::{DropReason, Endpoint, PeerId};

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Warnings {
    /// Until then drops are only added up. The socket's own task ends that, so a drop reads no clock.
    pub quiet_until: Option<Instant>,
    unreported: u64,
    latest: Option<(Option<PeerId>, DropReason)>,
}

impl Pipes {
    #[inline]
    pub(super) fn warn_of_drops(&mut self, id: Option<PeerId>, count: u64, reason: DropReason) {
        self.warnings.unreported += count;
        self.warnings.latest = Some((id, reason));
        if self.warnings.quiet_until.is_none() {
            self.report_drops();
        }
    }

    /// Logs the drops that have not been logged, if there are any.
    #[cold]
    pub fn report_drops(&mut self) {
        let (dropped, latest) =
            (mem::take(&mut self.warnings.unreported), self.warnings.latest.take());
        self.warnings.quiet_until = latest.map(|_| Instant::now() + INTERVAL);
        let Some((id, reason)) = latest else { return };
        let endpoint: Option<Endpoint> =
            id.and_then(|id| Some(self.get(id)?.origin.endpoint.clone()));
        self.wake(WakeReason::Housekeeping);
        self.effects.later(move || {
            let peer = id.map(tracing::field::display);
            let endpoint = endpoint.map(tracing::field::display);
            tracing::warn!(dropped, ?reason, peer, endpoint, "messages dropped");
        });
    }
}
