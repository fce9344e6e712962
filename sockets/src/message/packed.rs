//! The frames of a small message, copied together into one buffer.

use zestmq_zmtp::Header;

use crate::tuning::{ALIGNMENT, PACKED_SIZES};

const MOST_FRAMES: usize = 8;
const SMALLEST: usize = PACKED_SIZES[0];
const LARGEST: usize = PACKED_SIZES[PACKED_SIZES.len() - 1];

#[derive(Clone, Copy, Debug)]
#[repr(align(4))]
struct Span {
    start: u16,
    len: u16,
}

#[derive(Debug)]
pub(crate) struct Packed {
    /// Of one of the [`PACKED_SIZES`]. Unless the message is tiny, each frame is aligned as an allocation of
    /// its own would be.
    buffer: Vec<u8>,
    spans: [Span; MOST_FRAMES],
    tally: Tally,
    class: u8,
}

/// Aligned, so that it is set in one store.
#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
struct Tally {
    frames: u16,
    payload: u16,
    /// How much of the buffer is taken, padding included.
    used: u16,
}

/// The room that a frame takes.
#[inline(always)]
fn padded(len: usize) -> usize {
    (len + ALIGNMENT - 1) & !(ALIGNMENT - 1)
}

impl Packed {
    pub const EMPTY: Self = Self {
        buffer: Vec::new(),
        spans: [Span { start: 0, len: 0 }; MOST_FRAMES],
        tally: Tally { frames: 0, payload: 0, used: 0 },
        class: 0,
    };

    pub fn new(class: usize) -> Self {
        Self { buffer: vec![0; PACKED_SIZES[class]], class: class as u8, ..Self::EMPTY }
    }

    /// Which of the sizes is the least to hold so many bytes, if any does.
    #[inline(always)]
    pub fn class_for(room: usize) -> Option<usize> {
        match room {
            ..=SMALLEST => Some(0),
            _ => {
                (room <= LARGEST).then(|| PACKED_SIZES.iter().filter(|&&size| size < room).count())
            }
        }
    }

    #[inline(always)]
    pub fn class(&self) -> usize {
        self.class.into()
    }

    #[inline(always)]
    pub fn has_room_for(&self, frame: &[u8]) -> bool {
        self.len() < MOST_FRAMES && usize::from(self.tally.used) + frame.len() <= self.buffer.len()
    }

    /// The class that it needs for one more frame, if any would do.
    #[inline(always)]
    pub fn class_with(&self, frame: &[u8]) -> Option<usize> {
        let class = Self::class_for(usize::from(self.tally.used) + frame.len());
        class.filter(|_| self.len() < MOST_FRAMES)
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.tally = Tally { frames: 0, payload: 0, used: 0 };
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.tally.frames.into()
    }

