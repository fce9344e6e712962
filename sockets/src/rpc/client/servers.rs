//! The connected servers, the jobs that each has, and which has the fewest.

use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use crate::PeerId;
use crate::runtime::process::random;

/// A suspension doubles with each timeout in a row, up to this many job timeouts.
const LONGEST_SUSPENSION: u32 = 64;

pub(super) type CallId = usize;

/// Shrinks a table that a burst has left mostly empty. That walks it, so it is tried at each halving.
#[inline]
pub(super) fn give_back_memory<T>(table: &mut Slab<T>) {
    const KEPT: usize = 4096;
    if table.capacity() > KEPT.max(4 * table.len()) && table.len().count_ones() <= 1 {
        table.shrink_to_fit();
    }
}

/// One attempt at a call.
pub(super) struct Job {
    serial: u64,
    /// `None` once the call is abandoned.
    pub call: Option<CallId>,
    pub deadline: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId {
    pub server: PeerId,
    index: u32,
    serial: u64,
}

/// The frame that goes with a request, and comes back with its reply.
pub(super) type Tag = [u8; 12];

impl JobId {
    #[inline]
    pub fn tag(self) -> Tag {
        let mut tag = [0; 12];
        tag[..8].copy_from_slice(&self.serial.to_be_bytes());
        tag[8..].copy_from_slice(&self.index.to_be_bytes());
        tag
    }

    #[inline]
    pub fn from_tag(server: PeerId, [serial @ .., a, b, c, d]: Tag) -> Self {
        Self { server, index: u32::from_be_bytes([a, b, c, d]), serial: u64::from_be_bytes(serial) }
    }
}

struct Server {
    id: PeerId,
    jobs: Slab<Job>,
    /// Its connection takes no more for now.
    is_blocked: bool,
    /// The serial of its latest job, so that equals take turns.
    latest: u64,
    /// What that was when it last replied.
    latest_at_reply: u64,
    /// How many job timeouts its latest suspension took, or 0 if it has replied since.
    suspension: u32,
    /// Until then it gets jobs only if all the others are suspended too.
    suspended_until: Option<Instant>,
}

impl Server {
    #[inline]
    fn rank(&self) -> (bool, bool, usize, u64) {
        (self.suspended_until.is_some(), self.is_blocked, self.jobs.len(), self.latest)
    }

    #[inline(always)]
    fn take_job(&mut self, id: JobId) -> Option<Job> {
        let index = id.index as usize;
        let job = (self.jobs.get(index)?.serial == id.serial).then(|| self.jobs.remove(index));
        give_back_memory(&mut self.jobs);
        job
    }
}

pub(super) struct Servers {
    /// A binary heap, with the lowest rank first.
    heap: Vec<Server>,
    /// Where each is in that, by its pipe's slot.
    positions: Vec<usize>,
    /// It starts at random, since a broker may hand a client the replies to its predecessor.
    next_serial: u64,
}

impl Default for Servers {
    fn default() -> Self {
        Self { heap: Vec::new(), positions: Vec::new(), next_serial: random() / 2 }
    }
}

impl Servers {
    pub fn add(&mut self, id: PeerId) {
        self.positions.resize(self.positions.len().max(id.slot() + 1), 0);
        self.positions[id.slot()] = self.heap.len();
        self.heap.push(Server {
            id,
            jobs: Slab::new(),
            is_blocked: false,
            latest: 0,
            latest_at_reply: 0,
            suspension: 0,
            suspended_until: None,
        });
        self.reorder(self.heap.len() - 1);
    }

    /// Returns the jobs that it had.
    pub fn remove(&mut self, id: PeerId) -> impl Iterator<Item = (JobId, Job)> + use<> {
        let server = self.position(id).and_then(|position| {
            self.swap(position, self.heap.len() - 1);
            self.heap.pop().inspect(|_| self.reorder(position))
        });
        let jobs = server.into_iter().flat_map(|server| server.jobs);
        jobs.map(move |(index, job)| {
            (JobId { server: id, index: index as u32, serial: job.serial }, job)
        })
    }

    /// The one with the fewest jobs, if that is under `limit`. A repeat has few attempts left, so it
    /// does not try a server that may still hang while there is any other.
    #[inline]
    pub fn best(&self, limit: usize, is_repeat: bool) -> Option<PeerId> {
        let mut best = self.heap.first()?;
        if is_repeat && best.suspension > 0 {
            let trusted = self.heap.iter().filter(|server| server.suspension == 0);
            best = trusted.min_by_key(|server| server.rank()).unwrap_or(best);
        }
        (!best.is_blocked && best.jobs.len() < limit).then_some(best.id)
    }

    pub fn set_blocked(&mut self, id: PeerId, is_blocked: bool) {
        self.change(id, |server| server.is_blocked = is_blocked);
    }

    #[inline]
    pub fn begin_job(&mut self, id: PeerId, call: CallId, deadline: Option<Instant>) -> JobId {
        self.next_serial += 1;
        let serial = self.next_serial;
        let index = self.change(id, |server| {
            server.latest = serial;
            server.jobs.insert(Job { serial, call: Some(call), deadline })
        });
        JobId { server: id, index: index.expect("the server was just chosen") as u32, serial }
    }

    pub fn job_mut(&mut self, id: JobId) -> &mut Job {
        let position = self.position(id.server).expect("a job's server is connected");
        &mut self.heap[position].jobs[id.index as usize]
    }

    /// `None` if there is no such job, as when a reply comes too late. Even that ends a suspension.
    #[inline(always)]
    pub fn note_reply(&mut self, id: JobId) -> Option<Job> {
        self.change(id.server, |server| {
            (server.suspension, server.suspended_until) = (0, None);
            server.latest_at_reply = server.latest;
            server.take_job(id)
        })?
    }

    pub fn take_job(&mut self, id: JobId) -> Option<Job> {
        self.change(id.server, |server| server.take_job(id))?
    }

    /// Suspends the server of a job that timed out, unless it has replied to anything since it got
    /// that: a hung server is always free, and would take job after job. Returns until when.
    pub fn suspend(&mut self, id: JobId, now: Instant, job_time: Duration) -> Option<Instant> {
        self.change(id.server, |server| {
            if server.suspended_until.is_some() || server.latest_at_reply >= id.serial {
                return None;
            }
            server.suspension = (2 * server.suspension).clamp(2, LONGEST_SUSPENSION);
            server.suspended_until = now.checked_add(job_time.saturating_mul(server.suspension));
            server.suspended_until
        })?
    }

    pub fn end_suspension(&mut self, id: PeerId, now: Instant) {
        self.change(id, |server| server.suspended_until.take_if(|end| *end <= now));
    }

    #[inline]
    fn position(&self, id: PeerId) -> Option<usize> {
        let position = *self.positions.get(id.slot())?;
        (self.heap.get(position)?.id == id).then_some(position)
    }

    #[inline(always)]
    fn change<T>(&mut self, id: PeerId, change: impl FnOnce(&mut Server) -> T) -> Option<T> {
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
