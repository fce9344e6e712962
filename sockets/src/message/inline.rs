//! Small messages, held in one piece and already in wire format.

use crate::load::Load;

/// Room for a routing id, a delimiter and 64 bytes of body, or for a short topic and the same.
pub(crate) const CAPACITY: usize = 96;
const HEADER: usize = 2;
const MORE: u8 = 1;

// Aligned, because a vector store that straddles two pages doubles the cost of a receive.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(crate) struct Inline {
    wire: [u8; CAPACITY],
    len: u16,
    frames: u16,
}

impl Inline {
    pub const EMPTY: Self = Self { wire: [0; CAPACITY], len: 0, frames: 0 };

    #[inline(always)]
    pub fn clear(&mut self) {
        (self.len, self.frames) = (0, 0);
    }

    /// Whether a message of this one frame fits.
    #[inline(always)]
    pub fn holds(frame: &[u8]) -> bool {
        frame.len() <= CAPACITY - HEADER
    }

    /// Becomes a message of one frame, which must fit.
    #[inline(always)]
    pub fn set_single(&mut self, frame: &[u8]) {
        (self.len, self.frames) = ((HEADER + frame.len()) as u16, 1);
        (self.wire[0], self.wire[1]) = (0, frame.len() as u8);
        self.wire[HEADER..][..frame.len()].copy_from_slice(frame);
    }

    /// The message at the front of `wire`, if it is one small frame and padding follows it.
    #[inline(always)]
    pub fn find_padded(wire: &[u8]) -> Option<(&[u8; CAPACITY], Load)> {
        let padded @ &[0, size, ..] = wire.first_chunk::<CAPACITY>()? else { return None };
        let load = Load { messages: 1, payload: size.into(), wire: HEADER + usize::from(size) };
        (load.wire <= CAPACITY && wire.len() > CAPACITY).then_some((padded, load))
    }

    /// Becomes what [`find_padded`](Self::find_padded) found. A copy of constant length is a few
    /// moves rather than a call.
    #[inline(always)]
    pub fn set_padded(&mut self, padded: &[u8; CAPACITY], load: Load) {
        *self = Self { len: load.wire as u16, frames: 1, wire: *padded };
    }

    /// Becomes the message at the front of `wire`, if that is whole, small and plainly framed.
    #[inline(always)]
    pub fn fill(&mut self, wire: &[u8]) -> Option<Load> {
        let (mut len, mut frames) = (0, 0);
        loop {
            let &[flags, size] = wire.get(len..)?.first_chunk()?;
            len += HEADER + usize::from(size);
            frames += 1;
            if flags > MORE || len > CAPACITY {
                return None;
            }
            if flags != MORE {
                break;
            }
        }
        match wire.first_chunk() {
            Some(padded) => self.wire = *padded,
            None => self.wire[..len].copy_from_slice(wire.get(..len)?),
        }
        (self.len, self.frames) = (len as u16, frames as u16);
        Some(Load { messages: 1, payload: len - HEADER * frames, wire: len })
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let start = (index < self.frames()).then(|| self.offset_of(index))?;
        Some(Self::split_first(&self.wire[start..])?.0)
    }

    /// Appends a frame, or returns false if it does not fit.
    #[inline(always)]
    pub fn push(&mut self, frame: &[u8]) -> bool {
        let start = usize::from(self.len);
        let end = start + HEADER + frame.len();
        if end > CAPACITY {
            return false;
        }
        if self.frames > 0 {
            self.wire[self.offset_of(self.frames() - 1)] = MORE;
        }
        self.wire[start] = 0;
        self.wire[start + 1] = frame.len() as u8;
        self.wire[start + HEADER..end].copy_from_slice(frame);
        self.len = end as u16;
        self.frames += 1;
        true
    }

    /// Prepends a frame, or returns false if it does not fit.
    pub fn push_front(&mut self, frame: &[u8]) -> bool {
        let (len, shift) = (usize::from(self.len), HEADER + frame.len());
        if len + shift > CAPACITY {
            return false;
        }
        self.wire.copy_within(..len, shift);
        self.wire[0] = u8::from(self.frames > 0);
        self.wire[1] = frame.len() as u8;
        self.wire[HEADER..shift].copy_from_slice(frame);
        self.len += shift as u16;
        self.frames += 1;
        true
    }

    /// Removes the first `count` frames, which must exist.
    pub fn remove_front(&mut self, count: usize) {
        let start = self.offset_of(count);
        self.wire.copy_within(start..usize::from(self.len), 0);
        self.len -= start as u16;
        self.frames -= count as u16;
    }

    #[inline]
    fn offset_of(&self, frame: usize) -> usize {
        (0..frame).fold(0, |at, _| at + HEADER + usize::from(self.wire[at + 1]))
    }

    #[inline]
    pub fn frames(&self) -> usize {
        self.frames.into()
    }

    #[inline]
    pub fn load(&self) -> Load {
        let wire = usize::from(self.len);
        Load { messages: 1, payload: wire - HEADER * self.frames(), wire }
    }

    #[inline]
    pub fn wire(&self) -> &[u8] {
        &self.wire[..self.len.into()]
    }

    /// The message that the frames after the first `count` make.
    #[inline]
    pub fn without_first(&self, count: usize) -> (&[u8], Load) {
        let wire = &self.wire()[self.offset_of(count)..];
        let payload = wire.len() - HEADER * (self.frames() - count);
        (wire, Load { messages: 1, payload, wire: wire.len() })
    }

    /// The wire bytes followed by padding, for copies of constant length.
    #[inline]
    pub fn padded(&self) -> &[u8; CAPACITY] {
        &self.wire
    }

    /// Splits inline wire bytes into the first frame's body and the remaining frames.
    #[inline]
    pub fn split_first(wire: &[u8]) -> Option<(&[u8], &[u8])> {
        let (&[_, size], rest) = wire.split_first_chunk()?;
        rest.split_at_checked(size.into())
    }
}
