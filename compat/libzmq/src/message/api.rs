//! The `zmq_msg_*` functions that need no socket.

use std::ffi::{CStr, c_char, c_int, c_void};

pub use super::loan::zmq_free_fn;
use super::{Body, Frame, LentBuffer, label};
use crate::errno::{Result, boundary, ensure, status};
use crate::foreign;

/// The memory for one frame.
#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[cfg_attr(target_pointer_width = "64", repr(align(8)))]
#[cfg_attr(target_pointer_width = "32", repr(align(4)))]
pub struct zmq_msg_t {
    /// Opaque.
    pub __: [u8; 64],
}

impl Default for zmq_msg_t {
    fn default() -> Self {
        Self { __: [0; 64] }
    }
}

#[inline(always)]
unsafe fn initialise(message: *mut zmq_msg_t, frame: impl FnOnce() -> Result<Frame>) -> c_int {
    status(|| {
        ensure(!message.is_null(), libc::EFAULT)?;
        frame().map(|frame| unsafe { message.cast::<Frame>().write(frame) })
    })
}

/// Makes an empty frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_init(message: *mut zmq_msg_t) -> c_int {
    unsafe { initialise(message, || Ok(Frame::empty())) }
}

/// Makes a frame for the caller to fill.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_init_size(message: *mut zmq_msg_t, size: usize) -> c_int {
    unsafe { initialise(message, || Body::with_size(size).map(Frame::new)) }
}

/// Makes a frame of the caller's memory, which is needed until `release` is called, or for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_init_data(
    message: *mut zmq_msg_t,
    data: *mut c_void,
    size: usize,
    release: zmq_free_fn,
    hint: *mut c_void,
) -> c_int {
    unsafe {
        initialise(message, || {
            let bytes = foreign::bytes(data, size)?;
            Ok(match release {
                Some(_) => Frame::lent(LentBuffer { data, len: size, release, hint }),
                None => Frame::constant(bytes),
            })
        })
    }
}

/// Makes a frame that is a copy of the bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_init_buffer(
    message: *mut zmq_msg_t,
    data: *const c_void,
    size: usize,
) -> c_int {
    unsafe {
        initialise(message, || {
            let mut frame = Frame::empty();
            frame.fill(foreign::bytes(data, size)?).map(|()| frame)
        })
    }
}

/// Releases a frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_close(message: *mut zmq_msg_t) -> c_int {
    status(|| unsafe {
        let frame = std::ptr::read(Frame::borrow(message)?);
        // First, because the release function may free the memory that `message` is in.
        message.cast::<u32>().write(0);
        drop(frame);
        Ok(())
    })
}

/// Moves a frame, leaving `from` empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_move(to: *mut zmq_msg_t, from: *mut zmq_msg_t) -> c_int {
    unsafe { assign(to, from, Frame::move_from) }
}

/// Copies a small frame, or shares a large one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_copy(to: *mut zmq_msg_t, from: *mut zmq_msg_t) -> c_int {
    unsafe { assign(to, from, Frame::copy_from) }
}

#[inline(always)]
unsafe fn assign(
    to: *mut zmq_msg_t,
    from: *mut zmq_msg_t,
    how: impl FnOnce(&mut Frame, &mut Frame),
) -> c_int {
    status(|| unsafe {
        let target = Frame::borrow(to)?;
        if to != from {
            how(target, Frame::borrow(from)?);
        }
        Ok(())
    })
}

/// The frame's bytes. Not null even if there are none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_data(message: *mut zmq_msg_t) -> *mut c_void {
    boundary(|| unsafe { Frame::borrow(message) }.map(|frame| frame.data().cast()))
}

/// The frame's size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_size(message: *const zmq_msg_t) -> usize {
    unsafe { Frame::view(message) }.map_or(0, |frame| frame.bytes().len())
}

/// Whether more frames of its message follow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_more(message: *const zmq_msg_t) -> c_int {
    unsafe { Frame::view(message) }.is_ok_and(|frame| frame.more).into()
}

/// Reads `ZMQ_MORE`, `ZMQ_SRCFD` or `ZMQ_SHARED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_get(message: *const zmq_msg_t, property: c_int) -> c_int {
    boundary(|| unsafe { Frame::view(message) }?.number(property))
}

/// Fails with `EINVAL`: libzmq has no property that can be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_set(_: *mut zmq_msg_t, _property: c_int, _value: c_int) -> c_int {
    status(|| Err(libc::EINVAL))
}

/// A property of the frame's sender.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_gets(
    message: *const zmq_msg_t,
    name: *const c_char,
) -> *const c_char {
    boundary(|| unsafe {
        Frame::view(message)?.property(foreign::text(name)?).map(CStr::as_ptr).ok_or(libc::EINVAL)
    })
}

/// Names the peer that a SERVER or a PEER is to send it to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_set_routing_id(message: *mut zmq_msg_t, routing_id: u32) -> c_int {
    status(|| label::set_routing_id(&mut unsafe { Frame::borrow(message) }?.label, routing_id))
}

/// The peer that it came from or is for, or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_routing_id(message: *mut zmq_msg_t) -> u32 {
    unsafe { Frame::view(message) }.map_or(0, Frame::routing_id)
}

/// Names the group that a RADIO is to send it to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_set_group(message: *mut zmq_msg_t, group: *const c_char) -> c_int {
    status(|| unsafe {
        // It may point into the label that is replaced.
        let group = foreign::c_text(group)?.to_owned();
        label::set_group(&mut Frame::borrow(message)?.label, &group)
    })
}

/// Its group, which lives as long as the frame keeps it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_msg_group(message: *mut zmq_msg_t) -> *const c_char {
    boundary(|| unsafe { Frame::view(message) }.map(|frame| frame.group().as_ptr()))
}
