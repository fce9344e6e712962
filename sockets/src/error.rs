//! One small error type per operation. Each converts to an `io::Error` that wraps it.

use std::io::{self, ErrorKind};

use thiserror::Error;

use crate::{Endpoint, EndpointError, FrameError, Limit, Message, security};

/// The socket has been closed, through this handle or a clone, or the
/// [runtime](crate::IoRuntime) of its connections has shut down.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("the socket is closed, or its runtime has shut down or stayed behind at a fork")]
pub struct Closed;

/// Why a message was not accepted. Nothing of it was sent, and it is handed back.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError {
    /// Backpressure: `send` would have waited. Only calls that never wait return this.
    #[error("no peer can take the message now")]
    Full(Message),
    /// A [blocking](crate::blocking) send waited as long as it was allowed to.
    #[error("no peer could take the message in time")]
    TimedOut(Message),
    /// A mandatory ROUTER has no peer with the routing id in the first frame, the peer of a SERVER's or
    /// PEER's message has left, or a DGRAM's first frame is no address.
    #[error("no peer has this routing id or address")]
    Unroutable(Message),
    /// A REQ still awaits a reply, or a REP has no request to answer.
    #[error("this socket must receive before it sends")]
    OutOfTurn(Message),
    /// The message is over one of this socket's own limits.
    #[error("the message is too large: {1}")]
    TooLarge(Message, Limit),
    /// The message has no frames, or only a routing id, a group or an address.
    #[error("the message has no frame to send")]
    Empty(Message),
    /// The socket has been closed.
    #[error("the socket is closed")]
    Closed(Message),
    /// The [runtime](crate::IoRuntime) of the socket's connections has shut down.
    #[error("the socket's runtime has shut down, or stayed behind at a fork")]
    NoRuntime(Message),
    /// This socket type sends one frame, beside any group or address, and the message has more.
    #[error("this socket type cannot send a multipart message")]
    Multipart(Message),
    /// A RADIO's first frame is no valid group.
    #[error("a group has no zero byte and at most 255 bytes, or over UDP 127")]
    InvalidGroup(Message),
    /// An [`AnySocket`](crate::AnySocket) is of a type that does not send.
    #[error("this socket type cannot send")]
    Unsupported(Message),
}

impl SendError {
    /// The message that was not sent.
    pub fn into_message(self) -> Message {
        match self {
            Self::Full(message)
            | Self::TimedOut(message)
            | Self::Unroutable(message)
            | Self::OutOfTurn(message)
            | Self::TooLarge(message, _)
            | Self::Empty(message)
            | Self::Closed(message)
            | Self::Multipart(message)
            | Self::InvalidGroup(message)
            | Self::Unsupported(message)
            | Self::NoRuntime(message) => message,
        }
    }
}

/// Why no message was received.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecvError {
    /// `recv` would have waited. Only `try_recv` returns this.
    #[error("no message is waiting")]
    Empty,
    /// A [blocking](crate::blocking) receive waited as long as it was allowed to.
    #[error("no message arrived in time")]
    TimedOut,
    /// A REQ has not asked anything, or a REP still owes a reply.
    #[error("this socket must send before it receives")]
    OutOfTurn,
    /// The socket has been closed, or has [stopped receiving](crate::Socket::stop_receiving) and has no more.
    #[error("the socket is closed")]
    Closed,
    /// The [runtime](crate::IoRuntime) of the socket's connections has shut down, and every
    /// message that had arrived is read.
    #[error("the socket's runtime has shut down, or stayed behind at a fork")]
    NoRuntime,
    /// An [`AnySocket`](crate::AnySocket) is of a type that does not receive.
    #[error("this socket type cannot receive")]
    Unsupported,
}

/// Why a [request](crate::Socket::request) got no reply. The next request is unaffected.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestError {
    /// The request was not sent.
    #[error(transparent)]
    Send(Box<SendError>),
    /// The connection ended before the reply came. The peer may have acted on the request.
    #[error("the peer left without replying")]
    Disconnected,
    /// A [blocking](crate::blocking) request waited as long as it was allowed to.
    #[error("no reply arrived in time")]
    TimedOut,
    /// The socket was closed while it awaited the reply.
    #[error("the socket is closed")]
    Closed,
    /// The [runtime](crate::IoRuntime) of the socket's connections has shut down while it
    /// awaited the reply.
    #[error("the socket's runtime has shut down, or stayed behind at a fork")]
    NoRuntime,
    /// The request [expired](crate::Options::send_expiry) in its queue, and was never sent.
    #[error("the request expired before it could be sent")]
    Expired,
}

