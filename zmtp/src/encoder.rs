use crate::command::{append, clip_context, total_len};
#[cfg(feature = "curve")]
use crate::curve::Sequence;
use crate::{Command, Header};

/// libzmq converts the TTL to milliseconds in 16 bits, so a larger one wraps to almost nothing.
const MAX_TTL_TENTHS: u128 = 655;

/// Turns frames and commands into the bytes that one connection sends.
///
/// Under CURVE every frame is numbered, so all the output must be sent, in order.
#[derive(Debug)]
pub struct Encoder {
    pub(crate) peer_version: (u8, u8),
    #[cfg(feature = "curve")]
    pub(crate) sealed: Option<Box<Sequence>>,
}

impl Encoder {
    /// Whether plain frames may go to the wire as they are, which holds for all but CURVE.
    #[inline]
    pub fn is_transparent(&self) -> bool {
        #[cfg(feature = "curve")]
        if self.sealed.is_some() {
            return false;
        }
        true
    }

    /// The peer's major and minor version of ZMTP. Before 3.0 there are no pings.
    pub fn peer_version(&self) -> (u8, u8) {
        self.peer_version
    }

    /// Appends one frame of a message.
    #[inline]
    pub fn frame(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>) {
        self.write(more, false, &[body], out);
    }

    /// Appends a command; [`Command::Other`] appends nothing.
    ///
    /// A peer before ZMTP 3.1 gets subscriptions as messages, so these must not interrupt another
    /// message. A TTL is rounded down to tenths of a second and capped at 65.5 s.
    pub fn command(&mut self, command: Command<'_>, out: &mut Vec<u8>) {
        let (is_command, parts): (bool, &[&[u8]]) = match command {
            Command::Subscribe(topic) if self.peer_version >= (3, 1) => {
                (true, &[b"\x09SUBSCRIBE", topic])
            }
            Command::Cancel(topic) if self.peer_version >= (3, 1) => {
                (true, &[b"\x06CANCEL", topic])
            }
            Command::Subscribe(topic) => (false, &[&[1], topic]),
            Command::Cancel(topic) => (false, &[&[0], topic]),
            Command::Ping { ttl, context } => {
                let tenths = (ttl.as_millis() / 100).min(MAX_TTL_TENTHS) as u16;
                (true, &[b"\x04PING", &tenths.to_be_bytes(), clip_context(context)])
            }
            Command::Pong(context) => (true, &[b"\x04PONG", clip_context(context)]),
            Command::Other => return,
        };
        self.write(false, is_command, parts, out);
    }

    /// Appends a command that ZMTP does not define. `body` is the length of its name, the name, and
    /// its data. It must not interrupt a message.
    pub fn extension(&mut self, body: &[u8], out: &mut Vec<u8>) {
        self.write(false, true, &[body], out);
    }

    #[inline]
    fn write(&mut self, more: bool, command: bool, parts: &[&[u8]], out: &mut Vec<u8>) {
        let header = Header { more, command, size: total_len(parts) as u64 };
        #[cfg(feature = "curve")]
        if let Some(sequence) = &mut self.sealed {
            return sequence.seal(header, parts, out);
        }
        header.write(out);
        append(parts, out);
    }
}
