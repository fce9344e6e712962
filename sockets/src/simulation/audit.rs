//! What was sent and received, and the promises that this must keep.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::scenario::Scenario;
use crate::kind::Ability;
use crate::{Message, PeerId, Stats};

/// Sizes on both sides of those at which a frame is held differently.
const SIZES: [usize; 7] = [8, 9, 90, 200, 300, 2100, 9000];

/// A frame that holds its own number, and in which any other change shows.
pub fn body(number: usize) -> Vec<u8> {
    let mut body = vec![number as u8; SIZES[number % 17 % SIZES.len()]];
    body[..8].copy_from_slice(&(number as u64).to_be_bytes());
    body
}

struct Sent {
    /// Its place among the sends that have completed.
    rank: usize,
    topic: usize,
    taken: usize,
}

#[derive(Default)]
pub struct Audit {
    sent: BTreeMap<usize, Sent>,
    /// The rank of the latest message by peer, connection and, where order is by topic, topic.
    latest: BTreeMap<(usize, Option<PeerId>, usize), usize>,
    /// The number that each peer read last of each topic.
    values: BTreeMap<(usize, usize), usize>,
    readers: BTreeMap<usize, BTreeSet<usize>>,
    pub reads: BTreeMap<usize, u64>,
    digest: DefaultHasher,
}

impl Audit {
    pub fn note_sent(&mut self, number: usize, topic: usize, taken: usize) {
        self.sent.insert(number, Sent { rank: self.sent.len(), topic, taken });
    }

    pub fn note_read(&mut self, scenario: &Scenario, peer: usize, message: &Message) {
        let frame = &message[message.len() - 1];
        let number = u64::from_be_bytes(frame[..8].try_into().unwrap()) as usize;
        assert!(*frame == body(number), "message {number} is damaged");
        assert_eq!(message.len(), 1 + usize::from(scenario.hub_has(Ability::Publishes)));
        let sent = self.sent.get(&number).expect("a send that did not complete has sent nothing");

        let lane = if scenario.reorders_topics() { sent.topic } else { 0 };
        let earlier = self.latest.insert((peer, message.peer(), lane), sent.rank);
        assert!(
            earlier <= Some(sent.rank) || scenario.redeals(),
            "message {number} is out of order"
        );
        let readers = self.readers.entry(number).or_default();
        let is_new = readers.insert(peer);
        assert!(
            scenario.has_cache || (is_new && readers.len() <= sent.taken),
            "message {number} is repeated"
        );
        self.values.insert((peer, sent.topic), number);
        *self.reads.entry(peer).or_default() += 1;
        (peer, number).hash(&mut self.digest);
    }

    pub fn check_sender(stats: &Stats) {
        assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued(), "{stats:?}");
    }

    pub fn check_receiver(&self, peer: usize, stats: &Stats) {
        let read = self.reads.get(&peer).copied().unwrap_or(0);
        let kept = (stats.unread() + stats.discarded()).messages();
        assert_eq!(stats.received().messages(), read + kept, "{stats:?}");
    }

    pub fn check_all_arrived(&self) {
        for (number, sent) in &self.sent {
            let readers = self.readers.get(number).map_or(0, BTreeSet::len);
            assert_eq!(readers, sent.taken, "message {number} is lost");
        }
    }

    pub fn check_last_value(&self, peer: usize, topic: usize) {
        let last = self.sent.iter().filter(|it| it.1.topic == topic).max_by_key(|it| it.1.rank);
        assert_eq!(
            self.values.get(&(peer, topic)),
            last.map(|it| it.0),
            "peer {peer} ends wrong on topic {topic}"
        );
    }

    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }
}
