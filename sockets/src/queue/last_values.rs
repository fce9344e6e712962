//! The newest message of each topic, for subscribers who come later.

use std::collections::BTreeMap;
use std::mem;
use std::ops::{Bound, Range};

use bytes::Bytes;

use super::Queue;
use crate::Message;
use crate::tuning::{SHARE_FAN_OUT_FROM, TOPICS_IN_A_SLICE};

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
    /// Each topic's key in `by_age`.
    by_topic: BTreeMap<Box<[u8]>, u64>,
    /// By the value of `stored` when each came.
    by_age: BTreeMap<u64, Message>,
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
        self.by_age.insert(self.stored, message);
        self.by_topic.insert(topic, self.stored);
        self.shrink();
    }

    fn remove(&mut self, topic: &[u8]) -> Option<Box<[u8]>> {
        let (topic, age) = self.by_topic.remove_entry(topic)?;
        self.used -= self.by_age.remove(&age).as_ref().map_or(0, cost);
        Some(topic)
    }

    fn shrink(&mut self) {
        while self.used > self.capacity
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.by_topic.remove(&oldest[0]);
            self.used -= cost(&oldest);
            self.evicted += u64::from(self.capacity > 0);
        }
    }

    /// Begins a snapshot of what the cache has now. A topic that changes before the snapshot reaches
    /// it is left out, since its new value is sent live.
    pub fn cursor(&self, prefix: &[u8], selection: Selection, subscriptions: u64) -> Cursor {
        let ages = 0..self.stored + 1;
        let (prefix, changed) = (prefix.into(), Some(ages.end));
        Cursor { prefix, selection, subscriptions, losses: 0, ages, changed, plan: Plan::Undecided }
    }

    /// Appends the next messages of a snapshot in the order of publication, until `out` has `most`
    /// bytes or a slice of work is done. Returns whether the snapshot is complete.
    pub fn read(
        &self,
        cursor: &mut Cursor,
        out: &mut Queue,
        most: usize,
        mut choose: impl FnMut(&[u8]) -> Choice,
    ) -> bool {
        cursor.changed = cursor.changed.and(Some(self.stored + 1));
        if let Plan::Undecided = cursor.plan {
            cursor.plan = self.list(cursor, &mut choose).map_or(Plan::Walk, Plan::Listed);
        }
        if let Plan::Listed(ages) = &mut cursor.plan {
            while out.load().wire < most
                && let Some(age) = ages.pop()
            {
                self.by_age.get(&age).map(|message| out.push(message));
            }
            return ages.is_empty();
        }
        for (seen, (&age, message)) in self.by_age.range(cursor.ages.clone()).enumerate() {
            if seen >= TOPICS_IN_A_SLICE || out.load().wire >= most {
                cursor.ages.start = age;
                return false;
            }
            if message[0].starts_with(&cursor.prefix) && matches!(choose(&message[0]), Choice::Take)
            {
                out.push(message);
            }
        }
        true
    }

    /// The ages of a snapshot's messages, newest first, unless finding them takes over a slice of work.
    fn list(&self, cursor: &Cursor, mut choose: impl FnMut(&[u8]) -> Choice) -> Option<Vec<u64>> {
        let from = |start: &[u8]| {
            self.by_topic.range::<[u8], _>((Bound::Included(start), Bound::Unbounded))
        };
        let (mut rest, mut ages, mut steps) =
            (from(&cursor.prefix), Vec::new(), 0..TOPICS_IN_A_SLICE);
        while let Some((topic, age)) = rest.next().filter(|it| it.0.starts_with(&cursor.prefix)) {
            steps.next()?;
            match choose(topic) {
                Choice::Take => ages.extend(Some(age).filter(|age| cursor.ages.contains(age))),
                Choice::SkipTo(Some(start)) => rest = from(&start),
                Choice::SkipTo(None) => break,
            }
        }
        ages.sort_unstable_by_key(|&age| std::cmp::Reverse(age));
        Some(ages)
    }
}

/// How far one subscriber's snapshot has got. It holds no message, so a snapshot costs little
/// until its turn comes.
pub(crate) struct Cursor {
    pub prefix: Box<[u8]>,
    pub selection: Selection,
    /// How many subscriptions the publisher had seen when it began. Later ones do not change it.
    pub subscriptions: u64,
    /// How many live messages its subscriber had lost by then.
    pub losses: u64,
    /// The part of the cache that is still to be read.
    ages: Range<u64>,
    /// The end of the cache at the last read, until it has caught up.
    changed: Option<u64>,
    plan: Plan,
}

impl Cursor {
    /// Has it go on to the topics that have changed since it began. It does so only once, since under
    /// overload there would be no end.
    pub fn catch_up(&mut self) -> bool {
        let Some(end) = self.changed.take() else { return false };
        (self.ages, self.plan) = (self.ages.end..end, Plan::Undecided);
        true
    }
}

/// Which of the cached topics under its prefix a snapshot has.
#[derive(Clone, Copy)]
pub(crate) enum Selection {
    Subscribed,
    /// Those that at most this many of the peer's topics match.
    MatchedAtMost(usize),
    /// The one that is the prefix itself.
    Group,
}

enum Plan {
    Undecided,
    /// The snapshot is small, and these are its messages.
    Listed(Vec<u64>),
    /// It is large enough to be worth a walk through the whole cache.
    Walk,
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
