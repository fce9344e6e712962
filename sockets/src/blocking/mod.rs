//! The same sockets for programs with no runtime.
//!
//! One background thread runs the connections of all of them. The end of the program
//! [lingers](Options::linger_at_exit) for queued messages, and [`close`](Socket::close) also reports what was lost.
//!
//! ```
//! use std::time::Duration;
//! use zestmq::blocking::{Pull, Push};
//!
//! let (push, pull) = (Push::new(), Pull::new());
//! push.connect(pull.bind("tcp://127.0.0.1:0")?)?;
//! push.send("hello")?;
//! assert_eq!(&pull.recv_timeout(Duration::from_secs(60))?[0], b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod park;
mod poll;

use std::fmt::{self, Display};
use std::future::poll_fn;
use std::io::ErrorKind;
use std::ops::Deref;
use std::time::Duration;

use thiserror::Error;

use crate::engine::Waiter;
use crate::error::into_io_errors;
use crate::kind::{self, Answers, Kind, Publishes, Receives, Sends};
use crate::pipes::{Refusal, Role};
use crate::socket::{Outgoing, parse_endpoint};
use crate::{
    AttachError, CloseReport, Closed, ConfirmError, Delivery, Endpoint, Event, IntoFrame,
    IntoMessage, IoRuntime, Message, Options, PeerId, Proxy, Record, RecvError, RequestError,
    SendError, link,
};
pub(crate) use park::{block_for, block_on, block_on_reading, block_reading};
pub use poll::{Interest, poll};

crate::kind::aliases::aliases!();

/// A socket whose waiting methods block the calling thread.
///
/// Methods that never wait, such as `connect`, `subscribe`, `try_send` and `stats`, come through
/// `Deref` from [`crate::Socket`], which also documents dropping. An operation that times out has
/// had no effect.
pub struct Socket<K>(pub(crate) crate::Socket<K>);

/// Why a wait with a time limit ended early.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitError {
    /// The time ran out.
    #[error("the time ran out")]
    TimedOut,
    /// The socket has been closed, or its [runtime](IoRuntime) has shut down.
    #[error("the socket is closed, or its runtime has shut down")]
    Closed,
}

into_io_errors! {
    WaitError: |error| match error {
        WaitError::TimedOut => ErrorKind::TimedOut,
        WaitError::Closed => ErrorKind::NotConnected,
    };
}

fn wait_for(
    limit: Duration,
    future: impl Future<Output = Result<(), Closed>>,
) -> Result<(), WaitError> {
    block_for(limit, future).ok_or(WaitError::TimedOut)?.map_err(|Closed| WaitError::Closed)
}

impl<K: Kind> Socket<K> {
    /// A socket with default options and no endpoint yet.
    pub fn new() -> Self {
        Self::with_options(Options::default())
    }

    /// A socket with these options and no endpoint yet.
    pub fn with_options(options: Options) -> Self {
        Self(crate::Socket::with_runtime(options, IoRuntime::Background))
    }
}

impl<K> Socket<K> {
    /// [Binds](crate::Socket::bind), blocking only while a host name resolves.
    pub fn bind(&self, endpoint: impl Display) -> Result<Endpoint, AttachError> {
        self.bind_with(endpoint, |options| options)
    }

    /// Like [`bind`](Self::bind), with [options of its own](crate::Socket::bind_with).
    pub fn bind_with(
        &self,
        endpoint: impl Display,
        change: impl FnOnce(Options) -> Options,
    ) -> Result<Endpoint, AttachError> {
        let origin = link::origin(&self.0.core, Role::Bind, parse_endpoint(endpoint)?, change)?;
        link::bind_blocking(&self.0.core, origin)
    }

    /// [Closes](crate::Socket::close) the socket, blocking for at most the linger time.
    pub fn close(&self) -> CloseReport {
        block_on(self.0.close())
    }

