//! What an XPUB has yet to tell its application: subscriptions, and messages from upstream.
//!
//! They share one queue because order matters across peers: the last cancellation of a topic must
//! come before its next first subscription.

use std::collections::{HashMap, VecDeque};

use crate::pipes::Pipes;
use crate::settings::options::or_unlimited;
use crate::{Message, Options, PeerId, Subscription};

/// What each peer may add even when others have used up the socket's budget.
const ALLOWANCE: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Unread {
    queue: VecDeque<Message>,
    popped: u64,
    bytes: usize,
    /// The part of `bytes` that connected peers account for.
    attributed: usize,
    shares: HashMap<PeerId, Share>,
}

/// One connection's part of the queue.
#[derive(Default)]
struct Share {
    /// Its first message's number. Earlier ones with its id are from an earlier connection.
    since: u64,
    bytes: usize,
    upstream_messages: usize,
}

fn is_upstream(message: &Message) -> bool {
    Subscription::parse(message).is_none()
}

impl Unread {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn has_room_for(&self, id: PeerId, limits: &Options) -> bool {
        self.shares.get(&id).is_none_or(|share| {
            share.upstream_messages < or_unlimited(limits.recv_hwm)
                && share.bytes < or_unlimited(limits.recv_hwm_bytes)
                && (share.bytes < ALLOWANCE || self.bytes < or_unlimited(limits.max_backlog))
        })
    }

    pub fn push(&mut self, pipes: &mut Pipes, id: PeerId, mut message: Message) {
        *pipes.unread_in_pattern(Some(id)) += message.count();
        let since = self.popped + self.queue.len() as u64;
        let share = self.shares.entry(id).or_insert(Share { since, ..Share::default() });
        share.upstream_messages += usize::from(is_upstream(&message));
        for total in [&mut share.bytes, &mut self.attributed, &mut self.bytes] {
            *total += message.footprint();
        }
        message.content_mut().peer = Some(id);
        self.queue.push_back(message);
        pipes.wake_receivers(1);
    }

    pub fn pop(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let message = self.queue.pop_front()?;
        pipes.unread_in_pattern(message.peer()).remove(message.count());
        let share = message.peer().and_then(|id| self.shares.get_mut(&id));
        if let Some(share) = share.filter(|share| share.since <= self.popped) {
            share.upstream_messages -= usize::from(is_upstream(&message));
            share.bytes -= message.footprint();
            self.attributed -= message.footprint();
        }
        self.bytes -= message.footprint();
        self.popped += 1;
        if self.queue.is_empty() {
            self.queue.shrink_to(16);
        }
        Some(message)
    }

    /// Moves the share of a peer that left to the backlog.
    pub fn disown(&mut self, id: PeerId) {
        self.attributed -= self.shares.remove(&id).map_or(0, |share| share.bytes);
    }

    pub fn backlog(&self) -> usize {
        self.bytes - self.attributed
    }
}
