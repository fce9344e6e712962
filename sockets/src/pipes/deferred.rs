//! What is left for the socket's own task: work that was put off, deadlines and alarms.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{Pipes, WakeReason, Work};
use crate::PeerId;

#[derive(Default)]
pub(super) struct Agenda {
    /// The pipes for which the pattern has put off some work.
    work: VecDeque<PeerId>,
    deadlines: BTreeSet<(Instant, Deadline, PeerId)>,
    /// The time of each deadline, by pipe.
    times: BTreeMap<(PeerId, Deadline), Instant>,
    /// When the pattern wants to be called.
    alarm: Option<Instant>,
}

/// What becomes due for a pipe.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deadline {
    /// Its next message expires.
    Expiry,
    /// It has been closing for the linger time.
    Linger,
    /// It has had no connection for so long that other peers may have its messages.
    Desertion,
    /// Neither its peer nor a successor has come in time.
    Absence,
    /// It is closing, and has waited long enough for confirmations, or for the application to close too.
    Goodbye,
    /// It is closing, and may have waited long enough for its peer to answer the proposal of a session.
    Answer,
    /// It is a drop-in's and closing, and may have nothing left that libzmq would wait for.
    Frozen,
    /// Its peer was asked to leave, and has not.
    Drain,
    /// Its session has kept a caller's buffers for so long that it should copy them.
    CallerBuffers,
}

impl Pipes {
    /// Has the socket's own task call the pattern back, for more work than one hold of the lock
    /// should do.
    pub fn defer_work(&mut self, id: PeerId) {
        if mem::replace(&mut self.slots[id].work, Work::Pending) != Work::Pending {
            self.agenda.work.push_back(id);
            self.wake(WakeReason::Housekeeping);
        }
    }

    /// Runs `slice` for the pipe whose work is next. Returns false if none has any.
    pub fn work_on_next(&mut self, slice: impl FnOnce(&mut Self, PeerId)) -> bool {
        let Some(id) = self.agenda.work.pop_front() else { return false };
        self.slots[id].work = Work::Running;
        slice(self, id);
        if self.slots[id].work == Work::Running {
            self.slots[id].work = Work::None;
            self.wake_owner(id);
            self.note_progress(id);
            self.remove_if_spent(id);
        }
        self.wake(WakeReason::Changed);
        true
    }

    /// Sets a deadline, unless the pipe has an earlier one of this kind.
    pub(super) fn set_deadline(&mut self, id: PeerId, kind: Deadline, time: Instant) {
        if self.agenda.times.get(&(id, kind)).is_none_or(|&earlier| time < earlier) {
            self.clear_deadline(id, kind);
            self.agenda.times.insert((id, kind), time);
            self.agenda.deadlines.insert((time, kind, id));
            self.wake(WakeReason::Housekeeping);
        }
    }

    /// Sets a deadline `limit` from now. One that is too far away for the clock never comes.
    pub(super) fn set_timeout(&mut self, id: PeerId, kind: Deadline, limit: Duration) {
        if let Some(time) = Instant::now().checked_add(limit) {
            self.set_deadline(id, kind, time);
        }
    }

    pub(super) fn clear_deadline(&mut self, id: PeerId, kind: Deadline) {
        let time = self.agenda.times.remove(&(id, kind));
        if let Some(time) = time {
            self.agenda.deadlines.remove(&(time, kind, id));
        }
    }

    pub(super) fn forget_deadlines(&mut self, id: PeerId) {
        while let Some((&(other, kind), _)) =
            self.agenda.times.range((id, Deadline::Expiry)..).next()
            && other == id
        {
            self.clear_deadline(id, kind);
        }
    }

    /// Takes the next deadline that has come.
    pub fn next_due(&mut self, now: Instant) -> Option<(PeerId, Deadline)> {
        if self.warnings.quiet_until.is_some_and(|end| end <= now) {
            self.report_drops();
        }
        let &(_, kind, id) = self.agenda.deadlines.first().filter(|first| first.0 <= now)?;
        self.clear_deadline(id, kind);
        Some((id, kind))
    }

    /// Has the pattern called at this time, unless it has asked for an earlier one.
    #[inline]
    pub fn set_alarm(&mut self, time: Instant) {
        if self.agenda.alarm.is_none_or(|earlier| time < earlier) {
            self.agenda.alarm = Some(time);
            self.wake(WakeReason::Housekeeping);
        }
    }

    pub fn is_alarm_due(&self, now: Instant) -> bool {
        self.agenda.alarm.is_some_and(|time| time <= now)
    }

    /// Clears the alarm if it is due.
    pub fn take_alarm(&mut self, now: Instant) -> bool {
        self.agenda.alarm.take_if(|time| *time <= now).is_some()
    }

    /// When the socket's own task is next needed.
    pub fn next_deadline(&self) -> Option<Instant> {
        let first = self.agenda.deadlines.first().map(|first| first.0);
        [first, self.agenda.alarm, self.warnings.quiet_until].into_iter().flatten().min()
    }
}
