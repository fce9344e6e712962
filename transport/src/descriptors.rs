//! Passing file descriptors beside the bytes of a Unix socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

/// The most that Linux passes in one write.
const MOST: usize = 253;
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(MOST));
/// Such a read needs its buffer cleared first.
const LONGEST_READ: usize = 64 * 1024;

/// The descriptors on their way through one [`Stream`](crate::Stream). Each arrives no later than
/// the bytes that were written after it was sent.
#[derive(Debug, Default)]
pub struct Descriptors {
    outgoing: Mutex<Vec<Arc<OwnedFd>>>,
    incoming: Mutex<VecDeque<OwnedFd>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Descriptors {
    /// Has it go with the next write, which fails if more than 253 are waiting.
    pub fn send(&self, descriptor: Arc<OwnedFd>) {
        lock(&self.outgoing).push(descriptor);
    }

    /// The oldest that has arrived. A read fails if more than 253 are left waiting.
    pub fn take(&self) -> Option<OwnedFd> {
        lock(&self.incoming).pop_front()
    }

    pub(crate) fn write(&self, stream: &UnixStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let (mut outgoing, mut space) =
            (lock(&self.outgoing), [MaybeUninit::uninit(); CONTROL_SPACE]);
        let descriptors = Vec::from_iter(outgoing.iter().map(|it| it.as_fd()));
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
            return Err(io::Error::other("too many descriptors for one write"));
        }
        let send = || Ok(sendmsg(stream, slices, &mut control, SendFlags::NOSIGNAL)?);
        let written = stream.try_io(Interest::WRITABLE, send)?;
        outgoing.clear();
        Ok(written)
    }

    pub(crate) fn read(&self, stream: &UnixStream, buffer: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let read =
            recvmsg(stream, &mut [IoSliceMut::new(buffer)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let mut incoming = lock(&self.incoming);
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                incoming.extend(descriptors);
            }
        }
        if read.flags.contains(ReturnFlags::CTRUNC) {
            return Err(io::Error::other(
                "this process has no descriptor left for the peer's shared memory",
            ));
        } else if incoming.len() > MOST {
            return Err(io::Error::other("the peer sent more descriptors than it uses"));
        }
        Ok(read.bytes)
    }

    /// A read stops at each descriptor, so a short one does not show that nothing is left.
    pub(crate) fn poll_read(
        &self,
        cx: &mut Context<'_>,
        stream: &UnixStream,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> Poll<io::Result<usize>> {
        let start = buffer.len();
        loop {
            ready!(stream.poll_read_ready(cx))?;
            buffer.resize(start + room.min(LONGEST_READ), 0);
            let read =
                stream.try_io(Interest::READABLE, || self.read(stream, &mut buffer[start..]));
            buffer.truncate(start + read.as_ref().unwrap_or(&0));
            if !read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return Poll::Ready(read);
            }
        }
    }
}
