//! Writing and reading one direction of a ring.
//!
//! Both tell the other end of their progress at each grain, so that two processes copy a large frame side by side.

use std::io::{self, IoSlice};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::progress::Word;
use super::{RING_CAPACITY, Ring};
use crate::GRAIN;
use crate::memfd::refusal;

const _: () = assert!(RING_CAPACITY / GRAIN <= u32::BITS as usize);

#[inline]
fn left_of_grain(position: u64) -> usize {
    GRAIN - (position % GRAIN as u64) as usize
}

#[cold]
fn impossible() -> io::Error {
    refusal("has an impossible position")
}

/// The end that writes.
#[derive(Debug)]
pub struct Producer {
    ring: Arc<Ring>,
    capacity: usize,
    written: u64,
    /// How far the peer had read when this last looked.
    read: u64,
    /// A bit for each grain that has memory.
    populated: u32,
    written_at_rest: u64,
}

impl Producer {
    /// Begins to write, after `earlier` bytes have gone another way. It holds at most `capacity` unread.
    pub fn begin(ring: Arc<Ring>, earlier: u64, capacity: usize) -> Self {
        ring.outgoing().start.0.set(earlier + 1);
        let capacity = capacity.clamp(2, RING_CAPACITY);
        Self { ring, capacity, written: 0, read: 0, populated: 0, written_at_rest: 0 }
    }

    #[inline]
    fn unread(&self) -> usize {
        (self.written - self.read) as usize
    }

    fn look(&mut self) -> io::Result<()> {
        let read = self.ring.outgoing().read.position();
        self.read =
            (self.read..=self.written).contains(&read).then_some(read).ok_or_else(impossible)?;
        Ok(())
    }

    /// Copies as much as fits, and says how much. It calls `wake` if the peer has asked for that.
    ///
    /// It fails if the system has no memory, or the peer has written an impossible position.
    #[inline]
    pub fn write(&mut self, slices: &[IoSlice<'_>], mut wake: impl FnMut()) -> io::Result<usize> {
        let (start, mut told) = (self.written, self.written);
        let mut tell = |ring: &Ring, written| {
            let from = mem::replace(&mut told, written);
            if from < written && ring.outgoing().written.advance(from, written) {
                wake();
            }
        };
        'all: for mut bytes in slices.iter().map(|slice| &**slice) {
            while !bytes.is_empty() {
                let wanted = bytes.len().min(left_of_grain(self.written));
                if self.unread() + wanted > self.capacity {
                    self.look()?;
                }
                let piece;
                (piece, bytes) = bytes.split_at(wanted.min(self.capacity - self.unread()));
                if piece.is_empty() {
                    break 'all;
                }
                self.populate()?;
                self.ring.copy_in(self.written, piece);
                self.written += piece.len() as u64;
                if left_of_grain(self.written) == GRAIN {
                    tell(&self.ring, self.written);
                }
            }
        }
        tell(&self.ring, self.written);
        Ok((self.written - start) as usize)
    }

    #[inline]
    fn populate(&mut self) -> io::Result<()> {
        let grain = self.written / GRAIN as u64;
        let bit = 1 << (grain % (RING_CAPACITY / GRAIN) as u64);
        if self.populated & bit == 0 {
            let start = Ring::offset(self.ring.side, grain * GRAIN as u64);
            self.ring.mapping.populate(&(start..start + GRAIN))?;
            self.populated |= bit;
        }
        Ok(())
    }

    /// Whether a write would take something, or fail.
    pub fn can_write(&mut self) -> bool {
        self.unread() < self.capacity || self.look().is_err() || self.unread() < self.capacity
    }

    /// Asks to be woken once half of the capacity is free. Returns true if it is already.
    pub fn watch(&self) -> bool {
        self.ring.outgoing().read.watch(self.written.saturating_sub(self.capacity as u64 / 2))
    }

    /// Whether it has any memory that [`rest`](Self::rest) could give back.
    #[inline]
    pub fn holds_memory(&self) -> bool {
        self.populated != 0
    }

    /// Gives its memory back to the system, if all is read and little was written since the last call.
    pub fn rest(&mut self) {
        let is_quiet =
            self.written - mem::replace(&mut self.written_at_rest, self.written) < GRAIN as u64;
        if is_quiet && self.look().is_ok() && self.unread() == 0 {
            let start = Ring::offset(self.ring.side, 0);
            // SAFETY: no reference is ever made to a ring's bytes. If this fails, they only stay.
            let _ = unsafe { self.ring.mapping.remove(&(start..start + RING_CAPACITY)) };
            self.populated = 0;
        }
    }
}

/// The end that reads.
#[derive(Debug)]
pub struct Consumer {
    ring: Arc<Ring>,
}

impl Consumer {
    /// It starts at the first byte that the peer writes to the ring.
    pub fn new(ring: Arc<Ring>) -> Self {
        Self { ring }
    }

    /// Appends at most `limit` bytes, within the buffer's spare capacity, and says how many. It calls `wake` if the
    /// peer has asked for that.
    ///
    /// It fails if the peer has written an impossible position.
    #[inline]
    pub fn read(
        &mut self,
        buffer: &mut Vec<u8>,
        limit: usize,
        mut wake: impl FnMut(),
    ) -> io::Result<usize> {
        let (control, mut read) = (self.ring.incoming(), self.ring.read.load(Relaxed));
        let unread = control.written.position().wrapping_sub(read);
        if unread > RING_CAPACITY as u64 {
            return Err(impossible());
        }
        let length = (unread as usize).min(limit).min(buffer.capacity() - buffer.len());
        let end = read + length as u64;
        while read < end {
            let from = read;
            let piece = left_of_grain(from).min((end - from) as usize);
            self.ring.copy_out(from, piece, buffer);
            read += piece as u64;
            self.ring.read.store(read, Relaxed);
            if control.read.advance(from, read) {
                wake();
            }
        }
        Ok(length)
    }

    /// Asks to be woken by the next write. Returns true if there is something to read already.
    pub fn watch(&self) -> bool {
        self.ring.incoming().written.watch(self.ring.read.load(Relaxed))
    }
}
