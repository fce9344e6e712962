//! The MESSAGE boxes that carry every frame after the handshake.

use super::cipher::Cipher;
use crate::{Error, Header};

const NAME: &[u8] = b"\x07MESSAGE";
const MORE: u8 = 0x01;
const COMMAND: u8 = 0x02;

/// The numbered boxes that flow in one direction.
#[derive(Debug)]
pub(crate) struct Sequence {
    cipher: Cipher,
    prefix: &'static [u8; 16],
    /// The counter of the last box, at first that of the sender's last handshake command.
    counter: u64,
}

impl Sequence {
    /// What sealing adds to a frame: the name, the counter, the tag and the flags.
    pub(crate) const OVERHEAD: u64 = 33;

    pub(super) fn new(cipher: Cipher, prefix: &'static [u8; 16], counter: u64) -> Self {
        Self { cipher, prefix, counter }
    }

    /// Appends the frame whose body is `parts` (at most three), joined.
    pub(crate) fn seal(&mut self, header: Header, parts: &[&[u8]], out: &mut Vec<u8>) {
        // Our own counters start near zero, and 2^64 boxes take millennia.
        self.counter += 1;
        let flags = [(u8::from(header.more) * MORE) | (u8::from(header.command) * COMMAND)];
        let mut content: [&[u8]; 4] = [&flags, &[], &[], &[]];
        content[1..=parts.len()].copy_from_slice(parts);
        // The RFC calls MESSAGE a command, but libzmq discards one that is flagged so.
        Header { more: false, command: false, size: header.size + Self::OVERHEAD }.write(out);
        out.extend_from_slice(NAME);
        self.cipher.seal_counted(self.prefix, self.counter, &content[..=parts.len()], out);
    }

    /// Returns the frame inside the body of a MESSAGE.
    pub(crate) fn open(&mut self, message: &[u8]) -> Result<(Header, Vec<u8>), Error> {
        let sealed = message.strip_prefix(NAME).ok_or(Error::Unexpected("MESSAGE"))?;
        let (counter, mut body) =
            self.cipher.open_counted(self.prefix, sealed).ok_or(Error::Cryptographic("MESSAGE"))?;
        // libzmq tolerates gaps, which lets whoever is on the path cut frames out of a message.
        if Some(counter) != self.counter.checked_add(1) {
            return Err(Error::Replay);
        }
        self.counter = counter;
        let flags = body.drain(..body.len().min(1)).next().ok_or(Error::Malformed("MESSAGE"))?;
        let (more, command) = (flags & MORE != 0, flags & COMMAND != 0);
        Ok((Header { more, command, size: body.len() as u64 }, body))
    }
}
