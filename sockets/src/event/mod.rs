//! What happens to a socket's connections, and why.

mod cause;
mod hub;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use cause::Cause;
pub use hub::Events;
pub(crate) use hub::{Hub, Observer};

use crate::{Address, Endpoint, PeerId};

/// Something that happened to an endpoint or a connection. It prints as one line for a log.
#[derive(Clone, Debug)]
pub struct Event {
    kind: EventKind,
    pub(crate) subject: Subject,
}

/// Emits an event, for code that cannot name the socket. It is called under no lock.
pub(crate) type Reporter = Arc<dyn Fn(&Subject, EventKind) + Send + Sync>;

/// What an event is about.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub endpoint: Endpoint,
    pub peer: Option<PeerId>,
    pub address: Option<Address>,
    pub descriptor: Option<i64>,
}

impl Subject {
    pub fn new(endpoint: &Endpoint, peer: Option<PeerId>) -> Self {
        Self { endpoint: endpoint.clone(), peer, address: None, descriptor: None }
    }

    pub fn over(self, stream: &zestmq_transport::Stream) -> Self {
        Self { address: Some(stream.address.clone()), descriptor: Some(stream.descriptor), ..self }
    }
}

impl Event {
    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }

    /// The endpoint that was bound or connected.
    pub fn endpoint(&self) -> &Endpoint {
        &self.subject.endpoint
    }

    /// The peer, unless the event is about a listener.
    pub fn peer(&self) -> Option<PeerId> {
        self.subject.peer
    }

    /// The other end of the connection, if there is one.
    pub fn address(&self) -> Option<&Address> {
        self.subject.address.as_ref()
    }

    /// Why it happened, for failures and disconnections.
    pub fn cause(&self) -> Option<&Cause> {
        match &self.kind {
            EventKind::AcceptFailed(cause)
            | EventKind::ConnectFailed(cause)
            | EventKind::HandshakeFailed(cause)
            | EventKind::Disconnected(cause)
            | EventKind::SessionEnded(cause) => Some(cause),
            _ => None,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.endpoint())?;
        if let Some(peer) = self.peer() {
            write!(f, " peer {peer}")?;
        }
        if let Some(address) = self.address() {
            write!(f, " ({address})")?;
        }
        write!(f, ": {}", self.kind)
    }
}

/// What happened.
///
/// A connection goes from `Accepted` or `Connected` either to `HandshakeFailed`, or to `Ready` and
/// then `Disconnected`. Over inproc it begins with one of those two.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// A bind succeeded.
    Listening,
    /// The listener is closed.
    Unbound,
    /// A connection came in; its handshake follows.
    Accepted,
    /// Accepting failed, as when descriptors run out. It resumes shortly.
    AcceptFailed(Cause),
    /// An attempt to connect began.
    Connecting,
    /// The attempt succeeded; its handshake follows.
    Connected,
    /// The attempt failed.
    ConnectFailed(Cause),
    /// The next attempt begins after this delay.
    Retrying(Duration),
    /// The handshake is complete, and messages can flow.
    Ready,
    /// The connection ended before it was ready.
    HandshakeFailed(Cause),
    /// A connection that was ready ended.
    Disconnected(Cause),
    /// The connection that has just become ready goes on with an earlier one's session.
    Resumed,
    /// A zestmq peer whose connection broke is no longer awaited.
    SessionEnded(Cause),
    /// This many more messages are [unconfirmed](crate::Stats::unconfirmed) for good.
    Unconfirmed(u64),
    /// A subscriber asked for this topic. Only on a publisher that
    /// [reports subscriptions](crate::Socket::set_subscription_events).
    Subscribed(Bytes),
    /// It withdrew that. Its leaving does so too, with no such event.
    Unsubscribed(Bytes),
}

impl EventKind {
    /// Its name in metrics and in serialized form, which never changes: the variant's, in snake case.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Listening => "listening",
            Self::Unbound => "unbound",
            Self::Accepted => "accepted",
            Self::AcceptFailed(_) => "accept_failed",
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::ConnectFailed(_) => "connect_failed",
            Self::Retrying(_) => "retrying",
            Self::Ready => "ready",
            Self::HandshakeFailed(_) => "handshake_failed",
            Self::Disconnected(_) => "disconnected",
            Self::Resumed => "resumed",
            Self::SessionEnded(_) => "session_ended",
            Self::Unconfirmed(_) => "unconfirmed",
            Self::Subscribed(_) => "subscribed",
            Self::Unsubscribed(_) => "unsubscribed",
        }
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listening => write!(f, "listening"),
            Self::Unbound => write!(f, "stopped listening"),
            Self::Accepted => write!(f, "accepted"),
            Self::AcceptFailed(cause) => write!(f, "cannot accept: {cause}"),
            Self::Connecting => write!(f, "connecting"),
            Self::Connected => write!(f, "connected"),
            Self::ConnectFailed(cause) => write!(f, "cannot connect: {cause}"),
            Self::Retrying(delay) => write!(f, "retrying in {} ms", delay.as_millis()),
            Self::Ready => write!(f, "ready"),
            Self::HandshakeFailed(cause) => write!(f, "handshake failed: {cause}"),
            Self::Disconnected(cause) => write!(f, "disconnected: {cause}"),
            Self::Resumed => write!(f, "resumed its session"),
            Self::SessionEnded(cause) => write!(f, "session ended: {cause}"),
            Self::Unconfirmed(1) => write!(f, "1 message was sent and never confirmed"),
            Self::Unconfirmed(count) => write!(f, "{count} messages were sent and never confirmed"),
            Self::Subscribed(topic) if topic.is_empty() => write!(f, "subscribed to everything"),
            Self::Subscribed(topic) => write!(f, "subscribed to {}", quoted(topic)),
            Self::Unsubscribed(topic) => write!(f, "unsubscribed from {}", quoted(topic)),
        }
    }
}

/// The start of a topic, made safe to log.
fn quoted(topic: &[u8]) -> String {
    const SHOWN: usize = 256;
    let (start, more) = topic.split_at(topic.len().min(SHOWN));
    let text = str::from_utf8(start)
        .map_or_else(|_| format!("\"{}\"", start.escape_ascii()), |text| format!("{text:?}"));
    if more.is_empty() { text } else { format!("{text}.. ({} bytes)", topic.len()) }
}
