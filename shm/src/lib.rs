//! Shared memory for zestmq's `ipc://` and `shm://` transports, on Linux. This crate knows no ZMTP.
//!
//! A [`Ring`] carries a connection's bytes both ways, and needs no trust in the peer.
//!
//! For frames without copies, a sender fills [`Buffer`]s from its [`Pool`], and passes on the descriptors of
//! their [`Segment`]s. A receiver opens each as a [`PeerSegment`], and reads frames in place. A segment is a
//! memfd: it has no name, cannot be resized, and can be written only through its maker's mapping.
//!
//! A receiver must trust its sender not to change a frame that it has lent, so opening a segment
//! is `unsafe`, and zestmq shares memory only between processes of one user.

#![cfg(target_os = "linux")]

mod copy_on_write;
mod mapping;
mod memfd;
mod peer;
mod pool;
mod ring;

pub use peer::{PeerSegment, View};
pub use pool::{Buffer, Frame, Pool, Segment};
pub use ring::{Consumer, Producer, RING_CAPACITY, Ring};

/// The most segments in a pool, with those that it has evicted and receivers still have.
pub const MOST_SEGMENTS: usize = 128;
/// The size of the largest segment, and so of the largest frame.
pub const LARGEST_SEGMENT: usize = 1 << 30;
/// A multiple of every page size.
const GRAIN: usize = 64 * 1024;