    /// Blocks until [enough peers](crate::Socket::wait_for_peers) are connected.
    pub fn wait_for_peers(&self, count: usize) -> Result<(), Closed> {
        block_on(self.0.wait_for_peers(count))
    }

    /// Like [`wait_for_peers`](Self::wait_for_peers), for at most `limit`.
    pub fn wait_for_peers_timeout(&self, count: usize, limit: Duration) -> Result<(), WaitError> {
        wait_for(limit, self.0.wait_for_peers(count))
    }

    /// The [connection events](crate::Socket::events) from now on.
    pub fn events(&self) -> Events {
        Events(self.0.events())
    }
}

impl<K: Sends> Socket<K> {
    /// [Sends](crate::Socket::send), blocking where that would wait.
    #[inline]
    pub fn send(&self, message: impl IntoMessage) -> Result<K::Sent, SendError> {
        self.send_timeout(message, Duration::MAX)
    }

    /// Like [`send`](Self::send), but hands the message back once `limit` has passed.
    #[inline]
    pub fn send_timeout(
        &self,
        message: impl IntoMessage,
        limit: Duration,
    ) -> Result<K::Sent, SendError> {
        self.send_within(message, limit).map(K::Sent::from)
    }

    /// Like [`send`](Self::send), but [says](crate::Socket::send_reporting) whether the message was queued.
    #[inline]
    pub fn send_reporting(&self, message: impl IntoMessage) -> Result<Delivery, SendError> {
        self.send_within(message, Duration::MAX)
    }

    #[inline]
    fn send_within(
        &self,
        message: impl IntoMessage,
        limit: Duration,
    ) -> Result<Delivery, SendError> {
        let (core, mut outgoing) = (&self.0.core, Outgoing::new(&self.0.core, message));
        let outcome = match outgoing.offer(core, &mut Waiter::default(), None) {
            Err(Refusal::Full) => {
                let mut waiting = core.waiting();
                block_for(limit, poll_fn(|cx| outgoing.poll(core, &mut waiting.waiter, cx.waker())))
            }
            outcome => Some(outcome),
        };
        match outcome {
            Some(outcome) => outgoing.conclude(core, outcome),
            None => Err(SendError::TimedOut(outgoing.take_message())),
        }
    }

    /// [Sends many](crate::Socket::send_many), blocking where that would wait.
    pub fn send_many(&self, messages: &mut Vec<impl IntoMessage + Clone>) -> Result<(), SendError> {
        block_on(self.0.send_many(messages))
    }

    /// Blocks until all that is queued has been [flushed](crate::Socket::flush).
    pub fn flush(&self) -> Result<(), Closed> {
        block_on(self.0.flush())
    }

    /// Like [`flush`](Self::flush), for at most `limit`.
    pub fn flush_timeout(&self, limit: Duration) -> Result<(), WaitError> {
        wait_for(limit, self.0.flush())
    }

    /// Blocks until all that was sent is [confirmed](crate::Socket::confirmed).
    pub fn confirmed(&self) -> Result<(), ConfirmError> {
        block_on(self.0.confirmed())
    }

    /// Like [`confirmed`](Self::confirmed), for at most `limit`.
    pub fn confirmed_timeout(&self, limit: Duration) -> Result<(), ConfirmError> {
        block_for(limit, self.0.confirmed()).unwrap_or(Err(ConfirmError::TimedOut))
    }
}

impl<K: Receives> Socket<K> {
    /// Blocks until a message is [received](crate::Socket::recv). It may
    /// [spin](crate::Options::busy_poll) first.
    #[inline]
    pub fn recv(&self) -> Result<Message, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// Blocks until there is a message, and [receives many](crate::Socket::recv_many).
    pub fn recv_many(&self, messages: &mut Vec<Message>, limit: usize) -> Result<usize, RecvError> {
        block_on_reading([&self.0.core], self.0.recv_many(messages, limit))
    }

