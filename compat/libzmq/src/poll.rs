//! Waiting for any of several sockets and descriptors.

use std::ffi::{c_int, c_long, c_short, c_void};
use std::{ptr, slice};

use crate::constants::*;
use crate::errno::{Result, boundary, ensure};
use crate::signal::{Deadline, Host, Masked, Wait, Watched};
use crate::socket::{Access, Found, Socket};
use crate::system::{Descriptor, POLLIN, POLLOUT, POLLPRI, PollFd, SignalMask};

/// Each of our events beside the system's.
const EVENTS: [(c_int, c_short); 3] =
    [(ZMQ_POLLIN, POLLIN), (ZMQ_POLLOUT, POLLOUT), (ZMQ_POLLPRI, POLLPRI)];

/// A socket or a descriptor to wait for.
#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct zmq_pollitem_t {
    /// The socket, or null to use `fd`.
    pub socket: *mut c_void,
    /// The descriptor.
    pub fd: Descriptor,
    /// What to wait for.
    pub events: c_short,
    /// What happened.
    pub revents: c_short,
}

/// Waits until an item is ready, and returns how many are. A negative timeout never ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poll(
    items: *mut zmq_pollitem_t,
    count: c_int,
    timeout: c_long,
) -> c_int {
    unsafe { zmq_ppoll(items, count, timeout, ptr::null()) }
}

/// Like [`zmq_poll`], with this signal mask while it sleeps, unless that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ppoll(
    items: *mut zmq_pollitem_t,
    count: c_int,
    timeout: c_long,
    mask: *const SignalMask,
) -> c_int {
    boundary(|| unsafe {
        let count = usize::try_from(count).map_err(|_| libc::EINVAL)?;
        ensure(count == 0 || !items.is_null(), libc::EFAULT)?;
        let items = if count == 0 { &mut [] } else { slice::from_raw_parts_mut(items, count) };
        poll(&mut Masked(mask.as_ref()), items, timeout, &mut Wait::default(), |handle| {
            Found::find(handle)
        })
    })
}

/// `find` gives the socket that an item points to.
pub fn poll<A: Access>(
    host: &mut impl Host,
    items: &mut [zmq_pollitem_t],
    timeout: c_long,
    wait: &mut Wait,
    find: impl Fn(*mut c_void) -> Result<A> + Copy,
) -> Result<c_int> {
    // When a socket is ready, a list of sockets alone needs no system call and no allocation.
    let mut ready = look_at_sockets(items, None, find)?;
    if ready == 0 && timeout == 0 {
        let mut has_moved = false;
        for item in items.iter().filter(|item| !item.socket.is_null()) {
            has_moved |= find(item.socket)?.visit(Socket::glance)?;
        }
        ready = if has_moved { look_at_sockets(items, None, find)? } else { 0 };
    }
    if (ready > 0 || timeout == 0) && items.iter().all(|item| !item.socket.is_null()) {
        return Ok(ready);
    }
    let mut watched = Watched::default();
    for item in &*items {
        if item.socket.is_null() {
            watched.add_descriptor(pollfd(item));
        } else if ready > 0 || timeout == 0 {
            watched.add_signal(find(item.socket)?.visit(|socket| socket.signal())?);
        } else {
            find(item.socket)?.with(|socket| socket.join(&mut watched, item.events, wait))?;
        }
    }
    let mut deadline = Deadline::after(timeout);
    let mut sockets_ready = ready;
    loop {
        if sockets_ready == 0 && deadline != Deadline::Passed {
            sockets_ready = look_at_sockets(items, Some(wait), find)?;
        }
        if sockets_ready > 0 {
            deadline = Deadline::Passed;
        }
        host.sleep(&mut deadline, &mut watched)?;
        if sockets_ready == 0 {
            sockets_ready = look_at_sockets(items, None, find)?;
        }
        let ready = sockets_ready + look_at_descriptors(items, watched.descriptors());
        if ready > 0 || deadline == Deadline::Passed {
            return Ok(ready);
        }
    }
}

fn look_at_sockets<A: Access>(
    items: &mut [zmq_pollitem_t],
    mut arm: Option<&mut Wait>,
    find: impl Fn(*mut c_void) -> Result<A>,
) -> Result<c_int> {
    // A socket may be listed twice, so no signal is cleared once the looking has begun.
    if let Some(wait) = &arm {
        wait.clear();
    }
    for item in items.iter().filter(|item| !item.socket.is_null()) {
        match &mut arm {
            Some(wait) => find(item.socket)?.with(|socket| socket.arm(item.events, wait))?,
            None => find(item.socket)?.visit(Socket::acknowledge)?,
        }
    }
    let mut ready = 0;
    for item in items.iter_mut().filter(|item| !item.socket.is_null()) {
        item.revents = find(item.socket)?.with(Socket::events)? & item.events;
        ready += c_int::from(item.revents != 0);
    }
    Ok(ready)
}

fn look_at_descriptors(items: &mut [zmq_pollitem_t], descriptors: &[PollFd]) -> c_int {
    let mut ready = 0;
    for (item, descriptor) in
        items.iter_mut().zip(descriptors).filter(|(item, _)| item.socket.is_null())
    {
        let (mut events, mut others) = (0, descriptor.revents);
        for (ours, theirs) in EVENTS {
            events |= if others & theirs != 0 { ours } else { 0 };
            others &= !theirs;
        }
        item.revents = (events | if others != 0 { ZMQ_POLLERR } else { 0 }) as c_short;
        ready += c_int::from(item.revents != 0);
    }
    ready
}

fn pollfd(item: &zmq_pollitem_t) -> PollFd {
    let wanted = EVENTS.iter().filter(|(ours, _)| c_int::from(item.events) & ours != 0);
    PollFd { fd: item.fd, events: wanted.fold(0, |all, (_, theirs)| all | theirs), revents: 0 }
}
