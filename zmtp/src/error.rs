use crate::{Limit, SocketType};

/// Why a connection cannot go on.
///
/// Text that came from the peer is cut short and escaped, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The peer's first bytes are no ZMTP greeting.
    #[error("the peer does not speak ZMTP")]
    NotZmtp,
    /// The peer speaks this major version: 1, or 2 where that is not allowed.
    #[error("the peer speaks ZMTP {0}.0, and {needed}", needed = needed_version(*.0))]
    OldVersion(u8),
    /// The two ends use different security mechanisms.
    #[error("the peer uses the {theirs} security mechanism, and this socket uses {ours}")]
    MechanismMismatch {
        /// This socket's mechanism.
        ours: &'static str,
        /// The peer's mechanism.
        theirs: String,
    },
    /// The two socket types cannot be connected.
    #[error("a {ours} socket cannot talk to a {theirs} socket")]
    IncompatibleSocket {
        /// This socket's type.
        ours: SocketType,
        /// The peer's type.
        theirs: String,
    },
    /// The peer ended the handshake with this reason: `"400"` if it denied the credentials,
    /// `"500"` if it could not check them.
    #[error("the peer refused the handshake: {0}{hint}", hint = explain(.0))]
    Refused(String),
    /// The named part of the protocol was cut short or badly formed.
    #[error("the peer sent a malformed {0}")]
    Malformed(&'static str),
    /// The peer sent something other than the named command.
    #[error("the peer sent something else where {0} was due")]
    Unexpected(&'static str),
    /// The box in the named CURVE command did not open or proved nothing.
    #[error("CURVE {0} failed verification: a key is wrong or the data was altered")]
    Cryptographic(&'static str),
    /// A CURVE message was not the next in sequence.
    #[error("a CURVE message was replayed, reordered or removed")]
    Replay,
    /// There was no memory for what the peer sent.
    #[error("there is not enough memory for what the peer sent")]
    OutOfMemory,
    /// The peer sent more than is allowed.
    #[error("the peer passed {0}")]
    Limit(Limit),
    /// The HTTP request or response that opens a WebSocket was refused, for this reason.
    #[error("the WebSocket upgrade failed: {0}")]
    Upgrade(String),
    /// The peer is a web page from this origin, which the listener does not allow.
    #[error("web pages from {0} are not among the allowed origins")]
    Origin(String),
}

impl From<Limit> for Error {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

fn needed_version(major: u8) -> &'static str {
    if major == 2 {
        "that is served only without security or an authenticator, and if it greets within 0.5 s"
    } else {
        "2.0 or later is needed"
    }
}

fn explain(reason: &str) -> &'static str {
    match reason {
        "400" => " (access denied)",
        "500" => " (its authenticator failed)",
        _ => "",
    }
}

/// A peer's text, made safe to log.
pub(crate) fn printable(text: &[u8]) -> String {
    text[..text.len().min(255)].escape_ascii().to_string()
}
