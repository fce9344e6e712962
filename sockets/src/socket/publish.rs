//! What only PUB, XPUB and RADIO can do.

use bytes::Bytes;

use super::Socket;
use crate::engine::State;
use crate::kind::{self, Publishes};
use crate::pattern::Publisher;
use crate::pipes::Gauge;
use crate::{
    Approval, ApprovalError, CacheStats, Closed, Delivery, IntoFrame, Message, PeerId, Policy,
    SendError, Subscription, Verbosity,
};

impl<K: Publishes> Socket<K> {
    /// [Sends](Self::send) a message of two frames. Waits only under [nodrop](Self::set_nodrop).
    ///
    /// # Cancel safety
    ///
    /// A call that did not complete has sent nothing.
    #[inline]
    pub async fn publish(
        &self,
        topic: impl IntoFrame,
        payload: impl IntoFrame,
    ) -> Result<Delivery, SendError> {
        self.send((topic, payload)).await
    }

    /// Begins a message whose parts are added one at a time. Nobody sees any of it before its
    /// commit, and other sends are not held up meanwhile.
    pub fn stage(&self, topic: impl IntoFrame) -> Record<'_, Self> {
        Record::new(self, topic)
    }

    /// Waits until a message that starts with `topic` would reach at least `count` connected
    /// peers, so that no publisher needs to sleep for its subscribers.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    pub async fn wait_for_subscribers(
        &self,
        topic: impl AsRef<[u8]>,
        count: usize,
    ) -> Result<(), Closed> {
        let topic = topic.as_ref();
        let is_reached = |state: &mut State| {
            state
                .pattern_as::<Publisher>()
                .is_some_and(|(it, pipes)| it.reaches(pipes, topic, count))
        };
        self.core.until_level(Gauge::Subscribers(topic.into()), count, is_reached).await
    }

    /// How many distinct topics are subscribed to.
    pub fn topic_count(&self) -> usize {
        self.core.setting(Publisher::topic_count)
    }

    /// The topics that one peer is subscribed to, in order. Sends wait while they are copied.
    pub fn subscriptions(&self, peer: PeerId) -> Vec<Bytes> {
        self.core.setting(|publisher: &Publisher| publisher.topics_of(peer))
    }

    /// Adds an [event](Self::events) for each subscription and cancellation that a peer sends. Default:
    /// off, since a peer may send enough of them to crowd out the other events.
    pub fn set_subscription_events(&self, report: bool) {
        self.core.configure(|publisher: &mut Publisher| publisher.reports_subscriptions = report);
    }

    /// What to do with a message for a subscriber whose queue is full. Default: drop it.
    pub fn set_policy(&self, policy: Policy) {
        self.core.configure(|publisher: &mut Publisher| publisher.policy = policy);
    }

    /// The [policy](Self::set_policy) for peers that have none of their own.
    pub fn policy(&self) -> Policy {
        self.core.setting(|publisher: &Publisher| publisher.policy)
    }

    /// Gives one peer a policy of its own, or with `None` the socket's again. Returns false if the peer
    /// has left.
    ///
    /// A peer is known only once it has connected. So if one must lose nothing, make the socket's policy
    /// `Wait`, and relax it for the others.
    pub fn set_peer_policy(&self, peer: PeerId, policy: impl Into<Option<Policy>>) -> bool {
        let when_full = policy.into().map(Into::into);
        self.core.with(|state| {
            let exists = state.pipes.get(peer).is_some_and(|pipe| !pipe.is_closed());
            if exists {
                state.pipes.set_policy(peer, when_full);
            }
            exists
        })
    }

    /// Makes a send wait, giving the message to nobody, until every matching subscriber has room.
    /// The slowest subscriber then sets the pace. Default: a full subscriber misses the message.
    ///
    /// This is [`Policy::Wait`]. Turning it off leaves any other policy as it is.
    pub fn set_nodrop(&self, nodrop: bool) {
        self.core.configure(|publisher: &mut Publisher| publisher.set_nodrop(nodrop));
    }

    /// Greets each new peer with this frame, whatever it subscribes to; empty means no greeting.
    /// A SUB still shows it only if it has subscribed to it. A RADIO sends it to the empty group.
    pub fn set_welcome(&self, frame: impl AsRef<[u8]>) {
        let frame = Bytes::copy_from_slice(frame.as_ref());
        self.core.configure(|publisher: &mut Publisher| publisher.welcome = frame);
    }

    /// Sends each message to the peers that did *not* subscribe to it. A SUB filters too, so it
    /// needs [`set_invert_filter`](Self::set_invert_filter) as well.
    pub fn set_invert_matching(&self, invert: bool) {
        self.core.configure(|publisher: &mut Publisher| publisher.invert = invert);
    }

    /// Keeps the newest message of each topic, in about this many bytes; 0, the default, keeps
    /// none. A topic is a whole first frame, and the longest-unchanged is forgotten first and
    /// [counted](Self::cache_stats). A small message takes about 400 bytes. Behind a proxy, the cache belongs
    /// on the proxy, which passes on only a topic's first subscription.
    ///
    /// A new subscription first gets the kept messages that it matches, oldest first and beyond
    /// the HWM if need be, and then live ones with no gap. With inverted matching a subscription
    /// only removes topics, so it gets none.
    pub fn set_last_value_cache(&self, bytes: usize) {
        self.core.configure(|publisher: &mut Publisher| publisher.last_values.set_capacity(bytes));
    }

    /// What the cache holds, and how much it has had to forget.
    pub fn cache_stats(&self) -> CacheStats {
        self.core.setting(|publisher: &Publisher| publisher.last_values.stats())
    }

    /// Removes exactly this topic from the cache, and returns whether it was there. Subscribers are not
    /// told, and what is queued for them stays.
    pub fn forget(&self, topic: impl AsRef<[u8]>) -> bool {
        let topic = topic.as_ref();
        self.core.with_pattern(|publisher: &mut Publisher, _| publisher.last_values.forget(topic))
    }
}

