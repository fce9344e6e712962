//! What a send tells its caller.

use std::fmt;

/// What became of one message that was published, or [sent with a report](crate::Socket::send_reporting).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Delivery(
    // Two counts in one word, so that a send's result travels in registers.
    u64,
);

impl Delivery {
    pub(crate) const TAKEN: Self = Self::new(1, 0);
    pub(crate) const MISSED: Self = Self::new(0, 1);

    #[inline]
    pub(crate) const fn new(taken: usize, missed: usize) -> Self {
        Self(taken as u64 | (missed as u64) << 32)
    }

    /// How many peers' queues took it.
    pub fn taken(self) -> usize {
        self.0 as u32 as usize
    }

    /// How many peers missed it because they were full or, for a ROUTER or a REP, gone.
    pub fn missed(self) -> usize {
        (self.0 >> 32) as usize
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("taken", &self.taken())
            .field("missed", &self.missed())
            .finish()
    }
}

impl From<Delivery> for () {
    #[inline]
    fn from(_: Delivery) {}
}
