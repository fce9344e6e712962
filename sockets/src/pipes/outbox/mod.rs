//! The messages that wait for one peer, and the rules for them: the HWM, conflation, expiry and counting.
//!
//! A message is *waiting* until a writer takes it, and then *in flight* until it has been written. In a session it
//! is then *pending* until the peer confirms it.

mod confirming;
mod dropping;
mod kept;
mod moving;
mod parcel;
mod run;
mod segments;
mod snapshots;
#[cfg(test)]
mod tests;
mod writing;

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

pub(crate) use kept::Keeping;
use kept::Kept;
pub(super) use parcel::Parcel;
use segments::Segments;
pub(crate) use snapshots::ReadCache;
pub(crate) use writing::Batch;
use writing::Source;

use super::body::{Body, Envelope};
use super::effects::Effects;
use crate::queue::{Entry, Queue};
use crate::report::load::{Load, Mark};
use crate::tuning::WRITE_FROM;
use crate::{Count, DropReason, Stats};

/// What to do with a message for an outbox that is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    /// Nobody gets the message until all have room.
    Wait,
    /// Those who are full miss it.
    Drop,
    /// Those who are full get it later, unless a newer one of its topic replaces it.
    KeepLatest,
    /// It is queued all the same, because the pattern has a limit of its own.
    Exceed,
}

/// Whether an outbox's peer takes messages.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Presence {
    #[default]
    Present,
    /// It may return, so what is queued for it counts towards a limit of the socket's.
    Absent,
    /// It is absent, and a send that would wait for it passes the HWM instead, so as not to hold up others.
    Excused,
}

// In this order, so that a send to one of many peers touches few cache lines.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Outbox {
    hwm: Mark,
    in_flight: Load,
    /// Room that is promised to waiting senders and to permits.
    reserved: Load,
    /// What comes before the `tail`, when that is more than plain messages.
    earlier: Option<Box<Segments>>,
    expiry: Option<Box<Expiry>>,
    /// Only the newest message waits.
    conflates: bool,
    presence: Presence,
    /// How many messages have ever been queued.
    entered: u64,
    accepted: Count,
    /// The newest messages, in wire format.
    tail: Queue,

    /// The peer's own policy, in place of the route's.
    when_full: Option<WhenFull>,
    /// The send under way has a reservation here.
    is_claimed: bool,
    /// The peer takes notices.
    tells_peer: bool,
    /// Subscriptions, probes and welcomes: for the present peer only, and outside the HWM.
    control: Queue,
    /// Where what is in flight has come from.
    source: Source,
    /// The peer has stopped taking messages.
    is_held: bool,
    /// Present during a session.
    kept: Option<Box<Kept>>,
    /// How many messages had been queued up to the last one in flight.
    batch_end: u64,
    /// Why what is in flight must not wait again if the connection ends.
    drop_in_flight: Option<DropReason>,
    /// The positions of the latest messages that it took over, and that another peer had handed back.
    written_before: Range<u64>,
    sent: Count,
    /// How many of the sent messages a session's peer will never confirm.
    unconfirmed: u64,
    dropped: [Count; DropReason::ALL.len()],
    /// The losses that have not been logged, and the reason for the latest.
    unreported: Option<(u64, DropReason)>,
}

struct Expiry {
    limit: Duration,
    /// The deadlines of the last batch, in case some of it comes back.
    in_flight: Vec<Option<Instant>>,
}

impl Outbox {
    pub(super) fn new(hwm: Mark, expiry: Option<Duration>, conflates: bool) -> Self {
        let expiry = expiry.map(|limit| Box::new(Expiry { limit, in_flight: Vec::new() }));
        Self { hwm, expiry, conflates, ..Self::default() }
    }

    pub(super) fn set_rules(&mut self, hwm: Mark, conflates: bool) {
        (self.hwm, self.conflates) = (hwm, conflates);
    }

    pub(super) fn set_policy(&mut self, when_full: Option<WhenFull>) {
        self.when_full = when_full;
    }

    /// What it does when it is full, for a route that asks for the `usual`.
    #[inline]
    pub fn policy(&self, usual: WhenFull) -> WhenFull {
        self.when_full.unwrap_or(usual)
    }

    pub fn conflates(&self) -> bool {
        self.conflates
    }

    /// The messages that no writer has taken.
    #[inline]
    pub fn waiting(&self) -> Load {
        self.earlier.as_ref().map_or(self.tail.load(), |it| it.load() + self.tail.load())
    }

    /// The messages that have not been written.
    #[inline]
    pub fn queued(&self) -> Load {
        self.waiting() + self.in_flight
    }

    /// What counts against the HWM. A snapshot does not, or it would crowd out the live messages
    /// that supersede it.
    fn occupied(&self) -> Load {
        let in_flight = if self.source == Source::Live { self.in_flight } else { Load::default() };
        let earlier = self.earlier.as_ref().map(|it| it.live()).unwrap_or_default();
        self.tail.load() + earlier + in_flight + self.reserved
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.has_plain_room() || self.has_any_room()
    }

    #[inline(never)]
    fn has_any_room(&self) -> bool {
        self.presence == Presence::Excused || self.is_below_hwm()
    }

    fn is_below_hwm(&self) -> bool {
        self.conflates || self.is_claimed || !self.hwm.is_reached_by(self.occupied())
    }

