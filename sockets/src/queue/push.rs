//! Encoding messages onto the end of a queue.

use bytes::Bytes;
use zestmq_zmtp::Header;

use super::{MAX_HEADER, Queue, frame_load};
use crate::Message;
use crate::report::load::Load;
use crate::tuning::{PACKED_SIZES, SHARE_FROM};

/// Returns the header's length.
#[inline(always)]
fn write_header(out: &mut Vec<u8>, size: usize, more: bool) -> usize {
    let start = out.len();
    Header { more, command: false, size: size as u64 }.write(out);
    out.len() - start
}

impl Queue {
    #[inline(always)]
    pub fn push(&mut self, message: &Message) -> Load {
        self.push_from(message, 0)
    }

    /// Appends `message` without its first `skip` frames.
    #[inline(always)]
    pub fn push_from(&mut self, message: &Message, skip: usize) -> Load {
        let packed = &message.content().packed;
        match packed.padded_last().filter(|_| packed.len() == skip + 1) {
            Some((padded, size)) => self.push_tiny(padded, size),
            None => self.push_frames(message, skip, false),
        }
    }

    /// For one of several parts of a message. Adding up loads that come from calls stalls the CPU.
    #[inline(always)]
    pub fn push_whole(&mut self, message: &Message, more: bool) -> Load {
        let packed = &message.content().packed;
        match packed.get(0).filter(|_| packed.len() == 1) {
            Some(frame) => self.push_frame(frame, more),
            None => self.push_frames(message, 0, more),
        }
    }

    /// A copy of constant length is a few moves rather than a call.
    #[inline(never)]
    fn push_tiny(&mut self, padded: &[u8; PACKED_SIZES[0]], size: usize) -> Load {
        let tail = self.bytes.reserve(2 + padded.len());
        let end = tail.len() + 2 + size;
        tail.extend_from_slice(&[0, size as u8]);
        tail.extend_from_slice(padded);
        tail.truncate(end);
        self.count_frame(2, size, false)
    }

    /// Appends a copy of these frames, which have at most `bytes` in all.
    #[inline(always)]
    pub fn push_copies<'a>(
        &mut self,
        frames: impl ExactSizeIterator<Item = &'a [u8]>,
        bytes: usize,
        more: bool,
    ) -> Load {
        let (mut left, mut payload) = (frames.len(), 0);
        let tail = self.bytes.reserve(bytes + MAX_HEADER * left);
        let start = tail.len();
        for frame in frames {
            (left, payload) = (left - 1, payload + frame.len());
            write_header(tail, frame.len(), more || left > 0);
            tail.extend_from_slice(frame);
        }
        let load = Load { messages: usize::from(!more), payload, wire: tail.len() - start };
        self.load += load;
        load
    }

    /// Appends the frames of any message, without the first `skip`. `more` may follow the last.
    #[inline(never)]
    pub fn push_frames(&mut self, message: &Message, skip: usize, more: bool) -> Load {
        let packed = &message.content().packed;
        if packed.len() > skip {
            let frames = (skip..packed.len()).map(|index| packed.get(index).unwrap_or_default());
            return self.push_copies(frames, packed.byte_len(), more);
        }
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

    /// Appends a frame of at most 255 bytes and an empty one, which a body must follow.
    #[inline(always)]
    pub fn push_envelope(&mut self, tag: &[u8]) -> Load {
        let tail = self.bytes.reserve(tag.len() + 4);
        tail.extend_from_slice(&[1, tag.len() as u8]);
        tail.extend_from_slice(tag);
        tail.extend_from_slice(&[1, 0]);
        self.count_frame(4, tag.len(), true)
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
}
