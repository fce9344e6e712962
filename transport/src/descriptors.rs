//! Passing file descriptors beside the bytes of a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::stream::attempt;

const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(1));
/// Such a read needs its buffer cleared first.
const LONGEST_READ: usize = 64 * 1024;

/// The descriptors on their way through one [`Stream`](crate::Stream), one at a time each way.
///
/// A descriptor arrives no later than the bytes that were written after it was sent, or else never.
/// The system drops it if the receiver has no room for it, and refuses it if the sender's user has too
/// many in flight. The bytes arrive all the same.
#[derive(Debug, Default)]
pub struct Descriptors {
    outgoing: Mutex<Option<Arc<OwnedFd>>>,
    incoming: Mutex<Option<OwnedFd>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Descriptors {
    /// Has it go with the next write.
    pub fn send(&self, descriptor: Arc<OwnedFd>) {
        *lock(&self.outgoing) = Some(descriptor);
    }

    /// The one that has arrived. A read fails if it brings another before this is taken.
    pub fn take(&self) -> Option<OwnedFd> {
        lock(&self.incoming).take()
    }

    pub(crate) fn write(&self, stream: &UnixStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let send = |control: &mut SendAncillaryBuffer<'_, '_, '_>| {
            let send = || Ok(sendmsg(stream, slices, control, SendFlags::NOSIGNAL)?);
            attempt(|send| stream.try_io(Interest::WRITABLE, send), send)
        };
        let mut outgoing = lock(&self.outgoing);
        if let Some(descriptor) = outgoing.take() {
            let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
            let descriptors = [descriptor.as_fd()];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
            match send(&mut control) {
                Ok(written) => return Ok(written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    *outgoing = Some(descriptor);
                    return Err(error);
                }
                // If the descriptor was not the cause, the next write fails too.
                Err(_) => {}
            }
        }
        send(&mut SendAncillaryBuffer::default())
    }

    pub(crate) fn read(&self, stream: &UnixStream, buffer: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let read =
            recvmsg(stream, &mut [IoSliceMut::new(buffer)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let mut incoming = lock(&self.incoming);
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                for descriptor in descriptors {
                    if incoming.replace(descriptor).is_some() {
                        return Err(io::Error::other(
                            "the peer sent more descriptors than it uses",
                        ));
                    }
                }
            }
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
