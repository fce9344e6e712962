//! The newest message of each topic, for subscribers who come later.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;

use crate::Message;
use crate::tuning::SHARE_FAN_OUT_FROM;

/// What an entry costs beyond its bytes, roughly, so that tiny messages are bounded too.
const ENTRY_OVERHEAD: usize = 128;

/// A topic is a whole first frame. When the cache is full, the longest-unchanged topic goes.
#[derive(Default)]
pub(crate) struct LastValues {
    capacity: usize,
    used: usize,
    stored: u64,
    evicted: u64,
    has_warned: bool,
    by_topic: BTreeMap<Arc<[u8]>, (u64, Message)>,
    by_age: BTreeMap<u64, Arc<[u8]>>,
}

/// A [last-value cache](crate::Socket::set_last_value_cache), at one instant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CacheStats {
    topics: usize,
    bytes: usize,
    evicted: u64,
}

impl CacheStats {
    /// How many topics it has a message for.
    pub fn topics(&self) -> usize {
        self.topics
    }

    /// How much of its size those take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many messages it has forgotten, or not kept, for want of room.
    pub fn evicted(&self) -> u64 {
        self.evicted
    }
}

fn cost(message: &Message) -> usize {
    ENTRY_OVERHEAD + message[0].len() + message.footprint()
}

impl LastValues {
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn stats(&self) -> CacheStats {
        CacheStats { topics: self.by_topic.len(), bytes: self.used, evicted: self.evicted }
    }

    /// Returns its capacity, the first time that it is found to have been too small.
    pub fn take_first_eviction(&mut self) -> Option<usize> {
        (self.evicted > 0 && !mem::replace(&mut self.has_warned, true)).then_some(self.capacity)
    }

    pub fn forget(&mut self, topic: &[u8]) -> bool {
        self.remove(topic).is_some()
    }

    pub fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity;
        self.shrink();
    }

    pub fn store(&mut self, message: &Message) {
        // Even a message too large to keep makes the previous value stale.
        let topic = self.remove(&message[0]);
        if message.byte_len() > self.capacity {
            self.evicted += 1;
            return;
        }
        // A copy, because a shared frame may pin far more memory than its length. Every new subscriber
        // may get it, so it is queued by reference unless its frames are too short to be worth a piece each.
        let message = match message.byte_len() >= 2 * SHARE_FAN_OUT_FROM * message.len() {
            true => Message::by_reference(message.frames().map(Bytes::copy_from_slice)),
            false => message.frames().collect(),
        };
        if cost(&message) > self.capacity {
            self.evicted += 1;
            return;
        }
        let topic = topic.unwrap_or_else(|| message[0].into());
        self.stored += 1;
        self.used += cost(&message);
        self.by_age.insert(self.stored, Arc::clone(&topic));
        self.by_topic.insert(topic, (self.stored, message));
        self.shrink();
    }

    fn remove(&mut self, topic: &[u8]) -> Option<Arc<[u8]>> {
        let (age, message) = self.by_topic.remove(topic)?;
        self.used -= cost(&message);
        self.by_age.remove(&age)
    }

    fn shrink(&mut self) {
        while self.used > self.capacity
            && let Some(oldest) = self.by_age.values().next().cloned()
        {
            self.remove(&oldest);
            self.evicted += u64::from(self.capacity > 0);
        }
    }

    /// The messages whose topics start with `prefix` and that `choose` takes, in the order of publication.
    pub fn starting_with(
        &self,
        prefix: &[u8],
        mut choose: impl FnMut(&[u8]) -> Choice,
    ) -> Vec<&Message> {
        let from = |start: &[u8]| {
            self.by_topic.range::<[u8], _>((Bound::Included(start), Bound::Unbounded))
        };
        let (mut rest, mut found) = (from(prefix), Vec::new());
        while let Some((topic, entry)) = rest.next().filter(|it| it.0.starts_with(prefix)) {
            match choose(topic) {
                Choice::Take => found.push(entry),
                Choice::SkipTo(Some(start)) => rest = from(&start),
                Choice::SkipTo(None) => break,
            }
        }
        found.sort_unstable_by_key(|(age, _)| *age);
        found.into_iter().map(|(_, message)| message).collect()
    }
}

/// Whether a topic belongs in a snapshot. Skipping keeps a request that yields little from costing a
/// walk through the whole cache.
pub(crate) enum Choice {
    Take,
    /// No topic does until this later one, if any does.
    SkipTo(Option<Vec<u8>>),
}

impl Choice {
    /// No topic that starts with `prefix` does.
    pub fn skip_all_of(prefix: &[u8]) -> Self {
        let last = prefix.iter().rposition(|&byte| byte < u8::MAX);
        Self::SkipTo(last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat()))
    }
}
