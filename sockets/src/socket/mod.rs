//! The typed asynchronous socket: thin methods over the engine.

mod adapters;
mod answer;
mod any;
mod batch;
mod loan;
mod options;
mod outgoing;
mod permit;
pub(crate) mod proxy;
mod publish;
mod request;
mod route;
mod shared;
mod subscribe;
mod transfer;

use std::convert::identity;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;

pub use any::AnySocket;
pub use loan::Loan;
pub(crate) use outgoing::Outgoing;
pub use permit::Permit;
pub use publish::Record;
pub(crate) use shared::shared_methods;

use crate::engine::Core;
use crate::kind::{Conflates, Definition, Kind};
use crate::pipes::{Gauge, Role};
use crate::{
    AttachError, Cause, CloseReport, Closed, DetachError, Endpoint, EndpointError, Events,
    IoRuntime, Options, Peer, PeerId, Stats, link,
};

/// A socket of kind `K`, usually named by an alias such as [`Push`](crate::Push).
///
/// It can bind and connect any number of endpoints, and has a queue in each direction for every
/// peer. Handles are cheap to clone, and all clones are one socket. Its background work runs on the
/// tokio runtime that is current at its first bind or connect, or on
/// [another](Options::io_runtime). Once that runtime has shut down, every operation fails.
///
/// A program that learns the type only at run time uses an [`AnySocket`].
///
/// Dropping the last handle never blocks. It hands what it can to the kernel and begins to
/// [close](Self::close). That goes on in the background, and the end of the program [waits for
/// it](Options::linger_at_exit).
pub struct Socket<K> {
    pub(crate) core: Arc<Core>,
    pub(crate) closer: Arc<Closer>,
    adapters: adapters::Adapters,
    kind: PhantomData<K>,
}

/// A handle with only the methods that every kind shares.
pub(crate) type Untyped = Socket<()>;

/// Closes the socket when the last handle goes. The core cannot, as its tasks keep it alive.
pub(crate) struct Closer(pub Arc<Core>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.begin_close();
    }
}

pub(crate) fn parse_endpoint(endpoint: impl Display) -> Result<Endpoint, EndpointError> {
    endpoint.to_string().parse()
}

impl<K: Kind> Socket<K> {
    /// A socket with default options and no endpoint yet.
    pub fn new() -> Self {
        Self::with_options(Options::default())
    }

    /// A socket with these options and no endpoint yet.
    pub fn with_options(options: Options) -> Self {
        Self::with_runtime(options, IoRuntime::Current)
    }

    pub(crate) fn with_runtime(options: Options, runtime: IoRuntime) -> Self {
        Self::open(K::definition(), options, runtime)
    }
}

impl<K> Socket<K> {
    pub(crate) fn open(kind: &'static Definition, options: Options, runtime: IoRuntime) -> Self {
        let core = Core::new(kind, options, runtime);
        let closer = Arc::new(Closer(Arc::clone(&core)));
        Self { core, closer, adapters: Default::default(), kind: PhantomData }
    }

    /// One more handle of an open socket, which must be of kind `K`.
    pub(crate) fn handle_of(closer: &Arc<Closer>) -> Self {
        let (core, closer) = (Arc::clone(&closer.0), Arc::clone(closer));
        Self { core, closer, adapters: Default::default(), kind: PhantomData }
    }

    /// Listens on an [endpoint](Endpoint). Returns it with any `*` port or
    /// path resolved, in the form that [`connect`](Self::connect) accepts.
    ///
    /// Waits only for a host name to resolve.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, nothing stays bound.
    pub async fn bind(&self, endpoint: impl Display) -> Result<Endpoint, AttachError> {
        self.bind_with(endpoint, identity).await
    }

    /// Like [`bind`](Self::bind), with options of its own: the socket's, as `change` alters them.
    ///
    /// ```
    /// # use zestmq::security::{AllowPasswords, Security};
    /// # async fn serve(pull: zestmq::Pull) -> Result<(), zestmq::AttachError> {
    /// let admins = Security::plain_server(AllowPasswords::new([("admin", "open sesame")]));
    /// pull.bind("ipc:///run/jobs").await?;
    /// pull.bind_with("tcp://*:5555", |options| options.security(admins)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// Changing an option that belongs to the whole socket, such as a HWM, gives
    /// [`AttachError::Incompatible`].
    pub async fn bind_with(
        &self,
        endpoint: impl Display,
        change: impl FnOnce(Options) -> Options,
    ) -> Result<Endpoint, AttachError> {
        let origin = link::origin(&self.core, Role::Bind, parse_endpoint(endpoint)?, change)?;
        link::bind(&self.core, origin).await
    }

