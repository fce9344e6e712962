//! A range of a file in memory.

use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::{io, ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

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

    /// Whether every page is still the file's, rather than a private copy of it.
    pub fn is_unwritten(&self) -> io::Result<bool> {
        const IS_PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
        const IS_THE_FILES: u64 = 1 << 61;
        let (addresses, page) = (self.addresses(), page_size());
        let mut entries = vec![[0; 8]; addresses.len().div_ceil(page)];
        File::open("/proc/self/pagemap")?
            .read_exact_at(entries.as_flattened_mut(), (addresses.start / page * 8) as u64)?;
        let mut entries = entries.into_iter().map(u64::from_ne_bytes);
        Ok(entries.all(|entry| entry & IS_PRESENT_OR_SWAPPED == 0 || entry & IS_THE_FILES != 0))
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
