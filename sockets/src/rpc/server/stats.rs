//! Counters: what became of every request.

/// A server's requests, at one instant.
///
/// Always, `taken = answered + unanswered + in_hand`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequestStats {
    pub(super) taken: u64,
    pub(super) answered: u64,
    pub(super) unanswered: u64,
}

impl RequestStats {
    /// How many requests the application has taken.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// How many had their reply queued.
    pub fn answered(&self) -> u64 {
        self.answered
    }

    /// How many were dropped, or got a [reply that failed](super::ReplyError).
    pub fn unanswered(&self) -> u64 {
        self.unanswered
    }

    /// How many the application holds now.
    pub fn in_hand(&self) -> u64 {
        self.taken - self.answered - self.unanswered
    }
}

/// What [`drain`](super::Server::drain) left undone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "it says how many requests and replies were lost"]
pub struct DrainReport {
    pub(super) unanswered: u64,
    pub(super) unsent: u64,
    pub(super) untaken: u64,
}

impl DrainReport {
    /// How many requests were still in hand when the time ran out.
    pub fn unanswered(&self) -> u64 {
        self.unanswered
    }

    /// How many replies never reached the kernel, because their clients left or did not read.
    pub fn unsent(&self) -> u64 {
        self.unsent
    }

    /// How many requests had arrived, and were discarded without being taken.
    pub fn untaken(&self) -> u64 {
        self.untaken
    }
}
