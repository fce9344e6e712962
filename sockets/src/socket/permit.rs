//! Waiting for room without giving up a message.

use std::fmt;
use std::marker::PhantomData;

use super::{Outgoing, Socket};
use crate::engine::Waiting;
use crate::kind::{Deals, Routes, Sends};
use crate::{Closed, IntoMessage, SendError};

impl<K: Deals> Socket<K> {
    /// Waits until a peer has room for one message, and keeps that room for the [`Permit`]. It
    /// waits in the same line as [`send`](Self::send). A REQ also waits for its turn to send,
    /// but the permit does not keep that turn from other tasks.
    ///
    /// ```
    /// # async fn feed(push: zestmq::Push, pull: zestmq::Pull, mut jobs: Vec<String>)
    /// # -> Result<(), Box<dyn std::error::Error>> {
    /// while !jobs.is_empty() {
    ///     tokio::select! {
    ///         permit = push.reserve() => permit?.send(jobs.remove(0))?,
    ///         result = pull.recv() => println!("{:?}", result?),
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses the place in line, and nothing else.
    pub async fn reserve(&self) -> Result<Permit<'_, K>, Closed> {
        Ok(Permit(self.core.reserve(None).await?, PhantomData))
    }
}

impl<K: Routes> Socket<K> {
    /// Like [`reserve`](Self::reserve), for a message that starts with this routing id or topic.
    /// Unless [mandatory](Self::set_mandatory) or [nodrop](Self::set_nodrop) is on, it never waits
    /// and keeps no room, and a full peer misses the message as usual.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses the place in line, and nothing else.
    pub async fn reserve_for(
        &self,
        first_frame: impl AsRef<[u8]>,
    ) -> Result<Permit<'_, K>, Closed> {
        Ok(Permit(self.core.reserve(Some(first_frame.as_ref())).await?, PhantomData))
    }
}

/// Room for one message, from [`Socket::reserve`] or [`Socket::reserve_for`]. Dropping it gives the
/// room to the next sender in line.
///
/// It counts against [`send_hwm`](crate::Options::send_hwm) only: its message may be of any size,
/// whatever bytes have been queued since.
#[must_use = "the room is given up when the permit is dropped"]
pub struct Permit<'a, K>(Waiting<'a>, PhantomData<K>);

impl<K: Sends> Permit<'_, K> {
    /// Sends like [`Socket::try_send`], into the room that was kept. Never waits.
    ///
    /// The message comes back in [`SendError::Full`] only if it no longer goes where the room is:
    /// that peer has left, say, or a full one has subscribed since.
    pub fn send(mut self, message: impl IntoMessage) -> Result<K::Sent, SendError> {
        let Waiting { core, waiter } = &mut self.0;
        let mut outgoing = Outgoing::new(core, message);
        let outcome = outgoing.offer(core, waiter, None);
        outgoing.conclude(core, outcome)
    }
}

impl<K> fmt::Debug for Permit<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}
