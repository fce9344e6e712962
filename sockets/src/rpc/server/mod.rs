//! The answering end.

mod intake;
mod request;
mod stats;

use std::time::Duration;

use intake::Intake;
pub use request::{ReplyError, Request};
pub use stats::{DrainReport, RequestStats};
use tokio::time::Instant;

use super::Server;
use crate::engine::{State, Waiter};
use crate::kind::custom_kind;
use crate::options::or_unlimited;
use crate::pipes::WakeReason;
use crate::{DiscardReason, Stats};

custom_kind! {
    /// The kind of a [`Server`].
    Serving: Router = Intake, [Receives]
}

impl Server {
    /// Waits for the next request. Returns `None` once the server [drains](Self::drain) or closes,
    /// or its runtime shuts down.
    ///
    /// It also waits while [too many requests are in hand](Self::set_max_in_hand), and passes over a
    /// client that has a [full queue](crate::Options::send_hwm) of replies. Requests that lack an
    /// envelope, or whose client has left, are discarded and [counted](Self::stats).
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it has taken nothing.
    #[inline]
    pub async fn next(&self) -> Option<Request> {
        let message = self.core.recv(Waiter::default()).await.ok()?;
        Some(Request::new(&self.closer, message))
    }

    /// How many requests may have been taken and not yet answered or dropped. Later ones stay
    /// unread, and from the [receive HWM](crate::Options::recv_hwm) on their clients have to wait.
    /// 0 means no limit. Default: 1,000.
    pub fn set_max_in_hand(&self, requests: usize) {
        self.core.configure(|intake: &mut Intake| intake.max_in_hand = or_unlimited(requests));
    }

    /// What has become of its requests. [`stats`](Self::stats) counts their messages.
    pub fn request_stats(&self) -> RequestStats {
        self.core.setting(|intake: &Intake| intake.stats.clone())
    }

    /// Takes no more requests, waits for at most `limit` until those in hand are answered and the
    /// replies are written, and closes the server.
    ///
    /// Its addresses are freed at once, and each connection ends as soon as it is owed nothing. Only
    /// that tells a client, whose calls that were not taken then fail as
    /// [lost](super::CallErrorKind::Lost), or go to another server if they may be repeated.
    /// Until then it sends new calls here too, which wait for its longest request to end.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, draining continues in the background.
    pub async fn drain(&self, limit: Duration) -> DrainReport {
        let before = self.stats();
        let deadline = Instant::now().checked_add(limit);
        self.core.with(State::stop_listening);
        self.core.with_pattern(|intake: &mut Intake, pipes| intake.drain(pipes, deadline));
        let is_over = |state: &mut State| {
            let has_stopped = state.check_open().is_err();
            let (intake, pipes) = state.pattern_as::<Intake>()?;
            (has_stopped || intake.has_drained(pipes)).then_some(())
        };
        self.core.until(WakeReason::Changed, is_over).await;
        let after = self.close().await.stats;
        let unsent = |stats: &Stats| stats.dropped().messages();
        let untaken = |stats: &Stats| stats.discarded_for(DiscardReason::Closed).messages();
        DrainReport {
            unanswered: self.request_stats().in_hand(),
            unsent: unsent(&after) - unsent(&before),
            untaken: untaken(&after) - untaken(&before),
        }
    }
}

#[cfg(feature = "metrics")]
pub(crate) fn request_stats(state: &mut State) -> Option<RequestStats> {
    state.pattern_as::<Intake>().map(|(intake, _)| intake.stats.clone())
}
