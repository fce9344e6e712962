//! Sending and receiving.

use super::Socket;
use crate::kind::{Receives, Sends};
use crate::{Closed, Delivery, IntoMessage, Message, RecvError, SendError};

impl<K: Sends> Socket<K> {
    /// Queues a message for writing. Publishers return a [`Delivery`](crate::Delivery).
    ///
    /// With no room for it, PUSH, DEALER, REQ and PAIR wait. PUB, XPUB, XSUB, REP and ROUTER drop
    /// it for the full peer and [count](Self::stats) that, unless [nodrop](Self::set_nodrop) or
    /// [mandatory](Self::set_mandatory) makes them wait too.
    ///
    /// Cancel safe: a send that did not complete has sent nothing.
    #[inline]
    pub async fn send(&self, message: impl IntoMessage) -> Result<K::Sent, SendError> {
        if let Some(delivery) = self.send_lone_frame(&message) {
            return Ok(delivery.into());
        }
        let waiting = {
            let message = message.into();
            if let Some(delivery) = self.core.send_quickly(&message) {
                return Ok(delivery.into());
            }
            self.send_fully(message)
        };
        waiting.await
    }

    /// Apart, so that what is left of `send` is small enough to inline.
    async fn send_fully(&self, message: Message) -> Result<K::Sent, SendError> {
        match self.core.send_fully(&message).await {
            Ok(delivery) => Ok(delivery.into()),
            Err(refusal) => Err(refusal.with(message)),
        }
    }

    /// Like [`send`](Self::send), but hands the message back in [`SendError::Full`] rather than
    /// wait.
    #[inline]
    pub fn try_send(&self, message: impl IntoMessage) -> Result<K::Sent, SendError> {
        if let Some(delivery) = self.send_lone_frame(&message) {
            return Ok(delivery.into());
        }
        let message = message.into();
        self.core.try_send(&message).map(Into::into).map_err(|refusal| refusal.with(message))
    }

    #[inline(always)]
    pub(crate) fn send_lone_frame(&self, message: &impl IntoMessage) -> Option<Delivery> {
        self.core.send_lone_frame(K::TYPE, message.as_lone_frame()?)
    }

    /// Waits until all that is queued now has reached the kernel, or has been dropped because its
    /// peer left. Writing never needs this call. Cancel safe.
    ///
    /// What is queued for a `connect` waits for its peer, however long that takes.
    pub async fn flush(&self) -> Result<(), Closed> {
        self.core.flush().await
    }
}

impl<K: Receives> Socket<K> {
    /// Waits for the next message. Peers with messages take turns.
    ///
    /// Cancel safe: a receive that did not complete has taken nothing.
    #[inline]
    pub fn recv(&self) -> impl Future<Output = Result<Message, RecvError>> + Send {
        self.core.recv(false)
    }

    /// Like [`recv`](Self::recv), but returns [`RecvError::Empty`] rather than wait.
    #[inline]
    pub fn try_recv(&self) -> Result<Message, RecvError> {
        self.core.try_recv()
    }
}
