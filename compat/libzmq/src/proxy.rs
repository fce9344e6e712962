//! Forwarding between two sockets on the caller's thread.

use std::ffi::{c_int, c_void};
use std::ptr;

use bytes::Bytes;
use zestmq::Message;

use crate::constants::{ZMQ_DONTWAIT, ZMQ_REP, ZMQ_ROUTER};
use crate::errno::{EFSM, Result, ensure, status};
use crate::signal::{CProgram, Deadline, Host, Wait, Watched};
use crate::socket::{Access, Found, IN, OUT, Socket, wait_and_retry};

/// How many messages go one way before the other way and the control socket get a turn.
const BURST: usize = 1000;
/// After a message this large, the I/O thread reads that end. The wake-up that the proxy would save
/// by reading is small beside the cost of its shorter reads.
const LARGE_MESSAGE: usize = 1 << 20;

/// The next message, or `None` if there is none to be had now.
#[inline(always)]
fn next_message(from: impl Access) -> Result<Option<Message>> {
    match from.with(Socket::try_receive_message) {
        Err(libc::EAGAIN | libc::ENOTSUP | EFSM) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A ROUTER gives each message at least its sender's id and one frame.
fn swap_ids(message: &mut Message) {
    let ids = [message.pop_front(), message.pop_front()];
    ids.into_iter().flatten().for_each(|id| message.push_front(id));
}

pub struct Proxy<'a, A, H> {
    host: &'a mut H,
    /// The frontend and the backend.
    ends: [A; 2],
    capture: Option<A>,
    control: Option<A>,
    /// The frame that goes before what is captured from each end.
    prefixes: Option<[Bytes; 2]>,
    /// Senders name the receiver in their first frame, and the receiver sees the sender's id there.
    swaps_ids: bool,
    /// The messages and bytes that came in at each end.
    traffic: [[u64; 2]; 2],
    /// Whether the last message from each end was a large one.
    was_large: [bool; 2],
    is_paused: bool,
    is_terminated: bool,
}

impl<'a, A: Access, H: Host> Proxy<'a, A, H> {
    pub fn new(host: &'a mut H, ends: [A; 2], capture: Option<A>, control: Option<A>) -> Self {
        Self {
            host,
            ends,
            capture,
            control,
            prefixes: None,
            swaps_ids: false,
            traffic: [[0; 2]; 2],
            was_large: [false; 2],
            is_paused: false,
            is_terminated: false,
        }
    }

    /// pyzmq's monitored queue, which marks each copy with its direction and can join two ROUTERs.
    pub fn monitored(
        host: &'a mut H,
        ends: [A; 2],
        capture: A,
        prefixes: [Bytes; 2],
    ) -> Result<Self> {
        let [front, back] = ends.map(|end| end.visit(|socket| socket.socket_type()));
        let swaps_ids = front? == ZMQ_ROUTER && back? == ZMQ_ROUTER;
        Ok(Self {
            prefixes: Some(prefixes),
            swaps_ids,
            ..Self::new(host, ends, Some(capture), None)
        })
    }

    pub fn run(&mut self) -> Result<()> {
        let parts: Vec<_> = self.ends.into_iter().chain(self.control).collect();
        let mut wait = Wait::default();
        let (mut is_armed, mut watched) = (false, None);
        loop {
            parts.iter().try_for_each(|part| part.with(Socket::check_alive))?;
            self.host.check_interrupt()?;
            let mut moved = self.obey()?;
            if self.is_terminated {
                return Ok(());
            }
            if !self.is_paused {
                moved |= self.forward(0)? | self.forward(1)?;
            }
            // It sleeps only after a round that began armed and moved nothing.
            if moved {
                watched = None;
            } else if let Some(watched) = watched.as_mut().filter(|_| is_armed) {
                self.host.sleep(&mut Deadline::Never, watched)?;
            }
            is_armed = !moved && !is_armed;
            if is_armed {
                if watched.is_none() {
                    let watched = watched.insert(Watched::default());
                    for (index, part) in parts.iter().enumerate() {
                        let reads = if self.was_large.get(index) == Some(&true) { 0 } else { IN };
                        part.with(|socket| socket.join(watched, reads, &mut wait))?;
                    }
                }
                wait.clear();
                parts
                    .iter()
                    .try_for_each(|part| part.with(|socket| socket.arm(IN | OUT, &mut wait)))?;
            }
        }
    }

    /// Returns whether anything moved. A message with nowhere to go stays with its source.
    fn forward(&mut self, source: usize) -> Result<bool> {
        let (from, to) = (self.ends[source], self.ends[1 - source]);
        for count in 0..BURST {
            let Some(mut message) = next_message(from)? else { return Ok(count > 0) };
            if self.swaps_ids {
                swap_ids(&mut message);
            }
            match to.with(|socket| socket.try_forward(&mut message)) {
                Err(libc::EAGAIN | libc::ENOTSUP | EFSM) => {
                    if self.swaps_ids {
                        swap_ids(&mut message);
                    }
                    from.visit(|socket| socket.put_back(message))?;
                    return Ok(count > 0);
                }
                outcome => outcome?,
            }
            let ([messages, bytes], length) = (&mut self.traffic[source], message.byte_len());
            (*messages, *bytes) = (*messages + 1, *bytes + length as u64);
            self.was_large[source] = length >= LARGE_MESSAGE;
            if let Some(capture) = self.capture {
                if let Some(prefixes) = &self.prefixes {
                    message.push_front(prefixes[source].clone());
                }
                self.send(capture, &message)?;
            }
        }
        Ok(true)
    }

    fn send(&mut self, to: A, message: &Message) -> Result<()> {
        let attempt = |socket: &mut Socket| {
            socket.check_turn().and_then(|()| socket.send_message(message, ZMQ_DONTWAIT))
        };
        match to.with(attempt) {
            Err(libc::EAGAIN) => wait_and_retry(to, self.host, OUT, 0, attempt),
            outcome => outcome,
        }
    }

    /// Returns whether there was a command.
    fn obey(&mut self) -> Result<bool> {
        let Some(control) = self.control else { return Ok(false) };
        let Some(command) = next_message(control)? else { return Ok(false) };
        match &command[0] {
            b"PAUSE" => self.is_paused = true,
            b"RESUME" => self.is_paused = false,
            b"TERMINATE" => self.is_terminated = true,
            b"STATISTICS" => {
                // Received and sent by the frontend, then the same for the backend.
                let [front, back] = self.traffic;
                let numbers = [front, back, back, front].into_iter().flatten();
                return self.send(control, &numbers.map(u64::to_ne_bytes).collect()).map(|()| true);
            }
            _ => {}
        }
        if control.visit(|socket| socket.socket_type())? == ZMQ_REP {
            self.send(control, &"".into())?;
        }
        Ok(true)
    }
}

/// Forwards until `control` says `TERMINATE`, or until an error. The last two may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_proxy_steerable(
    frontend: *mut c_void,
    backend: *mut c_void,
    capture: *mut c_void,
    control: *mut c_void,
) -> c_int {
    status(|| {
        ensure(!frontend.is_null() && !backend.is_null(), libc::EFAULT)?;
        let part = |socket| unsafe { Found::find(socket) };
        let optional = |socket: *mut c_void| (!socket.is_null()).then(|| part(socket)).transpose();
        let (ends, capture, control) =
            ([part(frontend)?, part(backend)?], optional(capture)?, optional(control)?);
        Proxy::new(&mut CProgram, ends, capture, control).run()
    })
}

/// Forwards until an error, such as `ETERM`. `capture` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_proxy(
    frontend: *mut c_void,
    backend: *mut c_void,
    capture: *mut c_void,
) -> c_int {
    unsafe { zmq_proxy_steerable(frontend, backend, capture, ptr::null_mut()) }
}

/// An older form of [`zmq_proxy`], in which the kind of device makes no difference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_device(
    _kind: c_int,
    frontend: *mut c_void,
    backend: *mut c_void,
) -> c_int {
    unsafe { zmq_proxy(frontend, backend, ptr::null_mut()) }
}
