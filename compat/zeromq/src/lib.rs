//! The API of the `zeromq` crate (zmq.rs) on zestmq's engine, for Cargo's `[patch]`.
//!
//! Programs keep their source, and gain speed, reconnection on every socket type, replies to
//! heartbeats and bounded queues. New programs are better served by `zestmq` itself.
//!
//! ```
//! use zeromq::prelude::*;
//! use zeromq::{PullSocket, PushSocket};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> zeromq::ZmqResult<()> {
//! let (mut push, mut pull) = (PushSocket::new(), PullSocket::new());
//! let endpoint = pull.bind("tcp://127.0.0.1:0").await?;
//! push.connect(&endpoint.to_string()).await?;
//!
//! push.send("hello".into()).await?;
//! assert_eq!(pull.recv().await?.into_vec(), ["hello"]);
//! # Ok(()) }
//! ```

#![forbid(unsafe_code)]

#[doc(hidden)]
#[path = "runtime.rs"]
pub mod __async_rt;
pub mod util;

mod backend;
mod endpoint;
mod error;
#[cfg(not(zeromq_0_6))]
mod listener;
mod message;
mod options;
mod proxy;
mod socket;
mod socket_type;
mod sockets;

pub use backend::{MultiPeerBackend, SocketBackend, SocketEvent};
pub use endpoint::{Endpoint, Host, Transport, TryIntoEndpoint};
pub use error::{ZmqError, ZmqResult};
#[cfg(not(zeromq_0_6))]
pub use listener::Listener;
pub use message::{ZmqEmptyMessageError, ZmqMessage};
pub use options::{DEFAULT_CONNECT_TIMEOUT, SocketOptions};
pub use proxy::proxy;
pub use socket::{CaptureSocket, Socket, SocketRecv, SocketSend};
pub use socket_type::SocketType;
pub use sockets::*;

/// The traits that hold the sockets' methods.
pub mod prelude {
    pub use crate::{Socket, SocketRecv, SocketSend, TryIntoEndpoint};
}

/// Whether this build stands in for version 0.6.
const IS_0_6: bool = cfg!(zeromq_0_6);
