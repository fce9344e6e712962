//! Calls and servers for programs with no runtime. Any number of threads may share either.
//!
//! ```
//! use zestmq::rpc::blocking::{Client, Server};
//!
//! let (client, server) = (Client::new(), Server::new());
//! client.connect(server.bind("tcp://127.0.0.1:0")?)?;
//! std::thread::spawn(move || {
//!     while let Some(request) = server.next() {
//!         let _ = request.reply("pong");
//!     }
//! });
//! assert_eq!(&client.call("ping")?[0], b"pong");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::ops::Deref;
use std::time::Duration;

use super::{CallError, Calling, DrainReport, ReplyError, Serving};
use crate::blocking::{Socket, WaitError, block_for, block_on};
use crate::{IntoMessage, Message};

/// A [client](super::Client) whose calls block.
pub type Client = Socket<Calling>;

/// A [server](super::Server) that blocks for each request.
pub type Server = Socket<Serving>;

impl Client {
    /// Makes a [call](crate::Socket::call), and blocks until it is answered or fails.
    pub fn call(&self, request: impl IntoMessage) -> Result<Message, CallError> {
        self.call_timeout(request, Duration::MAX)
    }

    /// Like [`call`](Self::call), with a [time limit](super::Call::timeout).
    pub fn call_timeout(
        &self,
        request: impl IntoMessage,
        limit: Duration,
    ) -> Result<Message, CallError> {
        block_on(self.deref().call(request).timeout(limit))
    }
}

impl Server {
    /// Blocks for the [next request](crate::Socket::next), unless the server drains or closes.
    pub fn next(&self) -> Option<Request> {
        block_on(self.deref().next()).map(Request)
    }

    /// Like [`next`](Self::next), for at most `limit`. `Closed` means that there will be no more.
    pub fn next_timeout(&self, limit: Duration) -> Result<Request, WaitError> {
        let next = block_for(limit, self.deref().next()).ok_or(WaitError::TimedOut)?;
        next.map(Request).ok_or(WaitError::Closed)
    }

    /// [Drains](crate::Socket::drain) the server, blocking for at most `limit`.
    pub fn drain(&self, limit: Duration) -> DrainReport {
        block_on(self.deref().drain(limit))
    }
}

/// A [request](super::Request) from a blocking server.
#[derive(Debug)]
#[must_use = "a request that is dropped is never answered"]
pub struct Request(super::Request);

impl Request {
    /// Queues the [reply](super::Request::reply). Never blocks.
    pub fn reply(self, answer: impl IntoMessage) -> Result<(), ReplyError> {
        self.0.reply_now(answer)
    }
}

impl Deref for Request {
    type Target = super::Request;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
