//! Sending and receiving.

use std::future::poll_fn;

use std::task::{Poll, ready};

use super::{Outgoing, Socket};
use crate::engine::{Waiter, Waiting};
use crate::kind::{Receives, Sends};

use crate::{Closed, ConfirmError, Delivery, IntoMessage, Message, RecvError, SendError};

impl<K: Sends> Socket<K> {
    /// Queues a message for writing. Publishers return a [`Delivery`](crate::Delivery).
    ///
    /// With no room for it, PUB, XPUB, RADIO, XSUB, REP and ROUTER drop it for the full peer and
    /// [count](Self::stats) that, unless [nodrop](Self::set_nodrop) or
    /// [mandatory](Self::set_mandatory) makes them wait as the other types do.
    ///
    /// Senders that wait for a peer are served in the order in which they came, and room is kept
    /// for each until its future is polled or dropped. A task that has kept its thread for half a
    /// millisecond yields first, and one that has computed since its last send writes the message
    /// itself. In a quick loop, that is checked only every 64 calls.
    ///
    /// # Cancel safety
    ///
    /// A send that did not complete has sent nothing, and its message is dropped with it. To keep
    /// the message, [`reserve`](Self::reserve) room first.
    #[inline]
    pub fn send(
        &self,
        message: impl IntoMessage,
    ) -> impl Future<Output = Result<K::Sent, SendError>> {
        self.send_as(message)
    }

    /// Like [`send`](Self::send), but says whether the message was queued. With it a ROUTER or a REP
    /// learns that its peer was unknown, was full or had been seen to leave. A peer may also have left
    /// unnoticed, above all while this task kept the runtime's thread.
    ///
    /// ```
    /// # async fn answer(router: zestmq::Router, reply: zestmq::Message) -> Result<(), zestmq::SendError> {
    /// if router.send_reporting(reply).await?.missed() > 0 {
    ///     eprintln!("the client has gone, or does not read");
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// As for `send`.
    #[inline]
    pub fn send_reporting(
        &self,
        message: impl IntoMessage,
    ) -> impl Future<Output = Result<Delivery, SendError>> {
        self.send_as(message)
    }

    #[inline(always)]
    fn send_as<T: From<Delivery>>(
        &self,
        message: impl IntoMessage,
    ) -> impl Future<Output = Result<T, SendError>> {
        let (mut outgoing, mut waiting) = (Outgoing::new(&self.core, message), self.core.waiting());
        poll_fn(move |cx| {
            let Waiting { core, waiter } = &mut waiting;
            let outcome = ready!(outgoing.poll(core, waiter, cx.waker()));
            Poll::Ready(outgoing.conclude(core, outcome))
        })
    }

    /// Like [`send`](Self::send), but hands the message back in [`SendError::Full`] rather than
    /// wait.
    #[inline]
    pub fn try_send(&self, message: impl IntoMessage) -> Result<K::Sent, SendError> {
        let mut outgoing = Outgoing::new(&self.core, message);
        let outcome = outgoing.offer(&self.core, &mut Waiter::default(), None);
        outgoing.conclude(&self.core, outcome)
    }

    /// Waits until all that is queued now has reached the kernel, or has been dropped because its
    /// peer left. Writing never needs this call.
    ///
    /// What is queued for a `connect` waits for its peer, however long that takes.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    pub async fn flush(&self) -> Result<(), Closed> {
        self.core.flush(|_| true).await
    }

    /// Waits until all that was sent so far is confirmed: taken by the application of a zestmq peer, or written
    /// to any other. Fails if any message has been lost since the last call, once the others are confirmed.
    ///
    /// It waits for a peer that is slow or yet to come, however long that takes.
    ///
    /// ```
    /// # async fn submit(push: zestmq::Push) -> Result<(), Box<dyn std::error::Error>> {
    /// push.send("job").await?;
    /// push.confirmed().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    pub async fn confirmed(&self) -> Result<(), ConfirmError> {
        self.core.confirmed().await
    }
}

impl<K: Receives> Socket<K> {
    /// Waits for the next message. Peers with messages take turns.
    ///
    /// A message wakes the task that has waited longest, and no other, so a future that waits must
    /// be polled or dropped. A task that has kept its thread for half a millisecond yields first;
    /// in a quick loop, that is checked only every 64 calls.
    ///
    /// # Cancel safety
    ///
    /// A receive that did not complete has taken nothing, and passes its wake-up on.
    #[inline]
    pub fn recv(&self) -> impl Future<Output = Result<Message, RecvError>> + Send {
        self.core.recv(Waiter::default())
    }

    /// Like [`recv`](Self::recv), but returns [`RecvError::Empty`] rather than wait.
    #[inline]
    pub fn try_recv(&self) -> Result<Message, RecvError> {
        self.core.try_recv()
    }

    /// Under [`confirm_later`](crate::Options::confirm_later), confirms the oldest `count` messages that were
    /// received and are not confirmed, or all if there are fewer. Notices count too. Never waits.
    ///
    /// What is not confirmed when the socket closes goes back to its zestmq sender.
    ///
    /// ```
    /// # async fn store(_: &zestmq::Message) {}
    /// # async fn collect() -> Result<(), zestmq::RecvError> {
    /// let pull = zestmq::Pull::with_options(zestmq::Options::default().confirm_later(true));
    /// store(&pull.recv().await?).await;
    /// pull.confirm(1);
    /// # Ok(()) }
    /// ```
    pub fn confirm(&self, count: usize) {
        self.core.confirm(count);
    }

    /// Begins a graceful stop, and never waits. Go on receiving until that fails with [`RecvError::Closed`], and
    /// then [`close`](Self::close). Bound addresses are free when this returns, and no new peer is taken.
    ///
    /// A zestmq sender keeps what is unread and what is on its way, and can still be answered. Any other is made to
    /// hang up, and all that it had written is received. Nothing can be sent to that one from then on, and it is
    /// dropped if it stays for the linger time.
    pub fn stop_receiving(&self) {
        self.core.stop_receiving();
    }
}
