use std::fmt;

/// How much a peer may send at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes in all the frames of one message. A command may be this large, or as large as
    /// `handshake_size` if that is more.
    pub message_size: u64,
    /// Bytes in one frame or command after the handshake, like libzmq's `ZMQ_MAXMSGSIZE`.
    pub frame_size: u64,
    /// Frames in one message.
    pub frames: usize,
    /// Bytes in one command of the handshake.
    pub handshake_size: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_size: 1 << 30,
            frame_size: u64::MAX,
            frames: 100_000,
            handshake_size: 64 << 10,
        }
    }
}

/// A limit that was passed, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Bytes in all the frames of one message.
    MessageSize(u64),
    /// Bytes in one frame.
    FrameSize(u64),
    /// Frames in one message.
    Frames(usize),
    /// Bytes in one command of the handshake.
    HandshakeSize(usize),
    /// Topics subscribed to by one peer.
    Subscriptions(usize),
    /// Bytes in all the topics of one peer.
    SubscriptionBytes(usize),
    /// Peers of one socket.
    Peers(usize),
    /// Bytes that one socket holds for connections that have ended.
    Backlog(usize),
    /// Bytes that one socket holds for peers that may return.
    Absent(usize),
    /// Bytes in one UDP datagram.
    Datagram(usize),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MessageSize(n) => write!(f, "the limit of {n} bytes per message"),
            Self::FrameSize(n) => write!(f, "the limit of {n} bytes per frame"),
            Self::Frames(n) => write!(f, "the limit of {n} frames per message"),
            Self::HandshakeSize(n) => write!(f, "the limit of {n} bytes per handshake command"),
            Self::Subscriptions(n) => write!(f, "the limit of {n} subscriptions per peer"),
            Self::SubscriptionBytes(n) => write!(f, "the limit of {n} bytes of topics per peer"),
            Self::Peers(n) => write!(f, "the limit of {n} peers"),
            Self::Backlog(n) => write!(f, "the limit of {n} unread bytes from departed peers"),
            Self::Absent(n) => write!(f, "the limit of {n} bytes kept for absent peers"),
            Self::Datagram(n) => write!(f, "the limit of {n} bytes per UDP datagram"),
        }
    }
}
