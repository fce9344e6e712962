//! The unread messages of connections that have ended: who sent them, and what they cost.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::queue::Latest;
use crate::report::load::Load;
use crate::report::peer::Profile;

/// What a connection that left messages behind costs beyond them and its properties, roughly.
const PIPE_OVERHEAD: usize = 2048;

#[derive(Default)]
pub(super) struct Leftovers {
    /// How many of the queue's first messages came from each connection, oldest first.
    senders: VecDeque<(usize, Arc<Profile>)>,
    /// All the messages of those connections.
    own: Load,
    /// The messages that have arrived behind them.
    later: Load,
    /// What their senders cost.
    overhead: usize,
    /// What the replaceable messages cost. It is 0 once a new connection adds to them.
    replaceable: usize,
}

fn cost_of(latest: Option<&Latest>) -> usize {
    latest.map_or(0, |it| it.memory() + PIPE_OVERHEAD)
}

impl Leftovers {
    pub fn first_sender(&self) -> Option<&Arc<Profile>> {
        self.senders.front().map(|(_, profile)| profile)
    }

    pub fn memory(&self) -> usize {
        self.own.wire + self.overhead + self.replaceable
    }

    /// All that is in the inbox is left over now, and `sender` sent what was not before.
    pub fn add(&mut self, sender: Arc<Profile>, queue: Load, latest: Option<&Latest>) {
        self.replaceable = cost_of(latest);
        if queue.messages > self.own.messages {
            self.overhead += sender.size + PIPE_OVERHEAD;
            self.senders.push_back((queue.messages - self.own.messages, sender));
        }
        (self.own, self.later) = (queue, Load::default());
    }

    pub fn note_arrivals(&mut self, load: Load) {
        self.later += load;
    }

    /// What has arrived behind them is about to be removed. Returns how many they are.
    pub fn forget_arrivals(&mut self) -> usize {
        self.later = Load::default();
        self.own.messages
    }

    pub fn note_reconnection(&mut self) {
        self.replaceable = 0;
    }

    /// Catches up with the messages that have left the inbox.
    pub fn update(&mut self, queue: Load, latest: Option<&Latest>) {
        if self.replaceable > 0 {
            self.replaceable = cost_of(latest);
        }
        let own =
            if queue.messages > self.later.messages { queue - self.later } else { Load::default() };
        let mut gone = std::mem::replace(&mut self.own, own).messages - own.messages;
        while gone > 0
            && let Some((left, sender)) = self.senders.front_mut()
        {
            let step = gone.min(*left);
            (gone, *left) = (gone - step, *left - step);
            if *left == 0 {
                self.overhead -= sender.size + PIPE_OVERHEAD;
                self.senders.pop_front();
            }
        }
    }
}
