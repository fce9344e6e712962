//! Receiving from peers in turn.

use bytes::Bytes;

use super::rotation::Rotation;
use crate::engine::Pipes;
use crate::queue::Queue;
use crate::{DiscardReason, Message, PeerId};

/// Holds only pipes with unread messages, so idle peers cost nothing.
#[derive(Default)]
pub(crate) struct FairQueue {
    rotation: Rotation,
}

impl FairQueue {
    pub fn offer(&mut self, pipes: &mut Pipes, id: PeerId) {
        let pipe = &mut pipes[id];
        if !pipe.in_recv_rotation && !pipe.inbox.is_empty() {
            pipe.in_recv_rotation = true;
            self.rotation.join(id);
        }
    }

    /// The pipe whose turn it is, after discarding the messages that are not `wanted`.
    #[inline(always)]
    pub fn next(&mut self, pipes: &mut Pipes, wanted: impl Fn(&Queue) -> bool) -> Option<PeerId> {
        loop {
            let id = self.rotation.current()?;
            match pipes.get_mut(id) {
                Some(pipe) if pipe.inbox.is_empty() => pipe.in_recv_rotation = false,
                Some(pipe) if wanted(&pipe.inbox) => return Some(id),
                Some(_) => {
                    pipes.discard(id, 1, DiscardReason::Unwanted);
                    continue;
                }
                None => {}
            }
            self.rotation.remove_current();
        }
    }

    /// Takes the message of the pipe that [`next`](Self::next) returned, and ends its turn.
    #[inline(always)]
    pub fn take(&mut self, pipes: &mut Pipes, id: PeerId) -> Option<Message> {
        let pipe = &mut pipes[id];
        if pipe.inbox.len() == 1 {
            pipe.answer_due = true;
            pipe.in_recv_rotation = false;
            self.rotation.remove_current();
        } else {
            self.rotation.advance();
        }
        pipes.pop(id)
    }

    #[inline(always)]
    pub fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        if let Some(id) = self.rotation.current()
            && pipes.get(id).is_some_and(|pipe| pipe.inbox.len() > 1)
        {
            self.rotation.advance();
            return pipes.pop(id);
        }
        self.recv_last(pipes)
    }

    /// For a pipe that has one message left, or none.
    #[inline(never)]
    fn recv_last(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = self.next(pipes, |_| true)?;
        self.take(pipes, id)
    }

    /// The pipe that has messages, if no other has.
    pub fn only(&self, pipes: &Pipes) -> Option<PeerId> {
        self.rotation.only().filter(|&id| pipes.get(id).is_some())
    }

    pub fn open_lane(&self, pipes: &mut Pipes) {
        pipes.open_inbound_lane(self.rotation.iter(), &Bytes::new());
    }

    pub fn end_turns(&mut self, count: usize) {
        (0..count).for_each(|_| self.rotation.advance());
    }

    pub fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.next(pipes, |_| true).is_some()
    }
}
