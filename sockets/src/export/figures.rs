//! Each set of counters as a tree of named numbers, which both metrics and serde follow.

use crate::rpc::{CallStats, RequestStats};
use crate::{CacheStats, Count, DiscardReason, DropReason, Stats};

use Figure::{ByReason, Group, Level, Total};

pub(super) enum Figure {
    /// It only grows.
    Total(u64),
    /// It goes up and down.
    Level(u64),
    Group(Vec<(&'static str, Figure)>),
    ByReason(Vec<(&'static str, Figure)>),
}

fn count(count: Count, kind: fn(u64) -> Figure) -> Figure {
    Group(vec![("messages", kind(count.messages())), ("bytes", kind(count.bytes()))])
}

impl From<&Count> for Figure {
    fn from(&total: &Count) -> Self {
        count(total, Total)
    }
}

impl From<&Stats> for Figure {
    fn from(stats: &Stats) -> Self {
        let dropped = |&it: &DropReason| (it.name(), count(stats.dropped_for(it), Total));
        let discarded = |&it: &DiscardReason| (it.name(), count(stats.discarded_for(it), Total));
        let messages = |figure| Group(vec![("messages", figure)]);
        let missed = |(it, count): (DropReason, u64)| (it.name(), messages(Total(count)));
        let absent =
            vec![("peers", Level(stats.absent_peers())), ("bytes", Level(stats.absent_bytes()))];
        Group(vec![
            ("accepted", count(stats.accepted(), Total)),
            ("sent", count(stats.sent(), Total)),
            ("queued", count(stats.queued(), Level)),
            ("pending", messages(Level(stats.pending()))),
            ("unconfirmed", messages(Total(stats.unconfirmed()))),
            ("kept", Group(vec![("bytes", Level(stats.kept_bytes()))])),
            ("absent", Group(absent)),
            ("dropped", ByReason(DropReason::ALL.iter().map(dropped).collect())),
            ("unmatched", count(stats.unmatched(), Total)),
            ("received", count(stats.received(), Total)),
            ("unread", count(stats.unread(), Level)),
            ("discarded", ByReason(DiscardReason::ALL.iter().map(discarded).collect())),
            ("returned", messages(Total(stats.returned()))),
            ("missed", ByReason(stats.missed.parts().map(missed).collect())),
        ])
    }
}

impl From<&CacheStats> for Figure {
    fn from(stats: &CacheStats) -> Self {
        Group(vec![
            ("topics", Level(stats.topics() as u64)),
            ("bytes", Level(stats.bytes() as u64)),
            ("evicted", Total(stats.evicted())),
        ])
    }
}

impl From<&CallStats> for Figure {
    fn from(stats: &CallStats) -> Self {
        Group(vec![
            ("started", Total(stats.started())),
            ("answered", Total(stats.answered())),
            ("failed", Total(stats.failed())),
            ("cancelled", Total(stats.cancelled())),
            ("repeated", Total(stats.repeated())),
            ("waiting", Level(stats.waiting())),
            ("in_flight", Level(stats.in_flight())),
            ("abandoned", Level(stats.abandoned())),
        ])
    }
}

impl From<&RequestStats> for Figure {
    fn from(stats: &RequestStats) -> Self {
        Group(vec![
            ("taken", Total(stats.taken())),
            ("answered", Total(stats.answered())),
            ("unanswered", Total(stats.unanswered())),
            ("failed", Total(stats.failed())),
            ("skipped", Total(stats.skipped())),
            ("returned", Total(stats.returned())),
            ("in_hand", Level(stats.in_hand())),
        ])
    }
}
