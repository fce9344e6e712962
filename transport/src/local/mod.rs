//! A Unix socket on Linux. It can pass descriptors, and once it is busy its bytes go through a ring in shared memory.
//!
//! The dialler makes the ring, and its descriptor rides with a write. The other end begins to write there if it
//! could map it, and the dialler follows. Each says in the ring how many bytes it had sent through the socket.
//! Any byte after those is a *bell*, which only wakes the peer. So the stream needs no marker, and goes on
//! unchanged if the descriptor never arrives.

mod descriptors;
mod incoming;
mod outgoing;

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use zestmq_shm::Ring;

use crate::socket::Socket;
use incoming::Incoming;
pub(crate) use incoming::LocalReader;
use outgoing::Outgoing;

/// A read or a write counts once more for each so many bytes.
const BYTES_PER_CALL: usize = 16 * 1024;

/// What the two halves share. The locks are taken in the order of the fields.
#[derive(Debug)]
pub(crate) struct Local {
    outgoing: Mutex<Outgoing>,
    incoming: Mutex<Incoming>,
    pub socket: Socket,
    ring: OnceLock<Arc<Ring>>,
    /// The reads and writes of the socket since the dialler last judged whether it is busy.
    calls: AtomicU32,
    /// How many bytes have come through the socket.
    received: AtomicU64,
    /// The reader has had all the bytes that came through the socket.
    reads_ring: AtomicBool,
    /// [`Incoming`] holds some of them.
    has_early_bytes: AtomicBool,
    /// The writer has memory in the ring.
    holds_memory: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Local {
    pub fn new(socket: Socket) -> Self {
        let (outgoing, incoming, ring, calls, received, reads_ring, has_early_bytes, holds_memory) =
            Default::default();
        Self {
            outgoing,
            socket,
            incoming,
            ring,
            calls,
            received,
            reads_ring,
            has_early_bytes,
            holds_memory,
        }
    }

    pub fn allow_ring(&self, is_dialler: bool) {
        lock(&self.outgoing).allow_ring(is_dialler);
        lock(&self.incoming).takes_ring = !is_dialler;
    }

    pub fn pass_descriptors(self: &Arc<Self>) -> Descriptors {
        lock(&self.incoming).takes_descriptors = true;
        Descriptors(Arc::downgrade(self))
    }

    fn count_call(&self, bytes: usize) {
        self.calls.fetch_add(1 + (bytes / BYTES_PER_CALL) as u32, Relaxed);
    }

    /// `None` if only the system knows.
    #[inline]
    pub fn has_input(&self) -> Option<bool> {
        let ring = self.ring.get()?;
        if self.reads_ring.load(Relaxed) {
            return Some(ring.has_input());
        }
        (self.has_early_bytes.load(Relaxed) || self.is_past_socket(ring)).then_some(true)
    }

    /// Whether all that the peer sent through the socket has come.
    fn is_past_socket(&self, ring: &Ring) -> bool {
        ring.peers_start().is_some_and(|start| start <= self.received.load(Relaxed))
    }

    #[inline]
    pub fn holds_memory(&self) -> bool {
        self.holds_memory.load(Relaxed)
    }
}

/// The descriptors on their way through one [`Stream`](crate::Stream), one at a time each way. It does not keep
/// that open.
///
/// A descriptor arrives no later than the bytes that were written after it was sent, or else never.
/// The system drops it if the receiver has no room for it, and refuses it if the sender's user has too
/// many in flight. The bytes arrive all the same.
#[derive(Debug)]
pub struct Descriptors(Weak<Local>);

impl Descriptors {
    /// Has it go with the next write.
    pub fn send(&self, descriptor: Arc<OwnedFd>) {
        if let Some(local) = self.0.upgrade() {
            lock(&local.outgoing).descriptor = Some(descriptor);
        }
    }

    /// The one that has arrived. A read fails if it brings another before this is taken.
    pub fn take(&self) -> Option<OwnedFd> {
        let local = self.0.upgrade()?;
        if local.reads_ring.load(Relaxed) {
            // It has come with a bell. A failure ends the stream.
            let _ = local.read_bells_now();
        }
        lock(&local.incoming).descriptor.take()
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        if let Some(local) = self.0.upgrade() {
            lock(&local.incoming).takes_descriptors = false;
        }
    }
}
