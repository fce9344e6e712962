//! The commands by which two zestmq ends on one host share memory.

use crate::command::split_short;
use crate::{Error, Header};

/// A reference is padded to a part of its frame's size, so that the kernel's buffers hold back a
/// sender as they do with ordinary frames, and one read does not far overshoot a HWM.
const BYTES_PER_BYTE_OF_PADDING: u64 = 128;
const MOST_PADDING: u64 = 48 * 1024;

/// A command of `shm://`. Each end numbers its own segments and tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShmCommand {
    /// Offers the descriptor that came with it as the segment with this number.
    Map(u8),
    /// Answers `Map`: frames may now refer to the segment.
    Mapped(u8),
    /// Takes a segment back.
    Unmap(u8),
    /// Answers `Unmap`, or refuses `Map`: the receiver does not have the segment.
    Unmapped(u8),
    /// Stands for a frame, until its ticket is freed.
    Frame {
        /// What `Free` will name.
        ticket: u32,
        /// The segment that has the body.
        segment: u8,
        /// Where the body starts in it.
        offset: u64,
        /// The header that the frame would have had.
        header: Header,
    },
    /// Answers `Frame`, once the receiver is done with it.
    Free(u32),
}

fn padding(header: Header) -> usize {
    (header.size / BYTES_PER_BYTE_OF_PADDING).min(MOST_PADDING) as usize
}

impl ShmCommand {
    /// The value of the handshake property. Ends that announce different ones share nothing.
    pub const VERSION: &[u8] = b"2";
    /// The error for a command that cannot be read, or that names what does not exist.
    pub const MALFORMED: Error = Error::Malformed("shared-memory command");

    /// Appends the command with its header. It is never sealed.
    pub fn write(self, out: &mut Vec<u8>) {
        let (body, zeros) = match self {
            Self::Map(segment) => ([&b"\x07SHM-MAP"[..], &[segment]].concat(), 0),
            Self::Mapped(segment) => ([&b"\x0aSHM-MAPPED"[..], &[segment]].concat(), 0),
            Self::Unmap(segment) => ([&b"\x09SHM-UNMAP"[..], &[segment]].concat(), 0),
            Self::Unmapped(segment) => ([&b"\x0cSHM-UNMAPPED"[..], &[segment]].concat(), 0),
            Self::Free(ticket) => ([&b"\x08SHM-FREE"[..], &ticket.to_be_bytes()].concat(), 0),
            Self::Frame { ticket, segment, offset, header } => {
                let (ticket, offset) = (ticket.to_be_bytes(), offset.to_be_bytes());
                let mut body = [&b"\x09SHM-FRAME"[..], &ticket, &[segment], &offset].concat();
                header.write(&mut body);
                (body, padding(header))
            }
        };
        Header { more: false, command: true, size: (body.len() + zeros) as u64 }.write(out);
        out.extend_from_slice(&body);
        out.resize(out.len() + zeros, 0);
    }

    /// Reads the body of a command. Returns `None` for one that is not about shared memory.
    pub fn parse(body: &[u8]) -> Result<Option<Self>, Error> {
        let Some((name, data)) = split_short(body).filter(|(name, _)| name.starts_with(b"SHM-"))
        else {
            return Ok(None);
        };
        let command = match (name, data) {
            (b"SHM-MAP", &[segment]) => Some(Self::Map(segment)),
            (b"SHM-MAPPED", &[segment]) => Some(Self::Mapped(segment)),
            (b"SHM-UNMAP", &[segment]) => Some(Self::Unmap(segment)),
            (b"SHM-UNMAPPED", &[segment]) => Some(Self::Unmapped(segment)),
            (b"SHM-FREE", _) => data.try_into().ok().map(u32::from_be_bytes).map(Self::Free),
            (b"SHM-FRAME", _) => Self::parse_frame(data),
            _ => None,
        };
        command.map(Some).ok_or(Self::MALFORMED)
    }

    fn parse_frame(data: &[u8]) -> Option<Self> {
        let (&ticket, data) = data.split_first_chunk()?;
        let (&segment, data) = data.split_first()?;
        let (&offset, data) = data.split_first_chunk()?;
        let (ticket, offset) = (u32::from_be_bytes(ticket), u64::from_be_bytes(offset));
        let (header, start) = Header::parse(data)?;
        let is_valid = !header.command && data.len() - start == padding(header);
        is_valid.then_some(Self::Frame { ticket, segment, offset, header })
    }
}
