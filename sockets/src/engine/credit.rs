//! When callers let other tasks run.
//!
//! A loop that never has to wait must still let the runtime accept, write and fire timers. tokio's
//! own budget of 128 operations would cap batches, so callers yield by volume.

use std::pin::pin;
use std::task::Context;

const LEAST: usize = 1 << 20;
/// With many peers each gets only a share, which must still be worth a system call.
const PER_PEER: usize = 64 * 1024;
const MOST: usize = 4 << 20;
const COST_PER_MESSAGE: usize = 128;

/// The work that callers may do before they must yield, in bytes.
pub(super) struct Credit(usize);

impl Credit {
    pub const SPENT: Self = Self(0);

    pub fn for_peers(peers: usize) -> Self {
        Self(peers.saturating_mul(PER_PEER).clamp(LEAST, MOST))
    }

    #[inline(always)]
    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn spend(&mut self, messages: usize, bytes: usize) {
        self.0 = self.0.saturating_sub(messages * COST_PER_MESSAGE + bytes);
    }
}

/// Has the task polled again after the runtime has looked at its I/O and timers.
pub(crate) fn yield_to_runtime(cx: &mut Context<'_>) {
    let _pending = pin!(tokio::task::yield_now()).poll(cx);
}
