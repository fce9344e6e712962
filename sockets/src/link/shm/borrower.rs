//! Reading a peer's frames in place, and telling it when they are done with.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use bytes::Bytes;
use zestmq_shm::{MOST_SEGMENTS, PeerSegment, View};
use zestmq_zmtp::{Decoder, Header, Item};

use super::command::{MALFORMED, ShmCommand};
use super::{Ledger, MOST_LENT};
use crate::link::framing::Decode;
use crate::process::PerProcess;
use crate::tuning::SHM_FROM;
use crate::{Cause, ProtocolError, lock};

/// The tickets of frames that the application has dropped, until they are written.
#[derive(Default)]
pub(super) struct Returns(PerProcess<Mutex<Due>>);

#[derive(Default)]
struct Due {
    tickets: Vec<u32>,
    /// How many frames the peer must think that we have.
    borrowed: usize,
    task: Option<Waker>,
}

impl Returns {
    pub fn are_due(&self, task: Option<&Waker>) -> bool {
        let mut due = lock(self.0.get());
        if let Some(task) = task {
            due.task = Some(task.clone());
        }
        !due.tickets.is_empty()
    }

    pub fn take(&self) -> Vec<u32> {
        let mut due = lock(self.0.get());
        due.borrowed -= due.tickets.len();
        mem::take(&mut due.tickets)
    }

    fn borrow(self: &Arc<Self>, view: View, ticket: u32) -> Option<Bytes> {
        let mut due = lock(self.0.get());
        due.borrowed += 1;
        (due.borrowed <= MOST_LENT)
            .then(|| Bytes::from_owner(Borrowed { view, ticket, returns: Arc::clone(self) }))
    }
}

struct Borrowed {
    view: View,
    ticket: u32,
    returns: Arc<Returns>,
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        self.view.as_ref()
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let mut due = lock(self.returns.0.get());
        due.tickets.push(self.ticket);
        let task = due.task.take();
        drop(due);
        task.into_iter().for_each(Waker::wake);
    }
}

pub(super) struct Borrower {
    plain: Decoder,
    ledger: Arc<Ledger>,
    segments: BTreeMap<u8, PeerSegment>,
    is_writable: bool,
}

impl Borrower {
    pub fn new(plain: Decoder, ledger: Arc<Ledger>, is_writable: bool) -> Self {
        Self { plain, ledger, segments: BTreeMap::new(), is_writable }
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
                let file =
                    self.ledger.descriptors.take().filter(|_| usize::from(number) < MOST_SEGMENTS);
                self.segments
                    .insert(number, PeerSegment::open(file.ok_or(MALFORMED)?, self.is_writable)?);
            }
            Some(ShmCommand::Unmap(number)) => {
                drop(self.segments.remove(&number).ok_or(MALFORMED)?)
            }
            Some(ShmCommand::Free(ticket)) => {
                drop(lock(&self.ledger.lent).try_remove(ticket as usize).ok_or(MALFORMED)?)
            }
            Some(ShmCommand::Frame { ticket, segment, offset, header }) => {
                // The limits on messages count it as they would the frame itself.
                let mut wire = Vec::new();
                header.write(&mut wire);
                self.plain.skip(&wire)?;
                let segment =
                    self.segments.get_mut(&segment).filter(|_| header.size >= SHM_FROM as u64);
                let view = segment.ok_or(MALFORMED)?.view(offset, header.size)?;
                let frame = self.ledger.returns.borrow(view, ticket).ok_or(MALFORMED)?;
                return Ok(Some((frame, header.more)));
            }
        }
        Ok(None)
    }

    fn needs_write(&mut self, waker: &Waker) -> bool {
        self.ledger.returns.are_due(Some(waker))
    }
}
