//! Buffers that are filled where their receivers will read them.

use std::fmt;
use std::ops::{Deref, DerefMut};

use bytes::Bytes;

use super::Socket;
use crate::IntoFrame;
use crate::kind::Sends;
use crate::queue::Buffer;
use crate::shared_pool::Writable;

/// A buffer from [`Socket::loan`], to fill and send as a frame. Dropping it gives it back.
pub struct Loan(Box<dyn Writable>);

impl<K: Sends> Socket<K> {
    /// A buffer of `len` zeros that this socket sends with no copy. Never waits.
    ///
    /// It is shared memory if it has 64 KiB or more, a `shm://` peer is connected, and
    /// [there is room](crate::Options::max_shared_memory); otherwise it is ordinary memory.
    ///
    /// ```
    /// # async fn film(publisher: zestmq::Pub) -> Result<(), zestmq::SendError> {
    /// let mut image = publisher.loan(1920 * 1080 * 3);
    /// image.fill(0x80);
    /// publisher.publish("camera.1", image).await?;
    /// # Ok(()) }
    /// ```
    pub fn loan(&self, len: usize) -> Loan {
        let Some(mut shared) = self.core.pool.loan(len) else { return Loan::ordinary(len) };
        shared.bytes_mut().fill(0);
        Loan(shared)
    }

    /// Like [`loan`](Self::loan), and saves the time of zeroing the buffer.
    ///
    /// It may start with the bytes of messages that this socket sent earlier, to any peer. Whatever
    /// you do not overwrite is sent again.
    pub fn loan_unzeroed(&self, len: usize) -> Loan {
        self.core.pool.loan(len).map_or_else(|| Loan::ordinary(len), Loan)
    }
}

impl Loan {
    fn ordinary(len: usize) -> Self {
        let mut buffer = Buffer::default();
        buffer.grow_to(len);
        buffer.resize(len, 0);
        Self(Box::new(buffer))
    }
}

impl Deref for Loan {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl DerefMut for Loan {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Loan {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl IntoFrame for Loan {
    fn into_frame(self) -> Bytes {
        self.0.freeze()
    }
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan").field("len", &self.len()).finish_non_exhaustive()
    }
}
