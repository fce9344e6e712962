//! What messages, peers and events hold beyond their public API.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use bytes::Bytes;

use crate::report::peer::Profile;
use crate::{Address, Event, Message, Metadata, PeerId};

/// A peer's id in 32 bits. It is never zero.
#[inline]
pub fn number(peer: PeerId) -> u32 {
    peer.serial().get()
}

/// A message whose frames are queued by reference, however small they are.
pub fn by_reference(frames: Vec<Bytes>) -> Message {
    Message::by_reference(frames)
}

/// Takes the frame at `index`, leaving an empty one, if the message holds it by reference.
#[inline]
pub fn take_shared_frame(message: &mut Message, index: usize) -> Option<Bytes> {
    message.content_mut().shared.get_mut(index).map(mem::take)
}

/// Messages have their sender under [`describe_every_message`](super::Quirks::describe_every_message).
#[inline]
pub fn sender(message: &Message) -> Option<Sender> {
    message.content().profile.clone().map(Sender)
}

/// Like [`sender`], without the cost of sharing it.
#[inline]
pub fn take_sender(message: &mut Message) -> Option<Sender> {
    message.content_mut().profile.take().map(Sender)
}

/// What the handshake of a message's connection established.
#[derive(Clone, Debug)]
pub struct Sender(Arc<Profile>);

#[allow(missing_docs, reason = "`Peer` and `Message` document the same values")]
impl Sender {
    pub fn address(&self) -> &Address {
        &self.0.address
    }

    pub fn descriptor(&self) -> Option<i64> {
        self.0.descriptor
    }

    pub fn granted(&self) -> &Metadata {
        &self.0.granted
    }

    pub fn announced(&self) -> &Metadata {
        &self.0.metadata
    }

    /// A value that is made once and kept with the connection. `None` if it is of another type.
    pub fn memo<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.0.memo.get_or_init(|| Box::new(make())).downcast_ref()
    }
}

/// The descriptor that an event is about.
pub fn descriptor(event: &Event) -> Option<i64> {
    event.subject.descriptor
}
