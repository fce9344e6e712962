//! Counters: what became of every request.

/// A server's requests, at one instant.
///
/// Always, `taken = answered + unanswered + in_hand`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequestStats {
    pub(super) taken: u64,
    pub(super) answered: u64,
    pub(super) unanswered: u64,
    pub(super) failed: u64,
    pub(super) skipped: u64,
    pub(super) returned: u64,
}

impl RequestStats {
    /// How many requests the application has taken.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// How many had their reply, or their stream's end, queued.
    pub fn answered(&self) -> u64 {
        self.answered
    }

    /// How many were failed or dropped, or got a [reply that could not be sent](super::ReplyError).
    pub fn unanswered(&self) -> u64 {
        self.unanswered
    }

    /// How many of the unanswered ones the application [failed](super::Request::fail).
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// How many were never taken, because they had expired or been cancelled by then.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// How many were never taken, and were handed back to their clients as the server went away.
    pub fn returned(&self) -> u64 {
        self.returned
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

    /// How many requests had arrived, and were not taken. An [`rpc::Client`](crate::rpc::Client) sends those elsewhere.
    pub fn untaken(&self) -> u64 {
        self.untaken
    }
}
