//! Who carries out a sleep, and for how long.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::Watched;
use crate::errno::Result;
use crate::system::{self, PollFd, SignalMask};

/// The program in which a call waits.
pub trait Host {
    /// Sleeps until a descriptor is ready or the time is up, though it may return early. An error
    /// ends the call.
    fn sleep(&mut self, deadline: &mut Deadline, watched: &mut Watched) -> Result<()>;

    /// Lets the program end a call that is too busy to sleep.
    fn check_interrupt(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Any signal ends its calls with `EINTR`.
pub struct CProgram;

impl Host for CProgram {
    fn sleep(&mut self, deadline: &mut Deadline, watched: &mut Watched) -> Result<()> {
        Masked(None).sleep(deadline, watched)
    }
}

/// A C program that has another signal mask while it sleeps.
pub struct Masked<'a>(pub Option<&'a SignalMask>);

impl Host for Masked<'_> {
    fn sleep(&mut self, deadline: &mut Deadline, watched: &mut Watched) -> Result<()> {
        // No other thread may close these sockets. A signal handler might, and then end the
        // context, which would wait for ever if this sleep held the descriptors open.
        if watched.may_spin() && has_handlers() {
            // A signal that came during the spin would end no system call.
            return system::holding_signals(|own_mask| {
                let mask = self.0.or(own_mask);
                watched
                    .wait(deadline, |deadline, descriptors| deadline.sleep(descriptors, mask))?;
                Deadline::Passed.sleep(&mut [], mask)
            });
        }
        watched.wait(deadline, |deadline, descriptors| deadline.sleep(descriptors, self.0))
    }
}

/// Whether the program handled any signal a moment ago. Asking takes a system call for each.
fn has_handlers() -> bool {
    const MOMENT: Duration = Duration::from_millis(20);
    thread_local!(static KNOWN: Cell<Option<(Instant, bool)>> = const { Cell::new(None) });
    let known = KNOWN.get().filter(|&(time, has_any)| has_any || time.elapsed() < MOMENT);
    let known = known.unwrap_or_else(|| (Instant::now(), system::handles_signals()));
    KNOWN.set(Some(known));
    known.1
}

/// How long a call may still wait. It reads the clock only for a finite, nonzero wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deadline {
    /// It may look, but not wait.
    Passed,
    /// Until then.
    At(Instant),
    /// For as long as it takes.
    Never,
}

impl Deadline {
    /// A negative timeout never ends.
    pub fn after(milliseconds: impl TryInto<u64>) -> Self {
        match milliseconds.try_into() {
            Ok(0) => Self::Passed,
            Ok(wait) => Instant::now()
                .checked_add(Duration::from_millis(wait))
                .map_or(Self::Never, Self::At),
            Err(_) => Self::Never,
        }
    }

    /// Sleeps until a descriptor is ready or the time is up. Unlike a futex, `poll` gives `EINTR`
    /// even for handlers installed with `SA_RESTART`, which is what callers rely on.
    pub(super) fn sleep(
        &mut self,
        descriptors: &mut [PollFd],
        mask: Option<&SignalMask>,
    ) -> Result<()> {
        let left = match *self {
            Self::Passed => Some(Duration::ZERO),
            Self::At(end) => Some(end.saturating_duration_since(Instant::now())),
            Self::Never => None,
        };
        let has_timed_out = system::poll(descriptors, left, mask)? == 0
            && !matches!(*self, Self::At(end) if Instant::now() < end);
        if has_timed_out || left == Some(Duration::ZERO) {
            *self = Self::Passed;
        }
        Ok(())
    }
}
