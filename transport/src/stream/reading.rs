//! The receiving half of a stream.

use std::io;
use std::task::{Context, Poll};

use super::{ReadHalf, Reader};

impl ReadHalf {
    /// Appends at most `limit` bytes to `buffer`, within its spare capacity, and says how many.
    /// Zero is the end of the stream, so having no room to read into is an error.
    ///
    /// A short read clears the stream's readiness, which saves the next poll a system call.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        self.read(Some(cx), buffer, limit)
    }

    /// Like [`poll_read`](Self::poll_read), whatever the runtime believes about readiness. After `Pending`, the
    /// stream's descriptor becomes readable when there is more.
    #[inline]
    pub fn read_now(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Poll<io::Result<usize>> {
        self.read(None, buffer, limit)
    }

    #[inline]
    fn read(
        &mut self,
        #[allow(unused_mut, reason = "only TLS needs it")] mut cx: Option<&mut Context<'_>>,
        buffer: &mut Vec<u8>,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        let room = limit.min(buffer.capacity() - buffer.len());
        if room == 0 {
            return Poll::Ready(Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "no room to read",
            )));
        }
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            let read = |sealed: &mut _, room| self.reader.read(cx.as_deref_mut(), sealed, room);
            return tls.poll_read(buffer, room, read);
        }
        self.reader.read(cx, buffer, room)
    }

    /// Whether a short read may leave bytes behind that the stream's descriptor does not show.
    #[inline]
    pub fn reads_ahead(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return true;
        }
        false
    }
}

impl Reader {
    #[inline]
    fn read(
        &mut self,
        cx: Option<&mut Context<'_>>,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> Poll<io::Result<usize>> {
        let outcome = match (self, cx) {
            #[cfg(target_os = "linux")]
            (Self::Local(reader), cx) => return reader.read(cx, buffer, room),
            (Self::Socket(socket), Some(cx)) => return socket.poll_read(cx, buffer, room),
            (Self::Socket(socket), None) => socket.read_now(buffer, room),
            #[cfg(windows)]
            (Self::Pipe(pipe), Some(cx)) => {
                return pipe.poll_read(cx, room, |bytes| buffer.extend_from_slice(bytes));
            }
            #[cfg(windows)]
            (Self::Pipe(pipe), None) => crate::socket::append(buffer, room, |it| pipe.read_now(it)),
        };
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            outcome => Poll::Ready(outcome),
        }
    }
}
