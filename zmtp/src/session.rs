//! What goes into a handshake, and what comes out.

use crate::{Credentials, Decoder, Encoder, Limits, Mechanism, Metadata, SocketType};

/// What one end brings to a handshake.
#[derive(Clone, Debug)]
pub struct Config {
    /// This socket's type.
    pub socket_type: SocketType,
    /// The identity that REQ, DEALER and ROUTER announce: up to 255 bytes, or empty for none.
    pub routing_id: Vec<u8>,
    /// Further properties to announce.
    pub metadata: Metadata,
    /// The security mechanism and this end's role in it.
    pub mechanism: Mechanism,
    /// Whether a server, or a NULL end, stops for a verdict on its peer. If not, it admits all.
    pub authenticate: bool,
    /// How much the peer may send.
    pub limits: Limits,
}

impl Config {
    /// Whether a peer may do without a mechanism's handshake.
    pub(crate) fn is_open_to_all(&self) -> bool {
        matches!(self.mechanism, Mechanism::Null) && !self.authenticate
    }
}

/// How far a handshake has come.
#[derive(Debug)]
pub enum Progress {
    /// Send the output, and advance again when more input has arrived.
    NeedInput,
    /// Judge the peer, then call [`admit`](crate::Handshake::admit) or [`refuse`](crate::Handshake::refuse).
    Authenticate(Credentials),
    /// Send the output before anything else. Input that is left over belongs to the decoder.
    Done(Box<Session>),
}

/// A connection whose handshake has succeeded.
#[derive(Debug)]
pub struct Session {
    /// Encodes what this end sends.
    pub encoder: Encoder,
    /// Decodes what the peer sends.
    pub decoder: Decoder,
    /// What the peer announced, `Socket-Type` and `Identity` (at most 255 bytes) included.
    pub metadata: Metadata,
    /// Whether the peer understands PING, which came with ZMTP 3.1.
    pub heartbeats: bool,
}
