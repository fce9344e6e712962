//! The draft API's functions that take a socket.

use std::ffi::{c_char, c_int, c_void};

use zestmq::{Subscription, raw};

use super::{Access, Found};
use crate::constants::*;
use crate::errno::{boundary, ensure, status};
use crate::foreign;
use crate::monitor::Format;

/// Has a DISH receive a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_join(socket: *mut c_void, group: *const c_char) -> c_int {
    status(|| unsafe {
        Found::find(socket)?
            .with(|it| it.change_group(Subscription::Subscribe(foreign::c_text(group)?.to_bytes())))
    })
}

/// Undoes a join.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_leave(socket: *mut c_void, group: *const c_char) -> c_int {
    status(|| unsafe {
        Found::find(socket)?
            .with(|it| it.change_group(Subscription::Cancel(foreign::c_text(group)?.to_bytes())))
    })
}

/// Has a PEER connect, and returns the new peer's routing id, or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_connect_peer(socket: *mut c_void, endpoint: *const c_char) -> u32 {
    let mut number = 0;
    status(|| unsafe {
        let peer = Found::find(socket)?.with(|it| it.connect_peer(foreign::text(endpoint)?))?;
        number = raw::number(peer);
        Ok(())
    });
    number
}

/// `ZMQ_POLLOUT` if a ROUTER's peer has room, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_socket_get_peer_state(
    socket: *mut c_void,
    routing_id: *const c_void,
    size: usize,
) -> c_int {
    boundary(|| unsafe {
        Found::find(socket)?.with(|socket| {
            ensure(socket.socket_type() == ZMQ_ROUTER, libc::ENOTSUP)?;
            let has_room = socket.engine.has_room_for(foreign::bytes(routing_id, size)?);
            Ok(if has_room.ok_or(libc::EHOSTUNREACH)? { ZMQ_POLLOUT } else { 0 })
        })
    })
}

/// Reports the chosen events in that version's format, on an inproc socket of that type. It stops if
/// `endpoint` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_socket_monitor_versioned(
    socket: *mut c_void,
    endpoint: *const c_char,
    events: u64,
    version: c_int,
    socket_type: c_int,
) -> c_int {
    status(|| unsafe {
        let socket = Found::find(socket)?;
        let endpoint = (!endpoint.is_null()).then(|| foreign::text(endpoint)).transpose()?;
        let format = Format::new(events, version, socket_type)?;
        socket.with(|socket| socket.set_monitor(endpoint, format))
    })
}

/// Has the monitor report the length of each peer's queues.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_socket_monitor_pipes_stats(socket: *mut c_void) -> c_int {
    status(|| unsafe {
        Found::find(socket)?
            .with(|it| it.monitor.report_queues(&it.engine.peers(), it.options[ZMQ_SNDHWM] as u64))
    })
}
