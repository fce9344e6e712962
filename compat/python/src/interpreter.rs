//! Waiting as Python expects: without the GIL, and running signal handlers on the way.

use std::time::Instant;

use pyo3::prelude::*;
use zestmq_libzmq::hosted::{self, Deadline, Host, Watched};

use crate::failure::{Failure, Result};
use crate::system::{CHECK_INTERVAL, SIGNALS_END_SLEEP};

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

/// Returns by the time of the next `check`, if there is one. The handlers of a signal that ends a
/// sleep run before the next sleep, or after the call.
fn sleep(
    deadline: &mut Deadline,
    check: Option<Instant>,
    watched: &mut Watched,
) -> hosted::Result<()> {
    let slept = match (*deadline, check) {
        (Deadline::Never, Some(check)) => watched.sleep(&mut Deadline::At(check)),
        (Deadline::At(end), Some(check)) if check < end => watched.sleep(&mut Deadline::At(check)),
        _ => watched.sleep(deadline),
    };
    slept.or_else(|errno| if errno == libc::EINTR { Ok(()) } else { Err(errno) })
}

impl Host for Interpreter {
    fn sleep(&mut self, deadline: &mut Deadline, watched: &mut Watched) -> hosted::Result<()> {
        let check = (!SIGNALS_END_SLEEP).then(|| Instant::now() + CHECK_INTERVAL);
        // A daemon thread finds no interpreter while the program ends.
        Python::try_attach(|py| {
            self.run_handlers(py)?;
            py.detach(|| sleep(deadline, check, watched))
        })
        .unwrap_or_else(|| sleep(deadline, check, watched))
    }
}

/// For a proxy, which would stall behind Python's other threads if it took the GIL for each sleep.
pub struct Proxying<'a> {
    interpreter: &'a mut Interpreter,
    /// Only the main thread runs handlers.
    next_check: Option<Instant>,
}

impl<'a> Proxying<'a> {
    pub fn new(interpreter: &'a mut Interpreter, is_main_thread: bool) -> Self {
        Self { interpreter, next_check: is_main_thread.then(Instant::now) }
    }
}

impl Host for Proxying<'_> {
    fn sleep(&mut self, deadline: &mut Deadline, watched: &mut Watched) -> hosted::Result<()> {
        self.check_interrupt()?;
        sleep(deadline, self.next_check, watched)
    }

    fn check_interrupt(&mut self) -> hosted::Result<()> {
        if self.next_check.is_some_and(|check| check <= Instant::now()) {
            Python::attach(|py| self.interpreter.run_handlers(py))?;
            self.next_check = Some(Instant::now() + CHECK_INTERVAL);
        }
        Ok(())
    }
}
