//! Sleeping until something happens, in a way that signals interrupt and event loops can join.

use std::ffi::c_int;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::time::{Duration, Instant};

use zestmq::raw::Process;

use crate::errno::{Result, checked};

/// A descriptor that is readable from when it is raised until it is cleared.
///
/// Clear it, then check the condition, then sleep.
pub struct Signal {
    eventfd: File,
    /// Saves the system calls that would change nothing.
    raised: AtomicBool,
    /// A child made by `fork` shares the descriptor, and must leave it alone.
    maker: Process,
}

impl Signal {
    pub fn new() -> Result<Arc<Self>> {
        // SAFETY: the descriptor is new, so it has no other owner.
        let eventfd = unsafe {
            File::from_raw_fd(checked(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK))?)
        };
        Ok(Arc::new(Self { eventfd, raised: AtomicBool::new(false), maker: Process::default() }))
    }

    pub fn raise(&self) {
        if self.maker.is_current() && !self.raised.swap(true, Ordering::AcqRel) {
            // The counter never passes 1, so this cannot fail.
            let _ = (&self.eventfd).write(&1_u64.to_ne_bytes());
        }
    }

    pub fn clear(&self) {
        // The read fails if the raiser has yet to write. The signal then stays raised.
        if self.raised.load(Ordering::Acquire)
            && self.maker.is_current()
            && (&self.eventfd).read(&mut [0; 8]).is_ok()
        {
            self.raised.swap(false, Ordering::AcqRel);
        }
    }

    pub fn pollfd(&self) -> libc::pollfd {
        libc::pollfd { fd: self.eventfd.as_raw_fd(), events: libc::POLLIN, revents: 0 }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.raise();
    }
}

/// The program in which a call waits.
pub trait Host {
    /// As [`Deadline::sleep`], though it may return early. An error ends the call.
    fn sleep(&mut self, deadline: &mut Deadline, descriptors: &mut [libc::pollfd]) -> Result<()>;

    /// Lets the program end a call that is too busy to sleep.
    fn check_interrupt(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Any signal ends its calls with `EINTR`.
pub struct CProgram;

impl Host for CProgram {
    fn sleep(&mut self, deadline: &mut Deadline, descriptors: &mut [libc::pollfd]) -> Result<()> {
        deadline.sleep(descriptors)
    }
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
    pub fn sleep(&mut self, descriptors: &mut [libc::pollfd]) -> Result<()> {
        let milliseconds = match *self {
            Self::Passed => 0,
            Self::At(end) => {
                end.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000) as i64
            }
            Self::Never => -1,
        };
        let timeout = c_int::try_from(milliseconds).unwrap_or(c_int::MAX);
        // SAFETY: the pointer and the count come from one slice.
        let ready =
            unsafe { libc::poll(descriptors.as_mut_ptr(), descriptors.len() as _, timeout) };
        if (checked(ready)? == 0 && timeout < c_int::MAX) || timeout == 0 {
            *self = Self::Passed;
        }
        Ok(())
    }
}
