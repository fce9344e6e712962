//! Off Linux, only a runtime waits for streams.

use std::io;
use std::time::Duration;

use crate::WriteHalf;

/// Ends another thread's [`await_input`]. This system has none.
#[derive(Debug)]
pub enum Alarm {}

impl Alarm {
    /// It always fails.
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// There is none to raise.
    pub fn raise(&self) {
        match *self {}
    }
}

/// Returns at once, since any stream may have input.
pub fn await_input<'a>(
    _: impl Iterator<Item = &'a WriteHalf>,
    _: Option<&Alarm>,
    _: Duration,
) -> u64 {
    u64::MAX
}
