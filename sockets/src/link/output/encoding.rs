//! Encoding what cannot go out as it is queued: commands, and messages that are sealed or wrapped.

use std::collections::VecDeque;
use std::mem;

use zestmq_zmtp::Command;

use super::{KEPT_FOR_COMMANDS, Output};
use crate::Subscription;
use crate::link::framing::{Encode, Plan};
use crate::message::group;
use crate::queue::{Buffer, Queue};
use crate::report::load::Load;
use crate::tuning::CIPHER_TURN;

/// Setting up a box costs as much as 400 bytes in it, and its frame has a header of two.
const CIPHER_BYTES_PER_HEADER_BYTE: usize = 200;

/// Commands, and messages that cannot go out as they are.
#[derive(Default)]
pub(super) struct Encoded {
    pub bytes: Buffer,
    pub written: usize,
    /// Where the first messages of the batch start and end.
    pub spans: VecDeque<(usize, usize)>,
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

pub(super) fn fits_a_turn(load: Load) -> bool {
    let headers = (load.wire - load.payload).saturating_mul(CIPHER_BYTES_PER_HEADER_BYTE);
    load.payload.saturating_add(headers) <= CIPHER_TURN
}

impl Encoded {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.spans.is_empty()
    }

    pub fn unwritten(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    pub fn advance(&mut self, length: usize) {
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
    pub(super) fn needs_job(&self) -> bool {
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

    #[inline(never)]
    pub(super) fn encode(&mut self) {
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
}
