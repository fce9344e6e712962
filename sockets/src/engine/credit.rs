//! When callers let other tasks run.
//!
//! A loop that never has to wait must still let the runtime accept, write and fire timers. tokio's
//! own budget of 128 operations would cap batches, so callers yield by volume.

use std::pin::pin;
use std::task::Context;

use crate::Delivery;

const LEAST: usize = 1 << 20;
/// Messages that are spread over many peers give each only a share, which must still be worth a system call.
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

    /// Each copy counts a little, so that a huge audience cannot keep a publisher from yielding.
    #[inline(always)]
    pub fn spend_on_send(&mut self, bytes: usize, delivery: Delivery) -> Delivery {
        self.spend(1, bytes + delivery.taken());
        delivery
    }
}

/// Has the task polled again after the runtime has looked at its I/O and timers.
pub(crate) fn yield_to_runtime(cx: &mut Context<'_>) {
    let _pending = pin!(tokio::task::yield_now()).poll(cx);
}