    /// Like [`recv`](Self::recv), for at most `limit`.
    #[inline]
    pub fn recv_timeout(&self, limit: Duration) -> Result<Message, RecvError> {
        match self.0.core.take_unread() {
            Err(RecvError::Empty) => block_reading([&self.0.core], limit, self.0.recv())
                .unwrap_or(Err(RecvError::TimedOut)),
            outcome => outcome,
        }
    }
}

impl<K: Answers> Socket<K> {
    /// [Sends to one peer](crate::Socket::send_to), blocking while that is full.
    pub fn send_to(&self, peer: PeerId, frame: impl IntoFrame) -> Result<(), SendError> {
        self.send(self.0.core.pool.message_of(frame).with_peer(peer))
    }
}

impl<K: Publishes> Socket<K> {
    /// [Publishes](crate::Socket::publish), blocking only under nodrop.
    pub fn publish(
        &self,
        topic: impl IntoFrame,
        payload: impl IntoFrame,
    ) -> Result<Delivery, SendError> {
        self.send((topic, payload))
    }

    /// [Begins a message](crate::Socket::stage) whose parts are added one at a time.
    pub fn stage(&self, topic: impl IntoFrame) -> Record<'_, Self> {
        Record::new(self, topic)
    }

    /// Blocks until `topic` has [enough subscribers](crate::Socket::wait_for_subscribers).
    pub fn wait_for_subscribers(
        &self,
        topic: impl AsRef<[u8]>,
        count: usize,
    ) -> Result<(), Closed> {
        block_on(self.0.wait_for_subscribers(topic, count))
    }

    /// Like [`wait_for_subscribers`](Self::wait_for_subscribers), for at most `limit`.
    pub fn wait_for_subscribers_timeout(
        &self,
        topic: impl AsRef<[u8]>,
        count: usize,
        limit: Duration,
    ) -> Result<(), WaitError> {
        wait_for(limit, self.0.wait_for_subscribers(topic, count))
    }
}

impl<K: Publishes> Record<'_, Socket<K>> {
    /// [Sends](Socket::send) all the parts as one message, blocking only under nodrop.
    pub fn commit(self) -> Result<Delivery, SendError> {
        self.publisher.send(self.message)
    }

    /// Hands the parts back in [`SendError::Full`] rather than block.
    pub fn try_commit(self) -> Result<Delivery, SendError> {
        self.publisher.try_send(self.message)
    }
}

impl Socket<kind::Req> {
    /// Sends a [request](crate::Socket::request), and blocks until its reply.
    pub fn request(&self, message: impl IntoMessage) -> Result<Message, RequestError> {
        self.request_timeout(message, Duration::MAX)
    }

    /// Like [`request`](Self::request), for at most `limit`. After that, just ask again; the peer
    /// may or may not have acted on the request.
    pub fn request_timeout(
        &self,
        message: impl IntoMessage,
        limit: Duration,
    ) -> Result<Message, RequestError> {
        block_reading([&self.0.core], limit, self.0.request(message))
            .unwrap_or(Err(RequestError::TimedOut))
    }
}

/// [Runs](Proxy::run) a proxy between blocking sockets, until one of them is closed.
pub fn run_proxy(proxy: &Proxy) {
    block_on_reading(proxy.sources(), proxy.run());
}

impl<K> Deref for Socket<K> {
    type Target = crate::Socket<K>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Kind> Default for Socket<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Clone for Socket<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for Socket<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A socket's [events](crate::Events), as an iterator that blocks for each.
#[derive(Debug)]
pub struct Events(crate::Events);

impl Events {
    /// Blocks for at most `limit`. `Closed` means that there will be no more events.
    pub fn recv_timeout(&mut self, limit: Duration) -> Result<Event, WaitError> {
        block_for(limit, self.0.recv()).ok_or(WaitError::TimedOut)?.ok_or(WaitError::Closed)
    }

    /// How many events were dropped because this reader fell behind.
    pub fn missed(&self) -> u64 {
        self.0.missed()
    }
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        block_on(self.0.recv())
    }
}
