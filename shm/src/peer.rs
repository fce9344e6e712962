//! The receiver's side: checking a segment, and reading in place.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::mm::{MapFlags, ProtFlags};

use crate::LARGEST_SEGMENT;
use crate::copy_on_write::{Claim, CopyOnWrite};
use crate::mapping::Mapping;
use crate::memfd::{self, refusal};

/// A segment that another process made. It keeps no descriptor.
#[derive(Debug)]
pub struct PeerSegment {
    read_only: Arc<Mapping>,
    writable: Option<CopyOnWrite>,
}

/// One frame of a [`PeerSegment`]. It stays readable after that is dropped, and after its sender ends.
#[derive(Debug)]
pub struct View(Place);

#[derive(Debug)]
enum Place {
    Mapped { mapping: Arc<Mapping>, range: Range<usize>, _claim: Option<Claim> },
    Copied(Vec<u8>),
}

impl PeerSegment {
    /// Maps a segment. If `is_writable`, C code may write to a view, and changes only its own copy.
    ///
    /// Fails with [`io::ErrorKind::InvalidData`] for any descriptor but a memfd that is sealed against
    /// shrinking and new writers. Any other error is a shortage in this process.
    ///
    /// # Safety
    ///
    /// The segment's maker can still write through its own mapping, which no check can rule out. It
    /// must leave the range of each [`View`] alone for as long as that lives.
    pub unsafe fn open(file: OwnedFd, is_writable: bool) -> io::Result<Self> {
        if !memfd::seals(&file).intersects(memfd::WRITE_SEALS) {
            return Err(refusal("is not a sealed memfd"));
        }
        let len = usize::try_from(memfd::fixed_length(&file)?)
            .ok()
            .filter(|len| (1..=LARGEST_SEGMENT).contains(len));
        let len = len.ok_or_else(|| refusal("is empty, or larger than 1 GiB"))?;
        Ok(Self {
            read_only: Mapping::new(&file, len, ProtFlags::READ, MapFlags::SHARED)?.into(),
            writable: is_writable.then(|| CopyOnWrite::new(&file, len)).transpose()?,
        })
    }

    /// Where its views are. Any one of them keeps the whole segment alive.
    pub fn addresses(&self) -> Range<usize> {
        self.writable.as_ref().map_or(&self.read_only, |it| &it.mapping).addresses()
    }

    /// Refuses a range that is not all within the segment. A writable view is a copy if another has
    /// the same pages.
    pub fn view(&mut self, offset: u64, len: u64) -> io::Result<View> {
        let end = offset.checked_add(len).filter(|&end| end <= self.addresses().len() as u64);
        let end = end.ok_or_else(|| refusal("ends before a frame in it does"))?;
        let range = offset as usize..end as usize;
        let mapped = |mapping: &Arc<Mapping>, _claim| {
            View(Place::Mapped { mapping: Arc::clone(mapping), range: range.clone(), _claim })
        };
        let original = mapped(&self.read_only, None);
        let Some(writable) = &mut self.writable else { return Ok(original) };
        if let Some(claim) = writable.claim(&range) {
            return Ok(mapped(&writable.mapping, Some(claim)));
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(range.len())?;
        copy.extend_from_slice(original.as_ref());
        Ok(View(Place::Copied(copy)))
    }
}

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            // SAFETY: only the maker can write there, and the caller of `open` vouched that it does not.
            Place::Mapped { mapping, range, .. } => unsafe { mapping.bytes(range.clone()) },
            Place::Copied(bytes) => bytes,
        }
    }
}
