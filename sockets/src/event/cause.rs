//! Why a connection failed or ended.

use std::io;
use std::sync::Arc;

use thiserror::Error;

use crate::error::into_io_errors;
use crate::security::Refusal;
use crate::{Limit, ProtocolError};

/// Why a connection failed or ended.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum Cause {
    /// The peer closed it.
    #[error("closed by the peer")]
    ClosedByPeer,
    /// This socket closed, unbound or disconnected it.
    #[error("closed by this socket")]
    Closed,
    /// The system reported an error.
    #[error(transparent)]
    Io(Arc<io::Error>),
    /// The peer broke the protocol, is of the wrong type or mechanism, or sent an error.
    #[error(transparent)]
    Protocol(ProtocolError),
    /// The peer passed a limit.
    #[error("{0}")]
    Limit(Limit),
    /// This socket's authenticator did not admit the peer.
    #[error("not admitted: {0}")]
    NotAdmitted(#[source] Refusal),
    /// The peer's key has been revoked, or the endpoint has gained security since the peer came.
    #[error("no longer admitted: its key was revoked, or the endpoint has been secured")]
    Revoked,
    /// The handshake took too long.
    #[error("the handshake timed out")]
    HandshakeTimeout,
    /// The peer was silent for too long.
    #[error("no heartbeat from the peer")]
    HeartbeatTimeout,
    /// Another peer of this ROUTER has the same routing id.
    #[error("its routing id is in use")]
    DuplicateRoutingId,
    /// A newer peer of this ROUTER took over its routing id.
    #[error("its routing id was handed over")]
    HandedOver,
    /// This PAIR or CHANNEL already has a peer.
    #[error("this PAIR already has a peer")]
    AlreadyPaired,
    /// This REQ gave up on a request, so the connection could still bring a late reply.
    #[error("a request was abandoned")]
    RequestAbandoned,
    /// The peer's reply lacked the empty frame that REQ requires.
    #[error("its reply had no empty delimiter frame")]
    MalformedReply,
    /// The publisher read subscriptions so slowly that sending them afresh is cheaper.
    #[error("it does not read subscriptions")]
    SubscriptionBacklog,
    /// The peer's reply lacked the id and the empty frame that came before the request.
    #[error("its reply did not start with the request's envelope")]
    MissingEnvelope,
    /// Calls to the peer [expired](crate::Options::send_expiry) in its queue.
    #[error("calls to it expired before they could be written")]
    Expired,
    /// The peer has dialled again, and the newer connection takes over its session.
    #[error("a newer connection took over its session")]
    Superseded,
    /// The peer stayed away for longer than this socket's [timeout](crate::Options::session_timeout).
    #[error("the peer did not return in time")]
    SessionTimeout,
    /// The peer that was reached does not have the session: it has restarted, or has given up on it.
    #[error("the peer has restarted, or has given up the session")]
    SessionUnknown,
    /// The peer counted messages that were never sent, or took back a count.
    #[error("the peer's count of messages is impossible")]
    FalseCount,
    /// TLS failed: a certificate was refused by either end, or the peer does not speak it.
    #[cfg(feature = "tls")]
    #[error("TLS: {0}")]
    Tls(Arc<rustls::Error>),
}

impl Cause {
    /// Its name in metrics and in serialized form, which never changes: the variant's, in snake case.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ClosedByPeer => "closed_by_peer",
            Self::Closed => "closed",
            Self::Io(_) => "io",
            Self::Protocol(_) => "protocol",
            Self::Limit(_) => "limit",
            Self::NotAdmitted(_) => "not_admitted",
            Self::Revoked => "revoked",
            Self::HandshakeTimeout => "handshake_timeout",
            Self::HeartbeatTimeout => "heartbeat_timeout",
            Self::DuplicateRoutingId => "duplicate_routing_id",
            Self::HandedOver => "handed_over",
            Self::AlreadyPaired => "already_paired",
            Self::RequestAbandoned => "request_abandoned",
            Self::MalformedReply => "malformed_reply",
            Self::SubscriptionBacklog => "subscription_backlog",
            Self::MissingEnvelope => "missing_envelope",
            Self::Expired => "expired",
            Self::Superseded => "superseded",
            Self::SessionTimeout => "session_timeout",
            Self::SessionUnknown => "session_unknown",
            Self::FalseCount => "false_count",
            #[cfg(feature = "tls")]
            Self::Tls(_) => "tls",
        }
    }

    /// Whether the connection failed, rather than anything that was sent on it. A session outlives that.
    pub(crate) fn is_break(&self) -> bool {
        match self {
            // The message that was too large would only come again.
            Self::Io(error) => error.kind() != io::ErrorKind::OutOfMemory,
            #[cfg(feature = "tls")]
            Self::Tls(_) => true,
            cause => matches!(cause, Self::ClosedByPeer | Self::HeartbeatTimeout),
        }
    }

    /// Whether a dial has found that nobody listens.
    pub(crate) fn is_unheard(&self) -> bool {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        matches!(self, Self::Io(error) if matches!(error.kind(), ConnectionRefused | NotFound))
    }

    /// Whether dialling again would most likely end the same way.
    pub(crate) fn is_refusal(&self) -> bool {
        match self {
            // Something else has the port for now, such as a load balancer that has no server.
            Self::Protocol(
                ProtocolError::NotZmtp | ProtocolError::OldVersion(_) | ProtocolError::Upgrade(_),
            ) => false,
            cause => matches!(cause, Self::Protocol(_) | Self::Limit(_)),
        }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        #[cfg(feature = "tls")]
        if let Some(error) = error.get_ref().and_then(|it| it.downcast_ref::<rustls::Error>()) {
            return Self::Tls(Arc::new(error.clone()));
        }
        Self::Io(Arc::new(error))
    }
}

into_io_errors! {
    Cause: |cause| match cause {
        Cause::Io(error) => error.kind(),
        Cause::ClosedByPeer => io::ErrorKind::ConnectionReset,
        Cause::Protocol(_) | Cause::MalformedReply | Cause::MissingEnvelope | Cause::FalseCount => io::ErrorKind::InvalidData,
        Cause::Limit(_) => io::ErrorKind::QuotaExceeded,
        Cause::NotAdmitted(_) | Cause::Revoked => io::ErrorKind::PermissionDenied,
        Cause::HandshakeTimeout | Cause::HeartbeatTimeout | Cause::SessionTimeout => io::ErrorKind::TimedOut,
        #[cfg(feature = "tls")]
        Cause::Tls(_) => io::ErrorKind::InvalidData,
        _ => io::ErrorKind::ConnectionAborted,
    };
}

impl From<ProtocolError> for Cause {
    fn from(error: ProtocolError) -> Self {
        match error {
            ProtocolError::Limit(limit) => Self::Limit(limit),
            ProtocolError::OutOfMemory => io::Error::from(io::ErrorKind::OutOfMemory).into(),
            error => Self::Protocol(error),
        }
    }
}
