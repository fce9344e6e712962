//! What the handshake needs from a security mechanism.

#[cfg(feature = "curve")]
use crate::curve::Sequence;
use crate::{Credentials, Error, Metadata};

/// One end of a mechanism's commands, from the greeting to the first message.
///
/// `ours` is the metadata to announce.
pub(crate) trait Exchange: Send + Sync {
    /// Called once the greetings agree.
    fn start(&mut self, _out: &mut Vec<u8>) -> Result<Step, Error> {
        Ok(Step::Continue)
    }

    /// The only command, other than ERROR, that may come next.
    fn expects(&self) -> &'static str;

    /// Takes the data of the expected command.
    fn receive(&mut self, data: &[u8], ours: &Metadata, out: &mut Vec<u8>) -> Result<Step, Error>;

    /// Goes on after [`Step::Authenticate`], which clients never return.
    fn admit(&mut self, _ours: &Metadata, _out: &mut Vec<u8>) -> Step {
        Step::Continue
    }

    /// Has its READY wait for the peer's metadata, as a server's does anyway.
    fn answer_last(&mut self) {}

    /// After [`Step::Finished`], the outgoing and incoming ciphers, if there are any.
    #[cfg(feature = "curve")]
    fn ciphers(&mut self) -> Option<(Sequence, Sequence)> {
        None
    }
}

pub(crate) enum Step {
    /// Waits for the peer's next command.
    Continue,
    /// Waits for a verdict on these credentials.
    Authenticate(Credentials),
    /// Done, with the peer's metadata.
    Finished(Metadata),
}
