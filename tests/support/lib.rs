//! What the integration tests share. Run `tests/run --setup` once before a plain `cargo test`.
//!
//! | Item | Use |
//! |---|---|
//! | [`both_flavours!`] | Runs async functions as tests on both tokio flavours, under a deadline |
//! | [`Place`] | An endpoint that no other test can take, bound or not |
//! | [`libzmq`] | The real libzmq in a child process, driven call by call |
//! | [`wire`] | A ZMTP peer written byte by byte over plain sockets |
//! | [`relay`] | A link that cuts, stalls, trickles or discards |
//! | [`tls`] | Authorities and the certificates that they issue |
//! | [`events`] | Waits for a zestmq socket's events |
//! | [`options`] | Quick redials, small queues, and a CURVE server with its client |
//! | [`sockets`] | Sockets that are bound, dialling or joined |
//! | [`traffic`] | Numbered messages, filling a queue, and the counters' sum |
//! | [`polling`] | Operations held while they wait |
//! | [`parity`] | One scenario, run on each library |
//! | [`crowd`] | Very many connections or topics for one socket |
//! | [`any`] | Sockets whose type and library are chosen at run time |
//! | [`isolated`] | Runs a test with its own network and `/etc/hosts` |
//!
//! ```ignore
//! both_flavours!(libzmq_pulls_what_we_push);
//!
//! async fn libzmq_pulls_what_we_push() {
//!     let pull = Libzmq::start().socket("PULL").await;
//!     let push = Push::new();
//!     push.connect(&pull.bind("tcp://127.0.0.1:0").await).unwrap();
//!     push.send("hello").await.unwrap();
//!     assert_eq!(pull.recv().await, frames(["hello"]));
//! }
//! ```
//!
//! Helpers panic when something unexpected happens, and wait without a limit of their own: the
//! test's deadline covers them.

pub mod any;
mod child;
pub mod crowd;
pub mod events;
mod harness;
pub mod libzmq;
#[cfg(windows)]
mod named_pipe;
mod net;
pub mod options;
pub mod parity;
pub mod polling;
pub mod relay;
#[cfg(test)]
mod self_test;
pub mod sockets;
pub mod tls;
pub mod traffic;
pub mod wire;

use std::time::Duration;

pub use child::python;
pub use harness::{Flavour, isolated, until, within_deadline};
pub use net::Place;

/// A loopback port that the system chooses.
pub const ANY_PORT: &str = "tcp://127.0.0.1:0";
/// The bytes in a kibibyte.
pub const KIB: usize = 1 << 10;
/// The bytes in a mebibyte.
pub const MIB: usize = 1 << 20;

/// That many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A message as the peers send and receive it.
pub type Frames = Vec<Vec<u8>>;

/// Copies strings or byte slices into [`Frames`].
pub fn frames(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Frames {
    parts.into_iter().map(|part| part.as_ref().to_vec()).collect()
}

/// Waits for the next message of a zestmq socket.
pub async fn recv<K: zestmq::kind::Receives>(socket: &zestmq::Socket<K>) -> Frames {
    frames(socket.recv().await.unwrap().frames())
}

/// One-frame messages that hold these numbers as text.
pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> Vec<Frames> {
    numbers.into_iter().map(|number| frames([number.to_string()])).collect()
}

/// The number that a frame holds as text.
pub fn number(frame: &[u8]) -> usize {
    str::from_utf8(frame).unwrap().parse().unwrap()
}

/// `size` bytes in which a shifted, repeated or missing stretch shows.
pub fn payload(size: usize) -> Vec<u8> {
    // A prime period lines up with no buffer size.
    let period: Vec<u8> = (0..251).map(|index| (index + size) as u8).collect();
    let mut bytes = period.repeat(size.div_ceil(period.len()));
    bytes.truncate(size);
    bytes
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Rust;

#[cfg(doctest)]
#[doc = include_str!("../../docs/endpoints.md")]
struct Endpoints;

#[cfg(doctest)]
#[doc = include_str!("../../docs/flow-control.md")]
struct FlowControl;

#[cfg(doctest)]
#[doc = include_str!("../../docs/reliability.md")]
struct Reliability;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Testing;

#[cfg(doctest)]
#[doc = include_str!("../../docs/patterns.md")]
struct Patterns;

#[cfg(doctest)]
#[doc = include_str!("../../docs/delivery.md")]
struct Delivery;

#[cfg(doctest)]
#[doc = include_str!("../../docs/feeds.md")]
struct Feeds;

#[cfg(doctest)]
#[doc = include_str!("../../docs/monitoring.md")]
struct Monitoring;

#[cfg(doctest)]
#[doc = include_str!("../../docs/web.md")]
struct Web;
