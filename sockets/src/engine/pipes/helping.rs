//! Callers who write a pipe themselves, rather than wait for its task.

use std::ptr;
use std::time::{Duration, Instant};

use super::Pipes;
use crate::PeerId;
use crate::engine::Flushed;

/// A caller that wrote a full pipe longer ago than this is no longer streaming.
const STREAMING_GAP: Duration = Duration::from_millis(1);

/// The caller who last wrote a full pipe.
pub(super) struct Helper {
    thread: usize,
    when: Instant,
}

/// Unlike `thread::current`, this works in the destructors of a C thread.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

impl Pipes {
    /// Has the caller write to this peer or, if the kernel has just refused more, step back a few
    /// times. Returns false when neither can help.
    ///
    /// A pipe can be full merely because its task or its peer has had no turn. Trying this first
    /// means that only a peer that is really slow loses messages.
    #[inline(never)]
    pub fn try_relieve(&mut self, id: PeerId) -> bool {
        if self.write_for_stream(id) {
            return true;
        }
        let link = self.slots[id].link.as_mut().filter(|link| link.patience > 0);
        link.map(|link| link.patience -= 1).is_some()
    }

    /// Has a caller that is about to wait for this peer write to it instead, if the kernel may have
    /// room. That is quicker than waiting for another thread to do so.
    #[inline(never)]
    pub fn lend_a_hand(&mut self, id: PeerId) {
        if !self.has_room(&self.slots[id]) {
            self.write_for_stream(id);
        }
    }

    fn write_for_stream(&mut self, id: PeerId) -> bool {
        let writes = self.have_caller_write(id);
        // With more peers, each of their tasks would give way in turn, and hold up all the others.
        if writes && self.joined == 1 && !self.has_room(&self.slots[id]) {
            self.helper = Some(Helper { thread: this_thread(), when: Instant::now() });
        }
        writes
    }

    /// Returns false if there is no connection, or the kernel has just refused more.
    pub(super) fn have_caller_write(&mut self, id: PeerId) -> bool {
        let link = self.slots[id].link.as_ref().filter(|link| link.flushed != Flushed::Stalled);
        link.map(|link| self.effects.flush(&link.writer)).is_some()
    }

    /// Whether a caller on another thread has just written a full pipe. True once for each time.
    #[inline]
    pub fn take_recent_helper(&mut self) -> bool {
        self.helper.take().is_some_and(|Helper { thread, when }| {
            thread != this_thread() && when.elapsed() < STREAMING_GAP
        })
    }
}
