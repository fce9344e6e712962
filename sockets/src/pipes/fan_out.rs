//! Queueing the same messages to several pipes, without holding a copy for each that lags.

use super::{Body, Envelope, Pipe, Pipes};
use crate::PeerId;
use crate::queue::Queue;
use crate::tuning::{COPIED_FAN_OUT, SHARE_FROM};

impl Pipes {
    /// Copies are quicker to write, but only while they are soon written. An inproc peer keeps them.
    pub(super) fn should_share(&self, pipe: &Pipe) -> bool {
        pipe.queued().wire.saturating_mul(self.len()) > COPIED_FAN_OUT || pipe.is_in_process
    }

    /// Queues one of the copies of a message. The first pipe to share it leaves it in `encoded`.
    pub(super) fn enqueue_one_of_many(
        &mut self,
        id: PeerId,
        body: Body<'_>,
        is_urgent: bool,
        encoded: &mut Option<Queue>,
    ) {
        if body.bytes() < SHARE_FROM && !self.should_share(&self.slots[id]) {
            return self.enqueue_body(id, is_urgent, Envelope::None, body);
        }
        let encoded = encoded.get_or_insert_with(|| {
            let mut encoded = Queue::default();
            Envelope::None.write(body, &mut encoded);
            encoded.seal();
            encoded
        });
        self.enqueue(id, is_urgent, |outbox| {
            outbox.append_shared(encoded);
            encoded.load()
        });
    }
}