impl Socket<kind::XPub> {
    /// Chooses which subscription changes are received.
    pub fn set_verbosity(&self, verbosity: Verbosity) {
        self.core.configure(|publisher: &mut Publisher| publisher.verbosity = verbosity);
    }

    /// Chooses who decides on subscriptions. Set it before peers connect.
    pub fn set_approval(&self, approval: Approval) {
        self.core.configure(|publisher: &mut Publisher| publisher.approval = approval);
    }

    /// Under manual approval, subscribes `peer` to `topic`, which need not be what it asked for.
    /// Each request names its peer through [`Message::peer`].
    pub fn approve(&self, peer: PeerId, topic: impl AsRef<[u8]>) -> Result<(), ApprovalError> {
        self.decide(peer, Subscription::Subscribe(topic.as_ref()))
    }

    /// Under manual approval, unsubscribes `peer` from `topic`. The peer is not told.
    pub fn reject(&self, peer: PeerId, topic: impl AsRef<[u8]>) -> Result<(), ApprovalError> {
        self.decide(peer, Subscription::Cancel(topic.as_ref()))
    }

    fn decide(&self, peer: PeerId, decision: Subscription<'_>) -> Result<(), ApprovalError> {
        self.core.with_pattern(|it: &mut Publisher, pipes| it.decide(pipes, peer, decision))
    }
}

/// A message that is being [staged](Socket::stage) on the publisher `S`. Dropping it sends nothing.
#[derive(Debug)]
#[must_use = "nothing is sent before the commit"]
pub struct Record<'a, S> {
    pub(crate) publisher: &'a S,
    pub(crate) message: Message,
}

impl<'a, S> Record<'a, S> {
    pub(crate) fn new(publisher: &'a S, topic: impl IntoFrame) -> Self {
        Self { publisher, message: topic.into() }
    }

    /// Adds a frame.
    pub fn part(mut self, frame: impl IntoFrame) -> Self {
        self.message.push(frame);
        self
    }
}

impl<K: Publishes> Record<'_, Socket<K>> {
    /// [Sends](Socket::send) all the parts as one message.
    ///
    /// # Cancel safety
    ///
    /// If this is refused or cancelled, nobody sees any of them.
    pub async fn commit(self) -> Result<Delivery, SendError> {
        self.publisher.send(self.message).await
    }

    /// Like [`commit`](Self::commit), but hands the parts back in [`SendError::Full`] rather than
    /// wait.
    pub fn try_commit(self) -> Result<Delivery, SendError> {
        self.publisher.try_send(self.message)
    }
}
