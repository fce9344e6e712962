//! Writing references to the frames that are in the socket's shared memory.

use std::sync::{Arc, Weak};

use zestmq_shm::{Frame, MOST_SEGMENTS, Segment};
use zestmq_zmtp::{Command, Encoder, Header};

use super::command::ShmCommand;
use super::{Ledger, MOST_LENT};
use crate::link::framing::Encode;
use crate::lock;
use crate::queue::Queue;
use crate::tuning::{SHM_FROM, WRITE_TURN};

pub(super) struct Lender {
    plain: Encoder,
    ledger: Arc<Ledger>,
    /// The segments that the peer has, by number.
    segments: Vec<Option<Weak<Segment>>>,
}

impl Lender {
    pub fn new(plain: Encoder, ledger: Arc<Ledger>) -> Self {
        Self { plain, ledger, segments: Vec::new() }
    }

    fn find(&self, body: &[u8]) -> Option<Frame> {
        (body.len() >= SHM_FROM).then(|| self.ledger.core.pool.find(body))?
    }

    /// Returns `None` if the frame has to go as bytes.
    fn lend(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>) -> Option<()> {
        let frame = self.find(body).filter(|_| lock(&self.ledger.lent).len() < MOST_LENT)?;
        let (segment, offset) = (self.number_of(frame.segment(), out)?, frame.offset() as u64);
        let ticket = lock(&self.ledger.lent).insert(frame) as u32;
        let header = Header { more, command: false, size: body.len() as u64 };
        ShmCommand::Frame { ticket, segment, offset, header }.write(out);
        Some(())
    }

    /// Passes the segment on if the peer lacks it, and has the peer forget those that are gone.
    fn number_of(&mut self, segment: &Arc<Segment>, out: &mut Vec<u8>) -> Option<u8> {
        let is_it = |known: &Option<Weak<_>>| {
            known.as_ref().is_some_and(|it| it.as_ptr() == Arc::as_ptr(segment))
        };
        if let Some(number) = self.segments.iter().position(is_it) {
            return Some(number as u8);
        }
        self.segments.resize(MOST_SEGMENTS, None);
        for (number, known) in self.segments.iter_mut().enumerate() {
            if known.take_if(|it| it.strong_count() == 0).is_some() {
                ShmCommand::Unmap(number as u8).write(out);
            }
        }
        let number = self.segments.iter().position(Option::is_none)?;
        self.segments[number] = Some(Arc::downgrade(segment));
        self.ledger.descriptors.send(Arc::clone(segment.descriptor()));
        ShmCommand::Map(number as u8).write(out);
        Some(number as u8)
    }
}

impl Encode for Lender {
    fn is_transparent(&self) -> bool {
        true
    }

    fn frame(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>) {
        if self.lend(body, more, out).is_none() {
            self.plain.frame(body, more, out);
        }
    }

    fn command(&mut self, command: Command<'_>, out: &mut Vec<u8>) {
        self.plain.command(command, out);
    }

    fn extension(&mut self, body: &[u8], out: &mut Vec<u8>) {
        self.plain.extension(body, out);
    }

    fn shares_memory(&self) -> bool {
        true
    }

    /// Encoding copies the other frames, so it is not done if they are many.
    fn refers_to(&self, messages: &Queue) -> bool {
        let shared: usize =
            messages.pieces().filter(|it| self.find(it).is_some()).map(<[u8]>::len).sum();
        shared > 0 && messages.load().wire - shared <= WRITE_TURN
    }

    fn has_own_commands(&self) -> bool {
        self.ledger.returns.are_due(None)
    }

    fn own_commands(&mut self, out: &mut Vec<u8>) {
        self.ledger
            .returns
            .take()
            .into_iter()
            .for_each(|ticket| ShmCommand::Free(ticket).write(out));
    }
}
