//! Limits, strange peers, and the memory and descriptors that a socket may take.
//!
//! The allocator of this binary counts the heap, so every test that reads the heap belongs here.

#[cfg(target_os = "linux")]
mod backlog;
#[cfg(target_os = "linux")]
mod bounds;
#[cfg(target_os = "linux")]
mod busy_peers;
mod crowd;
mod envelopes;
#[cfg(target_os = "linux")]
mod memory;
mod queue_memory;
#[cfg(target_os = "linux")]
mod resources;
#[cfg(target_os = "linux")]
mod strange_peers;
#[path = "../soak/usage.rs"]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the heap is read there"))]
mod usage;

/// The most heap that `work` had in use beyond what was in use before. The test must be isolated.
#[cfg(target_os = "linux")]
async fn peak_heap(work: impl Future<Output = ()>) -> usize {
    usage::HEAP.reset_peak_usage();
    let before = usage::HEAP.current_usage();
    work.await;
    usage::HEAP.peak_usage().saturating_sub(before)
}
