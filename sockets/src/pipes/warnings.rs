//! Logging that messages were dropped or never confirmed, at most once a second.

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
    /// How many more are unconfirmed, and where the latest went.
    unconfirmed: Option<(u64, Endpoint)>,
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

    pub(super) fn warn_of_unconfirmed(&mut self, id: PeerId, count: u64) {
        let earlier = self.warnings.unconfirmed.take().map_or(0, |it| it.0);
        self.warnings.unconfirmed = Some((earlier + count, self.slots[id].origin.endpoint.clone()));
        if self.warnings.quiet_until.is_none() {
            self.report_drops();
        }
    }

    /// Logs the drops that have not been logged, if there are any.
    #[cold]
    pub fn report_drops(&mut self) {
        let (dropped, latest) =
            (mem::take(&mut self.warnings.unreported), self.warnings.latest.take());
        let has_news = latest.is_some() || self.warnings.unconfirmed.is_some();
        self.warnings.quiet_until = has_news.then(|| Instant::now() + INTERVAL);
        if has_news {
            self.wake(WakeReason::Housekeeping);
        }
        if let Some((unconfirmed, endpoint)) = self.warnings.unconfirmed.take() {
            self.effects
                .later(move || tracing::warn!(unconfirmed, %endpoint, "messages never confirmed"));
        }
        let Some((id, reason)) = latest else { return };
        let endpoint: Option<Endpoint> =
            id.and_then(|id| Some(self.get(id)?.origin.endpoint.clone()));
        self.effects.later(move || {
            let peer = id.map(tracing::field::display);
            let endpoint = endpoint.map(tracing::field::display);
            tracing::warn!(dropped, ?reason, peer, endpoint, "messages dropped");
        });
    }
}
