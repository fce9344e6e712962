//! What a call waits for: signals, the program's descriptors, and the connections that it reads itself.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use smallvec::SmallVec;
use zestmq::AnySocket;
use zestmq::raw::Lookout;

use super::{Deadline, Signal};
use crate::errno::Result;
use crate::system::{POLLIN, PollFd};

/// What a call sleeps on.
#[allow(missing_debug_implementations, reason = "hosts only sleep on it")]
#[derive(Default)]
pub struct Watched {
    descriptors: SmallVec<[PollFd; 4]>,
    /// The owners of those descriptors that are not the program's.
    signals: SmallVec<[Arc<Signal>; 2]>,
    lookout: Lookout,
}

impl Watched {
    pub(crate) fn add_descriptor(&mut self, descriptor: PollFd) {
        self.descriptors.push(descriptor);
    }

    pub(crate) fn add_signal(&mut self, signal: Arc<Signal>) {
        self.descriptors.push(signal.pollfd());
        self.signals.push(signal);
    }

    /// Call before the socket is armed. If the call `reads`, it waits for a message.
    pub(crate) fn add_socket(&mut self, engine: &AnySocket, signal: Arc<Signal>, reads: bool) {
        engine.join(&mut self.lookout, reads && !signal.is_exposed());
        self.add_signal(signal);
    }

    /// In the order in which they were added.
    pub(crate) fn descriptors(&self) -> &[PollFd] {
        &self.descriptors
    }

    /// The sleep of a host whose other threads may close the sockets. It returns at once if one has.
    ///
    /// The descriptors are held open for the system call alone, so that ending a context never
    /// waits for the host's own code or locks.
    pub fn sleep(&mut self, deadline: &mut Deadline) -> Result<()> {
        let signals = self.signals.clone();
        self.lookout.resume();
        let slept = self.wait(deadline, |deadline, descriptors| {
            let held: Option<Vec<_>> = signals.iter().map(|signal| signal.hold_open()).collect();
            held.map_or(Ok(()), |_held| deadline.sleep(descriptors, None))
        });
        // The context may end while the host runs a signal's handler, or waits for its own lock.
        self.lookout.suspend();
        slept
    }

    pub(super) fn may_spin(&self) -> bool {
        self.lookout.may_spin()
    }

    /// Spins or else sleeps, so that a host has a turn in between.
    pub(super) fn wait(
        &mut self,
        deadline: &mut Deadline,
        sleep: impl FnOnce(&mut Deadline, &mut [PollFd]) -> Result<()>,
    ) -> Result<()> {
        let end = match *deadline {
            Deadline::Passed => return self.look_at_descriptors(sleep),
            Deadline::At(end) => Some(end),
            Deadline::Never => None,
        };
        let Self { descriptors, signals, lookout } = self;
        let (own, has_news) = (descriptors.len(), || signals.iter().any(|it| it.has_news()));
        if lookout.may_spin() {
            attending(signals, lookout, |lookout| lookout.spin(end, has_news));
            return self.look_at_descriptors(sleep);
        } else if !lookout.has_links() {
            return sleep(deadline, descriptors);
        }
        let is_woken = attending(signals, lookout, |lookout| {
            let sleeper = Waker::from(Arc::clone(&signals[0]));
            let links = lookout.begin_sleep(&sleeper);
            descriptors.extend(links.map(|fd| PollFd { fd: fd as _, events: POLLIN, revents: 0 }));
        });
        let mut passed = Deadline::Passed;
        let slept = sleep(if is_woken { &mut passed } else { deadline }, descriptors);
        attending(signals, lookout, |it| it.end_sleep(|link| descriptors[own + link].revents != 0));
        descriptors.truncate(own);
        if is_woken && end.is_some_and(|end| end <= Instant::now()) {
            *deadline = Deadline::Passed;
        }
        slept
    }

    fn look_at_descriptors(
        &mut self,
        sleep: impl FnOnce(&mut Deadline, &mut [PollFd]) -> Result<()>,
    ) -> Result<()> {
        match self.descriptors.len() > self.signals.len() {
            true => sleep(&mut Deadline::Passed, &mut self.descriptors),
            false => Ok(()),
        }
    }
}

/// Runs `read`, during which raising the `signals` costs no system call. Returns whether any was raised.
fn attending(
    signals: &[Arc<Signal>],
    lookout: &mut Lookout,
    read: impl FnOnce(&mut Lookout),
) -> bool {
    signals.iter().for_each(|signal| signal.attend());
    read(lookout);
    let is_noted = signals.iter().filter(|signal| signal.leave()).count() > 0;
    // Another thread may sleep on the same signal.
    if is_noted && lookout.has_company() {
        signals.iter().for_each(|signal| signal.raise());
    }
    is_noted
}
