//! The sender's side: segments, divided into slots of one size.
//!
//! A slot is free when only the pool refers to it, so giving one back takes no lock.

use std::ops::{Deref, DerefMut, Range};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::{io, mem};

use rustix::fs::{FallocateFlags, SealFlags, fallocate, fcntl_add_seals};
use rustix::mm::{MapFlags, ProtFlags};

use crate::mapping::Mapping;
use crate::{GRAIN, LARGEST_SEGMENT, MOST_SEGMENTS, memfd};

/// The least and the most that small slots are made at a time.
const SEGMENT_SIZES: (usize, usize) = (4 << 20, 64 << 20);

/// One memfd, and its maker's mapping.
#[derive(Debug)]
pub struct Segment {
    /// The pool's, so that a frame which outlives that keeps no descriptor open.
    file: Weak<OwnedFd>,
    mapping: Mapping,
    is_evicted: AtomicBool,
}

impl Segment {
    fn new(len: usize) -> io::Result<(Self, Arc<OwnedFd>)> {
        let file = memfd::create("zestmq", len)?;
        // A want of memory is an error now, where later it would be a signal.
        fallocate(&file, FallocateFlags::empty(), 0, len as u64)?;
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::POPULATE);
        let mapping = Mapping::new(&file, len, access, flags)?;
        let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::FUTURE_WRITE | SealFlags::SEAL;
        fcntl_add_seals(&file, seals)?;
        let file = Arc::new(file);
        Ok((Self { file: Arc::downgrade(&file), mapping, is_evicted: false.into() }, file))
    }

    /// What a receiver opens. Nobody can write through it. `None` once its pool has let go of it.
    pub fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        self.file.upgrade()
    }

    /// Whether its pool will not use it again, and waits for every holder to drop it.
    pub fn is_evicted(&self) -> bool {
        self.is_evicted.load(Ordering::Acquire)
    }
}

#[derive(Debug)]
struct Slot {
    segment: Arc<Segment>,
    start: usize,
    /// Its buffer has become a frame, so it may have many readers and has no writer.
    is_frozen: AtomicBool,
    is_retired: AtomicBool,
}

/// The slots of one segment.
#[derive(Debug)]
struct Slots {
    size: usize,
    slots: Vec<Arc<Slot>>,
    _file: Arc<OwnedFd>,
}

impl Slots {
    fn addresses(&self) -> Range<usize> {
        self.slots[0].segment.mapping.addresses()
    }

    fn is_idle(&self) -> bool {
        self.slots.iter().all(|slot| Arc::strong_count(slot) == 1)
    }

    fn has_retired(&self) -> bool {
        self.slots.iter().any(|slot| slot.is_retired.load(Ordering::Relaxed))
    }

    /// The first that is free, which is the likeliest to be in cache.
    fn take(&mut self, len: usize) -> Option<Buffer> {
        self.slots.iter_mut().find_map(|slot| {
            let free = Arc::get_mut(slot).filter(|it| !it.is_retired.load(Ordering::Relaxed))?;
            *free.is_frozen.get_mut() = false;
            Some(Buffer { range: slot.start..slot.start + len, slot: Arc::clone(slot) })
        })
    }
}

/// Shared memory that is made as it is needed, and reused.
///
/// A receiver's mapping keeps a segment's memory alive. So hold the [`Segment`] for as long as a receiver
/// has it, and it counts against the limit even after it is evicted.
#[derive(Debug, Default)]
pub struct Pool {
    in_use: Vec<Slots>,
    /// The evicted segments, each with its length.
    evicted: Vec<(Weak<Segment>, usize)>,
    has_new_evictions: bool,
}

impl Pool {
    /// A buffer, unless that would take the pool past `limit` bytes. It evicts idle segments to make
    /// room, which there is only once their holders have dropped them.
    pub fn allocate(&mut self, len: usize, limit: usize) -> io::Result<Option<Buffer>> {
        if !(1..=LARGEST_SEGMENT.min(limit)).contains(&len) || !self.shrink_to(limit) {
            return Ok(None);
        }
        // Four sizes to each doubling, so that frames of varying size share slots and waste little.
        let size = len.next_multiple_of(GRAIN.max((1 << len.ilog2()) / 4));
        let mut of_its_size = self.in_use.iter_mut().filter(|slots| slots.size == size);
        if let Some(buffer) = of_its_size.find_map(|slots| slots.take(len)) {
            return Ok(Some(buffer));
        } else if size > limit {
            return Ok(None);
        }
        while self.evict(Slots::has_retired).is_some() {}
        let mut lacking = size.saturating_sub(self.room(limit));
        while lacking > 0
            && let Some(freed) = self.evict(|slots| slots.size != size)
        {
            lacking = lacking.saturating_sub(freed);
            if self.room(limit) >= size {
                break;
            }
        }
        let room = self.room(limit);
        if room < size {
            return Ok(None);
        }
        let usual = (limit / (MOST_SEGMENTS / 2)).clamp(SEGMENT_SIZES.0, SEGMENT_SIZES.1);
        let count = (usual.min(room) / size).max(1);
        let (segment, _file) = Segment::new(count * size)?;
        let segment = Arc::new(segment);
        let slot = |index| {
            let (is_frozen, is_retired) = Default::default();
            Arc::new(Slot {
                segment: Arc::clone(&segment),
                start: index * size,
                is_frozen,
                is_retired,
            })
        };
        self.in_use.push(Slots { size, slots: (0..count).map(slot).collect(), _file });
        Ok(self.in_use.last_mut().and_then(|slots| slots.take(len)))
    }

