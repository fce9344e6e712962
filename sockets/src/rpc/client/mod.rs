//! The calling end.

mod call;
mod dispatcher;
mod error;
mod inflow;
mod refusals;
mod replies;
mod server;
mod servers;
#[cfg(feature = "tower")]
mod service;
mod stats;

use std::sync::Arc;
use std::time::Duration;

pub use call::{Call, CallTracker, PendingCall};
use dispatcher::{Dispatcher, Limits};
pub use error::{CallError, CallErrorKind, Outcome};
pub use replies::Replies;
pub use stats::CallStats;

use crate::engine::Core;
use crate::kind::{Ability, Definition};
use crate::settings::options::or_unlimited;
use crate::socket::{Closer, Untyped, shared_methods};
use crate::{IntoMessage, IoRuntime, Options, SocketType};

const KIND: &Definition = &Definition {
    socket_type: SocketType::Dealer,
    new_pattern: || Box::<Dispatcher>::default(),
    abilities: &[Ability::Receives, Ability::ConnectsOnce, Ability::Calls],
};

/// Makes [calls](Self::call), each to the connected server that has the fewest in flight.
///
/// Clones are one client, and dropping the last one works as for a [`Socket`](crate::Socket).
///
/// With the `tower` feature it is a `tower::Service`, which is ready while a call would not be
/// [held back](Self::set_max_waiting).
#[derive(Clone)]
pub struct Client {
    core: Arc<Core>,
    closer: Arc<Closer>,
    /// Keeps this clone's place among those that wait in `poll_ready`.
    #[cfg(feature = "tower")]
    readiness: Untyped,
}

constructors!(Client, options => Self::with_runtime(options, IoRuntime::Current));

impl Client {
    pub(crate) fn with_runtime(options: Options, runtime: IoRuntime) -> Self {
        let socket = Untyped::open(KIND, options, runtime);
        socket.core.configure(|it: &mut Dispatcher| it.core = Arc::downgrade(&socket.core));
        Self {
            core: Arc::clone(&socket.core),
            closer: Arc::clone(&socket.closer),
            #[cfg(feature = "tower")]
            readiness: socket,
        }
    }

    /// Sends a request when awaited, and waits for its reply. Any number of calls may be under way.
    ///
    /// While no connected server has room, calls wait in order, for as long as their
    /// [timeout](Call::timeout) allows. They fail sooner if every server has said that it
    /// [refuses](CallErrorKind::Refused) this client.
    ///
    /// # Cancel safety
    ///
    /// A call that is dropped or times out before a connection has taken it is never sent. One that
    /// was sent is *abandoned*, and any reply is discarded. A [`Server`](super::Server) is told: it skips the
    /// request, or [cancels](super::Request::cancelled) its handler. The call occupies that server until the
    /// handler ends, for at most the [job timeout](Self::set_job_timeout) or else ten minutes. It occupies a
    /// plain server until that answers, or has got no nearer to it for 250 ms.
    pub fn call(&self, request: impl IntoMessage) -> Call {
        Call::new(&self.closer, self.core.pool.message_of(request))
    }

    /// How many calls one server may have at a time. With 1 the client is a work queue: a job goes
    /// only to a worker that is free. 0 means no limit. Default: 500.
    ///
    /// A plain server stops reading, and answering pings, at its [receive HWM](crate::Options::recv_hwm).
    /// So with heartbeats keep this below that, or have the server send them too.
    pub fn set_max_in_flight(&self, calls: usize) {
        self.set_limits(|limits| limits.in_flight = or_unlimited(calls));
    }

    /// How many new calls may be queued for want of a server. Later ones are held back, each with its
    /// request, so this bounds memory only for a producer that waits in [`Call::queued`] or in tower's
    /// `poll_ready`. 0 means no limit. Default: 1,000.
    pub fn set_max_waiting(&self, calls: usize) {
        self.set_limits(|limits| limits.waiting = or_unlimited(calls));
    }

    /// The [timeout](Call::timeout) of each later call or stream that has none of its own. Default: no limit.
    pub fn set_timeout(&self, limit: impl Into<Option<Duration>>) {
        let limit = limit.into();
        self.set_limits(|limits| limits.timeout = limit);
    }

    /// How often each later call may be sent, counting the first time; 0 is taken as 1. A call is
    /// sent again, ahead of newer ones, if its connection ends, it is [dropped](CallErrorKind::Dropped) or it
    /// passes the [job timeout](Self::set_job_timeout). It may therefore [run more than once](crate::rpc).
    /// A request that a server hands back untaken uses no attempt. Default: 1.
    ///
    /// A `Server` that froze or was cut off is noticed within 21 s. For a plain one, set
    /// [heartbeats](crate::Options::heartbeat_interval).
    pub fn set_attempts(&self, attempts: u32) {
        self.set_limits(|limits| limits.attempts = attempts);
    }

    /// How long a server may take over each call that is sent from now on. After that the server
    /// counts as free of it, and the call goes to another or [fails](CallErrorKind::JobTimedOut).
    /// Default: for ever, so set it if a server may hang, or a plain one may leave a request unanswered.
    ///
    /// A server that replied to nothing meanwhile is passed over for twice this time, unless all
    /// are. That doubles with each further timeout, up to 64 times, and ends with any reply.
    pub fn set_job_timeout(&self, limit: impl Into<Option<Duration>>) {
        let limit = limit.into();
        self.set_limits(|limits| limits.job_time = limit);
    }

    /// What has become of its calls. [`stats`](Self::stats) counts their messages.
    pub fn call_stats(&self) -> CallStats {
        self.core.setting(Dispatcher::stats)
    }

    fn set_limits(&self, change: impl FnOnce(&mut Limits)) {
        self.core.with_pattern(|dispatcher: &mut Dispatcher, pipes| {
            change(&mut dispatcher.limits);
            dispatcher.dispatch(pipes);
        });
    }
}

shared_methods!(Client);

#[cfg(feature = "metrics")]
pub(crate) fn call_stats(state: &mut crate::engine::State) -> Option<CallStats> {
    state.pattern_as::<Dispatcher>().map(|(dispatcher, _)| dispatcher.stats())
}
