//! The newest message of each topic, for subscribers who come later.

use std::collections::BTreeMap;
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
    by_topic: BTreeMap<Arc<[u8]>, (u64, Message)>,
    by_age: BTreeMap<u64, Arc<[u8]>>,
}

fn cost(message: &Message) -> usize {
    ENTRY_OVERHEAD + message[0].len() + message.footprint()
}

impl LastValues {
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity;
        self.shrink();
    }

    pub fn store(&mut self, message: &Message) {
        // Even a message too large to keep makes the previous value stale.
        let topic = self.remove(&message[0]);
        if message.byte_len() > self.capacity {
            return;
        }
        // A copy, because a shared frame may pin far more memory than its length. Every new subscriber
        // may get it, so it is queued by reference unless its frames are too short to be worth a piece each.
        let message = match message.byte_len() >= 2 * SHARE_FAN_OUT_FROM * message.len() {
            true => Message::by_reference(message.frames().map(Bytes::copy_from_slice)),
            false => message.frames().collect(),
        };
        if cost(&message) > self.capacity {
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
        }
    }

    /// The `wanted` messages whose topics start with `prefix`, in the order of publication.
    pub fn starting_with(&self, prefix: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Vec<&Message> {
        let mut found: Vec<_> = (self.by_topic)
            .range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded))
            .take_while(|(topic, _)| topic.starts_with(prefix))
            .filter_map(|(topic, entry)| wanted(topic).then_some(entry))
            .collect();
        found.sort_unstable_by_key(|(age, _)| *age);
        found.into_iter().map(|(_, message)| message).collect()
    }
}
