//! The original's errors, and the engine's in their terms.

use std::io;
use std::time::Duration;

use futures::channel::mpsc;
use thiserror::Error;
use zestmq::{AttachError, Cause, ProtocolError, RecvError, SendError};

use crate::endpoint::EndpointError;
use crate::{Endpoint, ZmqMessage};

const NO_RUNTIME: &str = "the socket's runtime has shut down";

/// What this crate's operations return.
pub type ZmqResult<T> = Result<T, ZmqError>;

/// Why an operation failed.
#[derive(Debug, Error)]
pub enum ZmqError {
    /// The endpoint is malformed.
    #[error("bad endpoint: {0}")]
    Endpoint(#[from] EndpointError),
    /// The system refused a bind or a connection.
    #[error("network error: {0}")]
    Network(#[from] io::Error),
    /// The socket is not bound to this endpoint.
    #[error("not bound to {0}")]
    NoSuchBind(Endpoint),
    /// The peer broke the protocol.
    #[error("protocol error: {0}")]
    Codec(#[from] CodecError),
    /// The socket cannot do this.
    #[error("{0}")]
    Socket(&'static str),
    /// A channel of the caller's was full or closed.
    #[error("{0}")]
    BufferFull(&'static str),
    /// Nothing of the message was sent.
    #[error("a message of {} frames was not sent: {reason}", message.len())]
    ReturnToSender {
        /// Why not.
        reason: &'static str,
        /// The message.
        message: ZmqMessage,
    },
    /// Never returned here or by the original, but callers match on it.
    #[error("{} messages were not sent: {reason}", messages.len())]
    ReturnToSenderMultipart {
        /// Why not.
        reason: &'static str,
        /// The messages.
        messages: Vec<ZmqMessage>,
    },
    /// The socket's background work cannot run.
    #[error(transparent)]
    Task(#[from] TaskError),
    /// Any other failure.
    #[error("{0}")]
    Other(&'static str),
    /// The awaited message can no longer come.
    #[error("no message will come: the connection has ended")]
    NoMessage,
    /// An identity is too long.
    #[error("a peer identity may have at most 255 bytes")]
    PeerIdentity,
    /// The peer speaks this major and minor version of the protocol.
    #[error("the peer speaks ZMTP {}.{}, and 3.0 or later is needed", .0.0, .0.1)]
    UnsupportedVersion((u8, u8)),
    /// No handshake was complete in this time.
    #[error("not connected after {0:?}")]
    ConnectTimeout(Duration),
}

/// How a peer broke the protocol.
#[derive(Debug, Error)]
#[error(transparent)]
pub struct CodecError(Cause);

/// The socket has no runtime to work on.
#[derive(Debug, Error)]
#[error("no tokio runtime is running")]
pub struct TaskError(());

impl From<mpsc::SendError> for ZmqError {
    fn from(_: mpsc::SendError) -> Self {
        Self::BufferFull("the channel is full or closed")
    }
}

// Inherent functions, since each `From` would be API that the original lacks.
impl ZmqError {
    const CLOSED: Self = Self::Socket("the socket is closed");

    pub(crate) fn closed(_: zestmq::Closed) -> Self {
        Self::CLOSED
    }

    pub(crate) fn of_attach(error: AttachError) -> Self {
        match error {
            AttachError::Bind { cause, .. } => cause.into(),
            AttachError::NoRuntime => TaskError(()).into(),
            AttachError::Closed => Self::CLOSED,
            error => io::Error::new(io::ErrorKind::InvalidInput, error).into(),
        }
    }

    pub(crate) fn of_connection(cause: &Cause) -> Self {
        match cause {
            Cause::Io(error) => Self::Network(match error.raw_os_error() {
                Some(code) => io::Error::from_raw_os_error(code),
                None => io::Error::new(error.kind(), error.clone()),
            }),
            Cause::Protocol(ProtocolError::OldVersion(major)) => {
                Self::UnsupportedVersion((*major, 0))
            }
            Cause::Protocol(ProtocolError::IncompatibleSocket { .. }) => {
                Self::Other("the two socket types are not compatible")
            }
            Cause::ClosedByPeer => Self::Other("the peer hung up during the handshake"),
            cause => CodecError(cause.clone()).into(),
        }
    }

    pub(crate) fn of_recv(error: RecvError) -> Self {
        match error {
            RecvError::Closed => Self::CLOSED,
            RecvError::NoRuntime => Self::Other(NO_RUNTIME),
            _ => Self::NoMessage,
        }
    }

    #[cold]
    pub(crate) fn of_send(error: SendError, message: ZmqMessage) -> Self {
        let reason = match error {
            SendError::Unroutable(_) => return Self::Other("no peer has this identity"),
            SendError::OutOfTurn(_) => "there is no request to answer",
            SendError::TooLarge(..) => "it is over 1 GiB or 100,000 frames",
            SendError::Empty(_) => "it has no frames",
            SendError::Closed(_) => "the socket is closed",
            SendError::NoRuntime(_) => NO_RUNTIME,
            _ => "no peer is connected",
        };
        Self::ReturnToSender { reason, message }
    }
}
