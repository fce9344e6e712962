//! Which sockets a simulation has, and how they are set.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::runtime::Handle;

use crate::engine::Core;
use crate::kind::{Ability, Definition};
use crate::pattern::{Publisher, Rep, Req, Router};
use crate::{Options, Policy, SocketType};

pub const EXPIRY: Duration = Duration::from_millis(100);
pub const LARGEST_HWM: usize = 30;

/// One hub sends to several peers.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub types: [SocketType; 2],
    pub peers: usize,
    pub hub_dials: bool,
    pub has_sessions: bool,
    /// For a ROUTER, `Wait` means mandatory.
    pub policy: Policy,
    pub has_cache: bool,
    pub has_expiry: bool,
    pub conflates: bool,
    pub peers_keep_latest: bool,
    pub peers_take_notices: bool,
    /// Links stall and sends are cancelled, but no link is cut and no subscription changes.
    pub is_calm: bool,
    hwm: usize,
}

pub fn any_hwm(rng: &mut Rng) -> usize {
    [1, 1, 2, 3, 8, LARGEST_HWM][rng.usize(..6)]
}

impl Scenario {
    pub fn choose(rng: &mut Rng) -> Self {
        use SocketType::*;
        let feeds = [[Pub, Sub], [XPub, Sub], [Pub, XSub], [Radio, Dish]];
        let others = [
            [Push, Pull],
            [Dealer, Dealer],
            [Req, Rep],
            [Scatter, Gather],
            [Client, Server],
            [Router, Dealer],
            [Server, Client],
            [Pair, Pair],
            [Channel, Channel],
        ];
        let types = if rng.bool() { rng.choice(feeds) } else { rng.choice(others) }.unwrap();
        let [hub, peer] = types.map(Definition::of);
        let (publishes, is_subscriber) =
            (hub.has(Ability::Publishes), matches!(types[1], Sub | XSub));
        let policies = [Policy::Wait, Policy::Drop, Policy::LatestPerTopic];
        Self {
            types,
            peers: if matches!(types[0], Pair | Channel) { 1 } else { rng.usize(1..=3) },
            hub_dials: rng.bool(),
            has_sessions: rng.bool(),
            policy: policies
                [rng.usize(..if publishes { 3 } else { 1 + usize::from(types[0] == Router) })],
            has_cache: publishes && rng.bool(),
            has_expiry: rng.u8(..5) == 0,
            conflates: hub.has(Ability::Conflates)
                && peer.has(Ability::Receives)
                && rng.u8(..8) == 0,
            peers_keep_latest: is_subscriber && rng.u8(..3) == 0,
            peers_take_notices: is_subscriber && rng.bool(),
            is_calm: rng.bool(),
            hwm: any_hwm(rng),
        }
    }

    pub fn hub_has(&self, ability: Ability) -> bool {
        Definition::of(self.types[0]).has(ability)
    }

    /// Whether every message that is accepted must arrive.
    pub fn is_lossless(&self) -> bool {
        let replaces = self.conflates || self.peers_keep_latest;
        // A subscriber discards what it has cancelled meanwhile.
        let survives = self.has_sessions && !self.hub_has(Ability::Publishes);
        (self.is_calm || survives) && self.policy == Policy::Wait && !self.has_expiry && !replaces
    }

    /// Whether a peer may get messages that were first meant for another, or for its own earlier connection.
    pub fn redeals(&self) -> bool {
        !self.is_calm && self.hub_has(Ability::Deals) && (self.peers > 1 || !self.has_sessions)
    }

    /// Whether order holds only within each topic.
    pub fn reorders_topics(&self) -> bool {
        self.policy == Policy::LatestPerTopic || self.peers_keep_latest || self.has_cache
    }

    /// Whether every subscriber must end with the last value of each topic.
    pub fn converges(&self) -> bool {
        // A bound subscriber reads an old connection's messages in turn with a new one's.
        let survives_cuts =
            self.has_cache && (self.has_sessions || !self.hub_dials || self.peers_keep_latest);
        self.hub_has(Ability::Publishes)
            && self.policy != Policy::Drop
            && !(self.has_expiry || self.conflates)
            && (self.is_calm || survives_cuts)
    }

    pub fn hub(&self) -> Arc<Core> {
        let options = Options::default().send_hwm(self.hwm).linger(None);
        let hub = socket(self.types[0], options.send_expiry(self.has_expiry.then_some(EXPIRY)));
        hub.set_conflate(self.conflates);
        hub.try_with_pattern(|it: &mut Publisher, _| {
            it.policy = self.policy;
            it.last_values.set_capacity(usize::from(self.has_cache) << 20);
        });
        hub.try_with_pattern(|it: &mut Router, _| it.mandatory = self.policy == Policy::Wait);
        hub.try_with_pattern(|it: &mut Req, _| it.relaxed = true);
        hub
    }

    pub fn peer(&self) -> Arc<Core> {
        let peer = socket(self.types[1], Options::default().recv_hwm(self.hwm));
        peer.try_with_pattern(|it: &mut Rep, _| it.relaxed = true);
        peer.set_latest_per_topic(self.peers_keep_latest);
        if self.peers_take_notices {
            peer.set_notices(true);
        }
        peer
    }
}

/// With a runtime that is named, it never yields, so the real clock plays no part.
pub fn socket(socket_type: SocketType, options: Options) -> Arc<Core> {
    Core::new(Definition::of(socket_type), options, Handle::current().into())
}
