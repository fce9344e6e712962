//! What a connection asks of its pipe: orders, and a place for the messages that it read.

use std::task::Waker;

use super::State;
use crate::load::Load;
use crate::pipes::Flushed;
use crate::queue::Queue;
use crate::{DiscardReason, PeerId};

/// What a connection should do now.
#[derive(Clone, Copy)]
pub(crate) struct Orders {
    pub write: bool,
    /// Another thread writes its own batches, and may need this core.
    pub yield_core: bool,
    /// How much to read at once, or `None` while the inbox is full.
    pub read: Option<usize>,
    /// Everything is written, and the connection should close.
    pub hang_up: bool,
}

impl State {
    /// Returns `None` once the connection has lost the pipe. `waker` fires when the orders change.
    pub fn orders(&mut self, id: PeerId, waker: &Waker) -> Option<Orders> {
        let read_size = self.pipes.read_size();
        let is_streaming = self.pipes.take_streaming_caller();
        let pipe = self.pipes.get_mut(id)?;
        let link = pipe.link.as_mut()?;
        if link.waker.as_ref().is_none_or(|stored| !stored.will_wake(waker)) {
            link.waker = Some(waker.clone());
        }
        let write = link.flushed != Flushed::Everything || pipe.has_output();
        let read = pipe.wants_input().then_some(read_size);
        Some(Orders { write, yield_core: is_streaming && write, read, hang_up: pipe.is_done() })
    }

    /// Drops what has waited too long in an outbox. Call before taking from it.
    #[inline]
    pub fn expire_messages(&mut self, id: PeerId) {
        if self.pipes.drop_expired(id) {
            self.pattern.expired(&mut self.pipes, id);
            self.pattern.offer_room(&mut self.pipes, id);
        }
    }

    /// Records what was handed on. Returns whether the connection has more to do.
    pub fn wrote(&mut self, id: PeerId, written: Load, flushed: Flushed) -> Flushed {
        let was_blocked = !self.pipes.is_below_hwm(&self.pipes[id]) || !self.pipes[id].is_flowing();
        let flushed = self.pipes.note_written(id, written, flushed);
        if was_blocked && self.pipes.has_room(&self.pipes[id]) {
            self.pattern.offer_room(&mut self.pipes, id);
        }
        flushed
    }

    /// Records what the system refused to send.
    #[cfg(feature = "udp")]
    pub fn dropped(&mut self, id: PeerId, refused: Load) {
        if refused.messages > 0 {
            self.pipes.drop_refused(id, refused);
            self.pattern.offer_room(&mut self.pipes, id);
        }
    }

    /// Notes that a system call has taken time which was not the application's.
    pub fn note_write(&mut self) {
        self.pace.note_write();
    }

    /// Hands over messages that arrived, and perhaps notices among them.
    /// Returns whether the inbox has room for more.
    pub fn deliver(&mut self, id: PeerId, arrivals: &mut Queue, has_notices: bool) -> bool {
        if has_notices {
            self.pipes.sift_notices(id, arrivals);
        }
        let count = arrivals.len();
        if !self.pipes[id].is_connected() {
            self.pipes.discard_arrivals(id, arrivals, DiscardReason::Closed);
        } else if self.listens {
            self.pipes.arrive(id, arrivals);
            self.pattern.readable(&mut self.pipes, id, count);
        } else {
            self.pipes.discard_arrivals(id, arrivals, DiscardReason::Unwanted);
        }
        self.pipes[id].wants_input()
    }
}