/// Why a [wait for confirmation](crate::Socket::confirmed) has failed.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfirmError {
    /// All else is confirmed. These are the messages that never will be, of those that no earlier wait has reported.
    #[error("{dropped} messages were dropped, and {unconfirmed} were sent and never confirmed")]
    #[non_exhaustive]
    Lost {
        /// How many were [dropped](crate::Stats::dropped), other than by conflation.
        dropped: u64,
        /// How many are [unconfirmed](crate::Stats::unconfirmed).
        unconfirmed: u64,
    },
    /// A [blocking](crate::blocking) wait lasted as long as it was allowed to.
    #[error("the messages were not confirmed in time")]
    TimedOut,
    /// The socket has been closed, or its [runtime](crate::IoRuntime) has shut down.
    #[error("the socket is closed, or its runtime has shut down")]
    Closed,
}

/// Why a bind or connect failed.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum AttachError {
    /// The endpoint is malformed, or unfit for this operation.
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    /// The address is in use, unknown or forbidden.
    #[error("cannot bind {endpoint}: {cause}")]
    Bind {
        /// The endpoint as given.
        endpoint: Endpoint,
        /// The system's reason.
        #[source]
        cause: io::Error,
    },
    /// The socket given to [`adopt`](crate::Socket::adopt) cannot be used.
    #[error("cannot adopt the socket: {0}")]
    Adopt(#[source] io::Error),
    /// The routing id for [`connect_as`](crate::Socket::connect_as) is malformed.
    #[error(transparent)]
    InvalidRoutingId(#[from] InvalidRoutingId),
    /// Another peer has the routing id given to [`connect_as`](crate::Socket::connect_as).
    #[error("cannot connect to {0}: another peer has this routing id")]
    RoutingIdInUse(Endpoint),
    /// No tokio runtime is current, or the socket's runtime has shut down.
    #[error(
        "no tokio runtime is running, or the socket's runtime has shut down or stayed behind at a \
         fork: use the socket inside a live one, or use zestmq::blocking"
    )]
    NoRuntime,
    /// The socket has been closed.
    #[error("the socket is closed")]
    Closed,
    /// The socket's type or options do not suit the endpoint's transport.
    #[error("cannot use {endpoint}: {reason}")]
    #[non_exhaustive]
    Incompatible {
        /// The endpoint as given.
        endpoint: Endpoint,
        /// What is lacking.
        reason: &'static str,
    },
}

/// Why a DISH could not [join](crate::Socket::join) or leave a group.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum JoinError {
    /// The name is too long, or has a zero byte.
    #[error("a group has no zero byte and at most 255 bytes")]
    InvalidGroup,
    /// The socket has been closed, or its runtime has shut down.
    #[error("the socket is closed, or its runtime has shut down")]
    Closed,
}

/// Why an unbind or disconnect failed.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum DetachError {
    /// The endpoint is malformed.
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    /// The socket is not bound to this endpoint.
    #[error("not bound to {0}")]
    NotBound(Endpoint),
    /// The socket was not told to connect to this endpoint.
    #[error("not connected to {0}")]
    NotConnected(Endpoint),
    /// The [runtime](crate::IoRuntime) of the socket's connections has shut down.
    #[error("the socket's runtime has shut down, or stayed behind at a fork")]
    NoRuntime,
}

/// A routing id must have 1 to 255 bytes, and ids that start with a zero byte are reserved.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("a routing id must have 1 to 255 bytes and must not start with a zero byte")]
#[non_exhaustive]
pub struct InvalidRoutingId;

/// Why a subscription could not be approved or rejected.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApprovalError {
    /// The socket applies subscriptions by itself.
    #[error("approval is automatic: call set_approval first")]
    NotManual,
    /// The peer has left.
    #[error("the peer has left")]
    UnknownPeer,
    /// The peer has as many subscriptions as it may.
    #[error("too many subscriptions: {0}")]
    Limit(Limit),
}

