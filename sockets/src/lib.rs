//! ZeroMQ in pure Rust, on tokio.
//!
//! ```
//! use zestmq::{Pull, Push};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let pull = Pull::new();
//! let endpoint = pull.bind("tcp://127.0.0.1:0").await?;
//!
//! let push = Push::new();
//! push.connect(&endpoint)?; // returns at once; dials and redials in the background
//! push.send("hello").await?;
//!
//! assert_eq!(&pull.recv().await?[0], b"hello");
//! assert_eq!(push.close().await.unsent(), 0);
//! # Ok(()) }
//! ```
//!
//! | Pattern | Types | When a peer's queue is full |
//! |---|---|---|
//! | Pipeline | [`Push`], [`Pull`] | The next peer gets the message; `send` waits if all are full |
//! | Publish and subscribe | [`Pub`], [`Sub`], [`XPub`], [`XSub`] | That peer misses it, or [`send` waits](Socket::set_nodrop) |
//! | Request and reply | [`Req`], [`Rep`], [`Dealer`], [`Router`] | Requests wait; replies are dropped, or [wait](Socket::set_mandatory) |
//! | Exclusive pair | [`Pair`] | `send` waits |
//! | One frame at a time | [`Client`], [`Server`], [`PeerSocket`], [`Scatter`], [`Gather`], [`Channel`] | `send` waits |
//! | Groups | [`Radio`], [`Dish`] | As for [`Pub`] |
//! | Programs that know no ZeroMQ | [`StreamSocket`], [`Dgram`] | `send` waits |
//!
//! For many calls at once, or jobs that must outlive their workers, use [`rpc`]. For a type that is chosen
//! at run time, use [`AnySocket`].
//!
//! Each type is a [`Socket`], whose page lists every method. [`Socket::stats`] counts every drop,
//! and [`Socket::events`] explains every connection. The runtime needs its I/O and time drivers;
//! programs with no runtime use [`blocking`].
//!
//! Sends only queue. The end of the program [lingers](Options::linger_at_exit) for them, and
//! [`close`](Socket::close) also reports what was lost.
//!
//! # Features
//!
//! Only CURVE is on by default. Further transports and integrations are features, which
//! `docs/rust.md` in the repository lists with their dependencies. An item that needs one says so.
//!
//! # After `fork`
//!
//! In a child, every inherited socket fails as if its runtime had shut down, and dropping it leaves
//! the parent's connections alone. New sockets work, but tokio's runtimes do not survive a `fork`:
//! use [`blocking`], [`IoRuntime::Background`], or a runtime that the child builds.

// With `shm`, one call vouches for the peer whose memory it maps.
#![cfg_attr(feature = "shm", deny(unsafe_code))]
#![cfg_attr(not(feature = "shm"), forbid(unsafe_code))]
// Some of the engine serves only the drop-in layers, and this keeps it free of feature gates.
#![cfg_attr(not(feature = "raw"), allow(dead_code, unused_imports))]

pub mod blocking;
pub mod kind;
pub mod rpc;
pub mod security;

#[cfg(feature = "raw")]
#[doc(hidden)]
pub mod raw;

mod engine;
mod error;
mod event;
#[cfg(any(feature = "metrics", feature = "serde"))]
mod export;
mod link;
mod message;
mod pattern;
mod pipes;
mod queue;
mod report;
mod routing;
mod runtime;
mod settings;
mod shared_pool;
#[cfg(test)]
mod simulation;
mod socket;
mod tuning;

pub use bytes::Bytes;
#[cfg(feature = "tls")]
pub use rustls;
pub use zestmq_transport::{Address, Endpoint, EndpointError, EndpointErrorKind};
pub use zestmq_zmtp::{Error as ProtocolError, Limit, Metadata, SocketType};

pub use error::{
    ApprovalError, AttachError, Closed, ConfirmError, DetachError, InvalidRoutingId, JoinError,
    RecvError, RequestError, SendError,
};
pub use event::{Cause, Event, EventKind, Events};
#[cfg(feature = "serde")]
pub use message::json_frame;
pub use message::{FrameError, Frames, IntoFrame, IntoMessage, Message, Notice, Subscription};
pub use pattern::{Approval, Policy, Verbosity};
pub use queue::CacheStats;
pub use report::delivery::Delivery;
pub use report::peer::{Peer, PeerId};
pub use report::reasons::{DiscardReason, DropReason};
pub use report::stats::{CloseReport, Count, Stats};
pub use runtime::IoRuntime;
pub use settings::context::Context;
pub use settings::options::Options;
pub use socket::proxy::{Proxy, ProxyStats};
pub use socket::{AnySocket, Loan, Permit, Record, Socket};

kind::aliases::aliases!();

/// A panic elsewhere leaves this crate's data whole, since no foreign code runs while that is half changed.
#[inline]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
