//! What moves a pipe's messages.
//!
//! A carrier binds and dials one family of endpoints. Those that make byte streams share a `connection`,
//! whose `framing` says how messages are put on the stream. Its task is the `driver`.
//! Through `sharing`, a caller may have the connection on `loan`, and the backstop may `stand_in` for the task.
//! A caller may also use its `writer` alone.

mod attach;
mod carrier;
mod connection;
mod dialler;
mod driver;
mod ending;
mod framing;
mod handshake;
mod hang_up;
mod inproc;
mod listener;
mod loan;
mod output;
mod owner;
mod pulse;
mod reader;
mod sharing;
#[cfg_attr(not(all(feature = "shm", target_os = "linux")), path = "shm/absent.rs")]
mod shm;
mod sorter;
mod stand_in;
mod stream_io;
mod streams;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "udp")]
mod udp;
#[cfg_attr(not(feature = "ws"), path = "websocket/absent.rs")]
mod websocket;
mod writer;

pub(crate) use attach::{adopt, bind, bind_blocking, connect, dial, origin};
pub(crate) use inproc::is_bound;
#[cfg(test)]
pub(crate) use {output::Output, sorter::Sorter};
