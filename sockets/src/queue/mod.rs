//! A queue of messages kept in wire format, so that it is also the I/O buffer.

mod buffer;
mod rope;

use std::collections::VecDeque;
use std::{iter, mem};

use bytes::Bytes;
use zestmq_zmtp::Header;

pub(crate) use buffer::Buffer;
use rope::Rope;

use crate::Message;
use crate::load::Load;
use crate::message::{Content, Inline};
use crate::tuning::SHARE_FROM;

pub(crate) const MAX_HEADER: usize = 9;

/// A queued frame.
pub(crate) struct Frame<'a> {
    pub body: &'a [u8],
    pub more: bool,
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

/// Returns the header's length.
#[inline(always)]
fn write_header(out: &mut Vec<u8>, size: usize, more: bool) -> usize {
    let start = out.len();
    Header { more, command: false, size: size as u64 }.write(out);
    out.len() - start
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Valid data frames. Each header and each body is contiguous.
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

    #[inline(always)]
    pub fn push(&mut self, message: &Message) -> Load {
        if !message.shared().is_empty() {
            return self.push_frames(message, 0, false);
        }
        let inline = &message.content().inline;
        let load = inline.load();
        let tail = self.bytes.reserve(inline.padded().len());
        let end = tail.len() + load.wire;
        tail.extend_from_slice(inline.padded());
        tail.truncate(end);
        self.load += load;
        load
    }

    /// Appends `message` without its first `skip` frames.
    #[inline]
    pub fn push_from(&mut self, message: &Message, skip: usize) -> Load {
        if message.shared().is_empty() {
            let (wire, load) = message.content().inline.without_first(skip);
            self.push_run(wire, load);
            return load;
        }
        self.push_frames(message, skip, false)
    }

    /// Appends the frames of a message that is not inline. `more` may follow the last.
    #[inline(never)]
    pub fn push_frames(&mut self, message: &Message, skip: usize, more: bool) -> Load {
        let share_from = if message.content().is_pinned { 1 } else { SHARE_FROM };
        let mut load = Load::default();
        for (index, frame) in message.shared().iter().enumerate().skip(skip) {
            let more = more || index + 1 < message.len();
            load += match frame.len() >= share_from {
                true => self.push_shared(frame.clone(), more),
                false => self.push_frame(frame, more),
            };
        }
        load
    }

    /// Appends a copy of one frame.
    #[inline(always)]
    pub fn push_frame(&mut self, body: &[u8], more: bool) -> Load {
        let tail = self.bytes.reserve(MAX_HEADER + body.len());
        let header_len = write_header(tail, body.len(), more);
        tail.extend_from_slice(body);
        self.count_frame(header_len, body.len(), more)
    }

    /// Appends one frame by reference.
    pub fn push_shared(&mut self, body: Bytes, more: bool) -> Load {
        let header_len = write_header(self.bytes.reserve(MAX_HEADER), body.len(), more);
        let load = self.count_frame(header_len, body.len(), more);
        self.bytes.push_shared(body);
        load
    }

    #[inline(always)]
    fn count_frame(&mut self, header_len: usize, size: usize, more: bool) -> Load {
        let load = frame_load(header_len, size, more);
        self.load += load;
        load
    }

    /// Prepares for more messages like the one just pushed.
    #[inline(always)]
    pub fn prefetch(&mut self, pushed: Load) {
        self.bytes.prefetch(pushed.wire);
    }

    /// Appends a copy of whole, valid messages.
    #[inline]
    pub fn push_run(&mut self, wire: &[u8], load: Load) {
        self.bytes.push_copy(wire);
        self.load += load;
    }

    /// Appends whole, valid messages by reference.
    pub fn push_shared_run(&mut self, wire: Bytes, load: Load) {
        self.bytes.push_shared(wire);
        self.load += load;
    }

    /// Removes the first message. Shared frames move into it, so none is dropped here.
    pub fn pop(&mut self) -> Option<Message> {
        self.pop_any().map(Message::with_content)
    }

    #[inline(always)]
    pub fn pop_content(&mut self) -> Option<Box<Content>> {
        match self.pop_small() {
            None => self.pop_any(),
            small => small,
        }
    }

    /// Only the commonest case, which makes no call: one small frame in the middle of a piece.
    #[inline(always)]
    pub fn pop_small(&mut self) -> Option<Box<Content>> {
        let (padded, load) = Inline::find_padded(self.bytes.front())?;
        let mut content = Content::reuse()?;
        content.inline.set_padded(padded, load);
        self.bytes.advance_within(load.wire);
        self.load -= load;
        Some(content)
    }

    #[inline(always)]
    pub fn pop_any(&mut self) -> Option<Box<Content>> {
        if self.is_empty() {
            return None;
        }
        let mut content = Content::obtain();
        if let Some(load) = content.inline.fill(self.bytes.front()) {
            self.bytes.advance(load.wire);
            self.load -= load;
        } else {
            self.pop_frames(&mut content.shared);
        }
        Some(content)
    }

    #[inline(never)]
    fn pop_frames(&mut self, frames: &mut VecDeque<Bytes>) {
        while let Some((header, header_len)) = Header::parse(self.bytes.front()) {
            self.bytes.advance(header_len);
            frames.push_back(self.bytes.take(header.size as usize));
            self.load -= frame_load(header_len, header.size as usize, header.more);
            if !header.more {
                break;
            }
        }
    }

    /// The body of the first frame, or nothing.
    #[inline]
    pub fn first_frame(&self) -> &[u8] {
        let front = self.bytes.front();
        Header::parse(front)
            .and_then(|(header, start)| front[start..].get(..header.size as usize))
            .unwrap_or_else(|| self.frames().next().map_or(&[], |frame| frame.body))
    }

    /// Whether the first frame is empty, and another follows. False may only mean a long header.
    #[inline]
    pub fn starts_with_delimiter(&self) -> bool {
        self.bytes.front().starts_with(&[1, 0])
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
            Some(Frame { body, more: header.more, header_len })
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
