//! The answering end.

mod intake;
mod request;
#[cfg(feature = "tower")]
mod service;
#[cfg(any(feature = "tower", feature = "serde"))]
mod serving;
mod stats;

use std::sync::Arc;
use std::time::Duration;

use intake::Intake;
pub use request::{ReplyError, Request};
#[cfg(any(feature = "tower", feature = "serde"))]
pub use serving::Incoming;
pub use stats::{DrainReport, RequestStats};
use tokio::time::Instant;

use crate::blocking::block_reading;
use crate::engine::{Core, State, Waiter};
use crate::kind::{Ability, Definition};
use crate::pipes::WakeReason;
use crate::settings::options::or_unlimited;
use crate::socket::{Closer, Untyped, shared_methods};
use crate::{DiscardReason, IoRuntime, Options, SocketType, Stats};

const KIND: &Definition = &Definition {
    socket_type: SocketType::Router,
    new_pattern: || Box::<Intake>::default(),
    abilities: &[Ability::Receives, Ability::Calls],
};

/// Takes [requests](Self::next) from its clients in turn, to be answered in any order and from any task.
///
/// Clones are one server, and dropping the last one works as for a [`Socket`](crate::Socket).
#[derive(Clone)]
pub struct Server {
    core: Arc<Core>,
    closer: Arc<Closer>,
}

constructors!(Server, options => Self::with_runtime(options, IoRuntime::Current));

impl Server {
    pub(crate) fn with_runtime(options: Options, runtime: IoRuntime) -> Self {
        let socket = Untyped::open(KIND, options, runtime);
        Self { core: Arc::clone(&socket.core), closer: Arc::clone(&socket.closer) }
    }

    /// Waits for the next request. Returns `None` once the server [drains](Self::drain) or closes,
    /// or its runtime shuts down.
    ///
    /// It also waits while [too many requests are in hand](Self::set_max_in_hand), and passes over a
    /// client that has a [full queue](crate::Options::send_hwm) of replies. A request that has expired or
    /// been cancelled is [skipped](RequestStats::skipped). Those that lack an envelope, or whose client has
    /// left, are discarded and [counted](Self::stats).
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it has taken nothing.
    #[inline]
    pub async fn next(&self) -> Option<Request> {
        let message = self.core.recv(Waiter::default()).await.ok()?;
        Some(Request::new(&self.closer, message))
    }

    /// Blocks for the next request. Returns `None` if `limit` passes first.
    pub(super) fn wait(&self, limit: Duration) -> Option<Option<Request>> {
        block_reading([&self.core], limit, self.next())
    }

    /// How many requests may have been taken and not yet answered or dropped. Later ones stay
    /// unread, and from the [receive HWM](crate::Options::recv_hwm) on their clients have to wait.
    /// 0 means no limit. Default: 1,000.
    ///
    /// A stream does not count while it [waits for its caller](Request::send). A client with this many such
    /// streams has its next stream, and its requests behind that, left unread until one goes on or ends.
    pub fn set_max_in_hand(&self, requests: usize) {
        let most = or_unlimited(requests);
        self.core.with_pattern(|it: &mut Intake, pipes| it.set_max_in_hand(pipes, most));
    }

    /// What has become of its requests. [`stats`](Self::stats) counts their messages.
    pub fn request_stats(&self) -> RequestStats {
        self.core.setting(|intake: &Intake| intake.stats.clone())
    }

    /// For `limit` from now, a connection that begins to close stays until its zestmq client has
    /// [confirmed](crate::Socket::confirmed) its replies. Otherwise it stays only while a confirmation comes
    /// every 200 ms. Never waits: call it before [`drain`](Self::drain), whose own limit still holds.
    pub fn linger_for_confirmations(&self, limit: Duration) {
        self.core.with(|state| state.pipes.confirmation_time = Some((Instant::now(), limit)));
    }

    /// Takes no more requests, waits for at most `limit` until those in hand are answered and the
    /// replies are written, and closes the server.
    ///
    /// Its addresses are freed at once, so a successor can bind them. Each [`Client`](super::Client) is told
    /// at once: it sends what was not taken elsewhere, without using an attempt, and dials the successor.
    ///
    /// Each connection ends as soon as it is owed nothing, which is all that a plain client learns. A stream
    /// is owed until it ends.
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

shared_methods!(Server);

#[cfg(feature = "metrics")]
pub(crate) fn request_stats(state: &mut State) -> Option<RequestStats> {
    state.pattern_as::<Intake>().map(|(intake, _)| intake.stats.clone())
}
