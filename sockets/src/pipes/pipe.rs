//! The two queues between a socket and one peer.

use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::inbound::Leftovers;
use super::patience::Patience;
use super::{Flush, Origin, Role};
use crate::load::Load;
use crate::peer::Profile;
use crate::queue::Queue;
use crate::{Cause, DropReason, Peer, PeerId, Stats};

/// Where a pipe is in its life. `docs/architecture.md` has the diagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It has never had a connection.
    Connecting,
    /// It has a connection, and the pattern knows of it.
    Connected,
    /// It had a connection. A dialler makes another; an accepted pipe goes on to close.
    Disconnected,
    /// It accepts nothing more. It may still have a connection, or get one, to empty its outbox.
    Closing,
    /// Its owner is gone, and only unread messages or pending work keep it.
    Ended,
}

impl Stage {
    pub(super) fn leads_to(self, next: Self) -> bool {
        use Stage::*;
        matches!(
            (self, next),
            (Connecting | Disconnected, Connected)
                | (Connected, Disconnected)
                | (Connecting | Connected | Disconnected | Closing, Closing)
                | (Closing, Ended)
        )
    }
}

/// How the last write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flushed {
    Everything,
    /// There is more to write, and perhaps room for it.
    Partly,
    /// A caller can do nothing for now, mostly because the other side takes no more.
    Stalled,
}

/// Whether the pattern has put off work for a pipe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    None,
    Pending,
    Running,
}

/// The connection that a pipe is lent to.
pub(crate) struct Link {
    pub waker: Option<Waker>,
    pub flushed: Flushed,
    pub(super) writer: Arc<dyn Flush>,
    pub(super) patience: Patience,
    pub(super) profile: Arc<Profile>,
}

impl Link {
    pub fn new(writer: Arc<dyn Flush>, profile: Profile) -> Self {
        let (flushed, patience) = (Flushed::Everything, Patience::default());
        Self { waker: None, flushed, writer, patience, profile: Arc::new(profile) }
    }
}

/// A `connect` has one pipe for all its connections; an accepted connection has its own.
// In this order, so that a send to one of many peers touches few cache lines.
#[repr(C)]
pub(crate) struct Pipe {
    pub id: PeerId,
    /// The last fan-out that reached it.
    pub stamp: u64,
    /// What the writer has taken from the outbox and not yet written.
    pub(super) in_flight: Load,
    /// Room that is promised to waiting senders and to permits.
    pub(super) reserved: Load,
    /// How many messages have ever entered the outbox.
    pub(super) enqueued: u64,
    /// Each queue keeps only its newest message.
    pub(super) conflates: bool,
    /// What is written to it is not copied, but moves to an inbox.
    pub(super) is_in_process: bool,
    pub outbox: Queue,
    pub stats: Stats,

    pub origin: Arc<Origin>,
    pub link: Option<Link>,
    /// Why the link was taken away, until the connection hands the pipe back.
    pub disconnect_cause: Option<Cause>,
    /// The task that dials or shakes hands for it.
    pub owner: Option<Waker>,
    pub(super) linger_until: Option<Instant>,

    /// Subscriptions, probes and welcomes: for this connection only, and outside the HWM.
    pub control: Queue,
    /// The value of `enqueued` when the writer took what is in flight.
    pub(super) batch_end: u64,
    /// The value of `enqueued` after the latest last values, and their size on the wire.
    pub(super) last_values: (u64, usize),

    pub inbox: Queue,
    /// The messages at the front of the inbox that came on earlier connections.
    pub(super) leftovers: Option<Box<Leftovers>>,

    pub(super) stage: Stage,
    pub(super) work: Work,
    /// The outbox is usable without a connection.
    pub keeps_queue: bool,
    /// Why what is in flight must not be requeued when the connection ends.
    pub(super) drop_in_flight: Option<DropReason>,
    /// The send under way has a reservation here.
    pub(super) is_claimed: bool,
    pub in_send_rotation: bool,
    /// Whether received messages carry their sender's profile.
    pub describes: bool,
    pub(super) paused: bool,
    /// An inproc peer may be keeping messages until the inbox is empty.
    pub(super) awaits_refill: bool,
    pub(super) in_recv_rotation: bool,
    /// The application has just read all that the peer sent, so the peer may be waiting.
    pub(super) answer_due: bool,
}

