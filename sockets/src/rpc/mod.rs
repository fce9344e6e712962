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
//! # On the wire
//!
//! The envelope is that of REQ and REP, and the reply is the only acknowledgement. A [`Client`] is a
//! DEALER that puts an id and an empty frame before each request, so any REP can answer it. A
//! [`Server`] is a ROUTER that sends back all the frames up to the first empty one, so any REQ can
//! call it.
//!
//! # How often a call runs
//!
//! A caller gets one reply or one error. By default a request is sent **at most once**: after an
//! error, it has certainly not run if [`CallError::attempts`] is 0, and otherwise it may have.
//!
//! With more [attempts](Client::set_attempts), a call whose server is lost goes to another. One that
//! is answered has then run **at least once**, and perhaps as often as it was sent, so repeat only
//! what is harmless to do twice. Nothing is kept on disk.

pub mod blocking;
mod client;
mod server;

pub use client::{Call, CallError, CallErrorKind, CallStats, Client, PendingCall};
pub use server::{DrainReport, ReplyError, Request, RequestStats, Server};

#[cfg(feature = "metrics")]
pub(crate) use {client::call_stats, server::request_stats};
