//! The choices that an application makes for a publisher.

use crate::pipes::WhenFull;

/// What a publisher does with a message for a subscriber whose queue is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// That subscriber misses it.
    #[default]
    Drop,
    /// The send waits, and gives it to nobody until there is room. This is
    /// [nodrop](crate::Socket::set_nodrop).
    Wait,
    /// It is kept behind the queue, in place of any older one of its topic that is kept there. A topic
    /// is a whole first frame. Each topic stays in order and gets its turn, so once publishing stops the
    /// subscriber has the last message of each.
    ///
    /// What is kept may take [`send_hwm_bytes`](crate::Options::send_hwm_bytes) of memory, past which a
    /// message that needs more is dropped. Replaced ones count as
    /// [conflated](crate::DropReason::Conflated).
    LatestPerTopic,
}

impl From<Policy> for WhenFull {
    #[inline]
    fn from(policy: Policy) -> Self {
        match policy {
            Policy::Drop => Self::Drop,
            Policy::Wait => Self::Wait,
            Policy::LatestPerTopic => Self::KeepLatest,
        }
    }
}

/// Which subscription changes an [`XPub`](crate::XPub) receives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verbosity {
    /// A topic's first subscription and its last cancellation, across all peers.
    #[default]
    Distinct,
    /// Every subscription, and a topic's last cancellation.
    Verbose,
    /// Every subscription and every cancellation.
    Verboser,
}

/// Who decides what the peers of an [`XPub`](crate::XPub) are subscribed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// The peers.
    #[default]
    Automatic,
    /// The application: it receives every request, and calls
    /// [`approve`](crate::Socket::approve) or [`reject`](crate::Socket::reject).
    Manual,
    /// As `Manual`, and the first send after receiving a request goes to that peer alone, if it
    /// is subscribed.
    ManualLastValue,
}