    /// Whether it has room, and a message only has to be appended.
    #[inline(always)]
    pub(super) fn has_plain_room(&self) -> bool {
        self.is_plain() && self.earlier.is_none() && !self.is_tail_at_hwm()
    }

    /// Whether its messages can neither expire nor be conflated, and need no accounting.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        self.expiry.is_none() && !self.conflates && self.presence == Presence::Present
    }

    #[inline(always)]
    fn is_tail_at_hwm(&self) -> bool {
        self.hwm.is_reached_by(self.tail.load() + self.in_flight + self.reserved)
    }

    /// Whether it holds so much that it should be written while that is still in cache.
    #[inline]
    pub(super) fn has_long_batch(&self) -> bool {
        self.tail.load().wire >= WRITE_FROM
    }

    /// How much more it takes before it is full.
    pub(super) fn room(&self) -> Mark {
        self.hwm.less(self.occupied())
    }

    /// Whether it has replaceable messages, which later ones must queue behind or replace.
    pub(super) fn is_overflowing(&self) -> bool {
        self.tail.is_empty() && self.earlier.as_ref().is_some_and(|it| it.ends_with_replaceable())
    }

    /// Queues or drops one message, as the policy says. Under `Wait` the caller has checked for room.
    /// Returns whether it was queued.
    pub(super) fn push(
        &mut self,
        parcel: &mut Parcel<'_>,
        usual: WhenFull,
        effects: &mut Effects,
    ) -> bool {
        if self.conflates {
            self.drop_waiting(DropReason::Conflated, effects);
        }
        let is_replaceable = match self.policy(usual) {
            WhenFull::Drop if !self.is_below_hwm() => {
                self.refuse(parcel.count(), DropReason::Hwm);
                return false;
            }
            WhenFull::KeepLatest => !self.is_below_hwm() || self.is_overflowing(),
            _ => false,
        };
        if !is_replaceable && self.expiry.is_none() {
            let load = parcel.write(&mut self.tail);
            self.note_entered(load);
            return true;
        }
        let deadline = self.expiry.as_ref().and_then(|it| Instant::now().checked_add(it.limit));
        self.push_entry(Entry { message: parcel.lasting(), deadline, is_replaceable }, effects)
    }

    /// What [`push`](Self::push) comes to when there is [plain room](Self::has_plain_room). Returns
    /// whether the message is the only one queued, or has filled the outbox.
    #[inline(always)]
    pub(super) fn push_plain(&mut self, envelope: Envelope<'_>, body: Body<'_>) -> bool {
        debug_assert!(self.has_plain_room());
        let load = envelope.write(body, &mut self.tail);
        self.note_entered(load);
        self.tail.len() + self.in_flight.messages == 1 || self.is_tail_at_hwm()
    }

    /// Appends a run of messages that fits. The run keeps them too if it `is_shared`.
    pub(super) fn push_run(&mut self, run: &mut Queue, is_shared: bool, trims: bool) {
        self.note_entered(run.load());
        if trims {
            self.tail.trim();
        }
        if is_shared { self.tail.append_shared(run) } else { self.tail.append(run) }
    }

    #[inline(always)]
    fn note_entered(&mut self, load: Load) {
        self.accepted += load.into();
        self.entered += load.messages as u64;
    }

    /// Replaceable messages may take as much memory again as the HWM allows.
    fn push_entry(&mut self, entry: Entry, effects: &mut Effects) -> bool {
        let (count, most_memory) = (entry.message.count(), self.hwm.wire);
        self.accepted += count;
        let (gone, reason) = match self.segments().push_entry(entry, most_memory) {
            Ok(None) => {
                self.entered += 1;
                return true;
            }
            Ok(Some(replaced)) => (replaced, DropReason::Conflated),
            Err(refused) => (refused, DropReason::Hwm),
        };
        self.count_drop(gone.message.count(), reason);
        if self.tells_peer {
            self.segments().note_gap_in_last(reason);
        }
        effects.dispose_entry(gone);
        reason == DropReason::Conflated
    }

    /// Moves the tail among the segments, so that something can follow it.
    fn segments(&mut self) -> &mut Segments {
        let segments = self.earlier.get_or_insert_default();
        segments.push_messages(&mut self.tail);
        segments
    }

    /// Forgets the segments once they are empty, which lets sends take the quick way again.
    #[inline]
    fn prune_segments(&mut self) {
        self.earlier.take_if(|it| it.is_empty());
    }

    /// Keeps room for one message from all but the send that [claims](Self::claim) it.
    pub(super) fn reserve(&mut self, load: Load) {
        self.reserved += load;
    }

    /// Turns a reservation into room that lasts until [`end_claim`](Self::end_claim), whatever has
    /// been queued since.
    pub(super) fn claim(&mut self, load: Load) {
        self.reserved -= load;
        self.is_claimed = true;
    }

    pub(super) fn end_claim(&mut self) {
        self.is_claimed = false;
    }

    /// All that sends have ever given it, queued or not, but for what it has handed over.
    pub fn accepted(&self) -> Count {
        self.accepted
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        (stats.accepted, stats.sent, stats.dropped) = (self.accepted, self.sent, self.dropped);
        stats.queued = self.queued().into();
        (stats.sessions.pending, stats.sessions.unconfirmed) = (self.pending(), self.unconfirmed);
        stats.sessions.kept_bytes = self.kept_bytes() as u64;
    }
}
