//! Forwarding between two sockets on the caller's thread.

use std::ffi::{c_int, c_void};
use std::ptr;

use zestmq::Message;

use crate::constants::ZMQ_REP;
use crate::errno::{EFSM, Result, ensure, status};
use crate::foreign::Handle;
use crate::signal::Deadline;
use crate::socket::{IN, OUT, Socket};

/// How many messages go one way before the other way and the control socket get a turn.
const BURST: usize = 1000;

/// One socket may play several parts, so each is borrowed only for a call at a time.
#[derive(Clone, Copy)]
struct Part(*mut Socket);

impl Part {
    fn with<T>(self, call: impl FnOnce(&mut Socket) -> T) -> T {
        // SAFETY: the proxy's caller lends it the socket, and no call here nests another.
        call(unsafe { &mut *self.0 })
    }

    /// The next message, or `None` if there is none to be had now.
    fn next_message(self) -> Result<Option<Message>> {
        match self.with(Socket::try_receive_message) {
            Err(libc::EAGAIN | libc::ENOTSUP | EFSM) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn send(self, message: &Message) -> Result<()> {
        self.with(|socket| socket.check_turn().and_then(|()| socket.send_message(message, 0)))
    }
}

struct Proxy {
    /// The frontend and the backend.
    ends: [Part; 2],
    capture: Option<Part>,
    control: Option<Part>,
    /// The messages and bytes that came in at each end.
    traffic: [[u64; 2]; 2],
    is_paused: bool,
    is_terminated: bool,
}

impl Proxy {
    fn run(&mut self) -> Result<()> {
        let parts: Vec<_> = self.ends.into_iter().chain(self.control).collect();
        let mut descriptors: Vec<_> =
            parts.iter().map(|part| part.with(|socket| socket.pollfd())).collect();
        let mut is_armed = false;
        loop {
            parts.iter().try_for_each(|part| part.with(Socket::check_alive))?;
            let mut moved = self.obey()?;
            if self.is_terminated {
                return Ok(());
            }
            if !self.is_paused {
                moved |= self.forward(0)? | self.forward(1)?;
            }
            // It sleeps only after a round that began armed and moved nothing.
            if !moved && is_armed {
                Deadline::sleep(&mut Deadline::Never, &mut descriptors)?;
            }
            is_armed = !moved && !is_armed;
            if is_armed {
                parts.iter().for_each(|part| part.with(|socket| socket.arm(IN | OUT)));
            }
        }
    }

    /// Returns whether anything moved. A message with nowhere to go stays with its source.
    fn forward(&mut self, source: usize) -> Result<bool> {
        let (from, to) = (self.ends[source], self.ends[1 - source]);
        for count in 0..BURST {
            let Some(mut message) = from.next_message()? else { return Ok(count > 0) };
            match to.with(|socket| socket.try_forward(&mut message)) {
                Err(libc::EAGAIN | libc::ENOTSUP | EFSM) => {
                    from.with(|socket| socket.put_back(message));
                    return Ok(count > 0);
                }
                outcome => outcome?,
            }
            let [messages, bytes] = &mut self.traffic[source];
            (*messages, *bytes) = (*messages + 1, *bytes + message.byte_len() as u64);
            self.capture.map_or(Ok(()), |capture| capture.send(&message))?;
        }
        Ok(true)
    }

    /// Returns whether there was a command.
    fn obey(&mut self) -> Result<bool> {
        let Some(control) = self.control else { return Ok(false) };
        let Some(command) = control.next_message()? else { return Ok(false) };
        match &command[0] {
            b"PAUSE" => self.is_paused = true,
            b"RESUME" => self.is_paused = false,
            b"TERMINATE" => self.is_terminated = true,
            b"STATISTICS" => {
                // Received and sent by the frontend, then the same for the backend.
                let [front, back] = self.traffic;
                let numbers = [front, back, back, front].into_iter().flatten();
                return control.send(&numbers.map(u64::to_ne_bytes).collect()).map(|()| true);
            }
            _ => {}
        }
        if control.with(|socket| socket.socket_type()) == ZMQ_REP {
            control.send(&"".into())?;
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
        let part = |socket| unsafe { Socket::find(socket) }.map(Part);
        let optional = |socket: *mut c_void| (!socket.is_null()).then(|| part(socket)).transpose();
        let (ends, capture, control) =
            ([part(frontend)?, part(backend)?], optional(capture)?, optional(control)?);
        Proxy {
            ends,
            capture,
            control,
            traffic: [[0; 2]; 2],
            is_paused: false,
            is_terminated: false,
        }
        .run()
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
