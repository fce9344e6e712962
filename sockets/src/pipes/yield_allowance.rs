//! How long lossy sends may yield to a full peer before they drop.
//!
//! A pipe can be full merely because its reader shares the sender's thread and has had no turn.

use std::time::Duration;

use tokio::time::Instant;

use crate::report::load::Load;

/// The longest that lossy sends yield to one full peer. A reader on the same thread needs a few
/// milliseconds to free enough of TCP's buffers for the kernel to report room.
const LONGEST_ALLOWANCE: Duration = Duration::from_millis(10);
/// What a yield counts for at least, so that an idle runtime spins 128 times and no more.
const LEAST_YIELD: Duration = Duration::from_micros(80);
/// A peer earns its allowance by what it takes, so waiting cannot slow a sender below 250,000 small
/// messages, or 250 MB, a second.
const NANOS_PER_MESSAGE: usize = 4000;
const NANOS_PER_BYTE: usize = 4;

/// The time that sends may spend yielding to one peer. Waiting uses it up, and what the peer takes earns it back.
#[derive(Default)]
pub(super) struct YieldAllowance {
    used: Duration,
    waiting_since: Option<Instant>,
}

impl YieldAllowance {
    /// Whether a send may yield once more.
    pub fn allows_yield(&mut self) -> bool {
        self.end_wait();
        self.waiting_since = (self.used < LONGEST_ALLOWANCE).then(Instant::now);
        self.waiting_since.is_some()
    }

    pub fn earn(&mut self, taken: Load) {
        self.end_wait();
        let nanos = (taken.messages.saturating_mul(NANOS_PER_MESSAGE))
            .saturating_add(taken.wire.saturating_mul(NANOS_PER_BYTE));
        self.used = self.used.saturating_sub(Duration::from_nanos(nanos as u64));
    }

    /// A turn of the runtime may overrun the limit. The excess is owed too, but not without end,
    /// since the whole process may have been stopped.
    fn end_wait(&mut self) {
        if let Some(start) = self.waiting_since.take() {
            self.used = (self.used + start.elapsed().max(LEAST_YIELD)).min(2 * LONGEST_ALLOWANCE);
        }
    }
}
