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
pub(super) struct Notices {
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
    /// Its first notice's number. Earlier ones with its id are from an earlier connection.
    since: u64,
    bytes: usize,
    upstream_messages: usize,
}

fn is_upstream(notice: &Message) -> bool {
    Subscription::parse(notice).is_none()
}

impl Notices {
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

    pub fn push(&mut self, pipes: &mut Pipes, id: PeerId, mut notice: Message) {
        *pipes.held(Some(id)) += notice.count();
        let since = self.popped + self.queue.len() as u64;
        let share = self.shares.entry(id).or_insert(Share { since, ..Share::default() });
        share.upstream_messages += usize::from(is_upstream(&notice));
        for total in [&mut share.bytes, &mut self.attributed, &mut self.bytes] {
            *total += notice.footprint();
        }
        notice.content_mut().peer = Some(id);
        self.queue.push_back(notice);
        pipes.wake_receivers(1);
    }

    pub fn pop(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let notice = self.queue.pop_front()?;
        pipes.held(notice.peer()).remove(notice.count());
        let share = notice.peer().and_then(|id| self.shares.get_mut(&id));
        if let Some(share) = share.filter(|share| share.since <= self.popped) {
            share.upstream_messages -= usize::from(is_upstream(&notice));
            share.bytes -= notice.footprint();
            self.attributed -= notice.footprint();
        }
        self.bytes -= notice.footprint();
        self.popped += 1;
        if self.queue.is_empty() {
            self.queue.shrink_to(16);
        }
        Some(notice)
    }

    /// Moves the share of a peer that left to the backlog.
    pub fn disown(&mut self, id: PeerId) {
        self.attributed -= self.shares.remove(&id).map_or(0, |share| share.bytes);
    }

    pub fn backlog(&self) -> usize {
        self.bytes - self.attributed
    }
}
