//! Mappings of a peer's segment that their holder may write to.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::mm::{MapFlags, ProtFlags};

use crate::mapping::Mapping;

/// A process may have only some 65,000 mappings.
const MOST_KEPT: usize = 16;

/// Mapping a frame and faulting it in takes longer than reading it. Senders reuse their buffers and
/// few programs write to a frame, so the last mappings are kept, and used again if they are unwritten.
#[derive(Debug)]
pub(crate) struct CopyOnWrite {
    file: OwnedFd,
    len: usize,
    /// Oldest first, and together no longer than the file.
    kept: VecDeque<(Range<usize>, Arc<Mapping>)>,
}

impl CopyOnWrite {
    pub fn new(file: OwnedFd, len: usize) -> Self {
        Self { file, len, kept: VecDeque::new() }
    }

    /// A mapping that nobody else holds, and that shows what is now in `range`.
    pub fn map(&mut self, range: Range<usize>) -> io::Result<Arc<Mapping>> {
        let last = self.kept.iter().position(|(kept, _)| *kept == range);
        let unheld = last.and_then(|last| Arc::into_inner(self.kept.remove(last)?.1));
        let mapping = Arc::new(match unheld.filter(|it| it.is_unwritten().unwrap_or(false)) {
            Some(mapping) => mapping,
            None => {
                let access = ProtFlags::READ | ProtFlags::WRITE;
                Mapping::new(&self.file, range.clone(), access, MapFlags::PRIVATE)?
            }
        });
        self.kept.push_back((range, Arc::clone(&mapping)));
        while self.kept.len() > MOST_KEPT
            || self.kept.iter().map(|(range, _)| range.len()).sum::<usize>() > self.len
        {
            self.kept.pop_front();
        }
        Ok(mapping)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;
    use crate::GRAIN;

    #[test]
    fn a_mapping_is_reused_only_if_it_is_free_and_unwritten() {
        let file = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
        let fill = |byte| file.write_all_at(&[byte; GRAIN], 0).unwrap();
        fill(1);
        let mut segment = CopyOnWrite::new(file.try_clone().unwrap().into(), GRAIN);
        // SAFETY: nothing writes during the comparison.
        let shows = |mapping: &Mapping, byte| unsafe { mapping.bytes(0..GRAIN) } == [byte; GRAIN];

        let (held, second) = (segment.map(0..GRAIN).unwrap(), segment.map(0..GRAIN).unwrap());
        assert!(shows(&second, 1) && held.addresses() != second.addresses());
        let addresses = second.addresses();
        // That leaves a higher gap, which a new mapping would take.
        drop((held, second));
        fill(2);
        let reused = segment.map(0..GRAIN).unwrap();
        assert!(shows(&reused, 2) && reused.addresses() == addresses);

        // SAFETY: this is the mapping's only user.
        unsafe { reused.bytes_mut(GRAIN - 1..GRAIN)[0] = 9 };
        drop(reused);
        fill(3);
        assert!(shows(&segment.map(0..GRAIN).unwrap(), 3));
    }
}
