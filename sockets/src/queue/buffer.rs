//! Byte buffers that are recycled when large, because fresh ones page-fault.
//!
//! The pool is shared and bounded, so an idle connection holds none of its memory.

use std::collections::{TryReserveError, VecDeque};
use std::mem;
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;

use crate::lock;
use crate::runtime::process::Global;

/// The spare buffers that the process keeps, because fresh ones page-fault.
const POOL_BYTES: usize = 8 << 20;
/// A second pool, for buffers of more than half of [`POOL_BYTES`]. Only frames as large need those.
const LARGE_POOL_BYTES: usize = 32 << 20;

const POOLED: RangeInclusive<usize> = 8 * 1024..=LARGE_POOL_BYTES / 2;

static POOLS: Global<[Mutex<Pool>; 2]> = Global::new();

#[derive(Default)]
struct Pool {
    spare: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Pool {
    /// The pool for buffers of this size, and how much it may hold.
    fn of(capacity: usize) -> (MutexGuard<'static, Self>, usize) {
        let index = usize::from(capacity > POOL_BYTES / 2);
        (lock(&POOLS.get()[index]), [POOL_BYTES, LARGE_POOL_BYTES][index])
    }

    /// The most recently used buffer that fits, which is the likeliest to be in cache.
    fn take(capacity: usize) -> Option<Vec<u8>> {
        if !POOLED.contains(&capacity) {
            return None;
        }
        let (mut pool, _) = Self::of(capacity);
        let fits = |spare: &Vec<u8>| (capacity..=2 * capacity).contains(&spare.capacity());
        let index = pool.spare.iter().rposition(fits)?;
        let buffer = pool.spare.remove(index)?;
        pool.bytes -= buffer.capacity();
        Some(buffer)
    }

    fn give(mut buffer: Vec<u8>) {
        buffer.clear();
        let mut evicted = Vec::new();
        let (mut pool, most) = Self::of(buffer.capacity());
        pool.bytes += buffer.capacity();
        pool.spare.push_back(buffer);
        while pool.bytes > most
            && let Some(oldest) = pool.spare.pop_front()
        {
            pool.bytes -= oldest.capacity();
            evicted.push(oldest);
        }
    }
}

#[derive(Default)]
pub(crate) struct Buffer(Vec<u8>);

impl Buffer {
    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Self::default();
        copy.grow_to(bytes.len());
        copy.extend_from_slice(bytes);
        copy
    }

    /// Makes room for `capacity` bytes in all.
    #[inline]
    pub fn grow_to(&mut self, capacity: usize) {
        if self.capacity() < capacity {
            self.grow(capacity);
        }
    }

    fn grow(&mut self, capacity: usize) {
        if !self.grow_from_pool(capacity) {
            self.0.reserve_exact(capacity - self.0.len());
        }
    }

    /// Like [`grow_to`](Self::grow_to), for a size that a peer chose.
    pub fn try_grow_to(&mut self, capacity: usize) -> Result<(), TryReserveError> {
        if self.capacity() >= capacity || self.grow_from_pool(capacity) {
            return Ok(());
        }
        self.0.try_reserve_exact(capacity - self.0.len())
    }

    fn grow_from_pool(&mut self, capacity: usize) -> bool {
        let Some(mut larger) = Pool::take(capacity) else { return false };
        larger.extend_from_slice(self);
        *self = Self(larger);
        true
    }

    /// Whether sharing it would pin no more than four times the memory that it uses.
    pub fn is_worth_sharing(&self) -> bool {
        self.len() >= (self.capacity() / 4).max(1024)
    }

    /// Shares the contents. The memory is recycled when the last reference goes.
    pub fn share(&mut self) -> Bytes {
        Bytes::from_owner(mem::take(self))
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if POOLED.contains(&self.capacity()) {
            Pool::give(mem::take(&mut self.0));
        }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
