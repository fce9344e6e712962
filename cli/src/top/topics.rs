//! What is known of each topic, in bounded memory.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;
use memchr::memmem;
use zestmq::Message;

use crate::encoding::start_of;

/// How many bytes are kept of a topic's name, and how many of its last payload.
const KEPT_BYTES: usize = 256;
const KEPT_FRAMES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    /// Most messages a second
    Rate,
    /// Most bytes a second
    Bytes,
    /// Most messages in all
    Total,
    /// Largest last message
    Size,
    /// Longest silent
    Age,
    /// By name
    Topic,
}

/// Totals, and their rates in the last whole interval.
#[derive(Default, serde::Serialize)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
    pub messages_per_second: f64,
    pub bytes_per_second: f64,
    #[serde(skip)]
    before_interval: (u64, u64),
}

impl Traffic {
    fn add(&mut self, size: usize) {
        self.messages += 1;
        self.bytes += size as u64;
    }

    fn end_interval(&mut self, length: Duration) {
        let per_second = |amount: u64| (amount as f64 / length.as_secs_f64() * 1e3).round() / 1e3;
        let (messages, bytes) = self.before_interval;
        self.messages_per_second = per_second(self.messages - messages);
        self.bytes_per_second = per_second(self.bytes - bytes);
        self.before_interval = (self.messages, self.bytes);
    }
}

pub struct Topic {
    pub name: Box<[u8]>,
    pub name_left_out: usize,
    pub traffic: Traffic,
    pub last: Glimpse,
}

/// What is kept of a message.
pub struct Glimpse {
    pub arrival: Instant,
    /// Of all its frames, topic included.
    pub size: usize,
    /// The first frames of the payload, cut short.
    pub preview: Vec<Box<[u8]>>,
    pub preview_left_out: usize,
}

impl Glimpse {
    fn new<'a>(arrival: Instant, size: usize, payload: impl Iterator<Item = &'a [u8]>) -> Self {
        let (mut preview, mut room, mut left_out) = (Vec::new(), KEPT_BYTES, 0);
        for frame in payload {
            let mut kept = &frame[..0];
            if left_out == 0 && preview.len() < KEPT_FRAMES {
                kept = start_of(frame, room);
                preview.push(kept.into());
            }
            room -= kept.len();
            left_out += frame.len() - kept.len();
        }
        Self { arrival, size, preview, preview_left_out: left_out }
    }
}

pub struct Topics {
    /// By a hash of the whole name, so that long names stay apart though only their start is
    /// kept. Its key is random, so a publisher cannot choose names that collide.
    kept: LruCache<u64, Topic>,
    hasher: RandomState,
    separator: Vec<u8>,
    pub traffic: Traffic,
    pub evicted: u64,
}

impl Topics {
    pub fn new(most: NonZeroUsize, separator: Vec<u8>) -> Self {
        // Unlike `new`, this allocates only as topics come.
        let mut kept = LruCache::unbounded();
        kept.resize(most);
        Self {
            kept,
            hasher: RandomState::new(),
            separator,
            traffic: Traffic::default(),
            evicted: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.kept.len()
    }

    pub fn add(&mut self, message: &Message, now: Instant) {
        let (name, rest) = self.split(message);
        let size = message.byte_len();
        let last = Glimpse::new(now, size, rest.into_iter().chain(message.frames().skip(1)));
        self.traffic.add(size);
        let key = self.hasher.hash_one(name);
        if let Some(topic) = self.kept.get_mut(&key) {
            topic.traffic.add(size);
            topic.last = last;
            return;
        }
        let (start, mut traffic) = (start_of(name, KEPT_BYTES), Traffic::default());
        traffic.add(size);
        let name_left_out = name.len() - start.len();
        let topic = Topic { name: start.into(), name_left_out, traffic, last };
        self.evicted += u64::from(self.kept.push(key, topic).is_some());
    }

    /// The topic, and any payload that shares its frame.
    fn split<'a>(&self, message: &'a Message) -> (&'a [u8], Option<&'a [u8]>) {
        let first = message.get(0).unwrap_or_default();
        let is_shared = message.len() == 1 && !self.separator.is_empty();
        match is_shared.then(|| memmem::find(first, &self.separator)).flatten() {
            Some(end) => (&first[..end], Some(&first[end + self.separator.len()..])),
            None => (first, None),
        }
    }

    pub fn end_interval(&mut self, length: Duration) {
        self.traffic.end_interval(length);
        self.kept.iter_mut().for_each(|(_, topic)| topic.traffic.end_interval(length));
    }

    pub fn sorted(&self, order: Order) -> Vec<&Topic> {
        let mut topics: Vec<_> = self.kept.iter().map(|(_, topic)| topic).collect();
        topics.sort_unstable_by(|a, b| {
            let (ours, theirs) = (&a.traffic, &b.traffic);
            let first = match order {
                Order::Rate => theirs.messages_per_second.total_cmp(&ours.messages_per_second),
                Order::Bytes => theirs.bytes_per_second.total_cmp(&ours.bytes_per_second),
                Order::Total => theirs.messages.cmp(&ours.messages),
                Order::Size => b.last.size.cmp(&a.last.size),
                Order::Age => a.last.arrival.cmp(&b.last.arrival),
                Order::Topic => std::cmp::Ordering::Equal,
            };
            first.then_with(|| a.name.cmp(&b.name))
        });
        topics
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_cover_one_interval_and_each_order_has_its_first() {
        let mut topics = Topics::new(NonZeroUsize::MAX, Vec::new());
        let mut now = Instant::now();
        let mut add = |topics: &mut Topics, name: &str, size: usize, count: usize| {
            now += Duration::from_secs(1);
            (0..count).for_each(|_| topics.add(&Message::from([name, &"x".repeat(size)]), now));
        };
        add(&mut topics, "oldest", 1, 1);
        add(&mut topics, "most", 1, 50);
        add(&mut topics, "largest", 900, 1);
        add(&mut topics, "a", 1, 1);
        topics.end_interval(Duration::from_secs(1));
        add(&mut topics, "fastest", 3, 10);
        add(&mut topics, "heaviest", 492, 2);
        topics.end_interval(Duration::from_secs(4));

        assert_eq!(
            (topics.traffic.messages_per_second, topics.traffic.bytes_per_second),
            (3., 275.)
        );
        for (order, first) in [
            (Order::Rate, "fastest"),
            (Order::Bytes, "heaviest"),
            (Order::Total, "most"),
            (Order::Size, "largest"),
            (Order::Age, "oldest"),
            (Order::Topic, "a"),
        ] {
            assert_eq!(&*topics.sorted(order)[0].name, first.as_bytes());
        }
    }
}
