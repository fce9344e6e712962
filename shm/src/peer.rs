//! The receiver's side: checking a segment, and reading in place.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::{SealFlags, fcntl_get_seals, fstat, fstatfs};
use rustix::mm::{MapFlags, ProtFlags};

use crate::copy_on_write::CopyOnWrite;
use crate::mapping::Mapping;
use crate::{GRAIN, LARGEST_SEGMENT};

/// What `statfs` calls the file system of memfds. One of huge pages could raise SIGBUS.
const TMPFS: u32 = 0x0102_1994;

/// A segment that another process made.
#[derive(Debug)]
pub struct PeerSegment {
    len: usize,
    access: Access,
}

#[derive(Debug)]
enum Access {
    ReadOnly(Arc<Mapping>),
    CopyOnWrite(CopyOnWrite),
}

/// One frame in a [`PeerSegment`]. It stays readable after that is dropped, and after its sender ends.
#[derive(Debug)]
pub struct View(Arc<Mapping>, Range<usize>);

fn refusal(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the peer's shared memory {why}"))
}

impl PeerSegment {
    /// Refuses any descriptor but a memfd that cannot shrink. If `is_writable`, each view is mapped
    /// for itself, so that C code may write to it and change only its own copy.
    pub fn open(file: OwnedFd, is_writable: bool) -> io::Result<Self> {
        let is_sealed = fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
        if !is_sealed || fstatfs(&file)?.f_type as u32 != TMPFS {
            return Err(refusal("is not a sealed memfd"));
        }
        let len = usize::try_from(fstat(&file)?.st_size)
            .ok()
            .filter(|len| (1..=LARGEST_SEGMENT).contains(len));
        let len = len.ok_or_else(|| refusal("is empty, or larger than 1 GiB"))?;
        let access = match is_writable {
            true => Access::CopyOnWrite(CopyOnWrite::new(file, len)),
            false => Access::ReadOnly(
                Mapping::new(&file, 0..len, ProtFlags::READ, MapFlags::SHARED)?.into(),
            ),
        };
        Ok(Self { len, access })
    }

    /// Refuses a range that is not all within the segment.
    pub fn view(&mut self, offset: u64, len: u64) -> io::Result<View> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len as u64);
        let end = end.ok_or_else(|| refusal("ends before a frame in it does"))? as usize;
        let start = offset as usize;
        Ok(match &mut self.access {
            Access::ReadOnly(whole) => View(Arc::clone(whole), start..end),
            Access::CopyOnWrite(file) => {
                let base = start - start % GRAIN;
                View(
                    file.map(base..end.next_multiple_of(GRAIN).min(self.len))?,
                    start - base..end - base,
                )
            }
        })
    }
}

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: only the sender can write there, and it is trusted not to until the frame is returned.
        unsafe { self.0.bytes(self.1.clone()) }
    }
}
