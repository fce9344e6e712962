//! Which peer wants which topics, indexed both ways.

use std::collections::{BTreeSet, HashMap};

use smallvec::SmallVec;

use crate::options::or_unlimited;
use crate::routing::Trie;
use crate::{Limit, Options, PeerId};

/// What one change did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Nothing, and the topic has subscribers.
    None,
    /// The peer's subscription changed, and others have the topic too.
    Shared,
    /// Nobody else has the topic.
    Sole,
}

/// Each peer's topics are a set: one cancellation undoes any number of subscriptions.
#[derive(Default)]
pub(super) struct Subscriptions {
    /// The subscribers of each topic, sorted.
    by_topic: Trie<SmallVec<[PeerId; 2]>>,
    by_peer: HashMap<PeerId, Topics>,
}

#[derive(Default)]
struct Topics {
    set: BTreeSet<Box<[u8]>>,
    bytes: usize,
}

impl Subscriptions {
    pub fn topic_count(&self) -> usize {
        self.by_topic.len()
    }

    /// Whether every message has the same subscribers.
    pub fn has_only_the_empty_topic(&self) -> bool {
        self.by_topic.len() == 1 && self.by_topic.has_empty_key()
    }

    /// The subscribers of each topic that matches this first frame.
    #[inline(always)]
    pub fn matches<'a>(&'a self, frame: &'a [u8]) -> impl Iterator<Item = &'a [PeerId]> {
        self.by_topic.prefixes_of(frame).map(SmallVec::as_slice)
    }

    /// How many of the peer's topics match this first frame.
    pub fn matches_of(&self, id: PeerId, frame: &[u8]) -> usize {
        self.matches(frame).filter(|peers| peers.binary_search(&id).is_ok()).count()
    }

    pub fn add(&mut self, id: PeerId, topic: &[u8], limits: &Options) -> Result<Change, Limit> {
        let topics = self.by_peer.entry(id).or_default();
        if topics.set.contains(topic) {
            return Ok(Change::None);
        } else if topics.set.len() >= or_unlimited(limits.max_subscriptions) {
            return Err(Limit::Subscriptions(limits.max_subscriptions));
        } else if topics.bytes + topic.len() > or_unlimited(limits.max_subscription_bytes) {
            return Err(Limit::SubscriptionBytes(limits.max_subscription_bytes));
        }
        topics.set.insert(topic.into());
        topics.bytes += topic.len();
        let peers = self.by_topic.get_or_default(topic);
        peers.insert(peers.partition_point(|&peer| peer < id), id);
        Ok(if peers.len() == 1 { Change::Sole } else { Change::Shared })
    }

    pub fn remove(&mut self, id: PeerId, topic: &[u8]) -> Change {
        if let Some(topics) = self.by_peer.get_mut(&id)
            && topics.set.remove(topic)
        {
            topics.bytes -= topic.len();
        }
        let Some(peers) = self.by_topic.get_mut(topic) else { return Change::Sole };
        let Ok(index) = peers.binary_search(&id) else { return Change::None };
        peers.remove(index);
        if !peers.is_empty() {
            return Change::Shared;
        }
        self.by_topic.remove(topic);
        Change::Sole
    }

    /// Removes one of a peer's topics, or forgets the peer if it has none.
    pub fn remove_first(&mut self, id: PeerId) -> Option<(Box<[u8]>, Change)> {
        let Some(topic) = self.by_peer.get(&id)?.set.first().cloned() else {
            self.by_peer.remove(&id);
            return None;
        };
        let change = self.remove(id, &topic);
        Some((topic, change))
    }
}
