//! A queue of messages kept in wire format, so that it is also the I/O buffer.

mod buffer;
mod commands;
mod last_values;
mod latest;
mod pop;
mod push;
mod rope;
#[cfg(test)]
pub(crate) mod samples;

use std::{iter, mem};

use bytes::Bytes;
use zestmq_zmtp::Header;

pub(crate) use buffer::Buffer;
pub use last_values::CacheStats;
pub(crate) use last_values::{Choice, Cursor, LastValues, Selection};
pub(crate) use latest::{Entry, Latest, lasting_copy};
use rope::Rope;

use crate::Message;
use crate::report::load::Load;

pub(crate) const MAX_HEADER: usize = 9;

/// A queued frame.
pub(crate) struct Frame<'a> {
    pub body: &'a [u8],
    pub more: bool,
    is_command: bool,
    header_len: usize,
}

impl Frame<'_> {
    fn load(&self) -> Load {
        frame_load(self.header_len, self.body.len(), self.more)
    }
}

#[inline]
fn frame_load(header_len: usize, size: usize, more: bool) -> Load {
    Load { messages: usize::from(!more), payload: size, wire: header_len + size }
}

/// What a message would add to a queue.
pub(crate) fn load_of(message: &Message) -> Load {
    let header_len = |frame: &[u8]| if frame.len() > u8::MAX.into() { MAX_HEADER } else { 2 };
    let payload = message.byte_len();
    Load { messages: 1, payload, wire: payload + message.frames().map(header_len).sum::<usize>() }
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Valid frames. Each header and each body is contiguous.
    bytes: Rope,
    load: Load,
}

impl Queue {
    #[inline]
    pub fn load(&self) -> Load {
        self.load
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.load.messages
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.load.wire == 0
    }

    /// Whether dropping it could run the code of whoever made one of its frames.
    pub fn has_shared_parts(&self) -> bool {
        self.bytes.has_shared_parts()
    }

    /// What it holds by reference, oldest first. A part may be replaced only by a copy of itself.
    pub fn shared_parts(&mut self) -> impl DoubleEndedIterator<Item = &mut Bytes> {
        self.bytes.shared_parts()
    }

    /// The body of the first frame, or nothing.
    #[inline]
    pub fn first_frame(&self) -> &[u8] {
        let front = self.bytes.front();
        Header::parse(front)
            .and_then(|(header, start)| front[start..].get(..header.size as usize))
            .unwrap_or_else(|| self.frames().next().map_or(&[], |frame| frame.body))
    }

    /// Whether the first message has exactly this many frames.
    #[inline]
    pub fn starts_with_frames(&self, count: usize) -> bool {
        self.frames().take(count).position(|frame| !frame.more) == Some(count - 1)
    }

    /// Whether the first or the second frame is empty, and another follows. False may only mean a
    /// long header, or the end of a piece.
    #[inline]
    pub fn starts_with_envelope(&self) -> bool {
        let [1, size, rest @ ..] = self.bytes.front() else { return false };
        *size == 0 || matches!(rest.get(usize::from(*size)..), Some([1, 0, ..]))
    }

    /// Looks at the frames without removing them.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        let mut pieces = self.bytes.pieces();
        let mut piece: &[u8] = &[];
        iter::from_fn(move || {
            if piece.is_empty() {
                piece = pieces.next()?;
            }
            let (header, header_len) = Header::parse(piece)?;
            piece = &piece[header_len..];
            if piece.is_empty() && header.size > 0 {
                piece = pieces.next()?;
            }
            let body = piece.split_off(..header.size as usize)?;
            Some(Frame { body, more: header.more, is_command: header.command, header_len })
        })
    }

    /// The first messages, for as long as their total satisfies `fits`.
    pub fn measure(&self, fits: impl Fn(Load) -> bool) -> Load {
        if fits(self.load) {
            return self.load;
        }
        let (mut whole, mut seen) = (Load::default(), Load::default());
        for frame in self.frames() {
            seen += frame.load();
            if !frame.more {
                if !fits(seen) {
                    break;
                }
                whole = seen;
            }
        }
        whole
    }

    /// The first `count` messages.
    pub fn measure_first(&self, count: usize) -> Load {
        self.measure(|load| load.messages <= count)
    }

    /// Moves the first messages, as measured, to the end of `other`.
    pub fn move_to(&mut self, other: &mut Self, load: Load) {
        if load == self.load {
            return other.append(self);
        }
        self.bytes.move_to(&mut other.bytes, load.wire);
        self.load -= load;
        other.load += load;
    }

    /// Moves all of `other` to the end of this queue.
    pub fn append(&mut self, other: &mut Self) {
        if !other.is_empty() {
            self.bytes.append(&mut other.bytes);
            self.load += mem::take(&mut other.load);
        }
    }

    /// Gives back spare memory, which appending this to another queue would pin.
    pub fn trim(&mut self) {
        self.bytes.trim();
    }

    /// Has [`append_shared`](Self::append_shared) copy none of what it holds.
    pub fn seal(&mut self) {
        self.bytes.seal();
    }

    /// Like [`append`](Self::append), and `other` keeps its messages too.
    pub fn append_shared(&mut self, other: &mut Self) {
        self.bytes.append_shared(&mut other.bytes);
        self.load += other.load;
    }

    /// Appends a copy of `other` that shares no memory with it.
    pub fn append_copy(&mut self, other: &Self) {
        other.pieces().for_each(|piece| self.bytes.push_copy(piece));
        self.load += other.load;
    }

    /// Removes the first `count` messages.
    pub fn split_front(&mut self, count: usize) -> Self {
        let mut front = Self::default();
        self.move_to(&mut front, self.measure_first(count));
        front
    }

    /// All the wire bytes, if they are in one piece.
    #[inline]
    pub fn contiguous(&self) -> Option<&[u8]> {
        Some(self.bytes.front()).filter(|front| front.len() == self.load.wire)
    }

    /// The wire bytes, for writing.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.pieces()
    }

    /// Drops `wire` bytes, which complete the messages in `completed`. If they end inside a
    /// message, only further skipping is meaningful until that one is complete too. Shared parts go
    /// to `spent`, since dropping them may run anybody's code.
    pub fn skip(&mut self, wire: usize, completed: Load, spent: &mut Vec<Bytes>) {
        self.bytes.skip(wire, spent);
        self.load -= completed;
    }
}

#[cfg(test)]
mod tests;
