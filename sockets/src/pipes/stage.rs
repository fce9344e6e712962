//! The stages of a pipe's life. `docs/architecture.md` has the diagram.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It has never had a connection.
    Connecting,
    /// It has a connection, and the pattern knows of it.
    Connected,
    /// Its connection has broken, and the pattern still knows of its peer, which may resume the session.
    Away,
    /// It had a peer. A dialler finds another; an accepted pipe goes on to close.
    Disconnected,
    /// It accepts nothing more. It may still have a connection, or get one, to empty its outbox.
    Closing,
    /// Its owner is gone, and only messages or pending work keep it.
    Ended,
}

impl Stage {
    pub(super) fn leads_to(self, next: Self) -> bool {
        use Stage::*;
        matches!(
            (self, next),
            (Connecting | Away | Disconnected, Connected)
                | (Connected, Away)
                | (Connected | Away, Disconnected)
                | (Connecting | Connected | Away | Disconnected, Closing)
                | (Closing, Ended)
        )
    }
}
