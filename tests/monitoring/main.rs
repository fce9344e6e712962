//! What a socket tells about itself: counters, peers, events, warnings and metrics.

mod accounting;
mod export;
mod peers;
