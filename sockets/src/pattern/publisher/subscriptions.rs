//! Which peer wants which topics, indexed both ways.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use smallvec::SmallVec;

use crate::routing::Trie;
use crate::settings::options::or_unlimited;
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
    /// They match a whole frame, and not its start.
    pub are_groups: bool,
    by_topic: Trie<SmallVec<[PeerId; 2]>>,
    by_peer: HashMap<PeerId, Topics>,
    additions: u64,
}

#[derive(Default)]
struct Topics {
    /// With the peer's position among the subscribers of each, and the number of its addition.
    positions: BTreeMap<Box<[u8]>, (usize, u64)>,
    bytes: usize,
}

impl Subscriptions {
    pub fn topic_count(&self) -> usize {
        self.by_topic.len()
    }

    pub fn topics_of(&self, id: PeerId) -> impl Iterator<Item = &[u8]> {
        self.by_peer.get(&id).into_iter().flat_map(|it| it.positions.keys()).map(|topic| &**topic)
    }

    /// Whether every message has the same subscribers.
    pub fn has_only_the_empty_topic(&self) -> bool {
        !self.are_groups && self.by_topic.len() == 1 && self.by_topic.has_empty_key()
    }

    #[inline(always)]
    fn entries<'a>(&'a self, frame: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a [PeerId])> {
        let prefixes = self.by_topic.prefixes_of(frame);
        let matches = prefixes.filter(|(topic, _)| !self.are_groups || topic.len() == frame.len());
        matches.map(|(topic, peers)| (topic, peers.as_slice()))
    }

    /// The subscribers of each topic that matches this first frame.
    #[inline(always)]
    pub fn matches<'a>(&'a self, frame: &'a [u8]) -> impl Iterator<Item = &'a [PeerId]> {
        self.entries(frame).map(|(_, peers)| peers)
    }

    /// How many subscriptions have ever been added.
    pub fn additions(&self) -> u64 {
        self.additions
    }

    /// The peer's topics that match this first frame, shortest first, among the first so many `additions`.
    pub fn matches_of<'a>(
        &'a self,
        id: PeerId,
        frame: &'a [u8],
        additions: u64,
    ) -> impl Iterator<Item = &'a [u8]> {
        let topics = self.by_peer.get(&id);
        let matches = self.entries(frame).map(|(topic, _)| topic);
        matches.filter(move |topic| {
            topics.and_then(|it| it.positions.get(*topic)).is_some_and(|it| it.1 <= additions)
        })
    }

    /// The first of the peer's topics that sorts after this one.
    pub fn topic_after(&self, id: PeerId, topic: &[u8]) -> Option<&[u8]> {
        let later = (Bound::Excluded(topic), Bound::Unbounded);
        self.by_peer.get(&id)?.positions.range::<[u8], _>(later).next().map(|(topic, _)| &**topic)
    }

    pub fn add(&mut self, id: PeerId, topic: &[u8], limits: &Options) -> Result<Change, Limit> {
        let topics = self.by_peer.entry(id).or_default();
        if topics.positions.contains_key(topic) {
            return Ok(Change::None);
        } else if topics.positions.len() >= or_unlimited(limits.max_subscriptions) {
            return Err(Limit::Subscriptions(limits.max_subscriptions));
        } else if topics.bytes + topic.len() > or_unlimited(limits.max_subscription_bytes) {
            return Err(Limit::SubscriptionBytes(limits.max_subscription_bytes));
        }
        let peers = self.by_topic.get_or_default(topic);
        self.additions += 1;
        topics.positions.insert(topic.into(), (peers.len(), self.additions));
        topics.bytes += topic.len();
        peers.push(id);
        Ok(if peers.len() == 1 { Change::Sole } else { Change::Shared })
    }

    pub fn remove(&mut self, id: PeerId, topic: &[u8]) -> Change {
        let Some(peers) = self.by_topic.get_mut(topic) else { return Change::Sole };
        let Some(topics) = self.by_peer.get_mut(&id) else { return Change::None };
        let Some((position, _)) = topics.positions.remove(topic) else { return Change::None };
        topics.bytes -= topic.len();
        peers.swap_remove(position);
        if let Some(moved) = peers.get(position).and_then(|id| self.by_peer.get_mut(id))
            && let Some(place) = moved.positions.get_mut(topic)
        {
            place.0 = position;
        }
        if !peers.is_empty() {
            return Change::Shared;
        }
        self.by_topic.remove(topic);
        Change::Sole
    }

    /// Removes one of a peer's topics, or forgets the peer if it has none.
    pub fn remove_first(&mut self, id: PeerId) -> Option<(Box<[u8]>, Change)> {
        let Some(topic) = self.by_peer.get(&id)?.positions.keys().next().cloned() else {
            self.by_peer.remove(&id);
            return None;
        };
        let change = self.remove(id, &topic);
        Some((topic, change))
    }
}
