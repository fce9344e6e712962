//! A connection's one writer, which its task or a caller uses in turn.
//!
//! Its lock is taken before the socket's, and is held only for writes that cannot block.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use smallvec::SmallVec;
use zestmq_transport::WriteHalf;
use zestmq_zmtp::{Command, Encoder};

use super::reader::MOST_PINGS;
use crate::engine::{Core, Effects, Flush, Flushed};
use crate::queue::{Buffer, Load, Queue};
use crate::{Cause, PeerId, Subscription, lock};

/// One turn writes about this much, so that room is reported and other work goes on.
const TURN: usize = 1 << 20;
const MOST_SLICES: usize = 1024;
/// How much is encoded ahead of the kernel.
const ENCODE_AHEAD: usize = 64 * 1024;
/// A caller has better things to do than to write for longer than this.
const CALLER_TURNS: usize = 8;

pub(super) struct Writer {
    core: Arc<Core>,
    id: PeerId,
    pub half: WriteHalf,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Output {
    /// `None` for an unframed connection.
    encoder: Option<Encoder>,
    sends_subscriptions: bool,
    is_retired: bool,

    /// Messages from the outbox. They stay as plain text until written, so that those which never
    /// are can go to the next connection, which has other keys.
    batch: Queue,
    /// The first message of the batch, if it is partly written, and how much of it remains.
    torn: Option<(Load, usize)>,

    control: Queue,
    ping: Option<Duration>,
    pongs: Vec<Vec<u8>>,

    /// Commands, and messages that cannot go out as they are. This is written first.
    encoded: Buffer,
    encoded_written: usize,
    /// Where in `encoded` the first messages of the batch start and end.
    encoded_spans: VecDeque<(usize, usize)>,
}

impl Writer {
    pub fn new(
        core: &Arc<Core>,
        id: PeerId,
        half: WriteHalf,
        encoder: Option<Encoder>,
        sends_subscriptions: bool,
    ) -> Arc<Self> {
        let output = Mutex::new(Output { encoder, sends_subscriptions, ..Output::default() });
        Arc::new(Self { core: Arc::clone(core), id, half, output })
    }

    pub fn queue_ping(&self, ttl: Duration) {
        lock(&self.output).ping = Some(ttl);
    }

    pub fn queue_pongs(&self, contexts: Vec<Vec<u8>>) {
        let pongs = &mut lock(&self.output).pongs;
        pongs.extend(contexts);
        pongs.truncate(MOST_PINGS);
    }

    /// Takes what the pipe has, writes for one turn, and tells the pipe how far it got.
    pub fn take_turn(&self) -> io::Result<Flushed> {
        let mut effects = Effects::default();
        let result = self.write(&mut lock(&self.output), &mut effects);
        effects.run();
        result
    }

    fn write(&self, output: &mut Output, effects: &mut Effects) -> io::Result<Flushed> {
        let Output { is_retired, batch, control, .. } = output;
        if *is_retired || !self.core.with(|s| s.take_output(self.id, batch, control, Queue::load)) {
            return Ok(Flushed::Everything);
        }
        let (mut written, mut length) = (Load::default(), 0);
        let result = output.write(&self.half, &mut written, &mut length);
        let flushed = *result.as_ref().unwrap_or(&Flushed::Stalled);
        let flushed = self.core.with_deferred(effects, |state| {
            if length > 0 {
                state.note_progress(self.id);
            }
            state.wrote(self.id, written, flushed)
        });
        match result {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(flushed),
        }
    }
}

/// The task's hold on a writer whose connection has a pipe. Dropping it hands the pipe back.
pub(super) struct Lease(pub Arc<Writer>);

impl Lease {
    /// Hands the pipe back, with every message of which nothing was written. Returns why the
    /// connection really ended.
    pub fn retire(&self, cause: Cause) -> Cause {
        let mut output = lock(&self.output);
        if mem::replace(&mut output.is_retired, true) {
            return cause;
        }
        let mut unwritten = output.take_unwritten();
        drop(output);
        self.core.with(|state| state.retire(self.id, cause, &mut unwritten))
    }
}

impl Deref for Lease {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.retire(Cause::Closed);
    }
}

impl Flush for Writer {
    fn flush(self: Arc<Self>) {
        for _ in 0..CALLER_TURNS {
            match self.take_turn() {
                Ok(Flushed::Everything) => return,
                Ok(Flushed::Partly) => {}
                // The task waits for room, or meets the same error.
                Ok(Flushed::Stalled) | Err(_) => break,
            }
        }
        self.core.with(|state| {
            if state.pipes.get(self.id).is_some() {
                state.pipes.wake_link(self.id);
            }
        });
    }
}

impl Output {
    /// Adds the messages that it completes to `written`, and all bytes to `length`.
    fn write(
        &mut self,
        half: &WriteHalf,
        written: &mut Load,
        length: &mut usize,
    ) -> io::Result<Flushed> {
        loop {
            if self.encoded.is_empty() && self.torn.is_none() && self.has_to_encode() {
                self.encode();
            }
            if self.encoded.is_empty() && self.batch.is_empty() {
                self.encoded = Buffer::default();
                self.encoded_spans = VecDeque::new();
                return Ok(Flushed::Everything);
            } else if *length >= TURN {
                return Ok(Flushed::Partly);
            }
            *length += if self.encoded.is_empty() {
                self.write_batch(half, written)?
            } else {
                self.write_encoded(half, written)?
            };
        }
    }

