//! Waking those who wait to make a call, no more of them than there are places.

use std::time::Duration;

use tokio::time::Instant;

use super::Dispatcher;
use crate::pipes::{Gauge, Pipes};

/// A waiter that is woken may never make its call, so after this long its place is offered to the next.
const INVITATION_TIME: Duration = Duration::from_millis(10);

impl Dispatcher {
    #[inline]
    pub(super) fn invite(&mut self, pipes: &mut Pipes) {
        if !pipes.has_waiting_levels() || !self.has_place() {
            return;
        }
        let places = (self.limits.waiting - self.queue.len()).saturating_sub(self.invited);
        self.invited += pipes.wake_up_to(Gauge::Places, 0, places);
        if self.invited > 0 {
            pipes.set_alarm(Instant::now() + INVITATION_TIME);
        }
    }

    /// A waiter that was woken has found no place after all.
    pub fn note_turned_away(&mut self) {
        self.invited = self.invited.saturating_sub(1);
    }
}
