//! Why a call got no reply.

use std::error::Error;
use std::fmt;
use std::io::ErrorKind;

use crate::error::into_io_errors;
use crate::{Cause, Endpoint, SendError};

/// Why a call got no reply, and whether it may have run.
#[derive(Clone, Debug)]
pub struct CallError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: CallErrorKind,
    attempts: u32,
    endpoint: Option<Endpoint>,
    cause: Option<Cause>,
    invalid: Option<SendError>,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallErrorKind {
    /// Its time ran out while it waited, with no server connected.
    NoServer,
    /// No server is connected, and the latest handshake with one failed. Once every server has given
    /// a reason, the call ends at the next refused handshake. It waits out its time for one that
    /// merely hangs up, as a CURVE server does when the client has the wrong key for it.
    Refused,
    /// The connection of its last attempt ended before the reply came.
    Lost,
    /// Its time ran out while a server had it, or while all were busy.
    TimedOut,
    /// Its last attempt passed the [job timeout](super::Client::set_job_timeout).
    JobTimedOut,
    /// The request has no frames or, with its envelope of two frames and 12 bytes, is over one of the
    /// client's own limits.
    Invalid,
    /// The client has been closed, or its [runtime](crate::IoRuntime) has shut down.
    Closed,
}

impl CallError {
    pub(super) fn new(kind: CallErrorKind) -> Self {
        Self(Box::new(Details { kind, attempts: 0, endpoint: None, cause: None, invalid: None }))
    }

    pub(super) fn unsendable(error: SendError) -> Self {
        if let SendError::Closed(_) | SendError::NoRuntime(_) = error {
            return Self::new(CallErrorKind::Closed);
        }
        let mut invalid = Self::new(CallErrorKind::Invalid);
        invalid.0.invalid = Some(error);
        invalid
    }

    pub(super) fn at(mut self, endpoint: &Endpoint, cause: Option<&Cause>) -> Self {
        (self.0.endpoint, self.0.cause) = (Some(endpoint.clone()), cause.cloned());
        self
    }

    pub(super) fn after(mut self, attempts: u32) -> Self {
        self.0.attempts = attempts;
        self
    }

    /// How the call ended.
    pub fn kind(&self) -> CallErrorKind {
        self.0.kind
    }

    /// How often the request was sent. With 0 it has not run and never will; otherwise it may have.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// The endpoint of the server that refused the client, or that had the call when it ended.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.0.endpoint.as_ref()
    }

    /// Why the handshake failed or the connection ended, for `Refused` and `Lost`.
    pub fn cause(&self) -> Option<&Cause> {
        self.0.cause.as_ref()
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint().map_or(Ok(()), |endpoint| write!(f, "{endpoint}: "))?;
        f.write_str(match self.kind() {
            CallErrorKind::NoServer => "the call timed out with no server connected",
            CallErrorKind::Refused => "the handshake with the server failed",
            CallErrorKind::Lost => "the connection ended before the reply came",
            CallErrorKind::TimedOut if self.endpoint().is_some() => "no reply came in time",
            CallErrorKind::TimedOut => "the call timed out while every server was busy",
            CallErrorKind::JobTimedOut => "no reply came within the job timeout",
            CallErrorKind::Invalid => "the request cannot be sent",
            CallErrorKind::Closed => "the client is closed, or its runtime has shut down",
        })?;
        if self.attempts() > 1 {
            write!(f, ", after {} attempts", self.attempts())?;
        }
        self.source().map_or(Ok(()), |source| write!(f, ": {source}"))
    }
}

impl Error for CallError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let invalid = self.0.invalid.as_ref().map(|error| error as _);
        invalid.or(self.0.cause.as_ref().map(|cause| cause as _))
    }
}

into_io_errors! {
    CallError: |error| match error.kind() {
        CallErrorKind::NoServer | CallErrorKind::Closed => ErrorKind::NotConnected,
        CallErrorKind::Refused => ErrorKind::ConnectionRefused,
        CallErrorKind::Lost => ErrorKind::ConnectionReset,
        CallErrorKind::TimedOut | CallErrorKind::JobTimedOut => ErrorKind::TimedOut,
        CallErrorKind::Invalid => ErrorKind::InvalidInput,
    };
}
