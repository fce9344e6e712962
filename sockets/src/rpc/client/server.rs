//! One connected server, as its client knows it.

use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;
use zestmq_zmtp::calls::{FIRST_ROOM, Head};

use crate::PeerId;
use crate::rpc::give_back_memory;
use crate::rpc::wire::Continuity;
use crate::runtime::process::random;

/// A suspension doubles with each timeout in a row, up to this many job timeouts.
const LONGEST_SUSPENSION: u32 = 64;

pub(super) type CallId = usize;

/// One attempt at a call.
pub(super) struct Job {
    serial: u64,
    /// `None` once the call is abandoned.
    pub call: Option<CallId>,
    pub deadline: Option<Instant>,
    /// For an abandoned one of a plain server: the latest job that was answered when its deadline was set.
    pub progress: Option<u64>,
    /// For an abandoned one: how long its caller waited for this server, if that was measured.
    pub waited: Option<Duration>,
    /// For an abandoned one: its call's number.
    pub number: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId {
    pub server: PeerId,
    pub index: u32,
    /// It counts that server's jobs.
    pub serial: u64,
}

impl JobId {
    /// The frame that goes to a plain server with the request, and comes back with the reply.
    #[inline]
    pub fn tag(self) -> Head {
        let mut tag = [0; 12];
        tag[..8].copy_from_slice(&self.serial.to_be_bytes());
        tag[8..].copy_from_slice(&self.index.to_be_bytes());
        tag
    }

    #[inline]
    pub fn from_tag(server: PeerId, [serial @ .., a, b, c, d]: Head) -> Self {
        Self { server, index: u32::from_be_bytes([a, b, c, d]), serial: u64::from_be_bytes(serial) }
    }
}

pub(super) struct Server {
    pub id: PeerId,
    /// Present if it has the extension.
    pub continuity: Option<Continuity>,
    jobs: Slab<Job>,
    /// The requests and the weight that it has room for, if it has the extension.
    room: [i64; 2],
    /// It has said that it takes no more requests.
    is_leaving: bool,
    /// Its connection takes no more for now, or it has no room.
    pub is_blocked: bool,
    /// When it last got a job, among all the servers' jobs, so that equals take turns.
    turn: u64,
    /// The serial of its latest job.
    latest: u64,
    /// The value of `latest` when it last replied.
    latest_at_reply: u64,
    /// The serial of the latest job that it has answered.
    latest_answered: u64,
    /// How many job timeouts its latest suspension took, or 0 if it has replied since.
    suspension: u32,
    /// Until then it gets jobs only if all the others are suspended too.
    suspended_until: Option<Instant>,
}

impl Server {
    pub fn new(id: PeerId, continuity: Option<Continuity>) -> Self {
        Self {
            id,
            continuity,
            jobs: Slab::new(),
            room: FIRST_ROOM,
            is_leaving: false,
            is_blocked: false,
            turn: 0,
            // A plain broker may hand a client the replies to its predecessor.
            latest: if continuity.is_some() { 0 } else { random() / 2 },
            latest_at_reply: 0,
            latest_answered: 0,
            suspension: 0,
            suspended_until: None,
        }
    }

    /// The lowest gets the next job.
    #[inline]
    pub fn rank(&self) -> (bool, bool, bool, usize, u64) {
        (self.is_leaving, self.suspended_until.is_some(), self.is_blocked, self.load(), self.turn)
    }

    #[inline]
    pub fn load(&self) -> usize {
        self.jobs.len()
    }

    #[inline]
    pub fn is_extended(&self) -> bool {
        self.continuity.is_some()
    }

    #[inline]
    pub fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    /// Whether it was suspended, and has not replied since.
    #[inline]
    pub fn may_hang(&self) -> bool {
        self.suspension > 0
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.room.iter().all(|&left| left > 0)
    }

    pub fn add_room(&mut self, requests: u32, weight: u64) {
        let [left, weight_left] = self.room;
        self.room =
            [left.saturating_add(requests.into()), weight_left.saturating_add_unsigned(weight)];
        self.is_blocked = false;
    }

    #[inline]
    pub fn begin_job(
        &mut self,
        call: CallId,
        deadline: Option<Instant>,
        weight: i64,
        turn: u64,
    ) -> JobId {
        (self.latest, self.turn) = (self.latest + 1, turn);
        if self.is_extended() {
            self.room = [self.room[0] - 1, self.room[1] - weight];
        }
        let job = Job {
            serial: self.latest,
            call: Some(call),
            deadline,
            progress: None,
            waited: None,
            number: 0,
        };
        JobId { server: self.id, index: self.jobs.insert(job) as u32, serial: self.latest }
    }

    /// `None` if there is no such job, as when an answer comes too late.
    #[inline]
    pub fn job_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.jobs.get_mut(id.index as usize).filter(|job| job.serial == id.serial)
    }

    #[inline(always)]
    pub fn take_job(&mut self, id: JobId) -> Option<Job> {
        self.job_mut(id)?;
        let job = self.jobs.remove(id.index as usize);
        give_back_memory(&mut self.jobs);
        Some(job)
    }

    /// Gives up its jobs after the one with this serial, and takes no more.
    pub fn leave(&mut self, taken: u64) -> Vec<(JobId, Job)> {
        self.is_leaving = true;
        let later = self.jobs.iter().filter(|(_, job)| job.serial > taken);
        let id = |(index, job): (usize, &Job)| JobId {
            server: self.id,
            index: index as u32,
            serial: job.serial,
        };
        let ids = Vec::from_iter(later.map(id));
        ids.into_iter().filter_map(|id| Some((id, self.take_job(id)?))).collect()
    }

    /// Its application has sent something. Even if that is too late, it ends a suspension.
    #[inline(always)]
    pub fn note_life(&mut self) {
        (self.suspension, self.suspended_until) = (0, None);
        self.latest_at_reply = self.latest;
    }

    /// Its application has answered this job.
    #[inline(always)]
    pub fn note_reply(&mut self, id: JobId) -> Option<Job> {
        self.note_life();
        self.latest_answered = self.latest_answered.max(id.serial);
        self.take_job(id)
    }

    pub fn latest_answered(&self) -> u64 {
        self.latest_answered
    }

    /// Suspends it for a job that timed out or was given up, unless it has replied to anything since it got that:
    /// a hung server is always free, and would take job after job. Returns until when.
    pub fn suspend(&mut self, id: JobId, now: Instant, job_time: Duration) -> Option<Instant> {
        if self.suspended_until.is_some() || self.latest_at_reply >= id.serial {
            return None;
        }
        self.suspension = (2 * self.suspension).clamp(2, LONGEST_SUSPENSION);
        self.suspended_until = now.checked_add(job_time.saturating_mul(self.suspension));
        self.suspended_until
    }

    pub fn end_suspension(&mut self, now: Instant) {
        self.suspended_until.take_if(|end| *end <= now);
    }
}
