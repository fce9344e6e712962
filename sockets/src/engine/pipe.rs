//! The two queues between a socket and one peer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use super::{Effects, Flush, Origin, Role};
use crate::peer::Profile;
use crate::queue::{Load, Queue};
use crate::{Cause, DropReason, Peer, PeerId, Stats};

/// How the last write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flushed {
    Everything,
    /// There is more to write, and perhaps room for it.
    Partly,
    /// The other side takes no more for now.
    Stalled,
}

/// Enough turns of a runtime for a reader on the same thread to make room, and too few to notice.
/// TCP reports room only once megabytes of its buffers are free, and a turn reads one chunk.
pub(super) const PATIENCE: u8 = 128;

/// The connection that a pipe is lent to.
pub(crate) struct Link {
    pub writer: Arc<dyn Flush>,
    pub waker: Option<Waker>,
    pub flushed: Flushed,
    /// How many more times a send may step back, rather than drop, while the writer is stalled.
    pub patience: u8,
    pub profile: Arc<Profile>,
}

/// A `connect` has one pipe for all its connections; an accepted connection has its own.
pub(crate) struct Pipe {
    pub id: PeerId,
    pub origin: Arc<Origin>,
    pub link: Option<Link>,

    pub outbox: Queue,
    /// How many messages have ever entered the outbox.
    pub enqueued: u64,
    /// What the writer has taken from the outbox and not yet written.
    pub in_flight: Load,
    /// The value of `enqueued` when the writer took that.
    pub batch_end: u64,
    /// The value of `enqueued` after the latest last values, and their size on the wire.
    pub replay: (u64, usize),
    /// Subscriptions, probes and welcomes: for this connection only, and outside the HWM.
    pub control: Queue,
    /// Why what is in flight must not be requeued.
    pub forfeit: Option<DropReason>,

    pub inbox: Queue,
    /// How many messages at the front of the inbox came from each earlier connection.
    pub earlier: VecDeque<(usize, Arc<Profile>)>,
    /// What those connections cost the socket's backlog, until the last of their messages is read.
    pub backlog: usize,
    /// Whether received messages carry their sender's profile.
    pub describes: bool,
    pub paused: bool,

    /// The pattern knows of the current connection.
    pub joined: bool,
    /// The outbox is usable without a connection.
    pub keeps_queue: bool,
    /// It had a connection and has none now.
    pub lost: bool,
    /// It accepts nothing more, and ends once the outbox is empty.
    pub finishing: bool,
    /// The application has just read all that the peer sent, so the peer may be waiting.
    pub answer_due: bool,
    /// The pattern has more work for this peer than one hold of the lock should do.
    pub has_chores: bool,
    pub in_send_rotation: bool,
    pub in_recv_rotation: bool,
    /// The last fan-out that reached it.
    pub stamp: u64,

    /// Why the link was taken away, until its owner collects that.
    pub severed: Option<Cause>,
    /// The task that dials or shakes hands for it.
    pub owner: Option<Waker>,
    /// Its owner is gone, and only unread messages keep it.
    pub orphaned: bool,
    pub stats: Stats,
}

impl Pipe {
    pub fn new(id: PeerId, origin: Arc<Origin>) -> Self {
        Self {
            id,
            describes: origin.quirks.describe_every_message,
            origin,
            link: None,
            outbox: Queue::default(),
            enqueued: 0,
            in_flight: Load::default(),
            batch_end: 0,
            replay: (0, 0),
            control: Queue::default(),
            forfeit: None,
            inbox: Queue::default(),
            earlier: VecDeque::new(),
            backlog: 0,
            paused: false,
            joined: false,
            keeps_queue: false,
            lost: false,
            finishing: false,
            answer_due: false,
            has_chores: false,
            in_send_rotation: false,
            in_recv_rotation: false,
            stamp: 0,
            severed: None,
            owner: None,
            orphaned: false,
            stats: Stats::default(),
        }
    }

    pub fn is_dialled(&self) -> bool {
        self.origin.role == Role::Connect
    }

    /// Whether the pattern may queue to it.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.joined || (self.keeps_queue && !self.finishing)
    }

    /// What counts against the send HWM.
    #[inline]
    pub fn queued(&self) -> Load {
        let mut load = self.outbox.load();
        load += self.in_flight;
        load
    }

    #[inline(always)]
    pub fn note_enqueued(&mut self, load: Load) {
        self.stats.accepted += load.into();
        self.enqueued += load.messages as u64;
    }

    /// How many of the first messages to be queued are known to be written or dropped.
    pub fn dequeued(&self) -> u64 {
        match self.in_flight.messages {
            0 => self.enqueued - self.outbox.len() as u64,
            // Counted from the batch, as conflation may have dropped later messages meanwhile.
            left => self.batch_end - left as u64,
        }
    }

    /// Whether it has yet to write subscriptions, or any of its first `count` messages.
    pub fn is_behind(&self, count: u64) -> bool {
        self.dequeued() < count || !self.control.is_empty()
    }

    /// Whether its owner has nothing left to do.
    pub fn is_done(&self) -> bool {
        self.finishing && self.queued().messages == 0
    }

    /// Who sent the next message in the inbox.
    #[inline]
    pub fn next_sender(&self) -> Option<&Arc<Profile>> {
        self.earlier.front().map(|(_, profile)| profile).or(self.profile())
    }

    #[inline]
    pub fn profile(&self) -> Option<&Arc<Profile>> {
        self.link.as_ref().map(|link| &link.profile)
    }

    #[inline]
    pub fn wake_link(&mut self, effects: &mut Effects) {
        if let Some(link) = &mut self.link {
            effects.wake(&mut link.waker);
        }
    }

    /// Gets an idle writer going.
    #[inline(never)]
    pub fn start_writing(&mut self, effects: &mut Effects) {
        match &self.link {
            // Writing at once saves a waiting peer a task switch. Doing so for every message
            // would cost a system call each, so streams go to the task and gather into batches.
            Some(link) if self.answer_due && self.inbox.is_empty() => effects.flush(&link.writer),
            _ => self.wake_link(effects),
        }
        self.answer_due = false;
    }

    pub fn stats(&self) -> Stats {
        let unread = self.stats.unread + self.inbox.load().into();
        Stats { queued: self.queued().into(), unread, ..self.stats }
    }

    /// Its public face, unless it is still shaking hands or has left.
    pub fn describe(&self) -> Option<Peer> {
        (self.link.is_some() || (self.is_dialled() && !self.finishing)).then(|| Peer {
            id: self.id,
            endpoint: self.origin.endpoint.clone(),
            profile: self.profile().cloned(),
            stats: self.stats(),
        })
    }
}
