//! The CURVE mechanism (ZeroMQ RFC 26).
//!
//! Each end has a permanent key, which proves who it is, and a transient key, which lives for one
//! connection and protects the messages.

mod cipher;
mod client;
mod keys;
mod sequence;
mod server;

pub(crate) use client::Client;
pub use keys::{KeyError, PublicKey, SecretKey};
pub(crate) use sequence::Sequence;
pub(crate) use server::Server;

// A nonce is one of these prefixes, filled to 24 bytes by a counter or by random bytes.
const HELLO: &[u8; 16] = b"CurveZMQHELLO---";
const INITIATE: &[u8; 16] = b"CurveZMQINITIATE";
const READY: &[u8; 16] = b"CurveZMQREADY---";
const CLIENT_MESSAGE: &[u8; 16] = b"CurveZMQMESSAGEC";
const SERVER_MESSAGE: &[u8; 16] = b"CurveZMQMESSAGES";
const WELCOME: &[u8; 8] = b"WELCOME-";
const COOKIE: &[u8; 8] = b"COOKIE--";
const VOUCH: &[u8; 8] = b"VOUCH---";

// The counters of the handshake's commands. Each end's messages count on from its last.
const HELLO_COUNTER: u64 = 1;
const INITIATE_COUNTER: u64 = 2;
const READY_COUNTER: u64 = 1;

const HELLO_VERSION: [u8; 2] = [1, 0];
/// Makes HELLO longer than WELCOME, so that a server amplifies nothing.
const HELLO_PADDING: usize = 72;
/// The size of a cookie and of a vouch: a random nonce, a tag and two keys.
const TWO_KEY_BOX: usize = 96;
// The sizes of the fixed commands, after their names.
const HELLO_DATA: usize = 194;
const WELCOME_DATA: usize = 160;

#[cfg(test)]
mod known_answers;
#[cfg(test)]
mod tests;
