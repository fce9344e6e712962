//! Gathering the peers that one message goes to.

use crate::PeerId;
use crate::pipes::Pipes;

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

    #[inline]
    pub fn audience(&self) -> &[PeerId] {
        &self.audience
    }
}