    fn has_commands(&self) -> bool {
        self.ping.is_some() || !self.pongs.is_empty() || !self.control.is_empty()
    }

    fn write_batch(&mut self, half: &WriteHalf, written: &mut Load) -> io::Result<usize> {
        let length = match self.batch.contiguous() {
            Some(all) if self.torn.is_none() => half.try_write(&[IoSlice::new(all)])?,
            _ => self.write_pieces(half)?,
        };
        self.consume(length, written);
        Ok(length)
    }

    #[inline(never)]
    fn write_pieces(&self, half: &WriteHalf) -> io::Result<usize> {
        // Commands wait only for the end of the message under way.
        let torn = self.torn.filter(|_| self.has_commands());
        let mut room = torn.map_or(usize::MAX, |(_, left)| left);
        let (mut slices, mut total) = (SmallVec::<[IoSlice<'_>; 16]>::new(), 0);
        for piece in self.batch.pieces().take(MOST_SLICES) {
            let piece = &piece[..piece.len().min(room)];
            slices.push(IoSlice::new(piece));
            (room, total) = (room - piece.len(), total + piece.len());
            if room == 0 || total >= TURN {
                break;
            }
        }
        half.try_write(&slices)
    }

    /// Removes `length` written bytes from the batch, and adds the messages that they complete.
    fn consume(&mut self, mut length: usize, written: &mut Load) {
        if let Some((message, left)) = self.torn.take() {
            if length < left {
                self.torn = Some((message, left - length));
                return self.batch.skip(length, Load::default());
            }
            self.batch.skip(left, message);
            *written += message;
            length -= left;
        }
        let whole = self.batch.measure(|load| load.wire <= length);
        self.batch.skip(whole.wire, whole);
        *written += whole;
        length -= whole.wire;
        if length > 0 {
            let message = self.batch.measure_first(1);
            self.torn = Some((message, message.wire - length));
            self.batch.skip(length, Load::default());
        }
    }

    fn write_encoded(&mut self, half: &WriteHalf, written: &mut Load) -> io::Result<usize> {
        let length = half.try_write(&[IoSlice::new(&self.encoded[self.encoded_written..])])?;
        self.encoded_written += length;
        let count = self.encoded_spans.partition_point(|&(_, end)| end <= self.encoded_written);
        if count > 0 {
            self.encoded_spans.drain(..count);
            let whole = self.batch.measure_first(count);
            self.batch.skip(whole.wire, whole);
            *written += whole;
        }
        if self.encoded_written == self.encoded.len() {
            self.encoded.clear();
            self.encoded_written = 0;
        }
        Ok(length)
    }

    fn is_transparent(&self) -> bool {
        self.encoder.as_ref().is_some_and(Encoder::is_transparent)
    }

    fn has_to_encode(&self) -> bool {
        self.has_commands() || !self.is_transparent()
    }

    #[inline(never)]
    fn encode(&mut self) {
        self.encode_commands();
        if self.batch.is_empty() || self.is_transparent() {
            return;
        }
        self.encoded.grow_to(2 * self.batch.load().wire.min(ENCODE_AHEAD));
        let mut start = self.encoded.len();
        for frame in self.batch.frames() {
            match &mut self.encoder {
                Some(encoder) => encoder.frame(frame.body, frame.more, &mut self.encoded),
                None => self.encoded.extend_from_slice(frame.body),
            }
            if !frame.more {
                self.encoded_spans.push_back((start, self.encoded.len()));
                start = self.encoded.len();
                if start >= ENCODE_AHEAD {
                    break;
                }
            }
        }
    }

    fn encode_commands(&mut self) {
        let (Some(encoder), out) = (&mut self.encoder, &mut self.encoded) else { return };
        if let Some(ttl) = self.ping.take() {
            encoder.command(Command::Ping { ttl, context: &[] }, out);
        }
        for context in mem::take(&mut self.pongs) {
            encoder.command(Command::Pong(&context), out);
        }
        while let Some(message) = self.control.pop() {
            let is_command = self.sends_subscriptions && message.len() == 1;
            match Subscription::parse(&message).filter(|_| is_command) {
                Some(Subscription::Subscribe(t)) => encoder.command(Command::Subscribe(t), out),
                Some(Subscription::Cancel(t)) => encoder.command(Command::Cancel(t), out),
                None => (message.frames().enumerate())
                    .for_each(|(i, frame)| encoder.frame(frame, i + 1 < message.len(), out)),
            }
        }
    }

    fn take_unwritten(&mut self) -> Queue {
        if let Some((message, left)) = self.torn.take() {
            self.batch.skip(left, message);
        } else if self.encoded_spans.front().is_some_and(|&(at, _)| at < self.encoded_written) {
            let message = self.batch.measure_first(1);
            self.batch.skip(message.wire, message);
        }
        mem::take(&mut self.batch)
    }
}
