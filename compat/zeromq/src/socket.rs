//! The traits that hold the sockets' methods.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::channel::mpsc;

use crate::backend::Binding;
use crate::{
    Endpoint, MultiPeerBackend, SocketEvent, SocketOptions, ZmqError, ZmqMessage, ZmqResult,
};

/// What every socket can do.
///
/// Dropping a socket frees its addresses and hands the kernel what it will take of the queued
/// messages. The rest have 10 s to leave, if the runtime lives that long.
#[async_trait]
pub trait Socket: Sized + Send {
    /// A socket with default options and no endpoint yet.
    fn new() -> Self {
        Self::with_options(Default::default())
    }

    /// A socket with these options and no endpoint yet.
    fn with_options(options: SocketOptions) -> Self;

    /// A handle for inspecting the socket and dismissing its peers.
    fn backend(&self) -> Arc<dyn MultiPeerBackend>;

    /// The endpoints that it listens on. Removing one unbinds it.
    fn binds(&mut self) -> &mut HashMap<Endpoint, Binding>;

    /// The events from now until the socket is closed. It ends the stream of an earlier call.
    /// While 1,024 events are unread, newer ones are dropped.
    fn monitor(&mut self) -> mpsc::Receiver<SocketEvent>;

    /// Listens on `endpoint`, and returns it with a port of 0 resolved. Cancel safe.
    async fn bind(&mut self, endpoint: &str) -> ZmqResult<Endpoint> {
        let (endpoint, binding) = self.backend().listen(endpoint.parse()?).await?;
        self.binds().insert(endpoint.clone(), binding);
        Ok(endpoint)
    }

    /// Accepts connections from a socket that already listens. Unbinding closes it, and removes
    /// its file if it has one.
    #[cfg(not(zeromq_0_6))]
    async fn bind_listener(
        &mut self,
        listener: impl Into<crate::Listener> + Send,
    ) -> ZmqResult<Endpoint> {
        let (endpoint, binding) = self.backend().adopt(listener.into())?;
        self.binds().insert(endpoint.clone(), binding);
        Ok(endpoint)
    }

    /// Stops listening on an endpoint that a bind returned. Its connections go on.
    async fn unbind(&mut self, endpoint: Endpoint) -> ZmqResult<()> {
        self.binds().remove(&endpoint).map(drop).ok_or(ZmqError::NoSuchBind(endpoint))
    }

    /// Stops listening everywhere. That cannot fail, so the list is empty.
    async fn unbind_all(&mut self) -> Vec<ZmqError> {
        self.binds().clear();
        Vec::new()
    }

    /// Waits until a handshake with `endpoint` is complete, trying again for as long as nobody
    /// listens there and the [timeout](SocketOptions::connect_timeout) allows.
    ///
    /// After a success the socket reconnects by itself, and calling this again only waits for that.
    /// A first call that fails or is cancelled leaves nothing behind.
    async fn connect(&mut self, endpoint: &str) -> ZmqResult<()> {
        self.backend().dial(endpoint.parse()?).await
    }

    /// Drops the socket, and waits up to 10 s if messages are still queued. That cannot fail, so
    /// the list is empty.
    async fn close(mut self) -> Vec<ZmqError> {
        let backend = self.backend();
        drop(self);
        backend.drain().await;
        Vec::new()
    }
}

/// A socket that receives.
#[async_trait]
pub trait SocketRecv {
    /// Waits for the next message. A cancelled call has taken nothing.
    async fn recv(&mut self) -> ZmqResult<ZmqMessage>;
}

/// A socket that sends.
#[async_trait]
pub trait SocketSend {
    /// Queues a message for writing. A cancelled call has sent nothing.
    ///
    /// A peer's queue holds 100,000 messages (1,000 in 0.6) or 64 MiB. Each socket type says what
    /// it does when that is full.
    async fn send(&mut self, message: ZmqMessage) -> ZmqResult<()>;
}

/// A socket that can take the copies that [`proxy`](crate::proxy()) makes.
pub trait CaptureSocket: SocketSend {}
