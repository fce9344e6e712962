//! SUB and XSUB: keep a set of topics, and tell every publisher about it.

use super::Pattern;
use crate::engine::{Pipes, Refusal};
use crate::queue::Queue;
use crate::routing::{FairQueue, FanOut, Trie};
use crate::{Cause, Delivery, Message, PeerId, Subscription};

/// How far a publisher may fall behind, beyond twice what a replay would take.
const CONTROL_SLACK: usize = 16 << 20;
const TOPIC_OVERHEAD: usize = 10;

pub(crate) struct Subscriber {
    pub invert: bool,
    filters: bool,
    /// How many times each topic has been subscribed to.
    topics: Trie<usize>,
    replay_size: usize,
    incoming: FairQueue,
    upstream: FanOut,
}

impl Subscriber {
    pub(super) fn new(filters: bool) -> Self {
        let (topics, incoming, upstream) = Default::default();
        Self { invert: false, filters, topics, replay_size: 0, incoming, upstream }
    }

    pub fn topic_count(&self) -> usize {
        self.topics.len()
    }

    /// Applies a change and, unless publishers need not hear of it, sends them `message`.
    pub fn apply(
        &mut self,
        pipes: &mut Pipes,
        change: Subscription<'_>,
        message: &Message,
    ) -> Delivery {
        if !self.count(change) {
            return Delivery::default();
        }
        let mut taken = 0;
        for id in pipes.ids(|pipe| pipe.joined) {
            if pipes[id].control.load().wire > 2 * self.replay_size + CONTROL_SLACK {
                self.evict(pipes, id, Cause::SubscriptionBacklog);
            } else {
                pipes.enqueue_control(id, message);
                taken += 1;
            }
        }
        Delivery::new(taken, 0)
    }

    /// Every subscription is news, but only the last cancellation: publishers do not count.
    fn count(&mut self, change: Subscription<'_>) -> bool {
        match change {
            Subscription::Subscribe(topic) => {
                let count = self.topics.get_or_default(topic);
                self.replay_size += if *count == 0 { topic.len() + TOPIC_OVERHEAD } else { 0 };
                *count += 1;
            }
            Subscription::Cancel(topic) => {
                let Some(count) = self.topics.get_mut(topic) else { return false };
                *count -= 1;
                if *count > 0 {
                    return false;
                }
                self.topics.remove(topic);
                self.replay_size -= topic.len() + TOPIC_OVERHEAD;
            }
        }
        true
    }

    #[inline(always)]
    fn wants_all(&self) -> bool {
        !self.filters || (!self.invert && self.topics.has_empty_key())
    }

    #[inline(never)]
    fn recv_matching(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = self.next(pipes)?;
        self.incoming.take(pipes, id)
    }

    #[inline(always)]
    fn next(&mut self, pipes: &mut Pipes) -> Option<PeerId> {
        let wants_all = self.wants_all();
        self.incoming.next(pipes, |inbox| wants_all || matches(&self.topics, inbox) != self.invert)
    }
}

#[inline(never)]
fn matches(topics: &Trie<usize>, inbox: &Queue) -> bool {
    topics.prefixes_of(inbox.first_frame()).next().is_some()
}

impl Pattern for Subscriber {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        if let Some(change) = Subscription::parse(message) {
            return Ok(self.apply(pipes, change, message));
        }
        self.upstream.clear();
        self.upstream.include(pipes, &pipes.ids(|pipe| pipe.is_open()));
        self.upstream.send(pipes, message, false)
    }

    fn check_send(&mut self, _: &mut Pipes, _: Option<&[u8]>) -> Result<(), Refusal> {
        if self.filters { Err(Refusal::OutOfTurn) } else { Ok(()) }
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        if self.wants_all() {
            return self.incoming.recv(pipes);
        }
        self.recv_matching(pipes)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.next(pipes).is_some()
    }

    fn open_lanes(&mut self, pipes: &mut Pipes) {
        if self.wants_all() {
            self.incoming.open_lane(pipes);
        }
    }

    fn end_turns(&mut self, count: usize) {
        self.incoming.end_turns(count);
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.incoming.offer(pipes, id);
    }

    fn connects_once(&self) -> bool {
        self.filters
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        let mut replay = |topic: &[u8]| {
            pipes.enqueue_control(id, &Subscription::Subscribe(topic).into());
        };
        self.topics.for_each(|topic, _| replay(topic));
    }
}