    /// Whether it has evicted a segment that somebody holds, since this was last called.
    pub fn take_evictions(&mut self) -> bool {
        mem::take(&mut self.has_new_evictions)
    }

    fn bytes_in_use(&self) -> usize {
        self.in_use.iter().map(|slots| slots.addresses().len()).sum()
    }

    /// How large a new segment may be.
    fn room(&mut self, limit: usize) -> usize {
        self.evicted.retain(|(segment, _)| segment.strong_count() > 0);
        if self.in_use.len() + self.evicted.len() >= MOST_SEGMENTS {
            return 0;
        }
        let evicted: usize = self.evicted.iter().map(|(_, len)| len).sum();
        limit.saturating_sub(self.bytes_in_use() + evicted)
    }

    /// Evicts the oldest idle segment that `is_chosen`, and returns its length.
    fn evict(&mut self, is_chosen: impl Fn(&Slots) -> bool) -> Option<usize> {
        let index = self.in_use.iter().position(|slots| slots.is_idle() && is_chosen(slots))?;
        let segment = Arc::clone(&self.in_use.remove(index).slots[0].segment);
        let len = segment.mapping.addresses().len();
        segment.is_evicted.store(true, Ordering::Release);
        self.has_new_evictions |= Arc::strong_count(&segment) > 1;
        self.evicted.push((Arc::downgrade(&segment), len));
        Some(len)
    }

    /// Evicts idle segments until it uses no more than `bytes`. Returns false if it cannot.
    fn shrink_to(&mut self, bytes: usize) -> bool {
        while self.bytes_in_use() > bytes {
            if self.evict(|_| true).is_none() {
                return false;
            }
        }
        true
    }

    fn slots_of(&self, bytes: &[u8]) -> Option<&Slots> {
        self.in_use.iter().find(|slots| slots.addresses().contains(&bytes.as_ptr().addr()))
    }

    /// Whether `bytes` are in one of its buffers or frames.
    pub fn contains(&self, bytes: &[u8]) -> bool {
        self.slots_of(bytes).is_some()
    }

    /// `bytes` as a frame, if they are part of one of its frames.
    pub fn find(&self, bytes: &[u8]) -> Option<Frame> {
        let slots = self.slots_of(bytes)?;
        let start = bytes.as_ptr().addr() - slots.addresses().start;
        let (slot, range) = (&slots.slots[start / slots.size], start..start + bytes.len());
        let is_frame =
            slot.is_frozen.load(Ordering::Acquire) && range.end <= slot.start + slots.size;
        is_frame.then(|| Frame { slot: Arc::clone(slot), range })
    }
}

/// Shared memory that is being filled. It starts with whatever its slot last held.
#[derive(Debug)]
pub struct Buffer {
    slot: Arc<Slot>,
    range: Range<usize>,
}

impl Buffer {
    /// Ends the writing.
    pub fn freeze(self) -> Frame {
        self.slot.is_frozen.store(true, Ordering::Release);
        Frame { slot: self.slot, range: self.range }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: only this buffer writes to its slot.
        unsafe { self.slot.segment.mapping.bytes(self.range.clone()) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the slot was free when it was taken, and no frame refers to it until it is frozen.
        unsafe { self.slot.segment.mapping.bytes_mut(self.range.clone()) }
    }
}

/// Shared memory that does not change while this lives.
#[derive(Debug)]
pub struct Frame {
    slot: Arc<Slot>,
    range: Range<usize>,
}

impl Frame {
    /// The segment that it is in.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.slot.segment
    }

    /// Where it starts in that.
    pub fn offset(&self) -> usize {
        self.range.start
    }

    /// Has its slot never be written again, since a receiver may have it and can no longer say.
    pub fn retire(self) {
        self.slot.is_retired.store(true, Ordering::Relaxed);
    }
}

impl AsRef<[u8]> for Frame {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the slot is frozen, and is not free while this refers to it.
        unsafe { self.slot.segment.mapping.bytes(self.range.clone()) }
    }
}