impl Pipe {
    pub(super) fn new(id: PeerId, origin: Arc<Origin>) -> Self {
        Self {
            id,
            describes: origin.quirks.describe_every_message,
            conflates: origin.quirks.conflate,
            is_in_process: origin.endpoint.inproc_name().is_some(),
            origin,
            stage: Stage::Connecting,
            link: None,
            disconnect_cause: None,
            owner: None,
            linger_until: None,
            work: Work::None,
            stats: Stats::default(),
            outbox: Queue::default(),
            control: Queue::default(),
            keeps_queue: false,
            in_flight: Load::default(),
            drop_in_flight: None,
            reserved: Load::default(),
            is_claimed: false,
            enqueued: 0,
            batch_end: 0,
            last_values: (0, 0),
            in_send_rotation: false,
            stamp: 0,
            inbox: Queue::default(),
            leftovers: None,
            paused: false,
            awaits_refill: false,
            in_recv_rotation: false,
            answer_due: false,
        }
    }

    #[inline]
    pub fn stage(&self) -> Stage {
        self.stage
    }

    #[inline]
    pub fn is_connected(&self) -> bool {
        self.stage == Stage::Connected
    }

    /// Whether it is closing or has ended.
    #[inline]
    pub fn is_closed(&self) -> bool {
        matches!(self.stage, Stage::Closing | Stage::Ended)
    }

    pub fn has_ended(&self) -> bool {
        self.stage == Stage::Ended
    }

    /// Whether the pattern may queue to it.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_connected() || (self.keeps_queue && !self.is_closed())
    }

    /// Whether its owner has nothing left to do.
    pub fn is_done(&self) -> bool {
        self.is_closed() && self.queued().messages == 0
    }

    /// A closing pipe reads and discards, lest two closing peers wait for each other.
    pub fn wants_input(&self) -> bool {
        !self.paused || self.is_closed()
    }

    pub fn has_output(&self) -> bool {
        !self.outbox.is_empty() || !self.control.is_empty()
    }

    pub fn has_pending_work(&self) -> bool {
        self.work != Work::None
    }

    /// Whether the next message in the inbox came on an earlier connection.
    pub fn has_leftovers(&self) -> bool {
        self.leftovers.is_some()
    }

    #[inline]
    pub(super) fn queued(&self) -> Load {
        self.outbox.load() + self.in_flight
    }

    /// What counts against the send HWM.
    #[inline]
    pub(super) fn occupied(&self) -> Load {
        self.queued() + self.reserved
    }

    #[inline]
    pub(super) fn note_enqueued(&mut self, load: Load) {
        self.stats.accepted += load.into();
        self.enqueued += load.messages as u64;
    }

    pub fn enqueued(&self) -> u64 {
        self.enqueued
    }

    /// How many of the first messages to be queued are known to be written or dropped.
    pub(super) fn dequeued(&self) -> u64 {
        match self.in_flight.messages {
            0 => self.enqueued - self.outbox.len() as u64,
            // Counted from the batch, as conflation may have dropped later messages meanwhile.
            left => self.batch_end - left as u64,
        }
    }

    /// Whether it has yet to write subscriptions, or any of its first `count` messages.
    pub fn is_behind(&self, count: u64) -> bool {
        self.dequeued() < count || !self.control.is_empty() || self.has_pending_work()
    }

    /// Whether it has a connection that takes what is written.
    pub fn is_flowing(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.flushed != Flushed::Stalled)
    }

    /// Who sent the next message in the inbox.
    #[inline]
    pub fn next_sender(&self) -> Option<&Arc<Profile>> {
        self.leftovers.as_ref().map_or_else(|| self.profile(), |it| it.first_sender())
    }

    #[inline]
    pub fn profile(&self) -> Option<&Arc<Profile>> {
        self.link.as_ref().map(|link| &link.profile)
    }

    pub(super) fn stats(&self) -> Stats {
        let unread = self.stats.unread + self.inbox.load().into();
        Stats { queued: self.queued().into(), unread, ..self.stats }
    }

    /// Its public face, unless it is still shaking hands or has left.
    pub fn describe(&self) -> Option<Peer> {
        let is_dialling = self.origin.role == Role::Connect && !self.is_closed();
        (self.link.is_some() || is_dialling).then(|| Peer {
            id: self.id,
            endpoint: self.origin.endpoint.clone(),
            profile: self.profile().cloned(),
            stats: self.stats(),
        })
    }
}
