//! What is left for the socket's own task: work that was put off, linger times and alarms.

use std::mem;

use tokio::time::Instant;

use super::{Pipes, WakeReason, Work};
use crate::{Cause, DropReason, PeerId};

impl Pipes {
    /// Has the socket's own task call the pattern back, for more work than one hold of the lock
    /// should do.
    pub fn defer_work(&mut self, id: PeerId) {
        if mem::replace(&mut self.slots[id].work, Work::Pending) != Work::Pending {
            self.pending_work.push_back(id);
            self.wake(WakeReason::Housekeeping);
        }
    }

    /// Runs `slice` for the pipe whose work is next. Returns false if none has any.
    pub fn work_on_next(&mut self, slice: impl FnOnce(&mut Self, PeerId)) -> bool {
        let Some(id) = self.pending_work.pop_front() else { return false };
        self.slots[id].work = Work::Running;
        slice(self, id);
        if self.slots[id].work == Work::Running {
            self.slots[id].work = Work::None;
            self.wake_owner(id);
            self.remove_if_spent(id);
        }
        self.wake(WakeReason::Changed);
        true
    }

    /// Gives a closing pipe a deadline, unless it has one.
    pub fn linger_until(&mut self, id: PeerId, end: Instant) {
        self.lingering.insert((*self.slots[id].linger_until.get_or_insert(end), id));
        self.wake(WakeReason::Housekeeping);
    }

    /// The closing pipe whose time is up first, and when.
    pub fn first_to_expire(&self) -> Option<(Instant, PeerId)> {
        self.lingering.first().copied()
    }

    /// Drops what a closing pipe has not sent, so that it ends now.
    pub fn expire(&mut self, id: PeerId) {
        self.slots[id].linger_until.take().inspect(|&end| _ = self.lingering.remove(&(end, id)));
        self.drop_outbound(id, DropReason::Linger);
        self.take_link(id, Cause::Closed);
        self.wake_owner(id);
    }

    /// Has the pattern called at this time, unless it has asked for an earlier one.
    #[inline]
    pub fn set_alarm(&mut self, time: Instant) {
        if self.alarm.is_none_or(|earlier| time < earlier) {
            self.alarm = Some(time);
            self.wake(WakeReason::Housekeeping);
        }
    }

    pub fn is_alarm_due(&self, now: Instant) -> bool {
        self.alarm.is_some_and(|time| time <= now)
    }

    /// Clears the alarm if it is due.
    pub fn take_alarm(&mut self, now: Instant) -> bool {
        self.alarm.take_if(|time| *time <= now).is_some()
    }

    /// When the socket's own task is next needed.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.first_to_expire().map(|(end, _)| end).into_iter().chain(self.alarm).min()
    }
}
