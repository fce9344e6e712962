//! A queue of bytes that copies small pieces together and holds large ones by reference.

use std::collections::VecDeque;
use std::{iter, mem};

use bytes::{Buf, Bytes};

use super::Buffer;
use crate::tuning::{CHUNK, SLICE_FROM};

/// An empty rope keeps this much, so that small exchanges never allocate.
const KEPT_WHEN_EMPTY: usize = 256;

/// What was appended in one call always stays contiguous.
#[derive(Default)]
pub(crate) struct Rope {
    /// The oldest part, apart from the others because every read starts here. If it is empty there
    /// are no others.
    head: Bytes,
    /// The other parts. None is empty.
    parts: VecDeque<Bytes>,
    /// The newest bytes.
    tail: Buffer,
    /// How much has been consumed of the head or, if that is empty, of the tail.
    offset: usize,
    /// How long the tail last became: the best guess at what the next burst needs.
    last_burst: usize,
}

impl Rope {
    /// The first contiguous bytes.
    #[inline]
    pub fn front(&self) -> &[u8] {
        &self.first_piece()[self.offset..]
    }

    #[inline]
    fn first_piece(&self) -> &[u8] {
        if self.head.is_empty() { &self.tail } else { &self.head }
    }

    /// The contiguous pieces in order.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let tail = if self.head.is_empty() { &[] } else { &self.tail[..] };
        let later = self.parts.iter().map(|part| &part[..]).chain([tail]);
        iter::once(self.front()).chain(later).filter(|piece| !piece.is_empty())
    }

    /// Whether it refers to memory that someone else may own.
    pub fn has_shared_parts(&self) -> bool {
        !self.head.is_empty()
    }

    pub fn shared_parts(&mut self) -> impl DoubleEndedIterator<Item = &mut Bytes> {
        iter::once(&mut self.head).chain(&mut self.parts)
    }

    /// The buffer to append to, with room for `extra` bytes.
    #[inline]
    pub fn reserve(&mut self, extra: usize) -> &mut Vec<u8> {
        if self.tail.capacity() - self.tail.len() < extra {
            self.grow(extra);
        }
        &mut self.tail
    }

    #[cold]
    fn grow(&mut self, extra: usize) {
        if self.tail.len() + extra > CHUNK {
            self.seal();
            self.last_burst = CHUNK;
        }
        let needed = self.tail.len() + extra;
        let expected = needed.max(self.last_burst).max(KEPT_WHEN_EMPTY).next_power_of_two();
        self.tail.grow_to(expected.min(CHUNK).max(needed));
    }

    #[inline]
    pub fn push_copy(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len()).extend_from_slice(bytes);
    }

    pub fn push_shared(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.seal();
            self.push_part(bytes);
        }
    }

    fn push_part(&mut self, part: Bytes) {
        if self.head.is_empty() {
            self.head = part;
        } else {
            self.parts.push_back(part);
        }
    }

    /// Gives back the memory that the newest bytes do not use.
    pub fn trim(&mut self) {
        self.tail.shrink_to_fit();
    }

    /// Turns the tail into a part, so that something can follow it.
    pub fn seal(&mut self) {
        if self.tail.is_worth_sharing() {
            self.last_burst = self.tail.len();
            let part = self.tail.share();
            self.push_part(part);
        } else if !self.tail.is_empty() {
            self.push_part(Bytes::copy_from_slice(&self.tail));
            self.tail.clear();
        }
    }

    /// Consumes `len` bytes of the front piece.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.offset += len;
        if self.offset == self.first_piece().len() {
            self.drop_piece();
        }
    }

    /// Consumes less than all of the front piece.
    #[inline]
    pub fn advance_within(&mut self, len: usize) {
        debug_assert!(len < self.front().len());
        self.offset += len;
    }

    #[inline(never)]
    fn drop_piece(&mut self) {
        if self.head.is_empty() && self.tail.capacity() <= KEPT_WHEN_EMPTY {
            (self.offset, self.last_burst) = (0, self.tail.len());
            self.tail.clear();
        } else {
            self.next_piece();
        }
    }

    #[inline(never)]
    fn next_piece(&mut self) -> Bytes {
        self.offset = 0;
        let part = mem::replace(&mut self.head, self.parts.pop_front().unwrap_or_default());
        if part.is_empty() {
            self.last_burst = self.tail.len();
            self.tail.clear();
        }
        if self.head.is_empty() {
            if self.tail.is_empty() && self.tail.capacity() > KEPT_WHEN_EMPTY {
                self.tail = Buffer::default();
            }
            self.parts.shrink_to(4);
        }
        part
    }

    /// Consumes `len` bytes, across pieces, and adds the parts that it finishes to `spent`.
    pub fn skip(&mut self, mut len: usize, spent: &mut Vec<Bytes>) {
        while len > 0 {
            let left = self.front().len();
            if left <= len && self.has_shared_parts() {
                spent.push(self.next_piece());
            } else {
                self.advance(left.min(len));
            }
            len = len.saturating_sub(left);
        }
    }

    /// Takes `len` bytes of the front piece by reference, if that is better than copying them.
    fn take_shared(&mut self, len: usize) -> Option<Bytes> {
        let part = Some(&self.head).filter(|head| !head.is_empty())?;
        if len == part.len() {
            return Some(self.next_piece());
        }
        let slice = (len >= SLICE_FROM).then(|| part.slice(self.offset..self.offset + len))?;
        self.advance(len);
        Some(slice)
    }

    /// Takes `len` bytes of the front piece.
    pub fn take(&mut self, len: usize) -> Bytes {
        if len == 0 {
            return Bytes::new();
        }
        self.take_shared(len).unwrap_or_else(|| {
            let copy = Bytes::copy_from_slice(&self.front()[..len]);
            self.advance(len);
            copy
        })
    }

    /// Moves the first `len` bytes to the end of `other`.
    pub fn move_to(&mut self, other: &mut Self, mut len: usize) {
        while len > 0 {
            let step = self.front().len().min(len);
            if let Some(shared) = self.take_shared(step) {
                other.push_shared(shared);
            } else {
                other.push_copy(&self.front()[..step]);
                self.advance(step);
            }
            len -= step;
        }
    }

    /// Moves all of `other` to the end of this rope.
    pub fn append(&mut self, other: &mut Self) {
        if self.front().is_empty() {
            return mem::swap(self, other);
        }
        if other.tail.len() >= SLICE_FROM {
            other.seal();
        }
        while !other.head.is_empty() {
            let consumed = other.offset;
            let mut part = other.next_piece();
            part.advance(consumed);
            self.push_shared(part);
        }
        if !other.tail.is_empty() {
            self.push_copy(other.front());
            other.next_piece();
        }
    }

    /// Appends all of `other`, which keeps it too.
    pub fn append_shared(&mut self, other: &mut Self) {
        if other.tail.len() >= SLICE_FROM {
            other.seal();
        }
        let mut consumed = other.offset;
        for part in iter::once(&other.head).chain(&other.parts).filter(|part| !part.is_empty()) {
            self.push_shared(part.slice(mem::take(&mut consumed)..));
        }
        if !other.tail.is_empty() {
            self.push_copy(&other.tail[consumed..]);
        }
    }
}
