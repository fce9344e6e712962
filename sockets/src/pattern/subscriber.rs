//! SUB, XSUB and DISH: keep a set of topics, and tell every publisher about it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::Pattern;
use crate::message::FeedCommand;
use crate::pipes::{Body, Destination, Inbox, Pipes, Refusal, Route, WhenFull};
use crate::routing::Trie;
use crate::tuning::{BYTES_PER_TOPIC, LONGEST_FEED_PREFIX, TOPICS_IN_A_SLICE};
use crate::{Cause, Delivery, Message, PeerId, Subscription};

/// How far a publisher may fall behind, beyond twice what a replay would take.
const CONTROL_SLACK: usize = 16 << 20;
const TOPIC_OVERHEAD: usize = 10;

#[derive(Default)]
pub(crate) struct Subscriber {
    pub invert: bool,
    /// Publishers hear of every cancellation, not only a topic's last.
    pub is_verbose: bool,
    filters: bool,
    /// Its topics are groups, which match whole.
    has_groups: bool,
    /// How many times each topic has been subscribed to.
    topics: Trie<usize>,
    replay_size: usize,
    /// The ones that have joined, each with the topic at which its replay goes on, if that is unfinished.
    publishers: BTreeMap<PeerId, Option<Vec<u8>>>,
    /// Where the message that is being sent goes.
    upstream: Vec<PeerId>,
}

impl Subscriber {
    pub fn new(filters: bool) -> Self {
        Self { filters, ..Self::default() }
    }

    pub fn dish() -> Self {
        Self { has_groups: true, ..Self::new(true) }
    }

    pub fn has_topic(&self, topic: &[u8]) -> bool {
        self.topics.prefixes_of(topic).any(|(prefix, _)| prefix.len() == topic.len())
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
        if !self.count(change) && !self.is_verbose {
            return Delivery::default();
        }
        // A replay that has yet to reach the topic will find it as it is by then.
        self.tell_publishers(pipes, |pipes, id, replay| {
            if replay.is_none_or(|next| change.topic() < next) {
                pipes.push_control(id, message);
            }
        });
        Delivery::new(self.publishers.len(), 0)
    }

    /// Returns how many publishers understand it.
    pub fn refresh(&mut self, pipes: &mut Pipes, prefix: &[u8]) -> usize {
        if prefix.len() > LONGEST_FEED_PREFIX {
            return 0;
        }
        let (mut request, mut asked) = (Message::from(FeedCommand::Refresh(prefix).body()), 0);
        request.content_mut().is_command = true;
        self.tell_publishers(pipes, |pipes, id, _| {
            if pipes[id].profile().is_some_and(|peer| peer.has_feed) {
                pipes.push_control(id, &request);
                asked += 1;
            }
        });
        asked
    }

    fn tell_publishers(
        &mut self,
        pipes: &mut Pipes,
        mut tell: impl FnMut(&mut Pipes, PeerId, Option<&[u8]>),
    ) {
        let mut stuck = Vec::new();
        for (&id, replay) in &self.publishers {
            if pipes[id].outbox.control_load().wire > 2 * self.replay_size + CONTROL_SLACK {
                stuck.push(id);
            } else {
                tell(pipes, id, replay.as_deref());
            }
        }
        stuck.into_iter().for_each(|id| self.disconnect(pipes, id, Cause::SubscriptionBacklog));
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
        !self.filters || (!self.invert && !self.has_groups && self.topics.has_empty_key())
    }

    #[inline(always)]
    fn next(&mut self, pipes: &mut Pipes) -> Option<PeerId> {
        if self.has_groups {
            return self.next_in_a_group(pipes);
        }
        let (wants_all, shows_notices) = (self.wants_all(), pipes.rules().keeps_notices);
        pipes.next_unread(|inbox| match inbox.starts_with_notice() {
            true => shows_notices,
            false => wants_all || matches(&self.topics, inbox) != self.invert,
        })
    }

    #[inline(never)]
    fn next_in_a_group(&self, pipes: &mut Pipes) -> Option<PeerId> {
        pipes.next_well_formed(2, |inbox| self.has_topic(inbox.first_frame()))
    }
}

#[inline(never)]
fn matches(topics: &Trie<usize>, inbox: &Inbox) -> bool {
    topics.prefixes_of(inbox.first_frame()).next().is_some()
}

impl Pattern for Subscriber {
    fn route(&mut self, pipes: &mut Pipes, body: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        if self.filters {
            return Err(Refusal::OutOfTurn);
        } else if body.is_none_or(|body| Subscription::from_frame(body.first_frame()).is_some()) {
            return Ok(Route::TO_PATTERN);
        }
        self.upstream = pipes.ids(|pipe| pipe.is_open());
        Ok(Route::new(Destination::Peers(&self.upstream), WhenFull::Drop))
    }

    fn sent(&mut self, pipes: &mut Pipes, body: Body<'_>, delivery: Delivery) -> Delivery {
        let Some(change) = Subscription::from_frame(body.first_frame()) else { return delivery };
        body.with_message(|message| self.apply(pipes, change, message))
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = self.next(pipes)?;
        pipes.take(id)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.next(pipes).is_some()
    }

    fn open_inbound_lane(&mut self, pipes: &mut Pipes) {
        if self.wants_all() {
            pipes.open_inbound_lane(&[]);
        }
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        // Datagrams come unasked.
        if !pipes[id].origin.endpoint.is_udp() {
            self.publishers.insert(id, Some(Vec::new()));
            self.work(pipes, id);
        }
    }

    fn left(&mut self, _: &mut Pipes, id: PeerId, _: &Cause) {
        self.publishers.remove(&id);
    }

    /// Replays the next slice of topics to a publisher.
    fn work(&mut self, pipes: &mut Pipes, id: PeerId) {
        let Some(replay) = self.publishers.get_mut(&id) else { return };
        let (Some(start), mut effort) = (replay.take(), 0) else { return };
        let rest = self.topics.for_each_from(&start, |topic, _| {
            if effort >= TOPICS_IN_A_SLICE {
                pipes.defer_work(id);
                return ControlFlow::Break(topic.to_vec());
            }
            effort += 1 + topic.len() / BYTES_PER_TOPIC;
            pipes.push_control(id, &Subscription::Subscribe(topic).into());
            ControlFlow::Continue(())
        });
        *replay = rest.break_value();
    }
}
