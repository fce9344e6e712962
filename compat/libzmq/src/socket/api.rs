//! The functions that take a socket.

use std::ffi::{c_char, c_int, c_void};

use libc::iovec;

use super::Socket;
use crate::constants::ZMQ_SNDMORE;
use crate::context::Context;
use crate::errno::{boundary, ensure, status};
use crate::foreign::{self, Handle};
use crate::message::Frame;
use crate::zmq_msg_t;

/// Makes a socket.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_socket(context: *mut c_void, socket_type: c_int) -> *mut c_void {
    boundary(|| {
        Socket::new(&unsafe { Context::share(context) }?, socket_type).map(Handle::into_handle)
    })
}

/// Frees a socket without blocking. Its queued messages linger in the background.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_close(socket: *mut c_void) -> c_int {
    status(|| unsafe { Socket::take(socket) }.map(Socket::close))
}

/// Sets an option.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_setsockopt(
    socket: *mut c_void,
    option: c_int,
    value: *const c_void,
    size: usize,
) -> c_int {
    status(|| unsafe {
        let socket = Socket::borrow(socket)?;
        let bytes = foreign::bytes(value, size).map_err(|_| libc::EINVAL)?;
        socket.set_option(option, Some(bytes).filter(|_| !value.is_null()))
    })
}

/// Reads an option, zeroes the rest of the buffer, and sets `size` to the size of the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_getsockopt(
    socket: *mut c_void,
    option: c_int,
    value: *mut c_void,
    size: *mut usize,
) -> c_int {
    status(|| unsafe {
        let (socket, size) = (Socket::borrow(socket)?, size.as_mut().ok_or(libc::EINVAL)?);
        socket.option(option)?.render(*size, |bytes| {
            foreign::write(value, bytes)?;
            // Programs read a larger buffer whole, such as `ZMQ_RCVMORE` as an `int64_t`.
            if !value.is_null() {
                value.byte_add(bytes.len()).cast::<u8>().write_bytes(0, *size - bytes.len());
            }
            *size = bytes.len();
            Ok(())
        })
    })
}

/// Listens on an endpoint. Blocks only while a host name resolves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_bind(socket: *mut c_void, endpoint: *const c_char) -> c_int {
    status(|| unsafe { Socket::borrow(socket)?.bind(foreign::text(endpoint)?) })
}

/// Dials an endpoint in the background.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_connect(socket: *mut c_void, endpoint: *const c_char) -> c_int {
    status(|| unsafe { Socket::borrow(socket)?.connect(foreign::text(endpoint)?) })
}

/// Undoes a bind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_unbind(socket: *mut c_void, endpoint: *const c_char) -> c_int {
    status(|| unsafe { Socket::borrow(socket)?.detach(foreign::text(endpoint)?) })
}

/// Undoes a connect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_disconnect(socket: *mut c_void, endpoint: *const c_char) -> c_int {
    unsafe { zmq_unbind(socket, endpoint) }
}

/// Reports the chosen events on an inproc PAIR, or stops if `endpoint` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_socket_monitor(
    socket: *mut c_void,
    endpoint: *const c_char,
    events: c_int,
) -> c_int {
    status(|| unsafe {
        let socket = Socket::borrow(socket)?;
        socket.set_monitor(
            (!endpoint.is_null()).then(|| foreign::text(endpoint)).transpose()?,
            events,
        )
    })
}

/// Sizes are reported as an `int`, so larger frames are reported as the largest.
#[inline]
fn reported(size: usize) -> c_int {
    size.try_into().unwrap_or(c_int::MAX)
}

/// Sends a copy of the bytes as one frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_send(
    socket: *mut c_void,
    data: *const c_void,
    size: usize,
    flags: c_int,
) -> c_int {
    boundary(|| unsafe {
        Socket::borrow(socket)?.send(foreign::bytes(data, size)?, flags).map(|()| reported(size))
    })
}

