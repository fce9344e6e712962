//! The engine's events in the original's terms.

use std::sync::Arc;

use futures::channel::mpsc;
use zestmq::kind::Kind;
use zestmq::{Address, Cause, Event, EventKind, PeerId};

use super::Backend;
use crate::util::PeerIdentity;
use crate::{Endpoint, IS_0_6, SocketType, ZmqError};

const CAPACITY: usize = 1024;

/// What a [monitor](crate::Socket::monitor) reports. Four variants exist only for callers to match
/// on: the original never sends them either.
#[derive(Debug)]
pub enum SocketEvent {
    /// A connection to this address completed its handshake.
    Connected(Endpoint, PeerIdentity),
    /// Never sent.
    ConnectDelayed,
    /// Never sent.
    ConnectRetried,
    /// A bind succeeded.
    Listening(Endpoint),
    /// A connection from this address completed its handshake.
    Accepted(Endpoint, PeerIdentity),
    /// A connection could not be accepted, or failed its handshake.
    AcceptFailed(ZmqError),
    /// Never sent.
    Closed,
    /// Never sent.
    CloseFailed,
    /// A connection that had completed its handshake ended.
    Disconnected(PeerIdentity),
}

impl<K: Kind> Backend<K> {
    pub fn new_monitor(&self) -> mpsc::Receiver<SocketEvent> {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        *self.monitor.lock() = Some(sender);
        receiver
    }

    pub(super) fn report(&self, event: SocketEvent) {
        if let Some(monitor) = &mut *self.monitor.lock() {
            // A socket never waits for its monitor.
            let _full_or_gone = monitor.try_send(event);
        }
    }

    /// An observer runs before the peer's first message can be received; a task would be late.
    pub(super) fn follow_events(self: &Arc<Self>) {
        let weak = Arc::downgrade(self);
        self.raw.observe(Some(Arc::new(move |event| {
            if let Some(backend) = weak.upgrade()
                && let Some(event) = backend.note(event)
            {
                backend.report(event);
            }
        })));
    }

    fn note(&self, event: &Event) -> Option<SocketEvent> {
        let is_dialled = self.dialled.lock().contains(event.endpoint());
        match event.kind() {
            EventKind::Ready => {
                let identity = self.note_arrival(event.peer()?);
                let report =
                    if is_dialled { SocketEvent::Connected } else { SocketEvent::Accepted };
                let endpoint = match event.address() {
                    Some(Address::Tcp(address)) => Endpoint::from_tcp_addr(*address),
                    _ if is_dialled => event.endpoint().to_string().parse().ok()?,
                    _ => Endpoint::Ipc(None),
                };
                Some(report(endpoint, identity))
            }
            EventKind::Disconnected(_) => {
                let identity = self.connected.lock().remove(&event.peer()?)?;
                self.dealing.wake();
                self.reports_departures().then_some(SocketEvent::Disconnected(identity))
            }
            // This is also how a cancelled `connect` ends, when it is no longer on the list.
            EventKind::HandshakeFailed(Cause::Closed) => None,
            EventKind::AcceptFailed(cause) | EventKind::HandshakeFailed(cause) if !is_dialled => {
                Some(SocketEvent::AcceptFailed(ZmqError::of_connection(cause)))
            }
            _ => None,
        }
    }

    fn note_arrival(&self, id: PeerId) -> PeerIdentity {
        let announced = self.socket.peer(id).and_then(|peer| peer.routing_id()?.try_into().ok());
        let identity: PeerIdentity = announced.unwrap_or_default();
        self.connected.lock().insert(id, identity.clone());
        identity
    }

    /// Callers count events, so the types that are silent in the original are silent here.
    fn reports_departures(&self) -> bool {
        match self.socket_type {
            SocketType::PUB | SocketType::SUB | SocketType::XSUB | SocketType::REP => true,
            SocketType::REQ | SocketType::XPUB => false,
            _ => !IS_0_6,
        }
    }
}
