const MORE: u8 = 0x01;
const LONG: u8 = 0x02;
const COMMAND: u8 = 0x04;

/// The flags and size that precede a frame's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Another frame of the same message follows.
    pub more: bool,
    /// The body is a command, not part of a message.
    pub command: bool,
    /// The length of the body, as its sender claims it.
    pub size: u64,
}

impl Header {
    /// Reads the header at the front of `input`, and its length, if all of it is there.
    ///
    /// Like libzmq, this ignores reserved flags and accepts the long form for a short body.
    #[inline]
    pub fn parse(input: &[u8]) -> Option<(Self, usize)> {
        let &[flags, short_size, ..] = input else { return None };
        let (size, length) = if flags & LONG == 0 {
            (u64::from(short_size), 2)
        } else {
            (u64::from_be_bytes(*input[1..].first_chunk()?), 9)
        };
        Some((Self { more: flags & MORE != 0, command: flags & COMMAND != 0, size }, length))
    }

    /// Appends the header in its shortest form.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let flags = (u8::from(self.more) * MORE) | (u8::from(self.command) * COMMAND);
        match u8::try_from(self.size) {
            Ok(size) => out.extend_from_slice(&[flags, size]),
            Err(_) => {
                let mut header = [flags | LONG; 9];
                header[1..].copy_from_slice(&self.size.to_be_bytes());
                out.extend_from_slice(&header);
            }
        }
    }

    /// Where the frame ends, if its body starts at `start`. Saturates for absurd claims.
    #[inline]
    pub(crate) fn end(self, start: usize) -> usize {
        usize::try_from(self.size).map_or(usize::MAX, |size| size.saturating_add(start))
    }
}
