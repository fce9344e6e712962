//! The unread messages of connections that have ended: who sent them, and what they cost.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Pipes;
use crate::PeerId;
use crate::load::Mark;
use crate::peer::Profile;
use crate::queue::Queue;

/// What a connection that left messages behind costs beyond them and its properties, roughly.
const PIPE_OVERHEAD: usize = 2048;

/// The unread messages of a pipe's earlier connections.
#[derive(Default)]
pub(super) struct Leftovers {
    /// How many came from each connection, oldest first.
    senders: VecDeque<(usize, Arc<Profile>)>,
    pub messages: usize,
    /// Their size on the wire, and that of the messages which have arrived behind them.
    wire: usize,
    pub later_wire: usize,
    /// What their senders cost.
    overhead: usize,
}

impl Leftovers {
    pub fn first_sender(&self) -> Option<&Arc<Profile>> {
        self.senders.front().map(|(_, profile)| profile)
    }

    /// What they add to the socket's backlog.
    pub fn size(&self) -> usize {
        self.wire + self.overhead
    }

    /// Notes that `count` messages have left `inbox`.
    pub fn remove(&mut self, mut count: usize, inbox: &Queue) {
        self.wire = inbox.load().wire.saturating_sub(self.later_wire);
        while count > 0
            && let Some((left, sender)) = self.senders.front_mut()
        {
            let step = count.min(*left);
            (count, *left, self.messages) = (count - step, *left - step, self.messages - step);
            if *left == 0 {
                self.overhead -= sender.size + PIPE_OVERHEAD;
                self.senders.pop_front();
            }
        }
    }
}

impl Pipes {
    /// Notes who sent the unread messages of a connection that is ending.
    pub(super) fn keep_unread(&mut self, id: PeerId, sender: Arc<Profile>) {
        self.refill_inbox(id, Mark::UNLIMITED);
        let pipe = &mut self.slots[id];
        let unread = pipe.inbox.load();
        if unread.messages > pipe.leftovers.as_ref().map_or(0, |it| it.messages) {
            let leftovers = pipe.leftovers.get_or_insert_default();
            let overhead = sender.size + PIPE_OVERHEAD;
            self.backlog = self.backlog + overhead + unread.wire - leftovers.wire;
            leftovers.senders.push_back((unread.messages - leftovers.messages, sender));
            (leftovers.messages, leftovers.wire, leftovers.later_wire) =
                (unread.messages, unread.wire, 0);
            leftovers.overhead += overhead;
        }
    }
}
