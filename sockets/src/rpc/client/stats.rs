//! Counters: what became of every call.

/// A client's calls, at one instant.
///
/// Always, `started = answered + failed + cancelled + waiting + in_flight`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallStats {
    pub(super) started: u64,
    pub(super) answered: u64,
    pub(super) failed: u64,
    pub(super) cancelled: u64,
    pub(super) waiting: u64,
    pub(super) repeated: u64,
    pub(super) abandoned: u64,
}

impl CallStats {
    /// How many calls have begun.
    pub fn started(&self) -> u64 {
        self.started
    }

    /// How many got their reply, or their stream's end.
    pub fn answered(&self) -> u64 {
        self.answered
    }

    /// How many ended in an error.
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// How many were dropped by their callers before either.
    pub fn cancelled(&self) -> u64 {
        self.cancelled
    }

    /// How many wait for a server now, whether queued or held back.
    pub fn waiting(&self) -> u64 {
        self.waiting
    }

    /// How many wait for their reply now.
    pub fn in_flight(&self) -> u64 {
        self.started - self.answered - self.failed - self.cancelled - self.waiting
    }

    /// How many times a call has been sent again.
    pub fn repeated(&self) -> u64 {
        self.repeated
    }

    /// How many calls that were cancelled or timed out still occupy a server.
    pub fn abandoned(&self) -> u64 {
        self.abandoned
    }
}
