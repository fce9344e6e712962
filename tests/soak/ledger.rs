//! Checks what arrives for damage, duplicates, order and gaps.

use std::collections::HashMap;

use zestmq::PeerId;

use crate::numbered::identify;

/// One reader's view of one peer. Order is promised within it, and not across two of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    pub reader: u32,
    pub peer: Option<PeerId>,
}

/// What a set of readers has received, who between them may get each message only once.
#[derive(Default)]
pub struct Ledger {
    seen: HashMap<u32, Vec<bool>>,
    latest: HashMap<(u32, Channel), u32>,
    allows_any_order: bool,
}

impl Ledger {
    pub fn new(checks_order: bool) -> Self {
        Self { allows_any_order: !checks_order, ..Self::default() }
    }

    /// Panics on a fault. Returns how many of its source's messages the channel has just skipped.
    pub fn record(&mut self, channel: Channel, message: &[Vec<u8>]) -> u32 {
        let (source, number) = identify(message);
        let seen = self.seen.entry(source).or_default();
        seen.resize(seen.len().max(number as usize + 1), false);
        let is_duplicate = std::mem::replace(&mut seen[number as usize], true);
        assert!(!is_duplicate, "message {number} of {source} came twice, now on {channel:?}");
        self.latest.insert((source, channel), number).filter(|_| !self.allows_any_order).map_or(
            0,
            |latest| {
                assert!(latest < number, "message {number} of {source} followed {latest}");
                number - latest - 1
            },
        )
    }
}
