//! Binding, connecting and closing, which wait where the engine's own calls do not.

use std::io::ErrorKind;
use std::path::PathBuf;

use async_trait::async_trait;
use zestmq::kind::Kind;
use zestmq::{AnySocket, Cause, EventKind, Events};

use super::{Backend, SocketEvent};
use crate::__async_rt::task::timeout;
use crate::{Endpoint, Transport, ZmqError, ZmqResult};

/// What the provided methods of [`Socket`](crate::Socket) need of a backend.
#[async_trait]
pub trait Attach {
    async fn listen(&self, endpoint: Endpoint) -> ZmqResult<(Endpoint, Binding)>;

    #[cfg(not(zeromq_0_6))]
    fn adopt(&self, listener: crate::Listener) -> ZmqResult<(Endpoint, Binding)>;

    async fn dial(&self, endpoint: Endpoint) -> ZmqResult<()>;

    /// Waits for the queues of a socket that has been shut down.
    async fn drain(&self);
}

/// Keeps an endpoint bound until it is dropped.
pub struct Binding {
    socket: AnySocket,
    bound: zestmq::Endpoint,
    /// The engine removes only the files that it made itself.
    adopted_file: Option<PathBuf>,
}

impl Drop for Binding {
    fn drop(&mut self) {
        if let Some(path) = &self.adopted_file {
            let _gone_already = std::fs::remove_file(path);
        }
        let _closed_already = self.socket.unbind(&self.bound);
    }
}

/// Undoes a `connect` that fails or is cancelled.
struct Attempt<'a, K: Kind> {
    backend: &'a Backend<K>,
    target: &'a zestmq::Endpoint,
    keep: bool,
}

impl<K: Kind> Drop for Attempt<'_, K> {
    fn drop(&mut self) {
        if !self.keep {
            let _never_began = self.backend.socket.disconnect(self.target);
            self.backend.dialled.lock().remove(self.target);
        }
    }
}

#[async_trait]
impl<K: Kind> Attach for Backend<K> {
    async fn listen(&self, endpoint: Endpoint) -> ZmqResult<(Endpoint, Binding)> {
        let bound = self.socket.bind(&endpoint).await.map_err(ZmqError::of_attach)?;
        let endpoint = match (endpoint, bound.port()) {
            // A host name stays as it was given.
            (Endpoint::Tcp(host, _), Some(port)) => Endpoint::Tcp(host, port),
            _ => bound.to_string().parse()?,
        };
        Ok(self.listening(endpoint, bound))
    }

    #[cfg(not(zeromq_0_6))]
    fn adopt(&self, listener: crate::Listener) -> ZmqResult<(Endpoint, Binding)> {
        let endpoint = listener.endpoint()?;
        let (endpoint, mut binding) = self.listening(endpoint, listener.hand_to(&self.raw)?);
        if let Endpoint::Ipc(path) = &endpoint {
            binding.adopted_file.clone_from(path);
        }
        Ok((endpoint, binding))
    }

    async fn dial(&self, endpoint: Endpoint) -> ZmqResult<()> {
        let target = endpoint.to_string().parse::<zestmq::Endpoint>();
        let target = &target.map_err(|error| ZmqError::of_attach(error.into()))?;
        let events = self.socket.events();
        // Callers reconnect by hand, which must not add to the redialling that is under way.
        let is_repeat = !self.dialled.lock().insert(target.clone());
        let mut attempt = Attempt { backend: self, target, keep: is_repeat };
        if !is_repeat {
            self.socket.connect(target).map_err(ZmqError::of_attach)?;
        } else if self.socket.peers().iter().any(|p| p.is_connected() && p.endpoint() == target) {
            return Ok(());
        }
        let handshake = handshake(events, target, endpoint.transport());
        match self.options.connect_timeout {
            Some(limit) => {
                timeout(limit, handshake).await.or(Err(ZmqError::ConnectTimeout(limit)))?
            }
            None => handshake.await,
        }?;
        attempt.keep = true;
        Ok(())
    }

    async fn drain(&self) {
        // Otherwise this would only be a wait for the peers to hang up.
        if self.socket.stats().queued().messages() > 0 {
            _ = self.socket.close().await;
        }
    }
}

impl<K: Kind> Backend<K> {
    fn listening(&self, endpoint: Endpoint, bound: zestmq::Endpoint) -> (Endpoint, Binding) {
        self.report(SocketEvent::Listening(endpoint.clone()));
        (endpoint, Binding { socket: (&self.socket).into(), bound, adopted_file: None })
    }
}

/// Waits for a handshake with `target`, or for a failure that waiting will not cure.
async fn handshake(
    mut events: Events,
    target: &zestmq::Endpoint,
    transport: Transport,
) -> ZmqResult<()> {
    while let Some(event) = events.recv().await {
        match event.kind() {
            _ if event.endpoint() != target => {}
            EventKind::Ready => return Ok(()),
            EventKind::ConnectFailed(cause) | EventKind::HandshakeFailed(cause)
                if !may_pass(cause, transport) =>
            {
                return Err(ZmqError::of_connection(cause));
            }
            _ => {}
        }
    }
    Err(ZmqError::closed(zestmq::Closed))
}

fn may_pass(cause: &Cause, transport: Transport) -> bool {
    match cause {
        Cause::Io(error) => match error.kind() {
            ErrorKind::ConnectionRefused => true,
            ErrorKind::NotFound | ErrorKind::WouldBlock => transport == Transport::Ipc,
            _ => false,
        },
        // The second is the end of an earlier attempt that was cancelled.
        cause => matches!(cause, Cause::HandshakeTimeout | Cause::Closed),
    }
}
