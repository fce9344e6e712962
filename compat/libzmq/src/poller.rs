//! `zmq_poller`: a list of items for [`poll`] that is kept between waits.

use std::ffi::{c_int, c_long, c_short, c_void};
use std::sync::Arc;
use std::{ptr, slice};

use crate::constants::*;
use crate::errno::{Result, boundary, ensure, status};
use crate::foreign::Handle;
use crate::poll::poll;
use crate::signal::{CProgram, Signal, Wait};
use crate::socket::{Access, Found, IN, OUT};
use crate::system::{Descriptor, NO_DESCRIPTOR};
use crate::zmq_pollitem_t;

const ALL_EVENTS: c_int = ZMQ_POLLIN | ZMQ_POLLOUT | ZMQ_POLLERR | ZMQ_POLLPRI;

/// What a poller says of one of its items.
#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct zmq_poller_event_t {
    /// The socket, or null.
    pub socket: *mut c_void,
    /// The descriptor, or -1.
    pub fd: Descriptor,
    /// What the item was added with.
    pub user_data: *mut c_void,
    /// What happened.
    pub events: c_short,
}

const NO_EVENT: zmq_poller_event_t = zmq_poller_event_t {
    socket: ptr::null_mut(),
    fd: NO_DESCRIPTOR,
    user_data: ptr::null_mut(),
    events: 0,
};

/// A socket and -1, or null and a descriptor.
type Key = (*mut c_void, Descriptor);

#[derive(Default)]
struct Poller {
    items: Vec<zmq_pollitem_t>,
    user_data: Vec<*mut c_void>,
    has_had_thread_safe_socket: bool,
    /// Made when the program asks for its descriptor. The thread-safe members are then kept armed.
    /// Until then each wait borrows a signal, so the poller has none that could outlive a context.
    exposed: Option<Arc<Signal>>,
}

impl Handle for Poller {
    const TAG: u32 = u32::from_be_bytes(*b"\xE5zpl");
    const IMPOSTOR: c_int = libc::EFAULT;
}

fn check_events(events: c_short) -> Result<()> {
    ensure(c_int::from(events) & !ALL_EVENTS == 0, libc::EINVAL)
}

/// Here and below, every socket among the items must be alive.
impl Poller {
    fn position(&self, key: Key) -> Result<usize> {
        self.items.iter().position(|item| (item.socket, item.fd) == key).ok_or(libc::EINVAL)
    }

    unsafe fn add(&mut self, key: Key, user_data: *mut c_void, events: c_short) -> Result<()> {
        check_events(events)?;
        ensure(self.position(key).is_err(), libc::EINVAL)?;
        self.has_had_thread_safe_socket |= unsafe { thread_safe(key.0) }.is_some();
        if let Some(exposed) = &self.exposed {
            unsafe { follow(key.0, exposed) }?;
        }
        self.items.push(zmq_pollitem_t { socket: key.0, fd: key.1, events, revents: 0 });
        self.user_data.push(user_data);
        Ok(())
    }

    fn modify(&mut self, key: Key, events: c_short) -> Result<()> {
        let index = check_events(events).and(self.position(key))?;
        self.items[index].events = events;
        Ok(())
    }

    fn remove(&mut self, key: Key) -> Result<()> {
        let index = self.position(key)?;
        self.items.remove(index);
        self.user_data.remove(index);
        Ok(())
    }

    unsafe fn expose(&mut self) -> Result<Descriptor> {
        ensure(self.has_had_thread_safe_socket, libc::EINVAL)?;
        if let Some(exposed) = &self.exposed {
            return Ok(exposed.expose());
        }
        let signal = Signal::new()?;
        self.items.iter().try_for_each(|item| unsafe { follow(item.socket, &signal) })?;
        Ok(self.exposed.insert(signal).expose())
    }

    /// poll(2) reports a hang-up even to one who asks for nothing, unless the descriptor is negative.
    fn flip_unwatched(&mut self) {
        let unwatched = self.items.iter_mut().filter(|it| it.socket.is_null() && it.events == 0);
        unwatched.for_each(|item| item.fd = !item.fd);
    }

    unsafe fn wait(&mut self, events: &mut [zmq_poller_event_t], timeout: c_long) -> Result<c_int> {
        ensure(timeout >= 0 || self.items.iter().any(|item| item.events != 0), libc::EFAULT)?;
        let find = |socket| unsafe { Found::find(socket) };
        let mut wait = self.exposed.clone().map(Wait::on).unwrap_or_default();
        if self.exposed.is_some() {
            wait.clear();
            for socket in self.items.iter().filter_map(|item| unsafe { thread_safe(item.socket) }) {
                socket.with(|socket| socket.arm(IN | OUT, &mut wait))?;
            }
        }
        self.flip_unwatched();
        let ready = poll(&mut CProgram, &mut self.items, timeout, &mut wait, find);
        self.flip_unwatched();
        let ready = ready?;
        ensure(ready > 0, libc::EAGAIN)?;
        let items = self.items.iter().zip(&self.user_data).filter(|(item, _)| item.revents != 0);
        for (event, (item, &user_data)) in events.iter_mut().zip(items) {
            *event = zmq_poller_event_t {
                socket: item.socket,
                fd: item.fd,
                user_data,
                events: item.revents,
            };
        }
        Ok(ready.min(events.len() as c_int))
    }
}

