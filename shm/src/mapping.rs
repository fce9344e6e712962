//! A file in memory.

use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::{io, ptr, slice};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::param::page_size;

#[derive(Debug)]
pub(crate) struct Mapping(*mut [u8]);

// SAFETY: the memory belongs to no thread, and those who reach it say why that cannot race.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The file must be sealed against shrinking below `len`, or touching it could raise SIGBUS.
    pub fn new(file: &OwnedFd, len: usize, access: ProtFlags, flags: MapFlags) -> io::Result<Self> {
        // SAFETY: the system chooses the address, so nothing is replaced.
        let start = unsafe { mmap(ptr::null_mut(), len, access, flags, file, 0) }?;
        Ok(Self(ptr::slice_from_raw_parts_mut(start.cast(), len)))
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.addr()..self.0.addr() + self.0.len()
    }

    /// Whether each of `pages` is still the file's, rather than a private copy of it.
    pub fn is_unwritten(&self, pages: &Range<usize>) -> io::Result<bool> {
        const IS_PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
        const IS_THE_FILES: u64 = 1 << 61;
        let (start, page) = (self.start_of(pages).addr(), page_size());
        let mut entries = vec![[0; 8]; pages.len().div_ceil(page)];
        File::open("/proc/self/pagemap")?
            .read_exact_at(entries.as_flattened_mut(), (start / page * 8) as u64)?;
        let mut entries = entries.into_iter().map(u64::from_ne_bytes);
        Ok(entries.all(|entry| entry & IS_PRESENT_OR_SWAPPED == 0 || entry & IS_THE_FILES != 0))
    }

    /// Has `pages` of a private mapping show the file again. It fails if they are locked in memory.
    ///
    /// # Safety
    ///
    /// Nothing refers to those pages.
    pub unsafe fn undo_writes(&self, pages: &Range<usize>) -> io::Result<()> {
        // SAFETY: the pages are within the mapping, and nobody sees them change.
        Ok(unsafe { madvise(self.start_of(pages).cast(), pages.len(), Advice::LinuxDontNeed) }?)
    }

    /// Gives `pages` their memory. A want of that is an error here, where at a write it would be a signal.
    pub fn populate(&self, pages: &Range<usize>) -> io::Result<()> {
        // SAFETY: the pages are within the mapping, and keep their contents.
        Ok(unsafe {
            madvise(self.start_of(pages).cast(), pages.len(), Advice::LinuxPopulateWrite)
        }?)
    }

    /// Frees `pages` of the file, which then read as zeros in every process.
    ///
    /// # Safety
    ///
    /// Nothing refers to those pages.
    pub unsafe fn remove(&self, pages: &Range<usize>) -> io::Result<()> {
        // SAFETY: the pages are within the mapping, and nobody sees them change.
        Ok(unsafe { madvise(self.start_of(pages).cast(), pages.len(), Advice::LinuxRemove) }?)
    }

    #[inline]
    pub fn start_of(&self, range: &Range<usize>) -> *mut u8 {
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