/// Sends bytes that never change or go away as one frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_send_const(
    socket: *mut c_void,
    data: *const c_void,
    size: usize,
    flags: c_int,
) -> c_int {
    boundary(|| unsafe {
        let socket = Socket::borrow(socket)?;
        socket.send(&Frame::constant(foreign::bytes(data, size)?), flags).map(|()| reported(size))
    })
}

/// Sends a frame, which is left empty. After a failure it is as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_send(
    message: *mut zmq_msg_t,
    socket: *mut c_void,
    flags: c_int,
) -> c_int {
    boundary(|| {
        let (socket, frame) = unsafe { (Socket::borrow(socket)?, Frame::borrow(message)?) };
        socket.send(&*frame, flags)?;
        if let Some(loan) = frame.loan().filter(|_| socket.uses_network) {
            loan.release_on(&socket.membership.runtime);
        }
        let size = frame.bytes().len();
        frame.clear();
        Ok(reported(size))
    })
}

/// Receives one frame, cut to fit the buffer, and returns its full size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_recv(
    socket: *mut c_void,
    buffer: *mut c_void,
    size: usize,
    flags: c_int,
) -> c_int {
    boundary(|| unsafe {
        Socket::borrow(socket)?.receive_with(flags, |frame| {
            foreign::write(buffer, &frame[..frame.len().min(size)]).map(|()| reported(frame.len()))
        })
    })
}

/// Receives one frame in place of what `message` held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_recv(
    message: *mut zmq_msg_t,
    socket: *mut c_void,
    flags: c_int,
) -> c_int {
    boundary(|| {
        let (socket, frame) = unsafe { (Socket::borrow(socket)?, Frame::borrow(message)?) };
        socket.receive_into(frame, flags).map(|()| reported(frame.bytes().len()))
    })
}

/// An older form of [`zmq_msg_send`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_sendmsg(
    socket: *mut c_void,
    message: *mut zmq_msg_t,
    flags: c_int,
) -> c_int {
    unsafe { zmq_msg_send(message, socket, flags) }
}

/// An older form of [`zmq_msg_recv`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_recvmsg(
    socket: *mut c_void,
    message: *mut zmq_msg_t,
    flags: c_int,
) -> c_int {
    unsafe { zmq_msg_recv(message, socket, flags) }
}

/// Sends each buffer as a frame, all with `flags` but for `ZMQ_SNDMORE` on the last. Returns the
/// last one's size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_sendiov(
    socket: *mut c_void,
    frames: *mut iovec,
    count: usize,
    flags: c_int,
) -> c_int {
    boundary(|| unsafe {
        let socket = Socket::borrow(socket)?;
        ensure(!frames.is_null() && count > 0, libc::EINVAL)?;
        let frames = std::slice::from_raw_parts(frames, count);
        for (index, frame) in frames.iter().enumerate() {
            let flags = if index + 1 == count { flags & !ZMQ_SNDMORE } else { flags };
            socket.send(foreign::bytes(frame.iov_base, frame.iov_len)?, flags)?;
        }
        Ok(reported(frames[count - 1].iov_len))
    })
}

/// Receives up to `count` frames of one message into buffers that the caller must `free`, and
/// sets `count` to how many there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_recviov(
    socket: *mut c_void,
    frames: *mut iovec,
    count: *mut usize,
    flags: c_int,
) -> c_int {
    boundary(|| unsafe {
        let socket = Socket::borrow(socket)?;
        let count =
            count.as_mut().filter(|count| **count > 0 && !frames.is_null()).ok_or(libc::EINVAL)?;
        let room = std::mem::take(count);
        while *count == 0 || (*count < room && socket.is_mid_message()) {
            frames.add(*count).write(socket.receive_with(flags, |frame| {
                let iov_base = libc::malloc(frame.len());
                foreign::write(iov_base, frame).map_err(|_| libc::ENOMEM)?;
                Ok(iovec { iov_base, iov_len: frame.len() })
            })?);
            *count += 1;
        }
        Ok(reported(*count))
    })
}
