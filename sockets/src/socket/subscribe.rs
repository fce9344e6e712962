//! What only SUB, XSUB and DISH can do.

use super::Socket;
use crate::kind::{self, Subscribes};
use crate::pattern::Subscriber;
use crate::{Closed, JoinError, Subscription};

impl<K: Subscribes> Socket<K> {
    /// Asks every publisher, present and future, for the messages whose first frame starts with
    /// `topic`. The empty topic matches everything. Never waits, and no HWM can drop it.
    pub fn subscribe(&self, topic: impl AsRef<[u8]>) -> Result<(), Closed> {
        self.core.change_subscription(Subscription::Subscribe(topic.as_ref()))
    }

    /// Undoes one [`subscribe`](Self::subscribe) to exactly this topic, if there was one.
    pub fn unsubscribe(&self, topic: impl AsRef<[u8]>) -> Result<(), Closed> {
        self.core.change_subscription(Subscription::Cancel(topic.as_ref()))
    }

    /// Asks the connected publishers to send again what their [caches](Self::set_last_value_cache) have
    /// for the topics that start with `prefix` and that it is subscribed to. Each ends its answer with a
    /// [notice](crate::Notice::SnapshotEnd), even if it has no cache.
    ///
    /// Returns how many were asked: only zestmq's can be, and none for a prefix of over 4 KiB. Never waits.
    pub fn refresh(&self, prefix: impl AsRef<[u8]>) -> usize {
        let prefix = prefix.as_ref();
        self.core
            .with_pattern(|subscriber: &mut Subscriber, pipes| subscriber.refresh(pipes, prefix))
    }

    /// Has receives also return what zestmq publishers say about their streams, each at its place there.
    /// Such a message has a [`notice`](crate::Message::notice) and a [`peer`](crate::Message::peer), and
    /// its one frame means nothing. It does not count as received. Default: off; gaps are
    /// [counted](crate::Stats::missed) either way. A socket that [conflates](Self::set_conflate) gets none, since a
    /// notice would replace the value.
    ///
    /// ```
    /// # async fn follow(sub: zestmq::Sub) -> Result<(), zestmq::RecvError> {
    /// use zestmq::Notice;
    ///
    /// sub.set_notices(true);
    /// loop {
    ///     let message = sub.recv().await?;
    ///     match message.notice() {
    ///         None => println!("{message:?}"),
    ///         Some(Notice::Missed { count, .. }) => println!("{count} are missing here"),
    ///         Some(_) => {}
    ///     }
    /// }
    /// # }
    /// ```
    pub fn set_notices(&self, show: bool) {
        self.core.set_notices(show);
    }

    /// Keeps only the newest unread message of each topic, as [`Policy::LatestPerTopic`](crate::Policy) does
    /// for a publisher. It goes on reading however many are unread, so
    /// nothing grows stale in the kernel's buffers, and it works with any publisher.
    ///
    /// Replaced messages count as [conflated](crate::DiscardReason::Conflated). If what is kept reaches
    /// [`recv_hwm_bytes`](crate::Options::recv_hwm_bytes), reading pauses as usual. Default: off.
    pub fn set_latest_per_topic(&self, keep: bool) {
        self.core.set_latest_per_topic(keep);
    }

    /// How many distinct topics it is subscribed to.
    pub fn subscription_count(&self) -> usize {
        self.core.setting(Subscriber::topic_count)
    }
}

impl Socket<kind::Sub> {
    /// Shows the messages that match *no* subscription, for publishers with
    /// [inverted matching](Self::set_invert_matching).
    pub fn set_invert_filter(&self, invert: bool) {
        self.core.configure(|subscriber: &mut Subscriber| subscriber.invert = invert);
    }
}

impl Socket<kind::Dish> {
    /// Asks every RADIO, present and future, for the messages of exactly this group. Returns false if it
    /// was a member already. Never waits, and no HWM can drop it.
    pub fn join(&self, group: impl AsRef<[u8]>) -> Result<bool, JoinError> {
        self.core.change_group(Subscription::Subscribe(group.as_ref()))
    }

    /// Undoes a [`join`](Self::join). Returns false if it was no member.
    pub fn leave(&self, group: impl AsRef<[u8]>) -> Result<bool, JoinError> {
        self.core.change_group(Subscription::Cancel(group.as_ref()))
    }
}
