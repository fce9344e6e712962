//! Passing file descriptors beside the bytes of a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use socket2::Socket;

const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(1));

pub(super) fn send(socket: &Socket, slices: &[IoSlice<'_>], file: &OwnedFd) -> io::Result<usize> {
    let (mut space, files) = ([MaybeUninit::uninit(); CONTROL_SPACE], [file.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    Ok(sendmsg(socket, slices, &mut control, SendFlags::NOSIGNAL)?)
}

/// Returns how much it has read, and whether that has left nothing. A read stops at each descriptor.
pub(super) fn receive(
    socket: &Socket,
    buffer: &mut [u8],
    mut take: impl FnMut(OwnedFd) -> io::Result<()>,
) -> io::Result<(usize, bool)> {
    let (mut space, room) = ([MaybeUninit::uninit(); CONTROL_SPACE], buffer.len());
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let read =
        recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let mut is_drained =
        (1..room).contains(&read.bytes) && !read.flags.contains(ReturnFlags::CTRUNC);
    for message in control.drain() {
        is_drained = false;
        if let RecvAncillaryMessage::ScmRights(mut files) = message {
            files.try_for_each(&mut take)?;
        }
    }
    Ok((read.bytes, is_drained))
}
