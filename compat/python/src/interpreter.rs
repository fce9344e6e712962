//! Waiting as Python expects: without the GIL, and running signal handlers on the way.

use std::time::{Duration, Instant};

use pyo3::prelude::*;
use zestmq_libzmq::hosted::{self, Deadline, Host};

use crate::failure::{Failure, Result};

/// Holds what a signal handler raised, while the call that it ended unwinds.
#[derive(Default)]
pub struct Interpreter(Option<Box<PyErr>>);

impl Interpreter {
    /// Runs a call that may wait, with the GIL held or not.
    #[inline(always)]
    pub fn host<T>(call: impl FnOnce(&mut Self) -> hosted::Result<T>) -> Result<T> {
        let mut host = Self::default();
        call(&mut host).map_err(|errno| host.0.map_or(Failure::Errno(errno), Failure::Raised))
    }

    fn run_handlers(&mut self, py: Python<'_>) -> hosted::Result<()> {
        py.check_signals().map_err(|raised| {
            self.0 = Some(Box::new(raised));
            libc::EINTR
        })
    }
}

/// The handlers of a signal that ends a sleep run before the next sleep, or after the call.
fn sleep(deadline: &mut Deadline, descriptors: &mut [libc::pollfd]) -> hosted::Result<()> {
    match deadline.sleep(descriptors) {
        Err(libc::EINTR) => Ok(()),
        outcome => outcome,
    }
}

impl Host for Interpreter {
    fn sleep(&mut self, deadline: &mut Deadline, fds: &mut [libc::pollfd]) -> hosted::Result<()> {
        // A daemon thread finds no interpreter while the program ends.
        Python::try_attach(|py| {
            self.run_handlers(py)?;
            py.detach(|| sleep(deadline, fds))
        })
        .unwrap_or_else(|| sleep(deadline, fds))
    }
}

/// For a proxy, which would stall behind Python's other threads if it took the GIL for each sleep.
pub struct Proxying<'a> {
    interpreter: &'a mut Interpreter,
    /// Only the main thread runs handlers.
    next_check: Option<Instant>,
}

impl<'a> Proxying<'a> {
    const CHECK_INTERVAL: Duration = Duration::from_millis(100);

    pub fn new(interpreter: &'a mut Interpreter, is_main_thread: bool) -> Self {
        Self { interpreter, next_check: is_main_thread.then(Instant::now) }
    }
}

impl Host for Proxying<'_> {
    fn sleep(&mut self, deadline: &mut Deadline, fds: &mut [libc::pollfd]) -> hosted::Result<()> {
        self.check_interrupt()?;
        match (*deadline, self.next_check) {
            (Deadline::Never, Some(check)) => sleep(&mut Deadline::At(check), fds),
            (Deadline::At(end), Some(check)) if check < end => sleep(&mut Deadline::At(check), fds),
            _ => sleep(deadline, fds),
        }
    }

    fn check_interrupt(&mut self) -> hosted::Result<()> {
        if self.next_check.is_some_and(|check| check <= Instant::now()) {
            Python::attach(|py| self.interpreter.run_handlers(py))?;
            self.next_check = Some(Instant::now() + Self::CHECK_INTERVAL);
        }
        Ok(())
    }
}
