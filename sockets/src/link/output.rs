//! What a connection has yet to write, and how far it has got. There is no I/O here.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;
use zestmq_zmtp::Command;

use super::framing::{Encode, Plan};
use crate::Subscription;
use crate::kind::{Ability, Definition};
use crate::message::group;
use crate::pipes::{Batch, Flushed};
use crate::queue::{Buffer, Queue};
use crate::report::load::Load;
use crate::tuning::{CIPHER_TURN, WRITE_TURN};

/// About how much a socket's connections hold sealed, together: boxes cannot be shared.
const SEALED_FAN_OUT: usize = 8 << 20;
/// Setting up a box costs as much as 400 bytes in it, and its frame has a header of two.
const CIPHER_BYTES_PER_HEADER_BYTE: usize = 200;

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

/// Commands, and messages that cannot go out as they are.
#[derive(Default)]
struct Encoded {
    bytes: Buffer,
    written: usize,
    /// Where the first messages of the batch start and end.
    spans: VecDeque<(usize, usize)>,
}

/// The encoding of a message that is too large for one turn, to be done on another thread.
pub(crate) struct Job {
    encoder: Box<dyn Encode>,
    message: Queue,
    encoded: Encoded,
}

impl Job {
    pub fn run(mut self) -> Self {
        self.encoded.append(&mut *self.encoder, &self.message);
        self
    }
}

fn fits_a_turn(load: Load) -> bool {
    let headers = (load.wire - load.payload).saturating_mul(CIPHER_BYTES_PER_HEADER_BYTE);
    load.payload.saturating_add(headers) <= CIPHER_TURN
}

impl Encoded {
    fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.spans.is_empty()
    }

    fn unwritten(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    fn advance(&mut self, length: usize) {
        self.written += length;
        if self.written == self.bytes.len() {
            self.bytes.clear();
            self.written = 0;
        }
    }

    fn append(&mut self, encoder: &mut dyn Encode, messages: &Queue) {
        let mut start = self.bytes.len();
        self.bytes.grow_to(start + 2 * messages.load().wire.min(CIPHER_TURN));
        for frame in messages.frames() {
            encoder.frame(frame.body, frame.more, &mut self.bytes);
            if !frame.more {
                self.spans.push_back((mem::replace(&mut start, self.bytes.len()), start));
            }
        }
    }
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

    fn needs_job(&self) -> bool {
        !self.is_transparent
            && self.encoded.is_empty()
            && !self.has_commands()
            && !fits_a_turn(self.batch.messages.load())
    }

    /// Nothing can be written from now until [`finish_job`](Self::finish_job).
    pub fn take_job(&mut self) -> Option<Job> {
        let encoder = self.needs_job().then(|| self.encoder.take())??;
        let mut message = Queue::default();
        message.append_shared(&mut self.batch.messages);
        Some(Job { encoder, message, encoded: Encoded::default() })
    }

    pub fn finish_job(&mut self, job: Job) {
        (self.encoder, self.encoded) = (Some(job.encoder), job.encoded);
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

    #[inline(never)]
    fn encode(&mut self) {
        let (Some(encoder), out) = (&mut self.encoder, &mut self.encoded.bytes) else { return };
        if let Some(answer) = self.batch.answer.take() {
            encoder.extension(&answer.body(), out);
        }
        if let Some(ack) = self.batch.ack.take() {
            out.grow_to(KEPT_FOR_COMMANDS);
            encoder.extension(&ack.body(), out);
        }
        if let Some(ttl) = self.ping.take() {
            encoder.command(Command::Ping { ttl, context: &[] }, out);
        }
        encoder.own_commands(out);
        for context in mem::take(&mut self.pongs) {
            encoder.command(Command::Pong(&context), out);
        }
        for _ in
            0..self.batch.control.measure(|load| load.messages == 1 || fits_a_turn(load)).messages
        {
            let Some(message) = self.batch.control.pop_marked() else { break };
            if message.content().is_command {
                encoder.extension(&message[0], out);
                continue;
            }
            let is_command = self.sends_subscriptions && message.len() == 1;
            match Subscription::parse(&message).filter(|_| is_command) {
                Some(change) if self.sends_groups => {
                    encoder.extension(&group::command(change), out)
                }
                Some(Subscription::Subscribe(t)) => encoder.command(Command::Subscribe(t), out),
                Some(Subscription::Cancel(t)) => encoder.command(Command::Cancel(t), out),
                None => (message.frames().enumerate())
                    .for_each(|(i, frame)| encoder.frame(frame, i + 1 < message.len(), out)),
            }
            self.spent.extend(message.shared().iter().cloned());
        }
        let is_due = self.plan == Plan::References
            || (!self.is_transparent && fits_a_turn(self.batch.messages.load()));
        if is_due && self.batch.control.is_empty() {
            self.encoded.append(&mut **encoder, &self.batch.messages);
        }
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

#[cfg(test)]
mod tests;
