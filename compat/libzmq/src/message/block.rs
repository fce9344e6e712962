//! The memory of frames that do not fit in a `zmq_msg_t`.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::errno::Result;

/// A shared, writable buffer in one allocation. `Arc<[u8]>` would abort where C expects `ENOMEM`.
pub struct Block {
    header: NonNull<Header>,
    len: usize,
}

/// The bytes follow it, aligned as `malloc` aligns.
#[repr(C, align(16))]
struct Header {
    holders: AtomicUsize,
    capacity: usize,
}

// SAFETY: the count is atomic, and C may write to the bytes only while it does not share them.
unsafe impl Send for Block {}

impl Block {
    /// The bytes are uninitialised.
    #[inline]
    pub fn new(len: usize) -> Result<Self> {
        let size = len.checked_add(size_of::<Header>()).ok_or(libc::ENOMEM)?;
        // SAFETY: the allocation has room and alignment for the header.
        unsafe {
            let header = NonNull::new(libc::malloc(size).cast::<Header>()).ok_or(libc::ENOMEM)?;
            header.write(Header { holders: AtomicUsize::new(1), capacity: len });
            Ok(Self { header, len })
        }
    }

    /// Takes a new length, if nobody else holds the block and it has room.
    #[inline]
    pub fn reuse(&mut self, len: usize) -> bool {
        let header = self.header();
        let fits = len <= header.capacity && header.holders.load(Ordering::Acquire) == 1;
        if fits {
            self.len = len;
        }
        fits
    }

    #[inline]
    pub fn data(&self) -> *mut c_void {
        // SAFETY: this is at most the end of the allocation.
        unsafe { self.header.add(1) }.as_ptr().cast()
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: it lives until its last holder drops.
        unsafe { self.header.as_ref() }
    }
}

impl AsRef<[u8]> for Block {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `len` is within the capacity, and the bytes are only ever copied or compared.
        unsafe { slice::from_raw_parts(self.data().cast(), self.len) }
    }
}

impl Clone for Block {
    #[inline]
    fn clone(&self) -> Self {
        self.header().holders.fetch_add(1, Ordering::Relaxed);
        Self { header: self.header, len: self.len }
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        let holders = &self.header().holders;
        if holders.load(Ordering::Acquire) == 1 || holders.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last holder.
            unsafe { libc::free(self.header.as_ptr().cast()) };
        }
    }
}
