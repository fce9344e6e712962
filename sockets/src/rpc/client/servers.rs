//! The connected servers, and which of them has the fewest jobs.

use tokio::time::Instant;

use super::server::{CallId, Job, JobId, Server};
use crate::PeerId;

#[derive(Default)]
pub(super) struct Servers {
    /// A binary heap, with the lowest rank first.
    heap: Vec<Server>,
    /// Where each is in that, by its pipe's slot.
    positions: Vec<usize>,
    /// How many jobs have begun.
    turns: u64,
}

impl Servers {
    pub fn add(&mut self, server: Server) {
        let slot = server.id.slot();
        self.positions.resize(self.positions.len().max(slot + 1), 0);
        self.positions[slot] = self.heap.len();
        self.heap.push(server);
        self.reorder(self.heap.len() - 1);
    }

    pub fn remove(&mut self, id: PeerId) -> Option<Server> {
        let position = self.position(id)?;
        self.swap(position, self.heap.len() - 1);
        self.heap.pop().inspect(|_| self.reorder(position))
    }

    #[inline]
    pub fn get(&self, id: PeerId) -> Option<&Server> {
        Some(&self.heap[self.position(id)?])
    }

    #[inline]
    pub fn job_mut(&mut self, id: JobId) -> Option<&mut Job> {
        let position = self.position(id.server)?;
        self.heap[position].job_mut(id)
    }

    pub fn are_all_leaving(&self) -> bool {
        self.heap.first().is_some_and(Server::is_leaving)
    }

    /// The one with the fewest jobs, if that is under `limit`. A repeat has few attempts left, so it
    /// does not try a server that may still hang while there is any other.
    #[inline]
    pub fn best(&self, limit: usize, is_repeat: bool) -> Option<&Server> {
        let mut best = self.heap.first()?;
        if is_repeat && best.may_hang() {
            let trusted = self.heap.iter().filter(|it| !it.may_hang() && !it.is_leaving());
            best = trusted.min_by_key(|server| server.rank()).unwrap_or(best);
        }
        (!best.is_leaving() && !best.is_blocked && best.load() < limit).then_some(best)
    }

    /// Also returns whether the server has the extension.
    #[inline]
    pub fn begin_job(
        &mut self,
        id: PeerId,
        call: CallId,
        deadline: Option<Instant>,
        weight: i64,
    ) -> (JobId, bool) {
        self.turns += 1;
        let turn = self.turns;
        let begin =
            |it: &mut Server| (it.begin_job(call, deadline, weight, turn), it.is_extended());
        self.change(id, begin).expect("the server was just chosen")
    }

    #[inline]
    fn position(&self, id: PeerId) -> Option<usize> {
        let position = *self.positions.get(id.slot())?;
        (self.heap.get(position)?.id == id).then_some(position)
    }

    #[inline(always)]
    pub fn change<T>(&mut self, id: PeerId, change: impl FnOnce(&mut Server) -> T) -> Option<T> {
        let position = self.position(id)?;
        let result = change(&mut self.heap[position]);
        if self.heap.len() > 1 {
            self.reorder(position);
        }
        Some(result)
    }

    /// Moves a server whose rank has changed up or down the heap.
    fn reorder(&mut self, mut position: usize) {
        while let Some(rank) = self.heap.get(position).map(Server::rank) {
            let rank_at = |&other: &usize| self.heap[other].rank();
            let parent = position.checked_sub(1).map(|before| before / 2);
            let children = 2 * position + 1..self.heap.len().min(2 * position + 3);
            let child = children.min_by_key(rank_at).filter(|child| rank_at(child) < rank);
            let Some(next) = parent.filter(|parent| rank < rank_at(parent)).or(child) else {
                break;
            };
            self.swap(position, next);
            position = next;
        }
    }

    fn swap(&mut self, one: usize, other: usize) {
        self.heap.swap(one, other);
        for position in [one, other] {
            self.positions[self.heap[position].id.slot()] = position;
        }
    }
}