    #[inline(always)]
    pub fn byte_len(&self) -> usize {
        self.tally.payload.into()
    }

    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let span = self.spans.get(index).filter(|_| index < self.len())?;
        let start = usize::from(span.start);
        self.buffer.get(start..start + usize::from(span.len))
    }

    /// The last frame followed by padding, and its length, if it is tiny and first in the buffer.
    #[inline(always)]
    pub fn padded_last(&self) -> Option<(&[u8; SMALLEST], usize)> {
        let Span { start: 0, len } = *self.spans.get(self.len().wrapping_sub(1))? else {
            return None;
        };
        Some((self.buffer.first_chunk()?, len.into())).filter(|&(_, len)| len <= SMALLEST)
    }

    /// Becomes one frame, for which it must have room.
    #[inline(always)]
    pub fn set_lone(&mut self, frame: &[u8]) {
        self.note_lone(frame.len());
        self.buffer[..frame.len()].copy_from_slice(frame);
    }

    /// The same for the first `len` of `padded`. A copy of constant length is a few moves rather than a call.
    #[inline(always)]
    pub fn set_tiny(&mut self, padded: &[u8; SMALLEST], len: usize) {
        self.note_lone(len);
        if let Some(room) = self.buffer.first_chunk_mut() {
            *room = *padded;
        }
    }

    #[inline(always)]
    fn note_lone(&mut self, len: usize) {
        self.spans[0] = Span { start: 0, len: len as u16 };
        self.tally = Tally { frames: 1, payload: len as u16, used: padded(len) as u16 };
    }

    /// Becomes the message at the front of `wire`, if that is tiny and padding follows it. Returns its
    /// length there.
    #[inline(always)]
    pub fn fill_tiny(&mut self, wire: &[u8]) -> Option<usize> {
        let (wire, mut end) = (wire.first_chunk::<SMALLEST>()?, 0);
        for (frames, span) in (1..).zip(&mut self.spans) {
            let &[flags @ (0 | 1), len] = wire.get(end..)?.first_chunk()? else { return None };
            *span = Span { start: end as u16 + 2, len: len.into() };
            end += 2 + usize::from(len);
            if flags == 0 {
                *self.buffer.first_chunk_mut().filter(|_| end <= SMALLEST)? = *wire;
                self.tally =
                    Tally { frames, payload: end as u16 - 2 * frames, used: padded(end) as u16 };
                return Some(end);
            }
        }
        None
    }

    /// The class for the message at the front of `wire`, if that is all there and small.
    #[inline(always)]
    pub fn class_of(mut wire: &[u8]) -> Option<usize> {
        let mut room = 0;
        for _ in 0..MOST_FRAMES {
            let (header, start) = Header::parse(wire)?;
            wire = wire[start..].get(header.size as usize..)?;
            room += padded(header.size as usize);
            if !header.more {
                return Self::class_for(room);
            }
        }
        None
    }

    /// Becomes that message. Returns its length on the wire.
    #[inline(always)]
    pub fn fill(&mut self, wire: &[u8]) -> usize {
        // Kept in registers, since reading back a tally that was just stored stalls the CPU.
        let (mut end, mut frames, mut payload, mut used) = (0, 0, 0, 0);
        while let Some((header, start)) = Header::parse(&wire[end..]) {
            let body = &wire[end + start..][..header.size as usize];
            self.spans[frames] = Span { start: used as u16, len: body.len() as u16 };
            if !body.is_empty() {
                self.buffer[used..][..body.len()].copy_from_slice(body);
            }
            (frames, payload, used) = (frames + 1, payload + body.len(), used + padded(body.len()));
            end += start + body.len();
            if !header.more {
                break;
            }
        }
        self.tally = Tally { frames: frames as u16, payload: payload as u16, used: used as u16 };
        end
    }

    /// It must have room for the frame, here and below.
    #[inline(always)]
    pub fn push(&mut self, frame: &[u8]) {
        let index = self.len();
        self.spans[index] = self.copy(frame);
    }

    #[inline(always)]
    pub fn push_front(&mut self, frame: &[u8]) {
        self.spans.copy_within(..MOST_FRAMES - 1, 1);
        self.spans[0] = self.copy(frame);
    }

    #[inline(always)]
    fn copy(&mut self, frame: &[u8]) -> Span {
        let (Tally { frames, payload, used }, len) = (self.tally, frame.len() as u16);
        self.tally = Tally {
            frames: frames + 1,
            payload: payload + len,
            used: used + padded(frame.len()) as u16,
        };
        self.buffer[used.into()..][..frame.len()].copy_from_slice(frame);
        Span { start: used, len }
    }

    /// Removes the first `count` frames, which must exist.
    #[inline]
    pub fn remove_front(&mut self, count: usize) {
        let (removed, kept) = (self.spans[..count].iter().map(|span| span.len), self.len() - count);
        self.tally.payload -= removed.sum::<u16>();
        self.tally.frames = kept as u16;
        (0..kept).for_each(|index| self.spans[index] = self.spans[index + count]);
    }

    /// Becomes a copy of one whose class is no larger.
    #[inline]
    pub fn copy_from(&mut self, other: &Self) {
        let used = ..usize::from(other.tally.used);
        self.buffer[used].copy_from_slice(&other.buffer[used]);
        (self.spans, self.tally) = (other.spans, other.tally);
    }
}
