//! Counters: where every message went.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use super::reasons::{DiscardReason, DropReason, Gap};

/// A number of messages, and the size of their frames as peers see them: with envelopes, without
/// headers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
}

impl Count {
    pub(crate) fn remove(&mut self, part: Self) {
        self.messages -= part.messages;
        self.bytes -= part.bytes;
    }

    /// How many messages.
    pub fn messages(self) -> u64 {
        self.messages
    }

    /// How many bytes they hold.
    pub fn bytes(self) -> u64 {
        self.bytes
    }
}

impl Add for Count {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { messages: self.messages + other.messages, bytes: self.bytes + other.bytes }
    }
}

impl AddAssign for Count {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

/// The traffic of a socket or of one peer, at one instant.
///
/// Always, `accepted = sent + dropped + queued`. A publish counts once for each matching
/// subscriber. What is sent to zestmq is [pending](Self::pending) until it is confirmed, and counted as
/// [unconfirmed](Self::unconfirmed) if it never is. Other peers confirm nothing: what was sent to one
/// whose connection then fails may be lost without being counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub(crate) accepted: Count,
    pub(crate) sent: Count,
    pub(crate) queued: Count,
    pub(crate) dropped: [Count; DropReason::ALL.len()],
    pub(crate) unmatched: Count,
    pub(crate) received: Count,
    pub(crate) unread: Count,
    pub(crate) discarded: [Count; DiscardReason::ALL.len()],
    pub(crate) missed: Gap,
    pub(crate) sessions: SessionStats,
}

/// The part of [`Stats`] that only sessions have. Its methods say what each is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SessionStats {
    pub pending: u64,
    pub unconfirmed: u64,
    pub returned: u64,
    pub kept_bytes: u64,
    pub absent_peers: u64,
    pub absent_bytes: u64,
}

impl AddAssign for SessionStats {
    fn add_assign(&mut self, other: Self) {
        self.pending += other.pending;
        self.unconfirmed += other.unconfirmed;
        self.returned += other.returned;
        self.kept_bytes += other.kept_bytes;
        self.absent_peers += other.absent_peers;
        self.absent_bytes += other.absent_bytes;
    }
}

impl Stats {
    /// What sends have accepted.
    pub fn accepted(&self) -> Count {
        self.accepted
    }

    /// What has been written whole to the kernel, or handed to an inproc peer. A message that
    /// comes back to be sent again counts as queued meanwhile, so each counts once.
    pub fn sent(&self) -> Count {
        self.sent
    }

    /// What still waits to be written.
    pub fn queued(&self) -> Count {
        self.queued
    }

    /// How many of the sent messages a zestmq peer has yet to confirm.
    pub fn pending(&self) -> u64 {
        self.sessions.pending
    }

    /// How many of the sent messages a zestmq peer will never confirm. It may have taken them or not.
    pub fn unconfirmed(&self) -> u64 {
        self.sessions.unconfirmed
    }

    /// The memory in copies of pending messages, which [`max_unconfirmed`](crate::Options::max_unconfirmed) bounds.
    pub fn kept_bytes(&self) -> u64 {
        self.sessions.kept_bytes
    }

    /// How many peers have lost their connection, and may still resume their session.
    pub fn absent_peers(&self) -> u64 {
        self.sessions.absent_peers
    }

    /// The memory that is held for such peers, which [`max_absent`](crate::Options::max_absent) bounds.
    pub fn absent_bytes(&self) -> u64 {
        self.sessions.absent_bytes
    }

    /// What was accepted and will never be sent.
    pub fn dropped(&self) -> Count {
        self.dropped.into_iter().sum()
    }

    /// What was dropped for one reason.
    pub fn dropped_for(&self, reason: DropReason) -> Count {
        self.dropped[reason as usize]
    }

    /// What was published to nobody. It is not part of [`accepted`](Self::accepted).
    pub fn unmatched(&self) -> Count {
        self.unmatched
    }

    /// What has arrived whole, read or not. On a publisher, that includes subscriptions.
    pub fn received(&self) -> Count {
        self.received
    }

    /// What has arrived and waits for the application.
    pub fn unread(&self) -> Count {
        self.unread
    }

    /// What arrived and will never be read.
    pub fn discarded(&self) -> Count {
        self.discarded.into_iter().sum()
    }

    /// What was discarded for one reason.
    pub fn discarded_for(&self, reason: DiscardReason) -> Count {
        self.discarded[reason as usize]
    }

    /// How many of the messages that were discarded as [`Closed`](DiscardReason::Closed) were left to their
    /// zestmq sender, which was told that they are not taken.
    pub fn returned(&self) -> u64 {
        self.sessions.returned
    }

    /// On a subscriber: how many messages its publishers dropped or replaced for it, or lost in a broken
    /// connection, as far as they have said. Only zestmq's do, for as long as the session lasts.
    pub fn missed(&self) -> u64 {
        self.missed.parts().fold(0, |total, (_, count)| total.saturating_add(count))
    }

    /// The part of that for one reason: `Hwm`, `Conflated`, `Expired` or `Disconnect`.
    pub fn missed_for(&self, reason: DropReason) -> u64 {
        self.missed.parts().find(|part| part.0 == reason).map_or(0, |(_, count)| count)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.sent += other.sent;
        self.queued += other.queued;
        self.unmatched += other.unmatched;
        self.received += other.received;
        self.unread += other.unread;
        self.missed += other.missed;
        self.sessions += other.sessions;
        let losses = self.dropped.iter_mut().chain(&mut self.discarded);
        for (total, part) in losses.zip(other.dropped.iter().chain(&other.discarded)) {
            *total += *part;
        }
    }
}

/// What [`close`](crate::Socket::close) left undone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "it says how many messages were never sent"]
pub struct CloseReport {
    pub(crate) unsent: u64,
    pub(crate) stats: Stats,
}

impl CloseReport {
    /// How many messages were queued when closing began and never reached the kernel.
    pub fn unsent(&self) -> u64 {
        self.unsent
    }

    /// How many messages were sent to zestmq peers and [never confirmed](Stats::unconfirmed), in the socket's
    /// whole life. That includes those that a peer has received and had yet to take. To wait for them, call
    /// [`confirmed`](crate::Socket::confirmed) first.
    pub fn unconfirmed(&self) -> u64 {
        self.stats.unconfirmed()
    }

    /// The socket's final counters.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }
}
