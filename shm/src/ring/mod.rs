//! A byte stream in each direction between two processes, in one memfd.
//!
//! Neither end trusts the memory. Each keeps its own position to itself, checks the other's, and only ever copies
//! bytes in or out. So a peer that scribbles can garble its own stream, and nothing else.

mod ends;
mod progress;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::{io, ptr};

use rustix::fs::{SealFlags, fcntl_add_seals, ftruncate};
use rustix::mm::{MapFlags, ProtFlags};

pub use ends::{Consumer, Producer};
use progress::{Alone, Progress, Word};

use crate::GRAIN;
use crate::mapping::Mapping;
use crate::memfd::{self, refusal};

/// What each direction holds. It fits in L2 cache beside the reader's buffer.
pub const RING_CAPACITY: usize = 8 * GRAIN;
/// The most rings that a process has at a time.
const MOST_RINGS: usize = 256;

const LENGTH: usize = GRAIN + 2 * RING_CAPACITY;
/// A segment has a seal against writing too, which tells the two apart.
const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

static RINGS: AtomicUsize = AtomicUsize::new(0);

/// What the two ends of one direction tell each other.
#[repr(C)]
struct Control {
    written: Progress,
    read: Progress,
    /// Zero until the writer has begun. Then one more than the bytes that it had sent another way.
    start: Alone,
}

/// One process's view of the memory.
#[derive(Debug)]
pub struct Ring {
    mapping: Mapping,
    /// The direction that this process writes: 0 for the maker.
    side: usize,
    /// How far this process has read.
    read: AtomicU64,
    _place: Place,
}

/// One of the process's [`MOST_RINGS`].
#[derive(Debug)]
struct Place;

impl Place {
    fn take() -> io::Result<Self> {
        let taken = RINGS.fetch_update(Relaxed, Relaxed, |it| (it < MOST_RINGS).then_some(it + 1));
        taken.map(|_| Self).map_err(|_| io::ErrorKind::QuotaExceeded.into())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        RINGS.fetch_sub(1, Relaxed);
    }
}

impl Ring {
    /// Makes one, and the descriptor that the peer opens. It takes one page until it is written.
    pub fn new() -> io::Result<(Arc<Self>, OwnedFd)> {
        let (place, file) = (Place::take()?, memfd::create("zestmq-ring", LENGTH)?);
        ftruncate(&file, LENGTH as u64)?;
        fcntl_add_seals(&file, SEALS)?;
        Ok((Self::map(&file, 0, place)?, file))
    }

    /// Whether a descriptor is offered as a ring, rather than as a segment.
    pub fn is_offer(file: &OwnedFd) -> bool {
        memfd::seals(file).intersection(SEALS | memfd::WRITE_SEALS) == SEALS
    }

    /// Maps the peer's. It fails for any descriptor but a sealed memfd of the right size.
    pub fn open(file: &OwnedFd) -> io::Result<Arc<Self>> {
        if memfd::fixed_length(file)? != LENGTH as u64 {
            return Err(refusal("is not the size of a ring"));
        }
        Self::map(file, 1, Place::take()?)
    }

    fn map(file: &OwnedFd, side: usize, _place: Place) -> io::Result<Arc<Self>> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let mapping = Mapping::new(file, LENGTH, access, MapFlags::SHARED)?;
        mapping.populate(&(0..size_of::<[Control; 2]>()))?;
        Ok(Arc::new(Self { mapping, side, read: 0.into(), _place }))
    }

    #[inline]
    fn control(&self, side: usize) -> &Control {
        let controls = self.mapping.start_of(&(0..size_of::<[Control; 2]>()));
        // SAFETY: the mapping is aligned to a page and lives as long as `self`. A `Control` is only atomic words,
        // for which any value is valid.
        unsafe { &(*controls.cast::<[Control; 2]>())[side] }
    }

    #[inline]
    fn outgoing(&self) -> &Control {
        self.control(self.side)
    }

    #[inline]
    fn incoming(&self) -> &Control {
        self.control(1 - self.side)
    }

    /// Where a direction keeps the byte at this position of its stream.
    #[inline]
    fn offset(side: usize, position: u64) -> usize {
        GRAIN + side * RING_CAPACITY + (position % RING_CAPACITY as u64) as usize
    }

    #[inline]
    fn copy_in(&self, position: u64, bytes: &[u8]) {
        let start = Self::offset(self.side, position);
        let to = self.mapping.start_of(&(start..start + bytes.len()));
        // SAFETY: the range is within the mapping, to whose bytes no reference is ever made.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to, bytes.len()) };
    }

    #[inline]
    fn copy_out(&self, position: u64, length: usize, buffer: &mut Vec<u8>) {
        let start = Self::offset(1 - self.side, position);
        let from = self.mapping.start_of(&(start..start + length));
        let to = buffer.spare_capacity_mut()[..length].as_mut_ptr();
        // SAFETY: both ranges were checked, and the copy initialises what the buffer gains. A peer that writes
        // meanwhile changes only which bytes those are, and each is read once.
        unsafe {
            ptr::copy_nonoverlapping(from, to.cast(), length);
            buffer.set_len(buffer.len() + length);
        }
    }

    /// How many bytes the peer had sent another way when it began to write here, if it has.
    #[inline]
    pub fn peers_start(&self) -> Option<u64> {
        self.incoming().start.0.get().checked_sub(1)
    }

    /// Whether a read would bring something, or fail. It makes no system call, and takes no lock.
    #[inline]
    pub fn has_input(&self) -> bool {
        self.incoming().written.position() != self.read.load(Relaxed)
    }
}
