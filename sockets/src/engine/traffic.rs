//! What a connection asks of its pipe: orders, messages to write, and a place for those it read.

use std::task::Waker;

use super::pipe::PATIENCE;
use super::{Flushed, State, Topic};
use crate::PeerId;
use crate::queue::{Load, Queue};

/// What a connection should do now.
#[derive(Clone, Copy)]
pub(crate) struct Orders {
    pub write: bool,
    /// A thread is streaming, and writes its own batches. If the task has taken that thread's core
    /// to write the few messages since, it should hand the core back first.
    pub give_way: bool,
    /// How much to read at once, or `None` while the inbox is full.
    pub read: Option<usize>,
    /// Everything is written, and the connection should close.
    pub hang_up: bool,
    pub do_chores: bool,
}

impl State {
    /// Returns `None` once the connection has been severed. `waker` fires when the orders change.
    pub fn orders(&mut self, id: PeerId, waker: &Waker) -> Option<Orders> {
        let read_size = self.pipes.read_size();
        let has_helper = self.pipes.take_recent_helper();
        let pipe = self.pipes.get_mut(id)?;
        let link = pipe.link.as_mut()?;
        if link.waker.as_ref().is_none_or(|stored| !stored.will_wake(waker)) {
            link.waker = Some(waker.clone());
        }
        let write = link.flushed != Flushed::Everything
            || !pipe.outbox.is_empty()
            || !pipe.control.is_empty();
        // A finishing pipe discards what arrives, lest two closing peers wait for each other.
        let read = (!pipe.paused || pipe.finishing).then_some(read_size);
        let give_way = has_helper && write;
        Some(Orders { write, give_way, read, hang_up: pipe.is_done(), do_chores: pipe.has_chores })
    }

    /// Refills whichever of the writer's queues is empty. Returns false if it has been severed.
    pub fn take_output(
        &mut self,
        id: PeerId,
        batch: &mut Queue,
        control: &mut Queue,
        how_much: impl FnOnce(&Queue) -> Load,
    ) -> bool {
        let Some(pipe) = self.pipes.get_mut(id).filter(|pipe| pipe.link.is_some()) else {
            return false;
        };
        if control.is_empty() {
            control.append(&mut pipe.control);
        }
        if batch.is_empty() {
            pipe.in_flight = how_much(&pipe.outbox);
            pipe.outbox.move_to(batch, pipe.in_flight);
            pipe.batch_end = pipe.enqueued - pipe.outbox.len() as u64;
        }
        true
    }

    /// Records what was written. Returns whether the connection has more to do.
    pub fn wrote(&mut self, id: PeerId, written: Load, mut flushed: Flushed) -> Flushed {
        let was_full = !self.pipes.is_below_hwm(&self.pipes[id]);
        let pipe = &mut self.pipes[id];
        pipe.in_flight -= written;
        pipe.stats.sent += written.into();
        if flushed == Flushed::Everything && !(pipe.outbox.is_empty() && pipe.control.is_empty()) {
            flushed = Flushed::Partly;
        }
        if let Some(link) = &mut pipe.link {
            link.flushed = flushed;
            if flushed == Flushed::Everything {
                link.patience = PATIENCE;
            }
        }
        if pipe.is_done() && written.messages > 0 {
            self.pipes.wake_link(id);
        }
        if was_full && self.pipes.has_room(&self.pipes[id]) {
            self.pattern.writable(&mut self.pipes, id);
            self.pipes.wake(Topic::Room);
        }
        self.pipes.wake(Topic::Changes);
        flushed
    }

    /// Lets the pattern do a slice of its work for this pipe. Returns false if it had none. After
    /// true, the caller must come back of its own accord.
    pub fn do_chores(&mut self, id: PeerId) -> bool {
        let Some(pipe) = self.pipes.get_mut(id).filter(|pipe| pipe.has_chores) else {
            return false;
        };
        pipe.has_chores = false;
        // Being woken at once would keep the runtime from its other work.
        pipe.link.iter_mut().for_each(|link| link.waker = None);
        self.pattern.do_chores(&mut self.pipes, id);
        self.pipes.wake(Topic::Messages);
        true
    }

    /// Notes that the other side has taken some bytes, so it is not stopped. One that has used up
    /// all patience is known to be slow, and gets no more until it has caught up.
    pub fn note_progress(&mut self, id: PeerId) {
        if let Some(link) = self.pipes[id].link.as_mut().filter(|link| link.patience > 0) {
            link.patience = PATIENCE;
        }
    }

    /// Hands over messages that arrived. Returns whether the inbox has room for more.
    pub fn deliver(&mut self, id: PeerId, arrivals: &mut Queue) -> bool {
        self.pipes.arrive(id, arrivals);
        if self.pipes[id].joined {
            self.pattern.readable(&mut self.pipes, id);
            self.pipes.wake(Topic::Messages);
        }
        !self.pipes[id].paused || self.pipes[id].finishing
    }
}
