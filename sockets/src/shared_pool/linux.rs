//! The pool itself, in a build that has `shm://`.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

use bytes::Bytes;
use slab::Slab;
use zestmq_shm::{Buffer, Frame, Pool};

use super::Writable;
use crate::lock;
use crate::runtime::process::PerProcess;
use crate::settings::options::or_unlimited;

#[derive(Default)]
pub(crate) struct SharedPool {
    /// How many connections share memory.
    peers: PerProcess<AtomicUsize>,
    /// One for each of those, to wake when a segment is evicted.
    watchers: PerProcess<Mutex<Slab<Waker>>>,
    pool: PerProcess<Mutex<Pool>>,
    limit: AtomicUsize,
    has_warned: AtomicBool,
}

impl SharedPool {
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.peers.get().load(Relaxed) > 0
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// Returns the key for [`remove_peer`](Self::remove_peer).
    pub fn add_peer(&self, on_eviction: Waker) -> usize {
        self.peers.get().fetch_add(1, Relaxed);
        lock(self.watchers.get()).insert(on_eviction)
    }

    /// With the last, the memory is given back as soon as no frame is in it.
    pub fn remove_peer(&self, key: usize) {
        let _watcher = lock(self.watchers.get()).try_remove(key);
        if self.peers.get().fetch_sub(1, Relaxed) == 1 {
            let _unused = mem::take(&mut *lock(self.pool.get()));
        }
    }

    pub fn find(&self, bytes: &[u8]) -> Option<Frame> {
        lock(self.pool.get()).find(bytes)
    }

    pub(super) fn contains(&self, bytes: &[u8]) -> bool {
        lock(self.pool.get()).contains(bytes)
    }

    pub(super) fn allocate(&self, len: usize) -> Option<Box<dyn Writable>> {
        let limit = self.limit.load(Relaxed);
        let mut pool = lock(self.pool.get());
        let (outcome, has_evicted) =
            (pool.allocate(len, or_unlimited(limit)), pool.take_evictions());
        drop(pool);
        if has_evicted {
            let watchers = lock(self.watchers.get()).clone();
            for (_, watcher) in watchers {
                watcher.wake();
            }
        }
        match outcome {
            Ok(Some(buffer)) => return Some(Box::new(buffer)),
            _ if self.has_warned.swap(true, Relaxed) => {}
            Ok(None) => tracing::warn!(
                len,
                limit,
                "max_shared_memory is used up: frames take the socket while it is"
            ),
            Err(error) => {
                tracing::warn!(len, "cannot make shared memory, so frames take the socket: {error}")
            }
        }
        None
    }
}

impl Writable for Buffer {
    fn bytes(&self) -> &[u8] {
        self
    }
    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }
    fn freeze(self: Box<Self>) -> Bytes {
        Bytes::from_owner(Buffer::freeze(*self))
    }
}
