//! Reading a peer's frames in place, and telling it when they are done with.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use zestmq_shm::{MOST_SEGMENTS, PeerSegment, View};
use zestmq_zmtp::{Decoder, Header, Item, ShmCommand};

use super::Common;
use super::answers::Answers;
use crate::link::framing::Decode;
use crate::tuning::SHM_FROM;
use crate::{Cause, ProtocolError, lock};

struct PeerFrame {
    view: View,
    /// Declared last, so that the view has gone before the peer may write there again.
    _ticket: Ticket,
}

impl AsRef<[u8]> for PeerFrame {
    fn as_ref(&self) -> &[u8] {
        self.view.as_ref()
    }
}

struct Ticket(u32, Arc<Answers>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.1.give(ShmCommand::Free(self.0));
    }
}

pub(super) struct ShmDecoder {
    plain: Decoder,
    common: Arc<Common>,
    segments: BTreeMap<u8, PeerSegment>,
    is_writable: bool,
    has_warned: bool,
}

impl ShmDecoder {
    pub fn new(plain: Decoder, common: Arc<Common>, is_writable: bool) -> Self {
        Self { plain, common, segments: BTreeMap::new(), is_writable, has_warned: false }
    }

    /// Maps the segment that the peer offers if this process can, and returns the answer.
    fn map(&mut self, number: u8) -> Result<ShmCommand, Cause> {
        if usize::from(number) >= MOST_SEGMENTS || self.segments.contains_key(&number) {
            return Err(ShmCommand::MALFORMED.into());
        }
        // SAFETY: only a process of our own user passes descriptors, and it is trusted to leave a
        // frame alone until its ticket is freed. `PeerFrame` frees that only after the view.
        #[expect(unsafe_code, reason = "this is where the peer is trusted")]
        let open = |file| unsafe { PeerSegment::open(file, self.is_writable) };
        let shortage = match self.common.descriptors.take().map(open) {
            Some(Ok(segment)) => {
                self.segments.insert(number, segment);
                return Ok(ShmCommand::Mapped(number));
            }
            Some(Err(error)) if error.kind() == ErrorKind::InvalidData => return Err(error.into()),
            Some(Err(error)) => error.to_string(),
            None => "this process or the peer is at its limit on descriptors".to_owned(),
        };
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("cannot map a peer's memory, so frames take the socket: {shortage}");
        }
        Ok(ShmCommand::Unmapped(number))
    }
}

impl Drop for ShmDecoder {
    fn drop(&mut self) {
        self.common.answers.release_task();
    }
}

impl Decode for ShmDecoder {
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<(Item<'a>, usize), ProtocolError> {
        self.plain.decode(input)
    }

    fn skip(&mut self, input: &[u8]) -> Result<Option<Header>, ProtocolError> {
        self.plain.skip(input)
    }

    fn obey(&mut self, command: &[u8]) -> Result<Option<(Bytes, bool)>, Cause> {
        match ShmCommand::parse(command)? {
            None => {}
            Some(ShmCommand::Map(number)) => {
                self.common.answers.owe_one()?;
                let answer = self.map(number)?;
                self.common.answers.give(answer);
            }
            Some(ShmCommand::Unmap(number)) => {
                self.common.answers.owe_one()?;
                self.segments.remove(&number).ok_or(ShmCommand::MALFORMED)?;
                self.common.answers.give(ShmCommand::Unmapped(number));
            }
            Some(ShmCommand::Frame { ticket, segment, offset, header }) => {
                // The limits on messages count it as they would the frame itself.
                let mut wire = Vec::new();
                header.write(&mut wire);
                self.plain.skip(&wire)?;
                self.common.answers.owe_one()?;
                let segment =
                    self.segments.get_mut(&segment).filter(|_| header.size >= SHM_FROM as u64);
                let view = segment.ok_or(ShmCommand::MALFORMED)?.view(offset, header.size)?;
                let _ticket = Ticket(ticket, Arc::clone(&self.common.answers));
                return Ok(Some((Bytes::from_owner(PeerFrame { view, _ticket }), header.more)));
            }
            Some(ShmCommand::Mapped(number)) => {
                let is_evicted = lock(&self.common.outstanding).mapped(number)?;
                if is_evicted {
                    self.common.answers.note_eviction();
                }
            }
            Some(ShmCommand::Unmapped(number)) => {
                lock(&self.common.outstanding).unmapped(number)?
            }
            Some(ShmCommand::Free(ticket)) => lock(&self.common.outstanding).free(ticket)?,
        }
        Ok(None)
    }

    fn needs_write(&mut self, waker: &Waker) -> bool {
        self.common.answers.are_due(Some(waker)) || lock(&self.common.outstanding).is_awaited
    }

    fn shared_segments(&self) -> Vec<Range<usize>> {
        self.segments.values().map(PeerSegment::addresses).collect()
    }
}
