//! Limits, dead links, strange peers and scarce resources.

#![cfg(target_os = "linux")]

mod backlog;
mod busy_peers;
mod dead_links;
mod fork;
mod limits;
mod memory;
mod resources;
mod strange_peers;
mod tcp_options;
mod threads;
#[path = "../soak/usage.rs"]
mod usage;

use std::time::Duration;

use zestmq::kind::Kind;
use zestmq::{Cause, Event, EventKind, Events, Options, Socket};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A socket that listens on loopback, its endpoint, and its events from then on.
async fn bound<K: Kind>(options: Options) -> (Socket<K>, String, Events) {
    let socket = Socket::with_options(options);
    let endpoint = socket.bind("tcp://127.0.0.1:0").await.unwrap().to_string();
    let events = socket.events();
    (socket, endpoint, events)
}

/// Skips to the next event that has a cause.
async fn next_failure(events: &mut Events) -> (Cause, Event) {
    loop {
        let event = events.recv().await.unwrap();
        if let Some(cause) = event.cause() {
            return (cause.clone(), event);
        }
    }
}

/// Skips to the next completed handshake.
async fn next_ready(events: &mut Events) -> Event {
    loop {
        let event = events.recv().await.unwrap();
        if matches!(event.kind(), EventKind::Ready) {
            return event;
        }
    }
}

#[track_caller]
fn assert_no_failure(events: &mut Events) {
    while let Some(event) = events.try_recv() {
        assert!(event.cause().is_none(), "{event}");
    }
}

/// The most heap that `work` had in use beyond what was in use before. The test must be isolated.
async fn peak_heap(work: impl Future<Output = ()>) -> usize {
    usage::HEAP.reset_peak_usage();
    let before = usage::HEAP.current_usage();
    work.await;
    usage::HEAP.peak_usage().saturating_sub(before)
}
