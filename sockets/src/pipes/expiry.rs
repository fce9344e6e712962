//! Dropping the messages that have waited too long in an outbox.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{Pipes, WakeReason};
use crate::{DropReason, PeerId};

pub(super) struct Deadlines {
    limit: Duration,
    /// For each message that is not yet written: how many had entered the outbox with it, and when it
    /// expires.
    pending: VecDeque<(u64, Instant)>,
    /// How many of the first messages have expired. A writer may yet hand some of them back.
    expired: u64,
    /// The pipe is among those that the alarm is for.
    is_watched: bool,
}

impl Deadlines {
    pub fn new(limit: Duration) -> Box<Self> {
        Box::new(Self { limit, pending: VecDeque::new(), expired: 0, is_watched: false })
    }

    pub fn is_past(&self, queued_at: Instant) -> bool {
        queued_at.elapsed() >= self.limit
    }
}

impl Pipes {
    /// Call for each message that enters the outbox, with the time of its send unless that is now.
    pub(super) fn note_deadline(&mut self, id: PeerId, queued_at: Option<Instant>) {
        let pipe = &mut self.slots[id];
        let written = pipe.dequeued();
        let Some(deadlines) = &mut pipe.deadlines else { return };
        while deadlines.pending.front().is_some_and(|(end, _)| *end <= written) {
            deadlines.pending.pop_front();
        }
        if pipe.conflates {
            // This message has replaced all that were not in flight.
            deadlines.pending.truncate(pipe.in_flight.messages);
        }
        let deadline = queued_at.unwrap_or_else(Instant::now).checked_add(deadlines.limit);
        deadlines.pending.extend(deadline.map(|deadline| (pipe.enqueued, deadline)));
        self.watch_deadlines(id);
    }

    fn watch_deadlines(&mut self, id: PeerId) {
        if let Some(deadlines) = &mut self.slots[id].deadlines
            && let Some(&(_, first)) = deadlines.pending.front()
            && !mem::replace(&mut deadlines.is_watched, true)
        {
            self.expiring.insert((first, id));
            self.set_alarm(first);
        }
    }

    /// The next pipe that may have expired messages. After the last it sets the alarm again.
    pub fn next_expiring(&mut self, now: Instant) -> Option<PeerId> {
        let &(time, id) = self.expiring.first()?;
        if time > now {
            self.set_alarm(time);
            return None;
        }
        self.expiring.pop_first();
        let deadlines = self.slots.get_mut(id).and_then(|pipe| pipe.deadlines.as_mut());
        deadlines.into_iter().for_each(|deadlines| deadlines.is_watched = false);
        Some(id)
    }

    /// Returns whether any had expired.
    pub fn drop_expired(&mut self, id: PeerId) -> bool {
        let Some(pipe) = self.slots.get_mut(id) else { return false };
        let start = pipe.outbox_start();
        let Some(deadlines) = &mut pipe.deadlines else { return false };
        let now = Instant::now();
        while let Some(&(end, _)) = deadlines.pending.front().filter(|(_, time)| *time <= now) {
            deadlines.pending.pop_front();
            deadlines.expired = end;
        }
        let count = deadlines.expired.saturating_sub(start) as usize;
        self.watch_deadlines(id);
        if count > 0 {
            self.drop_first(id, count, DropReason::Expired);
            self.wake(WakeReason::Changed);
            self.wake_link(id);
            self.wake_owner(id);
        }
        count > 0
    }
}
