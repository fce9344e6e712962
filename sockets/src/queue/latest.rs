//! A queue that holds only the newest message of each topic.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use crate::tuning::LARGE_FRAME;
use crate::{Count, Message};

/// What an entry costs beyond its message and its topic, roughly.
const ENTRY_OVERHEAD: usize = 96;

#[derive(Clone)]
pub(crate) struct Entry {
    /// Shared by all the peers that wait for it.
    pub message: Arc<Message>,
    pub queued_at: Option<Instant>,
}

/// A copy that may stay long, so it shares no frame that could pin a buffer far larger than itself.
pub(crate) fn lasting_copy(message: &Message) -> Arc<Message> {
    let mut copy = message.clone();
    copy.relocate(|frame| (frame.len() < LARGE_FRAME).then(|| Bytes::copy_from_slice(frame)));
    Arc::new(copy)
}

fn cost(message: &Message) -> usize {
    ENTRY_OVERHEAD + message[0].len() + message.footprint()
}

/// A command has none, so it is never replaced.
fn topic_of(message: &Message) -> Option<&[u8]> {
    message.get(0).filter(|_| !message.content().is_command)
}

/// A newer message takes the place of the one that it replaces, so no topic starves.
#[derive(Default)]
pub(crate) struct Latest {
    entries: VecDeque<Entry>,
    /// Each topic's place, counting the entries that have been taken.
    places: HashMap<Box<[u8]>, usize>,
    taken: usize,
    count: Count,
    memory: usize,
}

impl Latest {
    pub fn count(&self) -> Count {
        self.count
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Whether pushing this would take no more memory.
    pub fn would_not_grow(&self, message: &Message) -> bool {
        self.index_of(message)
            .is_some_and(|index| cost(message) <= cost(&self.entries[index].message))
    }

    fn index_of(&self, message: &Message) -> Option<usize> {
        Some(self.places.get(topic_of(message)?)?.wrapping_sub(self.taken))
    }

    /// Returns the entry that it replaces.
    pub fn push(&mut self, entry: Entry) -> Option<Entry> {
        self.count += entry.message.count();
        self.memory += cost(&entry.message);
        if let Some(index) = self.index_of(&entry.message) {
            let replaced = mem::replace(&mut self.entries[index], entry);
            self.subtract(&replaced);
            return Some(replaced);
        }
        let place = self.taken.wrapping_add(self.entries.len());
        self.places.extend(topic_of(&entry.message).map(|topic| (topic.into(), place)));
        self.entries.push_back(entry);
        None
    }

    pub fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        topic_of(&entry.message).inspect(|&topic| _ = self.places.remove(topic));
        self.taken = self.taken.wrapping_add(1);
        self.subtract(&entry);
        Some(entry)
    }

    fn subtract(&mut self, entry: &Entry) {
        self.count.remove(entry.message.count());
        self.memory -= cost(&entry.message);
    }
}
