//! Many messages in one call.

use super::Socket;
use crate::engine::Core;
use crate::kind::{Receives, Sends};
use crate::pipes::Body;
use crate::{IntoMessage, Message, RecvError, SendError};

/// The most that a batch call moves in one hold of the lock: about 50 µs.
const BATCH_MESSAGES: usize = 1024;
const BATCH_BYTES: usize = 512 * 1024;

/// Removes the messages that were sent, however the call ends.
struct Unsent<'a, M> {
    messages: &'a mut Vec<M>,
    sent: usize,
}

impl<M> Drop for Unsent<'_, M> {
    fn drop(&mut self) {
        self.messages.drain(..self.sent);
    }
}

/// A message in a form that runs none of the caller's code under the socket's lock.
enum Prepared<'a> {
    Borrowed(Body<'a>),
    Made(Message),
}

impl<'a> Prepared<'a> {
    #[inline]
    fn new(core: &Core, message: &'a (impl IntoMessage + Clone)) -> Self {
        let small = message.as_lone_frame().and_then(Body::small_frame);
        let ready = message.as_message().filter(|_| !core.pool.is_in_use()).map(Body::Message);
        match small.or(ready) {
            Some(body) => Self::Borrowed(body),
            None => Self::Made(core.pool.message_of(message.clone())),
        }
    }

    #[inline]
    fn body(&self) -> Body<'_> {
        match self {
            Self::Borrowed(body) => *body,
            Self::Made(message) => Body::Message(message),
        }
    }
}

impl<K: Sends> Socket<K> {
    /// Sends each of `messages` in order, and leaves the vector empty. It waits and drops just as
    /// [`send`](Self::send) does, but takes the socket's lock once for many. Other tasks' messages
    /// may come between them.
    ///
    /// A large frame is cloned to be queued, so give those as [`Bytes`](crate::Bytes) or in a [`Message`].
    /// An error hands back the message that was refused; those after it stay in the vector.
    ///
    /// ```
    /// # async fn relay(pull: zestmq::Pull, push: zestmq::Push) -> std::io::Result<()> {
    /// let mut batch = Vec::new();
    /// loop {
    ///     pull.recv_many(&mut batch, 100).await?;
    ///     batch.retain(|message| !message[0].is_empty());
    ///     push.send_many(&mut batch).await?;
    /// }
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the vector holds just the messages that were not sent.
    pub async fn send_many(
        &self,
        messages: &mut Vec<impl IntoMessage + Clone>,
    ) -> Result<(), SendError> {
        let (core, mut unsent) = (&*self.core, Unsent { messages, sent: 0 });
        while unsent.sent < unsent.messages.len() {
            let (Unsent { messages, sent }, mut bytes) = (&mut unsent, 0);
            let mut batch = Vec::with_capacity(BATCH_MESSAGES.min(messages.len() - *sent));
            for message in &messages[*sent..] {
                if batch.len() == BATCH_MESSAGES || bytes >= BATCH_BYTES {
                    break;
                }
                let prepared = Prepared::new(core, message);
                bytes += prepared.body().bytes();
                batch.push(prepared);
            }
            let mut rest = &batch[..];
            // The last goes the ordinary way, which decides when to yield and who writes.
            while let [earlier @ .., _] = rest {
                let count = core.try_send_many(earlier.iter().map(Prepared::body));
                *sent += count;
                let body = rest[count].body();
                let outcome = core.send(body).await;
                *sent += 1;
                outcome
                    .map_err(|refusal| core.explain(refusal, body.with_message(Message::clone)))?;
                rest = &rest[count + 1..];
            }
        }
        Ok(())
    }
}

impl<K: Receives> Socket<K> {
    /// Waits for a message as [`recv`](Self::recv) does, and appends it and those that follow it at
    /// once, up to `limit` or 1,024. Returns how many: none only if `limit` is 0.
    ///
    /// # Cancel safety
    ///
    /// A call that did not complete has taken nothing.
    pub async fn recv_many(
        &self,
        messages: &mut Vec<Message>,
        limit: usize,
    ) -> Result<usize, RecvError> {
        let start = messages.len();
        if limit > 0 {
            messages.push(self.recv().await?);
            self.core.try_recv_many(messages, BATCH_MESSAGES.min(limit) - 1);
        }
        Ok(messages.len() - start)
    }
}
