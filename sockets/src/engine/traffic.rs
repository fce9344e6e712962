//! What a connection asks of its pipe: orders, messages to write, and a place for those that it read.

use std::sync::{Arc, Weak};
use std::task::Waker;

use super::{Core, State};
use crate::pipes::{AckOrders, Batch, Flushed, StandIn};
use crate::queue::Queue;
use crate::report::load::Load;
use crate::runtime::{Visit, Watch};
use crate::{DiscardReason, PeerId};

/// What a connection should do now.
#[derive(Clone, Copy)]
pub(crate) struct Orders {
    pub write: bool,
    /// How much to read at once, or `None` while the inbox is full.
    pub read: Option<usize>,
    /// Everything is written, and the connection should close.
    pub hang_up: bool,
    pub is_closing: bool,
    /// It should tell the peer that it sends no more, and go on reading.
    pub stop_sending: bool,
    pub acks: AckOrders,
}

impl Core {
    /// Has the backstop stand in for a pipe's connection whenever its task is woken and does not run.
    pub fn cover(self: &Arc<Self>, id: PeerId, connection: Weak<dyn StandIn>) {
        // Made outside the lock, since the first watch starts the backstop's thread.
        if let Some(watch) = Watch::new(Arc::downgrade(self) as _) {
            self.with(|state| state.pipes.cover(id, connection, watch));
        }
    }
}

impl Visit for Core {
    fn visit(self: Arc<Self>) {
        self.with(|state| state.pipes.keep_appointment());
    }
}

impl State {
    /// Returns `None` once the connection has lost the pipe. `waker` fires when the orders change.
    pub fn orders(&mut self, id: PeerId, waker: &Waker) -> Option<Orders> {
        let read_size = self.pipes.read_size();
        self.pipes.get_mut(id)?.link.as_mut()?.attend(waker);
        let (acks, stop_sending) = (self.pipes.review_acks(id), self.pipes.should_stop_sending(id));
        let (pipe, hang_up) = (&self.pipes[id], self.pipes.should_hang_up(id));
        let (write, read) = (pipe.wants_write(), pipe.wants_input().then_some(read_size));
        let is_closing = pipe.is_closed() || self.pipes.has_stopped_receiving;
        Some(Orders { write, read, hang_up, is_closing, stop_sending, acks })
    }

    /// Drops what has waited too long in an outbox.
    #[inline]
    pub(super) fn expire_messages(&mut self, id: PeerId) {
        if self.pipes.drop_expired(id) {
            self.pattern.expired(&mut self.pipes, id);
            self.pattern.offer_room(&mut self.pipes, id);
            self.pipes.remove_if_spent(id);
        }
    }

    /// Refills a writer's batch with as many messages as `fits` allows. Returns false if it has lost the pipe.
    pub fn take_output(
        &mut self,
        id: PeerId,
        batch: &mut Batch,
        fits: impl Fn(Load) -> bool,
    ) -> bool {
        self.expire_messages(id);
        let Self { pattern, pipes, .. } = self;
        let Some(pipe) = pipes.get(id).filter(|pipe| pipe.link.is_some()) else { return false };
        let may_lose = self.publishes && pattern.may_lose(pipe);
        if batch.messages.is_empty() && pipe.outbox.needs_snapshot_slice() {
            pattern.continue_snapshot(pipes, id);
        }
        pipes.take_output(id, batch, fits, may_lose);
        true
    }

    /// Records what was handed on. Returns whether the connection has more to do.
    pub fn wrote(&mut self, id: PeerId, written: Load, flushed: Flushed) -> Flushed {
        let pipe = &self.pipes[id];
        // A publisher leaves requests for snapshots unread until the earlier ones are written.
        let was_blocked = !pipe.outbox.has_room()
            || !pipe.is_flowing()
            || self.pipes.has_givers()
            || (self.publishes && !pipe.inbox.is_empty());
        let flushed = self.pipes.note_written(id, written, flushed);
        if was_blocked && self.pipes[id].outbox.has_room() {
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

    /// Hands over messages that arrived, and perhaps notices among them.
    /// Returns whether the inbox has room for more.
    pub fn deliver(&mut self, id: PeerId, arrivals: &mut Queue, has_notices: bool) -> bool {
        let notices =
            if has_notices { self.pipes.sift_notices(id, arrivals) } else { Load::default() };
        let count = arrivals.len();
        self.pipes.note_arrived_bytes(id, arrivals.load().wire);
        if !self.pipes[id].is_joined() || self.pipes[id].inbox.has_stopped() {
            self.pipes.discard_arrivals(id, arrivals, DiscardReason::Closed);
        } else if self.listens {
            self.pipes.arrive(id, arrivals, notices);
            self.pattern.readable(&mut self.pipes, id, count);
        } else {
            self.pipes.discard_arrivals(id, arrivals, DiscardReason::Unwanted);
        }
        self.pipes[id].wants_input()
    }
}
