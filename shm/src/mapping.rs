//! A range of a file in memory.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::{io, ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

#[derive(Debug)]
pub(crate) struct Mapping(*mut [u8]);

// SAFETY: the memory belongs to no thread, and those who reach it say why that cannot race.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The file must be sealed against shrinking below `range`, or touching it could raise SIGBUS.
    pub fn new(
        file: &OwnedFd,
        range: Range<usize>,
        access: ProtFlags,
        flags: MapFlags,
    ) -> io::Result<Self> {
        // SAFETY: the system chooses the address, so nothing is replaced.
        let start =
            unsafe { mmap(ptr::null_mut(), range.len(), access, flags, file, range.start as u64) }?;
        Ok(Self(ptr::slice_from_raw_parts_mut(start.cast(), range.len())))
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.addr()..self.0.addr() + self.0.len()
    }

    fn start_of(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.0.len());
        self.0.cast::<u8>().wrapping_add(range.start)
    }

    /// # Safety
    ///
    /// Nobody writes to `range` while the slice lives.
    pub unsafe fn bytes(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: the range is within the mapping, which lives as long as `self`.
        unsafe { slice::from_raw_parts(self.start_of(&range), range.len()) }
    }

    /// # Safety
    ///
    /// The mapping is writable, and nobody else uses `range` while the slice lives.
    #[expect(clippy::mut_from_ref, reason = "the caller owns this range")]
    pub unsafe fn bytes_mut(&self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: as for `bytes`.
        unsafe { slice::from_raw_parts_mut(self.start_of(&range), range.len()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no slice outlives `self`.
        let _cannot_fail = unsafe { munmap(self.0.cast(), self.0.len()) };
    }
}
