//! Peers that take turns.

use std::collections::VecDeque;

use crate::PeerId;

/// A queue whose front is kept apart, since every message looks at it and most sockets have no
/// other peer. A pipe that has gone stays in it until its turn comes, or it is pruned.
#[derive(Default)]
pub(crate) struct Rotation {
    current: Option<PeerId>,
    waiting: VecDeque<PeerId>,
}

impl Rotation {
    #[inline]
    pub fn current(&self) -> Option<PeerId> {
        self.current
    }

    /// The current peer, if no other is waiting.
    #[inline]
    pub fn only(&self) -> Option<PeerId> {
        self.current.filter(|_| self.waiting.is_empty())
    }

    pub fn len(&self) -> usize {
        usize::from(self.current.is_some()) + self.waiting.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = PeerId> + Clone {
        self.current.iter().chain(&self.waiting).copied()
    }

    pub fn join(&mut self, id: PeerId) {
        match self.current {
            None => self.current = Some(id),
            Some(_) => self.waiting.push_back(id),
        }
    }

    /// Sends the current peer to the back.
    #[inline]
    pub fn advance(&mut self) {
        if !self.waiting.is_empty() {
            self.rotate();
        }
    }

    #[inline]
    fn rotate(&mut self) {
        let next = self.waiting.pop_front();
        if let Some(previous) = std::mem::replace(&mut self.current, next) {
            self.waiting.push_back(previous);
        }
    }

    #[inline(never)]
    pub fn remove_current(&mut self) {
        self.current = self.waiting.pop_front();
    }

    /// Forgets the pipes that have gone once they outnumber the socket's `pipes`, since a socket
    /// that never sends or receives would not notice them.
    pub fn prune(&mut self, pipes: usize, exists: impl Fn(PeerId) -> bool) {
        if self.waiting.len() > 2 * pipes {
            self.waiting.retain(|&id| exists(id));
        }
    }
}
