//! Why a call got no reply.

use std::error::Error;
use std::fmt;
use std::io::ErrorKind;

use zestmq_zmtp::calls::Verdict;

use crate::error::into_io_errors;
use crate::rpc::Failure;
use crate::{Cause, Endpoint, SendError};

/// Why a call got no reply, and [whether it has run](Self::outcome).
#[derive(Clone, Debug)]
pub struct CallError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: CallErrorKind,
    attempts: u32,
    /// One of its attempts may have succeeded, whatever became of the last.
    is_in_doubt: bool,
    endpoint: Option<Endpoint>,
    cause: Option<Cause>,
    invalid: Option<SendError>,
    failure: Option<Failure>,
}

/// What is known of a call that got no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It has not run and never will, so it is safe to make again.
    NotRun,
    /// A handler had it, and ended without success.
    Failed,
    /// It may have run, or may still be running.
    Unknown,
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
    /// The server [failed](Failure::new) it.
    Failed,
    /// The server [turned it down](Failure::declined) without running it.
    Declined,
    /// The handler of its last attempt panicked or dropped the request, or its answer could not be sent.
    Dropped,
    /// A proxy passed it on, and gave up without learning whether it ran.
    GivenUp,
}

impl CallError {
    pub(super) fn new(kind: CallErrorKind) -> Self {
        let (attempts, is_in_doubt, endpoint, cause, invalid, failure) = Default::default();
        Self(Box::new(Details { kind, attempts, is_in_doubt, endpoint, cause, invalid, failure }))
    }

    pub(super) fn told(failure: Failure) -> Self {
        let mut error = Self::new(match failure.verdict() {
            Verdict::Failed => CallErrorKind::Failed,
            Verdict::Declined => CallErrorKind::Declined,
            Verdict::Dropped => CallErrorKind::Dropped,
            Verdict::GivenUp => CallErrorKind::GivenUp,
        });
        error.0.failure = Some(failure);
        error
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

    pub(super) fn after(mut self, attempts: u32, is_in_doubt: bool) -> Self {
        (self.0.attempts, self.0.is_in_doubt) = (attempts, is_in_doubt);
        self
    }

    /// How the call ended.
    pub fn kind(&self) -> CallErrorKind {
        self.0.kind
    }

    /// Whether it has run, over all its attempts. After one that was lost or passed the job timeout, that is unknown.
    pub fn outcome(&self) -> Outcome {
        match self.kind() {
            _ if self.attempts() == 0 => Outcome::NotRun,
            _ if self.0.is_in_doubt => Outcome::Unknown,
            CallErrorKind::Failed | CallErrorKind::Dropped => Outcome::Failed,
            _ => Outcome::Unknown,
        }
    }

    /// What the server said, for `Failed`, `Declined`, `Dropped` and `GivenUp`.
    pub fn failure(&self) -> Option<&Failure> {
        self.0.failure.as_ref()
    }

    /// The failure that gives a proxy's own caller this [outcome](Self::outcome), with any code and message.
    ///
    /// It is only for a handler that did nothing but pass the request on, since it may say that nothing has run.
    pub fn passed_on(&self) -> Failure {
        let verdict = match self.outcome() {
            Outcome::NotRun => Verdict::Declined,
            Outcome::Failed if self.kind() == CallErrorKind::Dropped => Verdict::Dropped,
            Outcome::Failed => Verdict::Failed,
            Outcome::Unknown => Verdict::GivenUp,
        };
        match self.failure() {
            Some(failure) => Failure::with_verdict(verdict, failure.code(), failure.message()),
            None => Failure::with_verdict(verdict, 0, self),
        }
    }

    /// How often the request was sent, but for the times that a server handed it back or declined it. With 0 it
    /// has not run and never will; otherwise it may have.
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
            CallErrorKind::Failed => "the call failed",
            CallErrorKind::Declined => "the server declined the call",
            CallErrorKind::Dropped => "the server dropped the call",
            CallErrorKind::GivenUp => "a proxy gave the call up",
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
        let failure = self.failure().map(|failure| failure as _);
        invalid.or(failure).or(self.cause().map(|cause| cause as _))
    }
}

into_io_errors! {
    CallError: |error| match error.kind() {
        CallErrorKind::NoServer | CallErrorKind::Closed => ErrorKind::NotConnected,
        CallErrorKind::Refused => ErrorKind::ConnectionRefused,
        CallErrorKind::Lost => ErrorKind::ConnectionReset,
        CallErrorKind::TimedOut | CallErrorKind::JobTimedOut => ErrorKind::TimedOut,
        CallErrorKind::Invalid => ErrorKind::InvalidInput,
        CallErrorKind::Failed | CallErrorKind::Declined | CallErrorKind::Dropped | CallErrorKind::GivenUp => ErrorKind::Other,
    };
}
