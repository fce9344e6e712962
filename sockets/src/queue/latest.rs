//! A queue whose messages can leave before their turn: replaced by a newer one of their topic, or expired.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use super::load_of;
use crate::Message;
use crate::report::load::Load;
use crate::tuning::LARGE_FRAME;

/// What an entry costs beyond its message and its topic, roughly.
const ENTRY_OVERHEAD: usize = 96;

pub(crate) struct Entry {
    /// Shared by all the peers that wait for it.
    pub message: Arc<Message>,
    pub deadline: Option<Instant>,
    /// Whether it replaces an older entry of its topic, and gives way to a newer one.
    pub is_replaceable: bool,
}

/// A copy that may stay long, so it shares no frame that could pin a buffer far larger than itself.
pub(crate) fn lasting_copy(message: &Message) -> Message {
    let mut copy = message.clone();
    copy.relocate(|frame| (frame.len() < LARGE_FRAME).then(|| Bytes::copy_from_slice(frame)));
    copy
}

impl Entry {
    fn topic(&self) -> &[u8] {
        &self.message[0]
    }

    fn memory(&self) -> usize {
        ENTRY_OVERHEAD + self.topic().len() + self.message.footprint()
    }
}

/// A newer message takes the place of the one that it replaces, so no topic starves.
#[derive(Default)]
pub(crate) struct Latest {
    /// By place, which is a number that only grows.
    entries: BTreeMap<u64, Entry>,
    next_place: u64,
    /// The place of each topic's replaceable entry.
    places: HashMap<Box<[u8]>, u64>,
    deadlines: BTreeSet<(Instant, u64)>,
    load: Load,
    /// Of the other entries, and of the replaceable ones.
    memory: [usize; 2],
}

impl Latest {
    pub fn load(&self) -> Load {
        self.load
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn memory(&self) -> usize {
        self.memory[0] + self.memory[1]
    }

    pub fn replaceable_memory(&self) -> usize {
        self.memory[1]
    }

    /// Whether the entry would replace one that takes as much memory.
    pub fn would_not_grow(&self, entry: &Entry) -> bool {
        self.places
            .get(entry.topic())
            .is_some_and(|place| entry.memory() <= self.entries[place].memory())
    }

    pub fn front(&self) -> Option<&Message> {
        self.entries.first_key_value().map(|(_, entry)| &*entry.message)
    }

    pub fn first_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub fn has_topic(&self, topic: &[u8]) -> bool {
        self.places.contains_key(topic)
    }

    /// The topics of the replaceable entries.
    pub fn topics(&self) -> impl Iterator<Item = &[u8]> {
        self.places.keys().map(|topic| &**topic)
    }

    /// The frames that it holds by reference and shares with no other queue, oldest first.
    pub fn shared_frames(&mut self) -> impl DoubleEndedIterator<Item = &mut Bytes> {
        let messages = self.entries.values_mut().filter_map(|it| Arc::get_mut(&mut it.message));
        messages.flat_map(|message| &mut message.content_mut().shared)
    }

    /// Returns the entry that it replaces.
    pub fn push(&mut self, entry: Entry) -> Option<Entry> {
        let earlier = if entry.is_replaceable {
            self.places.get(entry.topic()).copied()
        } else {
            // A later message of the topic must not overtake this one.
            self.places.remove(entry.topic());
            None
        };
        let (place, replaced) =
            (earlier.unwrap_or(self.next_place), earlier.and_then(|it| self.take(it)));
        if entry.is_replaceable && earlier.is_none() {
            self.places.insert(entry.topic().into(), place);
        }
        self.next_place += 1;
        self.load += load_of(&entry.message);
        self.memory[usize::from(entry.is_replaceable)] += entry.memory();
        self.deadlines.extend(entry.deadline.map(|deadline| (deadline, place)));
        self.entries.insert(place, entry);
        replaced
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.remove(*self.entries.first_key_value()?.0)
    }

    pub fn pop_expired(&mut self, now: Instant) -> Option<Entry> {
        let &(_, place) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now)?;
        self.remove(place)
    }

    pub fn remove_topic(&mut self, topic: &[u8]) -> Option<Entry> {
        self.remove(*self.places.get(topic)?)
    }

    fn remove(&mut self, place: u64) -> Option<Entry> {
        let entry = self.take(place)?;
        if self.places.get(entry.topic()) == Some(&place) {
            self.places.remove(entry.topic());
        }
        Some(entry)
    }

    /// Takes an entry out, and leaves its topic's place.
    fn take(&mut self, place: u64) -> Option<Entry> {
        let entry = self.entries.remove(&place)?;
        if let Some(deadline) = entry.deadline {
            self.deadlines.remove(&(deadline, place));
        }
        self.load -= load_of(&entry.message);
        self.memory[usize::from(entry.is_replaceable)] -= entry.memory();
        Some(entry)
    }
}
