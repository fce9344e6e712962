//! The replies of a stream on their way to its caller, and the credit that they use.

use std::mem;
use std::sync::Arc;

use zestmq_zmtp::calls::{STREAM_WINDOW, item_weight};

use crate::queue::Queue;
use crate::report::peer::Profile;
use crate::{Message, PeerId};

/// Replies in wire format, which takes little memory and no allocation for each.
#[derive(Default)]
pub(super) struct Batch {
    items: Queue,
    sender: Option<(Option<PeerId>, Option<Arc<Profile>>)>,
}

impl Batch {
    #[inline]
    pub fn pop(&mut self) -> Option<Message> {
        let (mut content, (peer, profile)) = (self.items.pop_content()?, self.sender.as_ref()?);
        (content.peer, content.profile) = (*peer, profile.clone());
        Some(Message::with_content(content))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

/// What has arrived, and the caller has not fetched.
#[derive(Default)]
pub(super) struct Inflow {
    batch: Batch,
    /// The weight of all that the server has had no credit for.
    used: u32,
}

impl Inflow {
    /// Whether any reply has come.
    pub fn has_begun(&self) -> bool {
        self.batch.sender.is_some()
    }

    /// Returns false if the server had no credit for it.
    #[inline]
    pub fn push(&mut self, item: &Message) -> bool {
        self.batch.sender.get_or_insert_with(|| (item.peer(), item.content().profile.clone()));
        self.spend(item.len(), item.byte_len()).then(|| self.batch.items.push(item)).is_some()
    }

    /// Like [`push`](Self::push), for a reply of one frame that is not the stream's first.
    #[inline]
    pub fn push_frame(&mut self, frame: &[u8]) -> bool {
        self.spend(1, frame.len()).then(|| self.batch.items.push_frame(frame, false)).is_some()
    }

    #[inline]
    fn spend(&mut self, frames: usize, bytes: usize) -> bool {
        (self.used < STREAM_WINDOW).then(|| self.used += item_weight(frames, bytes)).is_some()
    }

    /// Gives all that is here to a caller whose batch is empty. Returns the credit that is then due.
    pub fn fetch(&mut self, batch: &mut Batch) -> Option<u32> {
        mem::swap(&mut self.batch.items, &mut batch.items);
        if batch.sender.is_none() {
            batch.sender.clone_from(&self.batch.sender);
        }
        (self.used >= STREAM_WINDOW / 2).then(|| mem::take(&mut self.used))
    }
}
