//! One message on its way into outboxes, in whichever forms they need.

use std::sync::Arc;

use crate::pipes::body::{Body, Envelope};
use crate::queue::{Queue, lasting_copy};
use crate::report::load::Load;
use crate::{Count, Message};

/// Each form is made once, and shared by the outboxes that need it.
pub(in crate::pipes) struct Parcel<'a> {
    envelope: Envelope<'a>,
    body: Body<'a>,
    /// Whether the next outbox takes it by reference, rather than a copy.
    pub by_reference: bool,
    encoded: Option<Queue>,
    lasting: Option<Arc<Message>>,
}

impl<'a> Parcel<'a> {
    pub fn new(envelope: Envelope<'a>, body: Body<'a>) -> Self {
        Self { envelope, body, by_reference: false, encoded: None, lasting: None }
    }

    pub fn count(&self) -> Count {
        self.envelope.count(self.body)
    }

    /// Appends it in wire format.
    pub(super) fn write(&mut self, queue: &mut Queue) -> Load {
        if !self.by_reference {
            return self.envelope.write(self.body, queue);
        }
        let encoded = self.encoded.get_or_insert_with(|| {
            let mut encoded = Queue::default();
            self.envelope.write(self.body, &mut encoded);
            encoded.seal();
            encoded
        });
        queue.append_shared(encoded);
        encoded.load()
    }

    /// The message with its envelope, fit to be kept for long.
    pub(super) fn lasting(&mut self) -> Arc<Message> {
        Arc::clone(self.lasting.get_or_insert_with(|| {
            if let Envelope::None = self.envelope {
                return self.body.with_message(lasting_copy).into();
            }
            let mut encoded = Queue::default();
            self.envelope.write(self.body, &mut encoded);
            lasting_copy(&encoded.pop().unwrap_or_default()).into()
        }))
    }
}
