//! Who waits on a socket. Only those who can go on are woken, so idle waiters cost live traffic nothing.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::task::Waker;

use super::Pipes;
use crate::PeerId;
use crate::runtime::budget;

/// What a watcher wants to hear about. Watchers consume nothing, so all of them are woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeReason {
    /// A receive may now succeed.
    Readable,
    /// A send may now succeed.
    Writable,
    /// The socket may have stopped working.
    Closing,
    /// The socket's own task has something to do.
    Housekeeping,
    /// A peer has come or gone, or left less behind.
    Changed,
}

/// A number that someone may wait for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gauge {
    Peers,
    /// The places for new calls.
    #[cfg(feature = "tower")]
    Places,
    /// This pipe's writing. Any progress counts.
    Progress(PeerId),
    /// The subscribers to a message with this first frame.
    Subscribers(Box<[u8]>),
}

pub(crate) enum Awaited {
    Event(WakeReason),
    Level(Gauge, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Line {
    Watchers(WakeReason),
    Gauges,
    Receivers,
    Senders,
}

/// A place in a line. Its number stays the same when its holder has to wait again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    line: Line,
    pub(super) number: u64,
}

#[derive(Default)]
pub(super) struct Waiters {
    watchers: [BTreeMap<u64, Waker>; 5],
    receivers: BTreeMap<u64, Waker>,
    /// By gauge, level and number, and the way back from a number.
    levels: BTreeMap<(Gauge, usize, u64), Waker>,
    gauges: BTreeMap<u64, (Gauge, usize)>,
    issued: u64,
}

impl Pipes {
    /// Takes a ticket out of its line. Returns false if it was not there, having been woken.
    fn leave_line(&mut self, Ticket { line, number }: Ticket) -> bool {
        let Waiters { watchers, receivers, levels, gauges, .. } = &mut self.waiters;
        match line {
            Line::Watchers(reason) => watchers[reason as usize].remove(&number).is_some(),
            Line::Gauges => {
                let place = gauges.remove(&number);
                place.and_then(|(gauge, level)| levels.remove(&(gauge, level, number))).is_some()
            }
            Line::Receivers => receivers.remove(&number).is_some(),
            Line::Senders => self.senders.remove(number).is_some(),
        }
    }

    /// Moves a ticket to a line, or issues one. Returns its number.
    pub(super) fn join_line(&mut self, ticket: &mut Option<Ticket>, line: Line) -> u64 {
        // After a wait the caller may go on at another pace.
        budget::end_run();
        if let Some(old) = *ticket {
            self.leave_line(old);
        }
        let number = ticket.map(|old| old.number);
        self.waiters.issued += 1;
        ticket.insert(Ticket { line, number: number.unwrap_or(self.waiters.issued) }).number
    }

    /// Leaves the line. Returns whether it was a receiver that had been woken for a message.
    pub fn leave(&mut self, ticket: Ticket) -> bool {
        !self.leave_line(ticket) && ticket.line == Line::Receivers
    }

    pub fn wait(&mut self, ticket: &mut Option<Ticket>, awaited: Awaited, waker: &Waker) {
        match awaited {
            Awaited::Event(reason) => {
                let number = self.join_line(ticket, Line::Watchers(reason));
                self.waiters.watchers[reason as usize].insert(number, waker.clone());
            }
            Awaited::Level(gauge, level) => {
                let number = self.join_line(ticket, Line::Gauges);
                self.waiters.gauges.insert(number, (gauge.clone(), level));
                self.waiters.levels.insert((gauge, level, number), waker.clone());
            }
        }
    }

    pub fn wait_for_message(&mut self, ticket: &mut Option<Ticket>, waker: &Waker) {
        let number = self.join_line(ticket, Line::Receivers);
        self.waiters.receivers.insert(number, waker.clone());
    }

    pub fn has_waiting_receivers(&self) -> bool {
        !self.waiters.receivers.is_empty()
    }

    #[inline]
    pub fn wake(&mut self, reason: WakeReason) {
        if !self.waiters.watchers[reason as usize].is_empty() {
            self.wake_all(reason);
        }
    }

    #[inline(never)]
    fn wake_all(&mut self, reason: WakeReason) {
        while let Some((_, waker)) = self.waiters.watchers[reason as usize].pop_first() {
            self.effects.wake(&mut Some(waker));
        }
    }

    /// Wakes one receiver for each of this many messages, oldest first.
    pub fn wake_receivers(&mut self, messages: usize) {
        self.wake(WakeReason::Readable);
        for _ in 0..messages {
            let Some((_, waker)) = self.waiters.receivers.pop_first() else { break };
            self.effects.wake(&mut Some(waker));
        }
    }

    /// Wakes those who wait for the gauge to reach this value, or less.
    #[inline]
    pub fn raise(&mut self, gauge: Gauge, value: usize) {
        if !self.waiters.levels.is_empty() {
            self.wake_up_to(gauge, value, usize::MAX);
        }
    }

    #[cfg(feature = "tower")]
    pub fn has_waiting_levels(&self) -> bool {
        !self.waiters.levels.is_empty()
    }

    /// Like [`raise`](Self::raise), but wakes no more than the first `most` waiters. Returns how many it woke.
    pub fn wake_up_to(&mut self, gauge: Gauge, value: usize, most: usize) -> usize {
        let Waiters { levels, gauges, .. } = &mut self.waiters;
        let reached = levels.range((gauge.clone(), 0, 0)..=(gauge, value, u64::MAX));
        let reached = Vec::from_iter(reached.take(most).map(|(key, _)| key.clone()));
        for key in &reached {
            gauges.remove(&key.2);
            self.effects.wake(&mut levels.remove(key));
        }
        reached.len()
    }

    /// Raises the gauge of each awaited first frame that starts with `prefix` to its `count`.
    pub fn raise_subscribers(&mut self, prefix: &[u8], count: impl Fn(&[u8]) -> usize) {
        if self.waiters.levels.is_empty() {
            return;
        }
        let mut from = Included((Gauge::Subscribers(prefix.into()), 0, 0));
        while let Some(((gauge, ..), _)) = self.waiters.levels.range((from, Unbounded)).next()
            && let Gauge::Subscribers(frame) = gauge
            && frame.starts_with(prefix)
        {
            let (gauge, value) = (gauge.clone(), count(frame));
            self.raise(gauge.clone(), value);
            from = Excluded((gauge, usize::MAX, u64::MAX));
        }
    }

    /// For a change of peers, which is neither a message nor room.
    pub fn wake_watchers(&mut self) {
        for reason in [WakeReason::Readable, WakeReason::Writable, WakeReason::Changed] {
            self.wake(reason);
        }
    }

    /// For a change of settings, or the end of the socket.
    pub fn wake_everyone(&mut self) {
        self.reroute_all_senders();
        self.wake_receivers(usize::MAX);
        self.wake_watchers();
        self.waiters.gauges.clear();
        for waker in mem::take(&mut self.waiters.levels).into_values() {
            self.effects.wake(&mut Some(waker));
        }
    }
}
