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

use std::fmt::Display;
use std::ops::Deref;
use std::time::Duration;

use super::Failure;
use super::client::{self, CallError};
use super::server::{self, DrainReport, ReplyError};
use crate::blocking::{Events, Socket, WaitError, block_for, block_on};
use crate::{AttachError, CloseReport, Closed, Endpoint, IntoMessage, IoRuntime, Message, Options};

/// A [client](super::Client) whose calls block. Methods that never wait, such as `connect` and the
/// settings, come through `Deref`.
#[derive(Clone, Debug)]
pub struct Client(client::Client);

/// A [server](super::Server) that blocks for each request. Methods that never wait, such as `connect`
/// and the settings, come through `Deref`.
#[derive(Clone, Debug)]
pub struct Server(server::Server);

impl Client {
    /// Makes a [call](super::Client::call), and blocks until it is answered or fails.
    pub fn call(&self, request: impl IntoMessage) -> Result<Message, CallError> {
        self.0.call(request).wait()
    }

    /// Like [`call`](Self::call), with a [time limit](super::Call::timeout).
    pub fn call_timeout(
        &self,
        request: impl IntoMessage,
        limit: Duration,
    ) -> Result<Message, CallError> {
        self.0.call(request).timeout(limit).wait()
    }

    /// Begins a call with [many replies](super::Call::stream). Never blocks.
    pub fn stream(&self, request: impl IntoMessage) -> Replies {
        Replies(self.0.call(request).stream())
    }

    /// Like [`stream`](Self::stream), with a [time limit](super::Call::timeout) for the whole of it.
    pub fn stream_timeout(&self, request: impl IntoMessage, limit: Duration) -> Replies {
        Replies(self.0.call(request).timeout(limit).stream())
    }
}

/// The [replies](super::Replies) of a stream, each of which it blocks for. Dropping it cancels the call.
#[derive(Debug)]
#[must_use = "dropping a stream cancels it"]
pub struct Replies(client::Replies);

impl Replies {
    /// Like `next`, for at most `limit`. The call goes on if that passes. `Closed` means that the stream has ended.
    pub fn next_timeout(
        &mut self,
        limit: Duration,
    ) -> Result<Result<Message, CallError>, WaitError> {
        self.0.wait(limit).ok_or(WaitError::TimedOut)?.ok_or(WaitError::Closed)
    }
}

impl Iterator for Replies {
    type Item = Result<Message, CallError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.wait(Duration::MAX)?
    }
}

impl Server {
    /// Blocks for the [next request](super::Server::next), unless the server drains or closes.
    pub fn next(&self) -> Option<Request> {
        self.0.wait(Duration::MAX)?.map(Request)
    }

    /// Like [`next`](Self::next), for at most `limit`. `Closed` means that there will be no more.
    pub fn next_timeout(&self, limit: Duration) -> Result<Request, WaitError> {
        let next = self.0.wait(limit).ok_or(WaitError::TimedOut)?;
        next.map(Request).ok_or(WaitError::Closed)
    }

    /// [Drains](super::Server::drain) the server, blocking for at most `limit`.
    pub fn drain(&self, limit: Duration) -> DrainReport {
        block_on(self.0.drain(limit))
    }
}

/// Gives an end the blocking forms of the shared methods that wait, and the others through `Deref`.
macro_rules! blocking_end {
    ($type:ident, $inner:ty) => {
        constructors!($type, options => Self(<$inner>::with_runtime(options, IoRuntime::Background)));

        impl $type {
            /// [Binds](crate::Socket::bind), blocking only while a host name resolves.
            pub fn bind(&self, endpoint: impl Display) -> Result<Endpoint, AttachError> {
                Socket(self.untyped()).bind(endpoint)
            }

            /// Like [`bind`](Self::bind), with [options of its own](crate::Socket::bind_with).
            pub fn bind_with(
                &self,
                endpoint: impl Display,
                change: impl FnOnce(Options) -> Options,
            ) -> Result<Endpoint, AttachError> {
                Socket(self.untyped()).bind_with(endpoint, change)
            }

            /// [Closes](crate::Socket::close) it, blocking for at most the linger time.
            pub fn close(&self) -> CloseReport {
                Socket(self.untyped()).close()
            }

            /// Blocks until at least `count` peers are connected.
            pub fn wait_for_peers(&self, count: usize) -> Result<(), Closed> {
                Socket(self.untyped()).wait_for_peers(count)
            }

            /// Like [`wait_for_peers`](Self::wait_for_peers), for at most `limit`.
            pub fn wait_for_peers_timeout(
                &self,
                count: usize,
                limit: Duration,
            ) -> Result<(), WaitError> {
                Socket(self.untyped()).wait_for_peers_timeout(count, limit)
            }

            /// The connection events from now on.
            pub fn events(&self) -> Events {
                Socket(self.untyped()).events()
            }
        }

        impl Deref for $type {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }
    };
}

blocking_end!(Client, client::Client);
blocking_end!(Server, server::Server);

/// A [request](super::Request) from a blocking server.
#[derive(Debug)]
#[must_use = "a request that is dropped fails"]
pub struct Request(server::Request);

impl Request {
    /// Queues the [reply](super::Request::reply). Never blocks.
    pub fn reply(self, answer: impl IntoMessage) -> Result<(), ReplyError> {
        self.0.reply_now(answer)
    }

    /// [Fails](super::Request::fail) the call. Never blocks.
    pub fn fail(self, failure: Failure) -> Result<(), ReplyError> {
        self.0.fail_now(&failure)
    }

    /// Queues [one of a stream's replies](super::Request::send), blocking while its caller is behind.
    pub fn send(&self, item: impl IntoMessage) -> Result<(), ReplyError> {
        block_on(self.0.send(item))
    }

    /// [Ends](super::Request::end) a stream. Never blocks.
    pub fn end(self) -> Result<(), ReplyError> {
        self.0.end_now()
    }

    /// Blocks until it [is cancelled](super::Request::is_cancelled), for at most `limit`. Returns whether it is.
    pub fn wait_for_cancellation(&self, limit: Duration) -> bool {
        block_for(limit, self.0.cancelled()).is_some()
    }
}

impl Deref for Request {
    type Target = server::Request;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