unsafe fn thread_safe<'a>(socket: *mut c_void) -> Option<Found<'a>> {
    unsafe { Found::find(socket) }.ok().filter(|found| matches!(found, Found::Shared(_)))
}

/// Has `signal` raised by a thread-safe socket that is ready, or when it becomes so.
unsafe fn follow(socket: *mut c_void, signal: &Arc<Signal>) -> Result<()> {
    let Some(socket) = (unsafe { thread_safe(socket) }) else { return Ok(()) };
    socket.with(|socket| {
        socket.arm(IN | OUT, &mut Wait::on(Arc::clone(signal)))?;
        if socket.events() != Ok(0) {
            signal.raise();
        }
        Ok(())
    })
}

unsafe fn of_socket<'a>(poller: *mut c_void, socket: *mut c_void) -> Result<(&'a mut Poller, Key)> {
    unsafe { Ok((Poller::borrow(poller)?, Found::find(socket).map(|_| (socket, NO_DESCRIPTOR))?)) }
}

unsafe fn of_descriptor<'a>(poller: *mut c_void, fd: Descriptor) -> Result<(&'a mut Poller, Key)> {
    let poller = unsafe { Poller::borrow(poller) }?;
    ensure(fd as isize >= 0, libc::EBADF).map(|()| (poller, (ptr::null_mut(), fd)))
}

/// Makes a poller with no items.
#[unsafe(no_mangle)]
pub extern "C" fn zmq_poller_new() -> *mut c_void {
    Poller::default().into_handle()
}

/// Frees a poller, and sets the pointer to null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_destroy(poller: *mut *mut c_void) -> c_int {
    status(|| unsafe {
        let poller = poller.as_mut().ok_or(libc::EFAULT)?;
        Poller::take(*poller).map(|_| *poller = ptr::null_mut())
    })
}

/// Counts the items.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_size(poller: *mut c_void) -> c_int {
    boundary(|| unsafe { Poller::borrow(poller) }.map(|poller| poller.items.len() as c_int))
}

/// Adds a socket.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_add(
    poller: *mut c_void,
    socket: *mut c_void,
    user_data: *mut c_void,
    events: c_short,
) -> c_int {
    status(|| unsafe {
        of_socket(poller, socket).and_then(|(it, key)| it.add(key, user_data, events))
    })
}

/// Adds a descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_add_fd(
    poller: *mut c_void,
    fd: Descriptor,
    user_data: *mut c_void,
    events: c_short,
) -> c_int {
    status(|| unsafe {
        of_descriptor(poller, fd).and_then(|(it, key)| it.add(key, user_data, events))
    })
}

/// Changes what a socket is watched for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_modify(
    poller: *mut c_void,
    socket: *mut c_void,
    events: c_short,
) -> c_int {
    status(|| unsafe { of_socket(poller, socket) }.and_then(|(it, key)| it.modify(key, events)))
}

/// Changes what a descriptor is watched for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_modify_fd(
    poller: *mut c_void,
    fd: Descriptor,
    events: c_short,
) -> c_int {
    status(|| unsafe { of_descriptor(poller, fd) }.and_then(|(it, key)| it.modify(key, events)))
}

/// Removes a socket.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_remove(poller: *mut c_void, socket: *mut c_void) -> c_int {
    status(|| unsafe { of_socket(poller, socket) }.and_then(|(it, key)| it.remove(key)))
}

/// Removes a descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_remove_fd(poller: *mut c_void, fd: Descriptor) -> c_int {
    status(|| unsafe { of_descriptor(poller, fd) }.and_then(|(it, key)| it.remove(key)))
}

/// Waits until an item is ready, and describes the first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_wait(
    poller: *mut c_void,
    event: *mut zmq_poller_event_t,
    timeout: c_long,
) -> c_int {
    unsafe { zmq_poller_wait_all(poller, event, 1, timeout) }.min(0)
}

/// Waits until items are ready, describes up to `room` of them, and returns how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_wait_all(
    poller: *mut c_void,
    events: *mut zmq_poller_event_t,
    room: c_int,
    timeout: c_long,
) -> c_int {
    boundary(|| unsafe {
        let poller = Poller::borrow(poller)?;
        ensure(!events.is_null(), libc::EFAULT)?;
        let room = usize::try_from(room).map_err(|_| libc::EINVAL)?;
        (0..room).for_each(|index| events.add(index).write(NO_EVENT));
        poller.wait(slice::from_raw_parts_mut(events, room), timeout)
    })
}

/// Gives the descriptor that stands for the thread-safe sockets, once there has been one. It stays
/// open until the poller is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_poller_fd(poller: *mut c_void, fd: *mut Descriptor) -> c_int {
    status(|| unsafe {
        let (poller, fd) = (Poller::borrow(poller)?, fd.as_mut().ok_or(libc::EFAULT)?);
        *fd = poller.expose()?;
        Ok(())
    })
}
