//! A caller on another thread that fills a pipe writes it too, in full batches.
//!
//! The connection's task is still woken for the first messages of each. If it takes that caller's
//! core to write those few, the stream loses a fifth of its speed, so it hands the core back first.

use std::ptr;
use std::time::{Duration, Instant};

use super::Pipes;

/// A caller that filled a pipe longer ago than this is no longer streaming.
const STREAMING_GAP: Duration = Duration::from_millis(1);

pub(super) struct StreamingCaller {
    thread: usize,
    when: Instant,
}

/// Unlike `thread::current`, this works in the destructors of a C thread.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

impl Pipes {
    pub(super) fn note_streaming_caller(&mut self) {
        // With more peers, each of their tasks would hand the core back, and hold up the others.
        if self.connected == 1 {
            self.streaming = Some(StreamingCaller { thread: this_thread(), when: Instant::now() });
        }
    }

    /// Whether a caller on another thread has just filled a pipe. True once for each time.
    #[inline]
    pub fn take_streaming_caller(&mut self) -> bool {
        self.streaming.take().is_some_and(|StreamingCaller { thread, when }| {
            thread != this_thread() && when.elapsed() < STREAMING_GAP
        })
    }
}
