//! The sender's record of the segments and frames that its peer has.
//!
//! A frame refers only to a segment that the peer has said it mapped. So a descriptor that cannot be
//! passed, or a segment that cannot be mapped, costs no message.

use std::sync::Arc;

use slab::Slab;
use zestmq_shm::{Frame, MOST_SEGMENTS, Segment};
use zestmq_zmtp::{Header, ShmCommand};

use super::MOST_OUTSTANDING;
use crate::ProtocolError;

#[derive(Default)]
pub(super) struct Outstanding {
    /// By number. The pool counts a segment against its limit for as long as it is held here.
    segments: Slab<(Arc<Segment>, Stage)>,
    /// By ticket.
    frames: Slab<Frame>,
    /// The peer could not map the last segment that it was offered.
    was_refused: bool,
    /// The writer is holding messages back for the answer to an offer.
    pub is_awaited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Offered,
    Mapped,
    Withdrawn,
}

impl Outstanding {
    /// The number by which the peer knows a segment, if frames may refer to it.
    pub fn number_of(&self, segment: &Arc<Segment>) -> Option<u8> {
        let mut mapped = self.segments.iter().filter(|(_, (_, stage))| *stage == Stage::Mapped);
        mapped.find(|(_, (it, _))| Arc::ptr_eq(it, segment)).map(|(number, _)| number as u8)
    }

    fn has_open_offer(&self) -> bool {
        self.segments.iter().any(|(_, (_, stage))| *stage == Stage::Offered)
    }

    /// Numbers a segment that the peer lacks, unless an earlier offer is still open. The kernel limits
    /// the descriptors that a user has in flight, so a peer that does not read must hold only one.
    pub fn offer(&mut self, segment: &Arc<Segment>) -> Option<u8> {
        let may_offer = !self.has_open_offer() && self.segments.len() < MOST_SEGMENTS;
        may_offer.then(|| self.segments.insert((Arc::clone(segment), Stage::Offered)) as u8)
    }

    /// Whether an offer is open that the peer will probably take.
    pub fn expects_mapping(&self) -> bool {
        self.has_open_offer() && !self.was_refused
    }

    /// Takes the peer's word that it has a segment. Returns whether that was evicted meanwhile.
    pub fn mapped(&mut self, number: u8) -> Result<bool, ProtocolError> {
        let Some((segment, stage @ Stage::Offered)) = self.segments.get_mut(number.into()) else {
            return Err(ShmCommand::MALFORMED);
        };
        (*stage, self.was_refused) = (Stage::Mapped, false);
        Ok(segment.is_evicted())
    }

    /// Takes the peer's word that it has refused a segment, or given it up as asked.
    pub fn unmapped(&mut self, number: u8) -> Result<(), ProtocolError> {
        match self.segments.try_remove(number.into()) {
            Some((_, Stage::Offered)) => self.was_refused = true,
            Some((_, Stage::Withdrawn)) => {}
            Some((_, Stage::Mapped)) | None => return Err(ShmCommand::MALFORMED),
        }
        Ok(())
    }

    /// Appends the commands that take back every segment which the pool has evicted.
    pub fn withdraw_evicted(&mut self, out: &mut Vec<u8>) {
        for (number, (segment, stage)) in &mut self.segments {
            if *stage == Stage::Mapped && segment.is_evicted() {
                *stage = Stage::Withdrawn;
                ShmCommand::Unmap(number as u8).write(out);
            }
        }
    }

    /// The reference to a frame, which is kept until it is freed. `None` if it has to go as bytes.
    pub fn refer_to(&mut self, frame: Frame, more: bool) -> Option<ShmCommand> {
        let segment =
            self.number_of(frame.segment()).filter(|_| self.frames.len() < MOST_OUTSTANDING)?;
        let header = Header { more, command: false, size: frame.as_ref().len() as u64 };
        let (offset, ticket) = (frame.offset() as u64, self.frames.insert(frame) as u32);
        Some(ShmCommand::Frame { ticket, segment, offset, header })
    }

    pub fn free(&mut self, ticket: u32) -> Result<(), ProtocolError> {
        self.frames.try_remove(ticket as usize).map(drop).ok_or(ShmCommand::MALFORMED)
    }
}

impl Drop for Outstanding {
    fn drop(&mut self) {
        self.frames.drain().for_each(Frame::retire);
    }
}
