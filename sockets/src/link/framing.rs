//! How messages are put on a byte stream. Queues hold ZMTP's plain frames whatever the framing.

use std::borrow::Cow;
use std::ops::Range;
use std::task::Waker;

use bytes::Bytes;
use zestmq_zmtp::{Command, Decoder, Encoder, Header, Item};

use crate::queue::Queue;
use crate::{Cause, ProtocolError};

/// How a batch of messages is to be written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Plan {
    #[default]
    Bytes,
    /// Some frames go as references to shared memory, so the batch must be encoded.
    References,
    /// Not until the peer has said whether it can map their memory.
    Wait,
}

pub(crate) trait Encode: Send {
    /// Whether a queue's bytes may go to the wire as they are.
    fn is_transparent(&self) -> bool;
    fn frame(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>);
    fn command(&mut self, command: Command<'_>, out: &mut Vec<u8>);
    /// A command that ZMTP does not define, for a peer that has announced it.
    fn extension(&mut self, body: &[u8], out: &mut Vec<u8>);

    /// Whether it may put a reference in place of a frame.
    fn shares_memory(&self) -> bool {
        false
    }

    /// Decides how these messages go. After [`Plan::Wait`] it is asked again.
    fn plan(&mut self, _messages: &Queue, _may_wait: bool) -> Plan {
        Plan::Bytes
    }

    /// Whether it has commands of its own, which `own_commands` appends.
    fn has_own_commands(&self) -> bool {
        false
    }

    fn own_commands(&mut self, _out: &mut Vec<u8>) {}
}

pub(crate) trait Decode: Send {
    /// Returns the item at the front of `input`, and how many bytes it used.
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<(Item<'a>, usize), ProtocolError>;

    /// Passes over the frame that starts `input`, unless it has to be decoded. Returns its header.
    fn skip(&mut self, _input: &[u8]) -> Result<Option<Header>, ProtocolError> {
        Ok(None)
    }

    /// Acts on a command of its own. Returns the frame that this stands for, and whether more follow.
    fn obey(&mut self, _command: &[u8]) -> Result<Option<(Bytes, bool)>, Cause> {
        Ok(None)
    }

    /// Whether the encoder has commands of its own, or waits for what is read. `waker` fires when it
    /// gets commands.
    fn needs_write(&mut self, _waker: &Waker) -> bool {
        false
    }

    /// The addresses of the peer's memory that frames may be in.
    fn shared_segments(&self) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// Whether it matters where one read ends and the next begins.
    fn splits_at_reads(&self) -> bool {
        false
    }
}

impl Encode for Encoder {
    fn is_transparent(&self) -> bool {
        self.is_transparent()
    }

    fn frame(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>) {
        self.frame(body, more, out);
    }

    fn command(&mut self, command: Command<'_>, out: &mut Vec<u8>) {
        self.command(command, out);
    }

    fn extension(&mut self, body: &[u8], out: &mut Vec<u8>) {
        self.extension(body, out);
    }
}

impl Decode for Decoder {
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<(Item<'a>, usize), ProtocolError> {
        self.decode(input)
    }

    fn skip(&mut self, input: &[u8]) -> Result<Option<Header>, ProtocolError> {
        self.skip(input)
    }
}

/// No framing: bodies are written bare, and each read is a message.
pub(super) struct Raw;

impl Encode for Raw {
    fn is_transparent(&self) -> bool {
        false
    }

    fn frame(&mut self, body: &[u8], _: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(body);
    }

    fn command(&mut self, _: Command<'_>, _: &mut Vec<u8>) {}

    fn extension(&mut self, _: &[u8], _: &mut Vec<u8>) {}
}

impl Decode for Raw {
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<(Item<'a>, usize), ProtocolError> {
        Ok((Item::Frame { body: Cow::Borrowed(input), more: false }, input.len()))
    }

    fn splits_at_reads(&self) -> bool {
        true
    }
}
