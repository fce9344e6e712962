//! The socket whose type is chosen at run time.

use std::sync::Arc;

use super::{Closer, Socket, Untyped, shared_methods};
use crate::engine::{Core, Waiter};
use crate::kind::{Ability, Definition, Kind};
use crate::pipes::Body;
use crate::{
    Closed, ConfirmError, Delivery, IntoMessage, IoRuntime, Message, Options, RecvError, SendError,
    SocketType,
};

/// A [`Socket`] whose type is chosen at run time, say by a configuration file.
///
/// Where the compiler would refuse a send or a receive, this returns `Unsupported`. The settings of one
/// type are on the [typed](Self::typed) handle. Cloning and dropping work as for a `Socket`.
///
/// ```
/// use zestmq::{AnySocket, Options, SendError, SocketType, kind};
///
/// let socket_type = SocketType::from_name("sub").ok_or("no such type")?;
/// let socket = AnySocket::new(socket_type, Options::default());
/// if let Some(subscriber) = socket.typed::<kind::Sub>() {
///     subscriber.subscribe("orders.")?;
/// }
/// assert!(matches!(socket.try_send("hello"), Err(SendError::Unsupported(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct AnySocket {
    pub(crate) core: Arc<Core>,
    closer: Arc<Closer>,
}

impl AnySocket {
    /// A socket of this type, with these options and no endpoint yet.
    pub fn new(socket_type: SocketType, options: Options) -> Self {
        Self::from(Untyped::open(Definition::of(socket_type), options, IoRuntime::Current))
    }

    /// The name by which peers know it.
    pub fn socket_type(&self) -> SocketType {
        self.core.kind.socket_type
    }

    /// Another handle of this socket, with all the methods of kind `K`. `None` if it is of another kind.
    pub fn typed<K: Kind>(&self) -> Option<Socket<K>> {
        (self.socket_type() == K::TYPE).then(|| Socket::handle_of(&self.closer))
    }

    /// Whether its type sends.
    pub fn can_send(&self) -> bool {
        self.core.kind.has(Ability::Sends)
    }

    /// Whether its type receives.
    pub fn can_recv(&self) -> bool {
        self.core.kind.has(Ability::Receives)
    }

    /// [Sends](Socket::send), and [says](Socket::send_reporting) whether the message was queued. It waits
    /// or drops as its type does.
    ///
    /// # Cancel safety
    ///
    /// A send that did not complete has sent nothing, and its message is dropped with it.
    pub async fn send(&self, message: impl IntoMessage) -> Result<Delivery, SendError> {
        let message = self.sendable(message)?;
        let outcome = self.core.send(Body::Message(&message)).await;
        outcome.map_err(|refusal| self.core.explain(refusal, message))
    }

    /// Like [`send`](Self::send), but hands the message back in [`SendError::Full`] rather than wait.
    pub fn try_send(&self, message: impl IntoMessage) -> Result<Delivery, SendError> {
        let message = self.sendable(message)?;
        let outcome = self.core.try_send(Body::Message(&message));
        outcome.map_err(|refusal| self.core.explain(refusal, message))
    }

    fn sendable(&self, message: impl IntoMessage) -> Result<Message, SendError> {
        if !self.can_send() {
            return Err(SendError::Unsupported(message.into()));
        }
        Ok(self.core.pool.message_of(message))
    }

    /// [Waits](Socket::flush) until all that is queued now has reached the kernel. A type that does not
    /// send returns at once.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    pub async fn flush(&self) -> Result<(), Closed> {
        if self.can_send() { self.core.flush(|_| true).await } else { Ok(()) }
    }

    /// [Waits](Socket::confirmed) until all that was sent so far is confirmed.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    pub async fn confirmed(&self) -> Result<(), ConfirmError> {
        if self.can_send() { self.core.confirmed().await } else { Ok(()) }
    }

    /// [Confirms](Socket::confirm) the oldest `count` messages that were received and are not confirmed.
    pub fn confirm(&self, count: usize) {
        self.core.confirm(count);
    }

    /// [Begins a graceful stop](Socket::stop_receiving), and never waits. A type that does not receive ignores it.
    pub fn stop_receiving(&self) {
        if self.can_recv() {
            self.core.stop_receiving();
        }
    }

    /// [Waits](Socket::recv) for the next message.
    ///
    /// # Cancel safety
    ///
    /// A receive that did not complete has taken nothing.
    pub async fn recv(&self) -> Result<Message, RecvError> {
        if !self.can_recv() {
            return Err(RecvError::Unsupported);
        }
        self.core.recv(Waiter::default()).await
    }

    /// Like [`recv`](Self::recv), but returns [`RecvError::Empty`] rather than wait.
    pub fn try_recv(&self) -> Result<Message, RecvError> {
        if self.can_recv() { self.core.try_recv() } else { Err(RecvError::Unsupported) }
    }
}

shared_methods!(AnySocket);

/// One more handle of the same socket.
impl<K> From<&Socket<K>> for AnySocket {
    fn from(socket: &Socket<K>) -> Self {
        Self { core: Arc::clone(&socket.core), closer: Arc::clone(&socket.closer) }
    }
}

impl<K> From<Socket<K>> for AnySocket {
    fn from(socket: Socket<K>) -> Self {
        Self::from(&socket)
    }
}
