//! Recognising a test's paused clock, which does not wait for other threads.

use std::time::Instant;

/// Whether the current runtime's clock stands still while the system's moves. It returns within a tick of that.
pub fn is_clock_paused() -> bool {
    let (before, start) = (tokio::time::Instant::now(), Instant::now());
    while Instant::now() == start {}
    tokio::time::Instant::now() == before
}
