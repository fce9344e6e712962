//! What is left for the socket's own task: work that was put off, linger times, expiry and alarms.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{Pipes, Stage, WakeReason, Work};
use crate::{Cause, DropReason, PeerId};

const SHORTEST_LINGER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Agenda {
    /// The pipes for which the pattern has put off some work.
    work: VecDeque<PeerId>,
    deadlines: BTreeSet<(Instant, Deadline, PeerId)>,
    /// When the pattern wants to be called.
    alarm: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Deadline {
    Expiry,
    Linger,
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

    /// Gives a closing pipe the linger time to empty its outbox.
    pub fn begin_linger(&mut self, id: PeerId) {
        // Even with none, its caller first writes what the kernel will take.
        let linger = self.options().linger.map(|linger| linger.max(SHORTEST_LINGER));
        let end = linger.and_then(|linger| Instant::now().checked_add(linger));
        let end = end.filter(|_| self.slots[id].stage() == Stage::Closing);
        end.inspect(|&end| self.set_deadline(id, Deadline::Linger, end));
    }

    #[inline]
    pub(super) fn expire_at(&mut self, id: PeerId, time: Instant) {
        self.set_deadline(id, Deadline::Expiry, time);
    }

    fn deadline(&mut self, id: PeerId, kind: Deadline) -> &mut Option<Instant> {
        match kind {
            Deadline::Expiry => &mut self.slots[id].expires_at,
            Deadline::Linger => &mut self.slots[id].linger_until,
        }
    }

    /// An earlier one stays.
    fn set_deadline(&mut self, id: PeerId, kind: Deadline, time: Instant) {
        if self.deadline(id, kind).is_none_or(|earlier| time < earlier) {
            self.clear_deadline(id, kind);
            *self.deadline(id, kind) = Some(time);
            self.agenda.deadlines.insert((time, kind, id));
            self.wake(WakeReason::Housekeeping);
        }
    }

    fn clear_deadline(&mut self, id: PeerId, kind: Deadline) {
        let time = self.deadline(id, kind).take();
        time.inspect(|&time| _ = self.agenda.deadlines.remove(&(time, kind, id)));
    }

    pub(super) fn forget_deadlines(&mut self, id: PeerId) {
        self.clear_deadline(id, Deadline::Expiry);
        self.clear_deadline(id, Deadline::Linger);
    }

    /// Does what is due by now, until it comes to a pipe that may have expired messages.
    pub fn next_expiring(&mut self, now: Instant) -> Option<PeerId> {
        if self.warnings.quiet_until.is_some_and(|end| end <= now) {
            self.report_drops();
        }
        loop {
            let &(_, kind, id) = self.agenda.deadlines.first().filter(|first| first.0 <= now)?;
            self.clear_deadline(id, kind);
            match kind {
                Deadline::Expiry => return Some(id),
                Deadline::Linger => self.give_up(id),
            }
        }
    }

    /// Drops what a closing pipe has not sent, so that it ends now.
    pub fn give_up(&mut self, id: PeerId) {
        if self.get(id).is_some_and(|pipe| pipe.stage() == Stage::Closing) {
            self.drop_outbound(id, DropReason::Linger);
            self.take_link(id, Cause::Closed);
            self.wake_owner(id);
        }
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
