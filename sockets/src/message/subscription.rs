//! Subscriptions in message form.

use super::Message;

/// A change of subscription, as an [`XPub`](crate::XPub) receives it and an
/// [`XSub`](crate::XSub) sends it: a frame of 1 or 0, followed by the topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subscription<'a> {
    /// Asks for messages that start with this topic.
    Subscribe(&'a [u8]),
    /// Withdraws that request.
    Cancel(&'a [u8]),
}

impl<'a> Subscription<'a> {
    /// Reads the first frame of `message`. `None` means that it is an ordinary message.
    pub fn parse(message: &'a Message) -> Option<Self> {
        Self::from_frame(message.get(0)?)
    }

    pub(crate) fn from_frame(frame: &'a [u8]) -> Option<Self> {
        match frame {
            [1, topic @ ..] => Some(Self::Subscribe(topic)),
            [0, topic @ ..] => Some(Self::Cancel(topic)),
            _ => None,
        }
    }

    pub(crate) fn topic(self) -> &'a [u8] {
        let (Self::Subscribe(topic) | Self::Cancel(topic)) = self;
        topic
    }
}

impl From<Subscription<'_>> for Message {
    fn from(subscription: Subscription<'_>) -> Self {
        match subscription {
            Subscription::Subscribe(topic) => [&[1], topic].concat().into(),
            Subscription::Cancel(topic) => [&[0], topic].concat().into(),
        }
    }
}
