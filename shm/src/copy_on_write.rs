//! A mapping of a peer's segment in which each holder of a frame may write to its own copy.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::mm::{MapFlags, ProtFlags};

use crate::GRAIN;
use crate::mapping::Mapping;

/// The whole segment is mapped once. So no descriptor is kept, and no later frame can fail for want
/// of a mapping.
#[derive(Debug)]
pub(crate) struct CopyOnWrite {
    pub mapping: Arc<Mapping>,
    /// The pages that have been given out, each with a count of who still has them.
    claims: Vec<(Range<usize>, Claim)>,
}

/// The sole use of some pages, which ends when this is dropped.
pub(crate) type Claim = Arc<()>;

impl CopyOnWrite {
    pub fn new(file: &OwnedFd, len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let mapping = Mapping::new(file, len, access, MapFlags::PRIVATE)?.into();
        Ok(Self { mapping, claims: Vec::new() })
    }

    /// Has `range` show what is now in the file. Returns `None` if another frame has any of its
    /// pages, or if they were written to and cannot be restored.
    pub fn claim(&mut self, range: &Range<usize>) -> Option<Claim> {
        let end = range.end.next_multiple_of(GRAIN).min(self.mapping.addresses().len());
        let pages = range.start - range.start % GRAIN..end;
        self.claims.retain_mut(|(_, claim)| Arc::get_mut(claim).is_none());
        if self.claims.iter().any(|(held, _)| held.start < pages.end && pages.start < held.end) {
            return None;
        }
        // Faulting a frame in again takes longer than reading it, and few programs write to one.
        if !self.mapping.is_unwritten(&pages).unwrap_or(false) {
            // SAFETY: no claim covers these pages, so nothing refers to them.
            unsafe { self.mapping.undo_writes(&pages) }.ok()?;
        }
        let claim = Claim::default();
        self.claims.push((pages, Arc::clone(&claim)));
        Some(claim)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;

    #[test]
    fn pages_have_one_holder_and_lose_what_the_last_one_wrote() {
        let file = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
        let fill = |byte| file.write_all_at(&vec![byte; 2 * GRAIN], 0).unwrap();
        fill(1);
        let mut segment = CopyOnWrite::new(&file.try_clone().unwrap().into(), 2 * GRAIN).unwrap();
        let (mapping, first, second) = (segment.mapping.clone(), 0..GRAIN, GRAIN..2 * GRAIN);
        // SAFETY: nothing writes during the comparison.
        let bytes = |range: &Range<usize>| unsafe { mapping.bytes(range.clone()) }.to_vec();

        let (held, _neighbour) = (segment.claim(&first).unwrap(), segment.claim(&second).unwrap());
        assert!(segment.claim(&(5..9)).is_none());
        // SAFETY: this is the mapping's only user.
        unsafe { mapping.bytes_mut(GRAIN - 1..GRAIN + 1) }.fill(9);
        drop(held);
        fill(2);
        assert!(segment.claim(&first).is_some() && bytes(&first) == [2; GRAIN]);
        assert_eq!(bytes(&second)[0], 9);
        fill(3);
        assert!(segment.claim(&first).is_some() && bytes(&first) == [3; GRAIN]);
    }
}
