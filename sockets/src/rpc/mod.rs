//! Concurrent calls, and jobs that outlive their workers.
//!
//! ```
//! use std::time::Duration;
//! use zestmq::rpc::{Client, Server};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (client, server) = (Client::new(), Server::new());
//! client.connect(server.bind("tcp://127.0.0.1:0").await?)?;
//!
//! tokio::spawn(async move {
//!     while let Some(request) = server.next().await {
//!         tokio::spawn(async move {
//!             let answer = request[0].to_ascii_uppercase();
//!             request.reply(answer).await
//!         });
//!     }
//! });
//!
//! let reply = client.call("hello").timeout(Duration::from_secs(60)).await?;
//! assert_eq!(&reply[0], b"HELLO");
//! # Ok(()) }
//! ```
//!
//! Either end binds or connects, and has the usual [options](crate::Options),
//! [security](crate::security), [events](Client::events) and [counters](Client::stats).
//!
//! # Beyond a reply
//!
//! | A server can | With | And the caller |
//! |---|---|---|
//! | Fail a call | [`Request::fail`], or by dropping the request | Reads the [`failure`](CallError::failure) |
//! | Stop work that nobody waits for | [`Request::cancelled`], [`Request::time_left`] | Drops the call, or gives it a [timeout](Call::timeout) |
//! | Send many replies | [`Request::send`] | Asks for a [stream](Call::stream) |
//! | Go away | [`Server::drain`] | Sends what was not taken to another server |
//!
//! With the `serde` feature, `typed` has methods whose arguments, replies and errors are your own types.
//!
//! # Plain peers
//!
//! The above needs a [`Client`] and a [`Server`] that both have [extensions](crate::Options::extensions) on.
//! To any other peer, a client is a DEALER that puts an id and an empty frame before each request, so any REP
//! can answer it. A server is a ROUTER that sends back all the frames up to the first empty one, so any REQ can
//! call it.
//!
//! # How often a call runs
//!
//! A caller gets one reply or one error. By default a request runs **at most once**, and an error's
//! [`outcome`](CallError::outcome) says whether it did.
//!
//! With more [attempts](Client::set_attempts), a call whose server is lost goes to another. One that
//! is answered has then run **at least once**, and perhaps as often as it was sent, so repeat only
//! what is harmless to do twice. Nothing is kept on disk.

/// Gives a client or a server `new`, `with_options` and `Default`.
macro_rules! constructors {
    ($type:ident, $options:ident => $make:expr) => {
        impl $type {
            /// One with default options and no endpoint yet.
            pub fn new() -> Self {
                Self::with_options($crate::Options::default())
            }

            /// One with these options and no endpoint yet.
            pub fn with_options($options: $crate::Options) -> Self {
                $make
            }
        }

        impl Default for $type {
            fn default() -> Self {
                Self::new()
            }
        }
    };
}

pub mod blocking;
mod client;
mod failure;
mod server;
#[cfg(feature = "serde")]
pub mod typed;
mod wire;

pub use client::{
    Call, CallError, CallErrorKind, CallStats, CallTracker, Client, Outcome, PendingCall, Replies,
};
pub use failure::Failure;
#[cfg(any(feature = "tower", feature = "serde"))]
pub use server::Incoming;
pub use server::{DrainReport, ReplyError, Request, RequestStats, Server};

#[cfg(feature = "metrics")]
pub(crate) use {client::call_stats, server::request_stats};

/// Shrinks a table that a burst has left mostly empty. That walks it, so it is tried at each halving.
#[inline]
fn give_back_memory<T>(table: &mut slab::Slab<T>) {
    const KEPT: usize = 4096;
    if table.capacity() > KEPT.max(4 * table.len()) && table.len().count_ones() <= 1 {
        table.shrink_to_fit();
    }
}
