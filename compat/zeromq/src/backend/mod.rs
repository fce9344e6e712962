//! One socket of the engine, behaving as the original does.

mod attach;
mod monitor;
mod write_through;

use std::collections::{HashMap, HashSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures::channel::mpsc;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use zestmq::kind::{Kind, Receives, Sends, Subscribes};
use zestmq::{AnySocket, PeerId, RequestError, SendError, Subscription, raw};

pub use attach::Binding;
pub use monitor::SocketEvent;

use self::write_through::WriteThrough;
use crate::util::PeerIdentity;
use crate::{SocketOptions, SocketType, ZmqError, ZmqMessage, ZmqResult};

#[cfg(zeromq_0_6)]
type SharedOptions = SocketOptions;
#[cfg(not(zeromq_0_6))]
type SharedOptions = Arc<SocketOptions>;

/// A socket, whatever its type.
pub trait SocketBackend: Send + Sync {
    /// Its type.
    fn socket_type(&self) -> SocketType;

    /// The options that it was made with.
    fn socket_options(&self) -> &SharedOptions;

    /// Closes it for good, without waiting.
    fn shutdown(&self);

    /// Where its events go.
    fn monitor(&self) -> &Mutex<Option<mpsc::Sender<SocketEvent>>>;
}

/// A socket and its peers.
pub trait MultiPeerBackend: SocketBackend + attach::Attach {
    /// Ends the connection of this peer, who is free to connect again.
    fn peer_disconnected(&self, identity: &PeerIdentity);
}

pub(crate) struct Backend<K: Kind> {
    socket: zestmq::Socket<K>,
    /// The same socket, for what zestmq does not offer its own users.
    raw: AnySocket,
    socket_type: SocketType,
    options: SharedOptions,
    monitor: Mutex<Option<mpsc::Sender<SocketEvent>>>,
    dialled: Mutex<HashSet<zestmq::Endpoint>>,
    connected: Mutex<HashMap<PeerId, PeerIdentity>>,
    /// A send that must give up if the last peer leaves.
    dealing: AtomicWaker,
    write_through: WriteThrough,
}

impl<K: Kind> Backend<K> {
    pub fn new(socket_type: SocketType, options: SocketOptions) -> Arc<Self> {
        let socket = if cfg!(feature = "tokio-runtime") {
            zestmq::Socket::with_options(options.for_engine())
        } else {
            // The asynchronous face of a socket that does its I/O on zestmq's own thread.
            zestmq::Socket::clone(&zestmq::blocking::Socket::with_options(options.for_engine()))
        };
        let raw = AnySocket::from(&socket);
        raw.set_switches(&options.switches(socket_type));
        raw.set_quirks(raw::Quirks { keep_peers_after_unbind: true, ..Default::default() });
        let backend = Arc::new(Self {
            socket,
            raw,
            socket_type,
            options: SharedOptions::from(options),
            monitor: Mutex::default(),
            dialled: Mutex::default(),
            connected: Mutex::default(),
            dealing: AtomicWaker::new(),
            write_through: WriteThrough::new(socket_type),
        });
        backend.follow_events();
        backend
    }
}

impl<K: Sends> Backend<K> {
    #[inline]
    pub async fn send(&self, message: ZmqMessage) -> ZmqResult<()> {
        let outcome = self.socket.send(message.to_engine()).await;
        self.conclude(outcome.map(drop), message)
    }

    /// A message with no frames is no error here: it just matches nobody.
    #[inline]
    pub async fn broadcast(&self, message: ZmqMessage) -> ZmqResult<()> {
        if message.is_empty() { Ok(()) } else { self.send(message).await }
    }

    #[inline]
    pub async fn route(&self, message: ZmqMessage) -> ZmqResult<()> {
        if message.len() < 2 {
            return Err(ZmqError::Socket(
                "a ROUTER sends at least 2 frames: an identity and a body",
            ));
        }
        self.send(message).await
    }

    /// Sends to the next peer. Where the engine would wait for one to connect, this fails.
    #[inline]
    pub async fn deal(&self, message: ZmqMessage) -> ZmqResult<()> {
        let mut sending = pin!(self.socket.send(message.to_engine()));
        let outcome = poll_fn(|cx| {
            if let Poll::Ready(outcome) = sending.as_mut().poll(cx) {
                return Poll::Ready(outcome.map(drop));
            }
            self.dealing.register(cx.waker());
            if self.connected.lock().is_empty() {
                return Poll::Ready(Err(SendError::Full(zestmq::Message::new())));
            }
            Poll::Pending
        });
        self.conclude(outcome.await, message)
    }

    #[inline]
    fn conclude(&self, outcome: Result<(), SendError>, message: ZmqMessage) -> ZmqResult<()> {
        outcome.map_err(|error| ZmqError::of_send(error, message))?;
        self.write_through.after_queueing(&self.raw);
        Ok(())
    }
}

impl<K: Subscribes> Backend<K> {
    pub fn subscribe(&self, change: Subscription<'_>) -> ZmqResult<()> {
        self.raw.change_subscription(change).map_err(ZmqError::closed)?;
        self.write_through.after_queueing(&self.raw);
        Ok(())
    }
}

impl<K: Receives> Backend<K> {
    #[inline]
    pub async fn recv(&self) -> ZmqResult<ZmqMessage> {
        self.socket.recv().await.map(ZmqMessage::from_engine).map_err(ZmqError::of_recv)
    }

    /// Unlike `recv`, this fails when a REQ's peer leaves.
    pub async fn reply(&self) -> ZmqResult<ZmqMessage> {
        self.raw.reply().await.map(ZmqMessage::from_engine).map_err(|error| match error {
            RequestError::Closed => ZmqError::closed(zestmq::Closed),
            RequestError::NoRuntime => ZmqError::of_recv(zestmq::RecvError::NoRuntime),
            _ => ZmqError::NoMessage,
        })
    }
}

impl<K: Kind> SocketBackend for Backend<K> {
    fn socket_type(&self) -> SocketType {
        self.socket_type
    }

    fn socket_options(&self) -> &SharedOptions {
        &self.options
    }

    fn shutdown(&self) {
        // The original reports none of the disconnections that closing causes.
        *self.monitor.lock() = None;
        drop(self.raw.close_now());
    }

    fn monitor(&self) -> &Mutex<Option<mpsc::Sender<SocketEvent>>> {
        &self.monitor
    }
}

impl<K: Kind> MultiPeerBackend for Backend<K> {
    fn peer_disconnected(&self, identity: &PeerIdentity) {
        let has_identity = |(id, name): (&PeerId, _)| (name == identity).then_some(*id);
        let ids: Vec<_> = self.connected.lock().iter().filter_map(has_identity).collect();
        for id in ids {
            self.socket.disconnect_peer(id);
        }
    }
}
