//! Making a file in memory, and checking a peer's.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_get_seals, fstat, fstatfs, memfd_create};
use rustix::process::{Resource, getrlimit};

/// What `statfs` calls the file system of memfds. One of huge pages could raise SIGBUS.
const TMPFS: u32 = 0x0102_1994;

/// Either keeps anyone from writing through the descriptor.
pub const WRITE_SEALS: SealFlags = SealFlags::WRITE.union(SealFlags::FUTURE_WRITE);

pub fn refusal(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the peer's shared memory {why}"))
}

/// An empty one, which may grow to `len`.
pub fn create(name: &str, len: usize) -> io::Result<OwnedFd> {
    // Going past that limit would raise SIGXFSZ.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| len as u64 > most) {
        return Err(ErrorKind::FileTooLarge.into());
    }
    Ok(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?)
}

pub fn seals(file: &OwnedFd) -> SealFlags {
    fcntl_get_seals(file).unwrap_or(SealFlags::empty())
}

/// The length of a memfd that cannot shrink, and so is safe to map.
pub fn fixed_length(file: &OwnedFd) -> io::Result<u64> {
    if !seals(file).contains(SealFlags::SHRINK) || fstatfs(file)?.f_type as u32 != TMPFS {
        return Err(refusal("is not a sealed memfd"));
    }
    Ok(fstat(file)?.st_size as u64)
}