    /// Accepts connections from a TCP or Unix socket that already listens, such as one from a service
    /// manager. Returns its endpoint, for [`unbind`](Self::unbind). Never waits, and never removes
    /// the socket's file. On Windows it must be TCP.
    pub fn adopt(
        &self,
        listener: impl Into<zestmq_transport::OwnedSocket>,
    ) -> Result<Endpoint, AttachError> {
        link::adopt(&self.core, None, listener.into())
    }

    /// Starts to connect, and returns at once. The peer need not exist yet: the socket dials in
    /// the background, and again whenever the connection ends.
    ///
    /// Repeating a `connect` does nothing on PUB, SUB, REQ and DEALER, and opens another
    /// connection on the other types.
    pub fn connect(&self, endpoint: impl Display) -> Result<(), AttachError> {
        self.connect_with(endpoint, identity)
    }

    /// Like [`connect`](Self::connect), with options of its own, as in [`bind_with`](Self::bind_with).
    /// So one socket can dial several servers that each have their own key.
    pub fn connect_with(
        &self,
        endpoint: impl Display,
        change: impl FnOnce(Options) -> Options,
    ) -> Result<(), AttachError> {
        link::connect(&self.core, parse_endpoint(endpoint)?, None, change).map(drop)
    }

    /// Stops listening; the address is free when this returns. Connections that it accepted end
    /// once their queues are written or the linger time is up. Their unread messages stay.
    pub fn unbind(&self, endpoint: impl Display) -> Result<(), DetachError> {
        self.core.unbind(&parse_endpoint(endpoint)?)
    }

    /// Undoes every [`connect`](Self::connect) to this endpoint, without waiting. What is queued
    /// gets the linger time to leave. Unread messages from there are discarded, and counted.
    pub fn disconnect(&self, endpoint: impl Display) -> Result<(), DetachError> {
        self.core.disconnect(&parse_endpoint(endpoint)?)
    }

    /// Ends one peer's connection and its session at once, as if the peer had failed: whichever side dialled will
    /// dial again. Returns false if the peer has no connection.
    pub fn disconnect_peer(&self, peer: PeerId) -> bool {
        self.core.after_fetching(|state| {
            let is_connected = state.pipes.get(peer).is_some_and(|pipe| pipe.link.is_some());
            state.pattern.disconnect(&mut state.pipes, peer, Cause::Closed);
            is_connected
        })
    }

    /// Closes the socket and all its clones, and waits until its peers have
    /// [read](Options::linger_until_read) all that was sent, or the [linger](Options::linger) time is up.
    /// Connecting goes on meanwhile.
    ///
    /// Operations that are waiting fail, bound addresses are freed, and unread messages are
    /// discarded here. Those from zestmq [stay their sender's](Stats::returned).
    ///
    /// It also waits for confirmations, but only while they keep coming. To wait for a slow peer, call
    /// [`confirmed`](Self::confirmed) first.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, closing continues in the background.
    pub async fn close(&self) -> CloseReport {
        self.core.begin_close();
        self.core.closed().await
    }

    /// The traffic so far, including that of peers who have left.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// Every connected peer, and every `connect` that is waiting for one.
    pub fn peers(&self) -> Vec<Peer> {
        self.core.peers()
    }

    /// One of the [`peers`](Self::peers), unless it has left.
    pub fn peer(&self, id: PeerId) -> Option<Peer> {
        self.core.after_fetching(|state| state.pipes.get(id)?.describe())
    }

    /// Waits until at least `count` peers are connected. A publisher should
    /// [wait for subscribers](Self::wait_for_subscribers) instead, since topics arrive later.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    pub async fn wait_for_peers(&self, count: usize) -> Result<(), Closed> {
        self.core.until_level(Gauge::Peers, count, |state| state.pipes.connected() >= count).await
    }

    /// The connection events from now on. Each call gets its own copy of them.
    pub fn events(&self) -> Events {
        self.core.events.subscribe()
    }
}

impl<K: Conflates> Socket<K> {
    /// Keeps only the newest whole message in each of a peer's queues, in place of the HWM. Sends
    /// then never wait for room, and reading never pauses. Replaced messages are counted.
    pub fn set_conflate(&self, conflate: bool) {
        self.core.set_conflate(conflate);
    }
}

impl<K: Kind> Default for Socket<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Clone for Socket<K> {
    fn clone(&self) -> Self {
        Self::handle_of(&self.closer)
    }
}

impl<K> Drop for Socket<K> {
    fn drop(&mut self) {
        self.adapters.cancel(&self.core);
    }
}

impl<K> fmt::Debug for Socket<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Socket").field("type", &self.core.kind.socket_type).finish_non_exhaustive()
    }
}
