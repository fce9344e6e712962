//! Sending one message to many peers.

use crate::engine::{Pipes, Refusal};
use crate::{Count, Delivery, DropReason, Message, PeerId};

/// The audience of one message. It is kept between messages only for its memory.
#[derive(Default)]
pub(crate) struct FanOut {
    audience: Vec<PeerId>,
    /// Pipes in the audience bear this stamp, which finds duplicates without a search.
    stamp: u64,
}

impl FanOut {
    #[inline]
    pub fn clear(&mut self) {
        self.audience.clear();
        self.stamp += 1;
    }

    #[inline(always)]
    pub fn include(&mut self, pipes: &mut Pipes, peers: &[PeerId]) {
        for &id in peers {
            if std::mem::replace(&mut pipes[id].stamp, self.stamp) != self.stamp {
                self.audience.push(id);
            }
        }
    }

    /// Makes the audience those of `everyone` who are not in it now.
    pub fn invert(&mut self, pipes: &Pipes, everyone: impl Iterator<Item = PeerId>) {
        self.audience.clear();
        self.audience.extend(everyone.filter(|&id| pipes[id].stamp != self.stamp));
    }

    pub fn retain(&mut self, keep: impl FnMut(&PeerId) -> bool) {
        self.audience.retain(keep);
    }

    pub fn audience(&self) -> &[PeerId] {
        &self.audience
    }

    #[inline(always)]
    pub fn is_anyone_full(&self, pipes: &Pipes) -> bool {
        self.audience.iter().any(|&id| !pipes.has_room(&pipes[id]))
    }

    /// Queues to the audience. Those who are full miss it, or with `nodrop` refuse it for all.
    #[inline(always)]
    pub fn send(
        &self,
        pipes: &mut Pipes,
        message: &Message,
        nodrop: bool,
    ) -> Result<Delivery, Refusal> {
        if self.is_anyone_full(pipes) {
            return if nodrop { Err(self.refuse(pipes)) } else { self.send_lossy(pipes, message) };
        }
        if self.audience.is_empty() {
            pipes.count_unmatched(message);
        }
        for &id in &self.audience {
            pipes.enqueue(id, message);
        }
        Ok(Delivery::new(self.audience.len(), 0))
    }

    /// Gives the whole audience, which has room, a message of one frame.
    #[inline(always)]
    pub fn send_frame(&self, pipes: &mut Pipes, frame: &[u8]) -> Delivery {
        for &id in &self.audience {
            pipes.enqueue_with(id, |outbox| outbox.push_frame(frame, false));
        }
        Delivery::new(self.audience.len(), 0)
    }

    #[inline(never)]
    fn refuse(&self, pipes: &mut Pipes) -> Refusal {
        self.audience.iter().for_each(|&id| pipes.lend_a_hand(id));
        Refusal::Full
    }

    #[inline(never)]
    fn send_lossy(&self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        let mut relieving = false;
        for &id in &self.audience {
            relieving |= !pipes.has_room(&pipes[id]) && pipes.try_relieve(id);
        }
        if relieving {
            return Err(Refusal::Relieving);
        }
        let mut missed = 0;
        for &id in &self.audience {
            if pipes.has_room(&pipes[id]) {
                pipes.enqueue(id, message);
            } else {
                pipes.drop_new(Some(id), Count::of(message), DropReason::Hwm);
                missed += 1;
            }
        }
        Ok(Delivery::new(self.audience.len() - missed, missed))
    }
}