/// Lets `?` turn each error into an `io::Error` of the nearest kind.
macro_rules! into_io_errors {
    ($($type:ty: |$error:pat_param| $kind:expr;)*) => {$(
        impl From<$type> for std::io::Error {
            fn from(error: $type) -> Self {
                let $error = &error;
                Self::new($kind, error)
            }
        }
    )*};
}
pub(crate) use into_io_errors;

impl SendError {
    pub(crate) fn io_kind(&self) -> ErrorKind {
        match self {
            Self::Full(_) => ErrorKind::WouldBlock,
            Self::TimedOut(_) => ErrorKind::TimedOut,
            Self::Unroutable(_) => ErrorKind::HostUnreachable,
            Self::OutOfTurn(_)
            | Self::TooLarge(..)
            | Self::Empty(_)
            | Self::Multipart(_)
            | Self::InvalidGroup(_) => ErrorKind::InvalidInput,
            Self::Closed(_) | Self::NoRuntime(_) => ErrorKind::NotConnected,
            Self::Unsupported(_) => ErrorKind::Unsupported,
        }
    }
}

into_io_errors! {
    Closed: |_| ErrorKind::NotConnected;
    SendError: |error| error.io_kind();
    RecvError: |error| match error {
        RecvError::Empty => ErrorKind::WouldBlock,
        RecvError::TimedOut => ErrorKind::TimedOut,
        RecvError::OutOfTurn => ErrorKind::InvalidInput,
        RecvError::Unsupported => ErrorKind::Unsupported,
        RecvError::Closed | RecvError::NoRuntime => ErrorKind::NotConnected,
    };
    RequestError: |error| match error {
        RequestError::Send(error) => error.io_kind(),
        RequestError::Disconnected => ErrorKind::ConnectionReset,
        RequestError::TimedOut | RequestError::Expired => ErrorKind::TimedOut,
        RequestError::Closed | RequestError::NoRuntime => ErrorKind::NotConnected,
    };
    ConfirmError: |error| match error {
        ConfirmError::Lost { .. } => ErrorKind::ConnectionReset,
        ConfirmError::TimedOut => ErrorKind::TimedOut,
        ConfirmError::Closed => ErrorKind::NotConnected,
    };
    AttachError: |error| match error {
        AttachError::Bind { cause, .. } | AttachError::Adopt(cause) => cause.kind(),
        AttachError::Endpoint(_) | AttachError::InvalidRoutingId(_) => ErrorKind::InvalidInput,
        AttachError::Incompatible { .. } => ErrorKind::Unsupported,
        AttachError::RoutingIdInUse(_) => ErrorKind::AlreadyExists,
        AttachError::NoRuntime | AttachError::Closed => ErrorKind::NotConnected,
    };
    DetachError: |error| match error {
        DetachError::Endpoint(_) => ErrorKind::InvalidInput,
        DetachError::NotBound(_) | DetachError::NotConnected(_) => ErrorKind::NotFound,
        DetachError::NoRuntime => ErrorKind::NotConnected,
    };
    JoinError: |error| match error {
        JoinError::InvalidGroup => ErrorKind::InvalidInput,
        JoinError::Closed => ErrorKind::NotConnected,
    };
    FrameError: |_| ErrorKind::InvalidData;
    InvalidRoutingId: |_| ErrorKind::InvalidInput;
    ApprovalError: |error| match error {
        ApprovalError::NotManual => ErrorKind::InvalidInput,
        ApprovalError::UnknownPeer => ErrorKind::NotFound,
        ApprovalError::Limit(_) => ErrorKind::QuotaExceeded,
    };
    security::AddressRangeError: |_| ErrorKind::InvalidInput;
}

#[cfg(feature = "curve")]
into_io_errors! {
    security::InvalidCertificate: |_| ErrorKind::InvalidData;
    security::CertificateError: |error| match error {
        security::CertificateError::Read { source, .. }
        | security::CertificateError::Write { source, .. } => source.kind(),
        _ => ErrorKind::InvalidData,
    };
}
