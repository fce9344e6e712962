//! What only SUB and XSUB can do.

use super::Socket;
use crate::kind::{self, Subscribes};
use crate::pattern::Subscriber;
use crate::{Closed, Subscription};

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

    /// Whether the [filter is inverted](Self::set_invert_filter).
    pub fn invert_filter(&self) -> bool {
        self.core.setting(|subscriber: &Subscriber| subscriber.invert)
    }
}
