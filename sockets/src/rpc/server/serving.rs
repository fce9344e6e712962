//! What handlers have in common, when the library holds the request and answers it for them.

use std::ops::Deref;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::time::Instant;

use super::request::Request;
use crate::{IntoMessage, Message};

/// A request as a handler sees it, which answers by returning. It derefs to its [`Message`].
///
/// Needs the `tower` or the `serde` feature.
#[derive(Clone, Debug)]
pub struct Incoming {
    message: Message,
    deadline: Option<Instant>,
}

impl Incoming {
    /// How much longer [its caller will wait](Request::time_left).
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }
}

impl Deref for Incoming {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl From<Incoming> for Message {
    fn from(incoming: Incoming) -> Self {
        incoming.message
    }
}

impl IntoMessage for Incoming {}

impl Request {
    pub(in crate::rpc) fn take_incoming(&mut self) -> Incoming {
        Incoming { deadline: self.deadline(), message: self.take_message() }
    }

    /// Drops the `work` as soon as nobody waits for it. That may be before it has begun, after a wait for its turn.
    pub(in crate::rpc) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        if self.is_cancelled() {
            return None;
        }
        let cancelled = async {
            self.cancelled().await;
            None
        };
        async { Some(work.await) }.or(cancelled).await
    }
}
