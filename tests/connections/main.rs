//! The life of a connection: handshake, heartbeats, redialling and closing.

mod closing;
#[cfg(target_os = "linux")]
mod dead_links;
mod ending;
#[cfg(target_os = "linux")]
mod handshakes;
mod heartbeats;
mod reconnecting;
mod tails;
mod versions;
