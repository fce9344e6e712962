//! Neighbouring items that a session keeps in the same way.

use tokio::time::Instant;

use crate::pipes::effects::Effects;
use crate::queue::Queue;

/// What a run costs beyond its bytes, roughly.
pub(super) const RUN_OVERHEAD: usize = 512;

/// Items in a row that are kept alike.
pub(super) enum Run {
    Messages(Copies),
    /// Items that are meant for this peer alone.
    Control(Queue),
    /// So many messages of which there is no copy.
    Counted(u64),
}

#[derive(Default)]
pub(super) struct Copies {
    pub messages: Queue,
    /// One for each, if they can expire.
    pub deadlines: Vec<Option<Instant>>,
    /// Since when it has held frames that may be a caller's own buffers.
    pub caller_buffers_since: Option<Instant>,
}

impl Run {
    pub fn len(&self) -> u64 {
        match self {
            Self::Messages(Copies { messages: queue, .. }) | Self::Control(queue) => {
                queue.len() as u64
            }
            Self::Counted(count) => *count,
        }
    }

    pub fn messages(&self) -> u64 {
        if let Self::Control(_) = self { 0 } else { self.len() }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Messages(Copies { messages: queue, .. }) | Self::Control(queue) => {
                if queue.is_empty() { 0 } else { queue.load().wire + RUN_OVERHEAD }
            }
            Self::Counted(_) => 0,
        }
    }

    pub fn split_front(&mut self, count: u64) -> Self {
        match self {
            Self::Messages(Copies { messages, deadlines, caller_buffers_since }) => {
                Self::Messages(Copies {
                    messages: messages.split_front(count as usize),
                    deadlines: deadlines.drain(..deadlines.len().min(count as usize)).collect(),
                    caller_buffers_since: *caller_buffers_since,
                })
            }
            Self::Control(queue) => Self::Control(queue.split_front(count as usize)),
            Self::Counted(total) => {
                *total -= count;
                Self::Counted(count)
            }
        }
    }

    pub fn dispose(self, effects: &mut Effects) {
        if let Self::Messages(Copies { messages: queue, .. }) | Self::Control(queue) = self {
            effects.dispose_queue(queue);
        }
    }
}
