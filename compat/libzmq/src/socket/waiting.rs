//! Readiness, blocking, and the descriptor behind `ZMQ_FD`.
//!
//! Once the descriptor is exposed, it is always either raised or armed: whatever clears it arms it
//! again, for both directions.

use std::ffi::{c_int, c_short};
use std::sync::Arc;
use std::time::{Duration, Instant};

use zestmq::raw::Lookout;

use super::{Access, Lent, Socket};
use crate::constants::*;
use crate::errno::{Result, ensure};
use crate::signal::{CProgram, Deadline, Host, Signal, Wait, Watched};
use crate::system::Descriptor;

pub const IN: c_short = ZMQ_POLLIN as c_short;
pub const OUT: c_short = ZMQ_POLLOUT as c_short;

/// It keeps an event loop from its other work.
const LONGEST_SPIN_IN_A_LOOP: Duration = Duration::from_micros(100);

impl Socket {
    /// Clears the signal, and has it raised when one of the `wanted` directions may have gained.
    /// Directions add up, because a poll may list a socket twice.
    pub fn arm(&mut self, wanted: c_short, wait: &mut Wait) -> Result<()> {
        self.signal.arm(wait, &self.membership.context.wait_signals)?;
        self.watch_for(wanted);
        Ok(())
    }

    fn watch_for(&mut self, wanted: c_short) {
        self.wanted.readable |= wanted & IN != 0;
        self.wanted.writable |= wanted & OUT != 0;
        self.engine.watch(&mut self.watch, self.wanted, &self.waker);
    }

    /// Asking for the events is how an event loop acknowledges the descriptor.
    pub fn acknowledge(&mut self) {
        if self.is_exposed {
            self.engine.give_back_links();
            self.signal.clear();
            self.watch_for(IN | OUT);
        }
    }

    /// What could be done now.
    pub fn events(&mut self) -> Result<c_short> {
        let engine = self.engine.readiness();
        self.check_alive()?;
        let readable = self.incoming.is_some() || (engine.readable && self.has_message());
        let writable = self.staged.is_some() || (engine.writable && self.check_turn().is_ok());
        Ok(if readable { IN } else { 0 } | if writable { OUT } else { 0 })
    }

    /// Has a call wait for this socket too.
    pub fn join(&self, watched: &mut Watched, wanted: c_short, wait: &mut Wait) -> Result<()> {
        let signal = self.signal.for_wait(wait, &self.membership.context.wait_signals)?;
        watched.add_socket(&self.engine, Arc::clone(signal), wanted & IN != 0);
        Ok(())
    }

    /// Stays awake briefly for a message, if that is likely to pay, before an event loop waits for the descriptor.
    /// Returns whether one has come.
    pub fn spin(&mut self) -> bool {
        let mut lookout = Lookout::default();
        self.engine.join(&mut lookout, true);
        let has_message = || self.engine.readiness().readable;
        lookout.spin(Some(Instant::now() + LONGEST_SPIN_IN_A_LOOP), has_message);
        lookout.may_spin() && has_message()
    }

    /// Reads the connections that an earlier call has borrowed, for one that does not wait.
    pub fn glance(&mut self) -> bool {
        self.engine.glance()
    }

    pub(super) fn expose(&mut self) -> Descriptor {
        if !std::mem::replace(&mut self.is_exposed, true) {
            self.engine.give_back_links();
            self.watch_for(IN | OUT);
            if self.events() != Ok(0) {
                self.signal.raise();
            }
        }
        self.signal.expose()
    }

    pub fn signal(&self) -> Arc<Signal> {
        Arc::clone(&self.signal)
    }

    #[inline(never)]
    pub(super) fn wait_and_retry<T>(
        &mut self,
        direction: c_short,
        flags: c_int,
        attempt: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        wait_and_retry(Lent::from(self), &mut CProgram, direction, flags, attempt)
    }
}

/// After a first `EAGAIN`, repeats `attempt` for as long as it gives that, and the flags and the
/// direction's timeout allow.
pub fn wait_and_retry<T>(
    socket: impl Access,
    host: &mut impl Host,
    direction: c_short,
    flags: c_int,
    mut attempt: impl FnMut(&mut Socket) -> Result<T>,
) -> Result<T> {
    let mut wait = Wait::default();
    let mut watched = Watched::default();
    let (mut deadline, is_exposed) = socket.with(|socket| {
        let timeout = socket.options[if direction == IN { ZMQ_RCVTIMEO } else { ZMQ_SNDTIMEO }];
        let deadline = Deadline::after(if flags & ZMQ_DONTWAIT == 0 { timeout } else { 0 });
        if deadline == Deadline::Passed {
            ensure(socket.is_exposed || (direction == IN && socket.glance()), libc::EAGAIN)?;
        } else {
            socket.join(&mut watched, direction, &mut wait)?;
        }
        Ok((deadline, socket.is_exposed))
    })?;
    if deadline == Deadline::Passed && !is_exposed {
        return socket.with(attempt);
    }
    let mut is_armed = false;
    loop {
        // The attempt after a sleep comes before clearing, which keeps a system call out of
        // the time between a message's arrival and its return.
        if is_armed {
            ensure(deadline != Deadline::Passed, libc::EAGAIN)?;
            host.sleep(&mut deadline, &mut watched)?;
        }
        is_armed = !is_armed;
        let outcome = socket.with(|socket| {
            if is_armed {
                wait.clear();
                socket.arm(direction, &mut wait)?;
            }
            socket.check_alive().and_then(|()| attempt(socket))
        });
        if !matches!(outcome, Err(libc::EAGAIN)) {
            return outcome;
        }
    }
}
