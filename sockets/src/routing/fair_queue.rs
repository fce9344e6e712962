//! Receiving from peers in turn.

use std::collections::VecDeque;

use crate::engine::Pipes;
use crate::queue::Queue;
use crate::{DiscardReason, Message, PeerId, RecvError};

/// Holds only pipes with unread messages, so idle peers cost nothing.
#[derive(Default)]
pub(crate) struct FairQueue {
    rotation: VecDeque<PeerId>,
}

impl FairQueue {
    pub fn offer(&mut self, pipes: &mut Pipes, id: PeerId) {
        let pipe = &mut pipes[id];
        if !pipe.in_recv_rotation && !pipe.inbox.is_empty() {
            pipe.in_recv_rotation = true;
            self.rotation.push_back(id);
        }
    }

    /// The pipe whose turn it is, after discarding the messages that are not `wanted`.
    #[inline(always)]
    pub fn next(&mut self, pipes: &mut Pipes, wanted: impl Fn(&Queue) -> bool) -> Option<PeerId> {
        loop {
            let id = *self.rotation.front()?;
            match pipes.get_mut(id) {
                Some(pipe) if pipe.inbox.is_empty() => pipe.in_recv_rotation = false,
                Some(pipe) if wanted(&pipe.inbox) => return Some(id),
                Some(_) => {
                    pipes.discard(id, 1, DiscardReason::Unwanted);
                    continue;
                }
                None => {}
            }
            self.rotation.pop_front();
        }
    }

    /// Takes the message of the pipe that [`next`](Self::next) returned, and ends its turn.
    #[inline(always)]
    pub fn take(&mut self, pipes: &mut Pipes, id: PeerId, out: &mut Message) {
        let pipe = &mut pipes[id];
        if pipe.inbox.len() == 1 {
            pipe.answer_due = true;
            pipe.in_recv_rotation = false;
            self.rotation.pop_front();
        } else if self.rotation.len() > 1 {
            self.rotation.rotate_left(1);
        }
        pipes.pop_into(id, out);
    }

    #[inline(always)]
    pub fn recv(&mut self, pipes: &mut Pipes, out: &mut Message) -> Result<(), RecvError> {
        let id = self.next(pipes, |_| true).ok_or(RecvError::Empty)?;
        self.take(pipes, id, out);
        Ok(())
    }

    pub fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.next(pipes, |_| true).is_some()
    }
}
