//! What a server says instead of a reply.

use std::error::Error;
use std::fmt::{self, Display};

use zestmq_zmtp::calls::{self, Verdict};

use crate::{Message, ProtocolError};

/// A code and a message, with which a server [fails](super::Request::fail) a call.
///
/// The codes are the application's own. A failure that zestmq makes has the code 0. A message is cut to 16 KiB
/// when it is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    verdict: Verdict,
    code: u32,
    message: String,
}

impl Failure {
    /// The request ran, and failed.
    pub fn new(code: u32, message: impl Display) -> Self {
        Self::with_verdict(Verdict::Failed, code, message)
    }

    /// The request was turned down before it had any effect, so its caller may safely make it again.
    pub fn declined(code: u32, message: impl Display) -> Self {
        Self::with_verdict(Verdict::Declined, code, message)
    }

    pub(super) fn dropped(message: impl Display) -> Self {
        Self::with_verdict(Verdict::Dropped, 0, message)
    }

    pub(super) fn unsendable(error: impl Display) -> Self {
        Self::dropped(format_args!("its answer cannot be sent: {error}"))
    }

    pub(super) fn with_verdict(verdict: Verdict, code: u32, message: impl Display) -> Self {
        Self { verdict, code, message: message.to_string() }
    }

    /// The code that the server gave.
    pub fn code(&self) -> u32 {
        self.code
    }

    /// The server's own words. `Display` escapes any control characters in them, and this does not.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub(super) fn parse(body: &Message) -> Result<Self, ProtocolError> {
        let frame = body.get(0).filter(|_| body.len() == 1).unwrap_or_default();
        calls::Failure::parse(frame).map(|it| Self::with_verdict(it.verdict, it.code, it.text))
    }

    pub(super) fn frame(&self, most: usize) -> Vec<u8> {
        calls::Failure { verdict: self.verdict, code: self.code, text: &self.message }.frame(most)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = Message::from(self.message());
        match self.code {
            0 => write!(f, "{message}"),
            code => write!(f, "{message} (code {code})"),
        }
    }
}

impl Error for Failure {}
