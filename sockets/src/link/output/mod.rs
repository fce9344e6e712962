//! What a connection has yet to write, and how far it has got. There is no I/O here.

mod encoding;
#[cfg(test)]
mod tests;

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::framing::{Encode, Plan};
use crate::kind::{Ability, Definition};
use crate::pipes::{Batch, Flushed};
use crate::queue::Queue;
use crate::report::load::Load;
use crate::tuning::WRITE_TURN;
pub(crate) use encoding::Job;
use encoding::{Encoded, fits_a_turn};

/// About how much a socket's connections hold sealed, together: boxes cannot be shared.
const SEALED_FAN_OUT: usize = 8 << 20;

/// An idle writer keeps this much, so that an acknowledgement never allocates.
const KEPT_FOR_COMMANDS: usize = 32;

const MOST_SLICES: usize = 1024;
/// macOS refuses a write of 2 GiB. Windows takes the whole of one into its own memory, or fails.
const LONGEST_WRITE: usize = if cfg!(windows) { WRITE_TURN } else { 1 << 30 };

fn slice(bytes: &[u8]) -> IoSlice<'_> {
    IoSlice::new(&bytes[..bytes.len().min(LONGEST_WRITE)])
}

/// Makes one write that cannot block.
pub(crate) trait TryWrite: FnMut(&[IoSlice<'_>]) -> io::Result<usize> {}
impl<F: FnMut(&[IoSlice<'_>]) -> io::Result<usize>> TryWrite for F {}

#[derive(Default)]
pub(crate) struct Output {
    /// Absent while a [`Job`] has it.
    encoder: Option<Box<dyn Encode>>,
    is_transparent: bool,
    /// How the batch is to be written.
    plan: Plan,
    sends_subscriptions: bool,
    sends_groups: bool,

    pub batch: Batch,
    /// The first message of the batch, if it is partly written, and how much of it remains.
    torn: Option<(Load, usize)>,

    pub ping: Option<Duration>,
    pub pongs: Vec<Vec<u8>>,
    /// It has written its last, and the stream is only read.
    is_mute: bool,

    /// The written frames that were held by reference, to be dropped under no lock.
    pub spent: Vec<Bytes>,

    /// The messages that the last write completed.
    pub last_write: Load,
    /// Whether the stream still holds some of that write back from the system.
    pub is_unflushed: bool,
    /// This is written first.
    encoded: Encoded,
}

impl Output {
    pub fn new(encoder: Box<dyn Encode>, kind: &Definition) -> Self {
        Self {
            is_transparent: encoder.is_transparent(),
            encoder: Some(encoder),
            sends_subscriptions: kind.has(Ability::Subscribes),
            sends_groups: kind.has(Ability::Groups),
            ..Self::default()
        }
    }

    /// Whether a batch may hold so much, given how many peers the socket has.
    pub fn batch_limit(&self) -> fn(Load, usize) -> bool {
        if self.encoder.as_ref().is_some_and(|it| it.shares_memory()) {
            return |load, _| load.messages == 1 || load.wire <= WRITE_TURN;
        } else if self.is_transparent {
            return |_, _| true;
        }
        |load, peers| {
            load.messages == 1 || (fits_a_turn(load) && load.wire <= SEALED_FAN_OUT / peers.max(1))
        }
    }

    /// Decides how the batch is written, if it `is_new` or has been waiting.
    pub fn plan_batch(&mut self, is_new: bool, may_wait: bool) {
        if let Some(encoder) = self.encoder.as_mut().filter(|_| is_new || self.plan == Plan::Wait) {
            self.plan = encoder.plan(&self.batch.messages, may_wait);
        }
    }

    /// Whether nothing can be written until the peer answers.
    pub fn awaits_peer(&self) -> bool {
        self.plan == Plan::Wait && self.encoded.is_empty() && !self.has_commands()
    }

    /// Encodes and writes for one turn, and adds the messages that it completes to `written`.
    pub fn write(
        &mut self,
        mut try_write: impl TryWrite,
        written: &mut Load,
    ) -> io::Result<Flushed> {
        self.last_write = Load::default();
        if self.is_mute && self.encoded.is_empty() {
            return Ok(Flushed::Everything);
        } else if !self.is_able() {
            return Ok(Flushed::Stalled);
        } else if self.encoded.is_empty() && self.torn.is_none() && !self.can_write_batch() {
            self.encode();
        }
        let mut length = 0;
        while length < WRITE_TURN {
            let mut completed = Load::default();
            let can_join = self.encoded.spans.is_empty() && self.can_write_batch();
            length += if !self.encoded.is_empty() && (!can_join || self.batch.messages.is_empty()) {
                self.write_encoded(&mut try_write, &mut completed)?
            } else if self.torn.is_some()
                || (self.can_write_batch() && !self.batch.messages.is_empty())
            {
                self.write_batch(&mut try_write, &mut completed)?
            } else {
                break;
            };
            self.last_write = completed;
            *written += completed;
        }
        if self.awaits_peer() {
            return Ok(Flushed::Stalled);
        } else if !(self.encoded.is_empty() && self.batch.messages.is_empty())
            || self.has_commands()
        {
            return Ok(Flushed::Partly);
        }
        if self.encoded.bytes.capacity() > KEPT_FOR_COMMANDS || self.encoded.spans.capacity() > 0 {
            self.encoded = Encoded::default();
        }
        Ok(Flushed::Everything)
    }

    /// It is not while another thread encodes for it, or should.
    pub fn is_able(&self) -> bool {
        self.encoder.is_some() && !self.needs_job()
    }

    fn has_commands(&self) -> bool {
        self.ping.is_some()
            || !self.pongs.is_empty()
            || self.batch.has_commands()
            || self.encoder.as_ref().is_some_and(|it| it.has_own_commands())
    }

    fn can_write_batch(&self) -> bool {
        self.is_transparent && self.plan == Plan::Bytes && !self.has_commands()
    }

    /// Writes any commands that are encoded, and the batch as it is, in one call.
    fn write_batch(
        &mut self,
        try_write: &mut impl TryWrite,
        written: &mut Load,
    ) -> io::Result<usize> {
        let commands = self.encoded.unwritten().len();
        let length = match self.batch.messages.contiguous() {
            Some(all) if self.torn.is_none() && commands == 0 => try_write(&[slice(all)])?,
            _ => self.write_pieces(try_write)?,
        };
        if commands > 0 {
            self.encoded.advance(length.min(commands));
        }
        self.consume(length.saturating_sub(commands), written);
        Ok(length)
    }

    #[inline(never)]
    fn write_pieces(&self, try_write: &mut impl TryWrite) -> io::Result<usize> {
        // Commands wait only for the end of the message under way.
        let torn = self.torn.filter(|_| self.has_commands());
        let mut room = torn.map_or(usize::MAX, |(_, left)| left).min(LONGEST_WRITE);
        let (mut slices, mut total) = (SmallVec::<[IoSlice<'_>; 16]>::new(), 0);
        slices.extend((!self.encoded.is_empty()).then(|| slice(self.encoded.unwritten())));
        for piece in self.batch.messages.pieces().take(MOST_SLICES) {
            let piece = &piece[..piece.len().min(room)];
            slices.push(IoSlice::new(piece));
            (room, total) = (room - piece.len(), total + piece.len());
            if room == 0 || total >= WRITE_TURN {
                break;
            }
        }
        try_write(&slices)
    }

    /// Removes `length` written bytes from the batch, and adds the messages that they complete.
    fn consume(&mut self, mut length: usize, written: &mut Load) {
        if let Some((message, left)) = self.torn.take() {
            if length < left {
                self.torn = Some((message, left - length));
                return self.batch.messages.skip(length, Load::default(), &mut self.spent);
            }
            self.batch.messages.skip(left, message, &mut self.spent);
            *written += message;
            length -= left;
        }
        let whole = self.batch.messages.measure(|load| load.wire <= length);
        self.batch.messages.skip(whole.wire, whole, &mut self.spent);
        *written += whole;
        length -= whole.wire;
        if length > 0 {
            let message = self.batch.messages.measure_first(1);
            self.torn = Some((message, message.wire - length));
            self.batch.messages.skip(length, Load::default(), &mut self.spent);
        }
    }

    fn write_encoded(
        &mut self,
        try_write: &mut impl TryWrite,
        written: &mut Load,
    ) -> io::Result<usize> {
        let encoded = &mut self.encoded;
        let length = try_write(&[slice(encoded.unwritten())])?;
        let count = encoded.spans.partition_point(|&(_, end)| end <= encoded.written + length);
        if count > 0 {
            encoded.spans.drain(..count);
            let whole = self.batch.messages.measure_first(count);
            self.batch.messages.skip(whole.wire, whole, &mut self.spent);
            *written += whole;
        }
        encoded.advance(length);
        Ok(length)
    }

    /// Writes nothing more, after any `last_words`.
    pub fn mute(&mut self, last_words: &[u8]) {
        self.encoded.bytes.extend_from_slice(last_words);
        (self.is_mute, self.ping, self.pongs) = (true, None, Vec::new());
    }

    /// The rest of any commands that are half written. `None` if a message is.
    pub fn take_unfinished_commands(&mut self) -> Option<Vec<u8>> {
        let Encoded { bytes, written, spans } = &mut self.encoded;
        let end = match spans.front() {
            _ if *written == 0 => 0,
            Some(&(start, _)) => start,
            None => bytes.len(),
        };
        let rest = bytes.get(*written..end)?.to_vec();
        *written = end;
        Some(rest)
    }

    /// The messages of which nothing was written.
    pub fn into_unwritten(mut self) -> Queue {
        if let Some((message, left)) = self.torn.take() {
            self.batch.messages.skip(left, message, &mut self.spent);
        } else if self.encoded.spans.front().is_some_and(|&(at, _)| at < self.encoded.written) {
            let message = self.batch.messages.measure_first(1);
            self.batch.messages.skip(message.wire, message, &mut self.spent);
        }
        self.batch.messages
    }
}
