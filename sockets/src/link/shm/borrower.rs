//! Reading a peer's frames in place, and telling it when they are done with.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use zestmq_shm::{MOST_SEGMENTS, PeerSegment, View};
use zestmq_zmtp::{Decoder, Header, Item, ShmCommand};

use super::Ledger;
use super::answers::Answers;
use crate::link::framing::Decode;
use crate::tuning::SHM_FROM;
use crate::{Cause, ProtocolError, lock};

struct Borrowed {
    view: View,
    /// Declared last, so that the view has gone before the peer may write there again.
    _ticket: Ticket,
}

impl AsRef<[u8]> for Borrowed {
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

pub(super) struct Borrower {
    plain: Decoder,
    ledger: Arc<Ledger>,
    segments: BTreeMap<u8, PeerSegment>,
    is_writable: bool,
    has_warned: bool,
}

impl Borrower {
    pub fn new(plain: Decoder, ledger: Arc<Ledger>, is_writable: bool) -> Self {
        Self { plain, ledger, segments: BTreeMap::new(), is_writable, has_warned: false }
    }

    /// Maps the segment that the peer offers if this process can, and returns the answer.
    fn map(&mut self, number: u8) -> Result<ShmCommand, Cause> {
        if usize::from(number) >= MOST_SEGMENTS || self.segments.contains_key(&number) {
            return Err(ShmCommand::MALFORMED.into());
        }
        // SAFETY: only a process of our own user passes descriptors, and it is trusted to leave a
        // frame alone until its ticket is freed. `Borrowed` frees that only after the view.
        #[expect(unsafe_code, reason = "this is where the peer is trusted")]
        let open = |file| unsafe { PeerSegment::open(file, self.is_writable) };
        let shortage = match self.ledger.descriptors.take().map(open) {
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

impl Drop for Borrower {
    fn drop(&mut self) {
        self.ledger.answers.release_task();
    }
}

impl Decode for Borrower {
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
                self.ledger.answers.owe_one()?;
                let answer = self.map(number)?;
                self.ledger.answers.give(answer);
            }
            Some(ShmCommand::Unmap(number)) => {
                self.ledger.answers.owe_one()?;
                self.segments.remove(&number).ok_or(ShmCommand::MALFORMED)?;
                self.ledger.answers.give(ShmCommand::Unmapped(number));
            }
            Some(ShmCommand::Frame { ticket, segment, offset, header }) => {
                // The limits on messages count it as they would the frame itself.
                let mut wire = Vec::new();
                header.write(&mut wire);
                self.plain.skip(&wire)?;
                self.ledger.answers.owe_one()?;
                let segment =
                    self.segments.get_mut(&segment).filter(|_| header.size >= SHM_FROM as u64);
                let view = segment.ok_or(ShmCommand::MALFORMED)?.view(offset, header.size)?;
                let _ticket = Ticket(ticket, Arc::clone(&self.ledger.answers));
                return Ok(Some((Bytes::from_owner(Borrowed { view, _ticket }), header.more)));
            }
            Some(ShmCommand::Mapped(number)) => {
                let is_evicted = lock(&self.ledger.lent).mapped(number)?;
                if is_evicted {
                    self.ledger.answers.note_eviction();
                }
            }
            Some(ShmCommand::Unmapped(number)) => lock(&self.ledger.lent).unmapped(number)?,
            Some(ShmCommand::Free(ticket)) => lock(&self.ledger.lent).free(ticket)?,
        }
        Ok(None)
    }

    fn needs_write(&mut self, waker: &Waker) -> bool {
        self.ledger.answers.are_due(Some(waker)) || lock(&self.ledger.lent).is_awaited
    }

    fn shared_segments(&self) -> Vec<Range<usize>> {
        self.segments.values().map(PeerSegment::addresses).collect()
    }
}
