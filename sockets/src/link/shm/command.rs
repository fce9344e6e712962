//! The four commands, and their bytes.

use bytes::{Buf, BufMut};
use zestmq_zmtp::Header;

use crate::ProtocolError;

/// A reference is padded to a part of its frame's size, so that the kernel's buffers hold back a
/// sender as they do with ordinary frames, and one read does not far overshoot a HWM.
const BYTES_PER_BYTE_OF_PADDING: u64 = 128;
const MOST_PADDING: u64 = 48 * 1024;

pub(super) const MALFORMED: ProtocolError = ProtocolError::Malformed("shared-memory command");

pub(super) enum ShmCommand {
    /// The next descriptor is the segment with this number.
    Map(u8),
    Unmap(u8),
    /// Stands for a frame, until its ticket is freed.
    Frame {
        ticket: u32,
        segment: u8,
        offset: u64,
        header: Header,
    },
    Free(u32),
}

fn padding(header: Header) -> usize {
    (header.size / BYTES_PER_BYTE_OF_PADDING).min(MOST_PADDING) as usize
}

impl ShmCommand {
    pub fn write(self, out: &mut Vec<u8>) {
        let (mut body, mut zeros) = (Vec::with_capacity(32), 0);
        match self {
            Self::Map(segment) => body.put(b"\x07SHM-MAP".chain(&[segment][..])),
            Self::Unmap(segment) => body.put(b"\x09SHM-UNMAP".chain(&[segment][..])),
            Self::Free(ticket) => body.put(b"\x08SHM-FREE".chain(&ticket.to_be_bytes()[..])),
            Self::Frame { ticket, segment, offset, header } => {
                body.put_slice(b"\x09SHM-FRAME");
                body.put_u32(ticket);
                body.put_u8(segment);
                body.put_u64(offset);
                header.write(&mut body);
                zeros = padding(header);
            }
        }
        Header { more: false, command: true, size: (body.len() + zeros) as u64 }.write(out);
        out.put_slice(&body);
        out.put_bytes(0, zeros);
    }

    /// `None` for any other command.
    pub fn parse(body: &[u8]) -> Result<Option<Self>, ProtocolError> {
        let named = body.split_first().and_then(|(&len, rest)| rest.split_at_checked(len.into()));
        let Some((name, data)) = named.filter(|(name, _)| name.starts_with(b"SHM-")) else {
            return Ok(None);
        };
        let command = match (name, data) {
            (b"SHM-MAP", &[segment]) => Some(Self::Map(segment)),
            (b"SHM-UNMAP", &[segment]) => Some(Self::Unmap(segment)),
            (b"SHM-FREE", _) => data.try_into().ok().map(u32::from_be_bytes).map(Self::Free),
            (b"SHM-FRAME", _) => Self::parse_frame(data),
            _ => None,
        };
        command.map(Some).ok_or(MALFORMED)
    }

    fn parse_frame(mut data: &[u8]) -> Option<Self> {
        let (ticket, segment, offset) =
            (data.try_get_u32().ok()?, data.try_get_u8().ok()?, data.try_get_u64().ok()?);
        let (header, start) = Header::parse(data)?;
        let is_valid = !header.command && data.len() - start == padding(header);
        is_valid.then_some(Self::Frame { ticket, segment, offset, header })
    }
}
