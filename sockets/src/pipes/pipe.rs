//! The two queues between a socket and one peer.

use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::expiry::Deadlines;
use super::leftovers::Leftovers;
use super::notices::PendingNotices;
use super::patience::Patience;
use super::{Flush, Origin, Role, Stage, WhenFull};
use crate::load::Load;
use crate::peer::Profile;
use crate::queue::{Latest, Queue};
use crate::{Cause, Count, DropReason, Peer, PeerId, Stats};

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
    /// Its peer is a subscriber that has announced the feed commands.
    pub(super) takes_notices: bool,
}

impl Link {
    pub fn new(writer: Arc<dyn Flush>, profile: Profile, gives_notices: bool) -> Self {
        let (flushed, patience) = (Flushed::Everything, Patience::default());
        let (takes_notices, profile) =
            (gives_notices && profile.takes_feed_commands(), Arc::new(profile));
        Self { waker: None, flushed, writer, patience, profile, takes_notices }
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
    /// Queueing to it takes more than appending: see [`reconsider_care`](Self::reconsider_care).
    pub(super) needs_care: bool,
    /// Each queue keeps only its newest message.
    pub(super) conflates: bool,
    /// What is written to it is not copied, but moves to an inbox.
    pub(super) is_in_process: bool,
    pub outbox: Queue,
    pub stats: Stats,

    pub origin: Arc<Origin>,
    pub link: Option<Link>,
    /// Why the link was taken away, until the connection hands the pipe back.
    pub disconnect_cause: Option<Box<Cause>>,
    /// The task that dials or shakes hands for it.
    pub owner: Option<Waker>,
    pub(super) linger_until: Option<Instant>,

    /// Subscriptions, probes and welcomes: for this connection only, and outside the HWM.
    pub control: Queue,
    /// The value of `enqueued` when the writer took what is in flight.
    pub(super) batch_end: u64,
    /// The value of `enqueued` after the latest last values, and their size on the wire.
    pub(super) last_values: (u64, usize),

    /// What to do when it is full, if not what the route says.
    pub when_full: Option<WhenFull>,
    /// The newest of each topic that did not fit in the outbox. Never empty, nor is the inbox's.
    pub(super) overflow: Option<Box<Latest>>,
    pub(super) deadlines: Option<Box<Deadlines>>,
    /// What the subscriber on this connection has yet to be told.
    pub(super) notices: Option<Box<PendingNotices>>,

    pub inbox: Queue,
    pub(super) inbox_overflow: Option<Box<Latest>>,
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
    /// The inbox has been full, and is not yet down to half.
    pub(super) paused: bool,
    /// Reading goes on while it is, into the overflow.
    pub(super) may_overflow: bool,
    /// An inproc peer may be keeping messages until the inbox is empty.
    pub(super) awaits_refill: bool,
    pub(super) in_recv_rotation: bool,
    /// The application has just read all that the peer sent, so the peer may be waiting.
    pub(super) answer_due: bool,
}

pub(super) fn count_of(overflow: &Option<Box<Latest>>) -> Count {
    overflow.as_ref().map(|it| it.count()).unwrap_or_default()
}

impl Pipe {
    pub(super) fn new(id: PeerId, origin: Arc<Origin>) -> Self {
        Self {
            id,
            describes: origin.quirks.describe_every_message,
            conflates: false,
            deadlines: origin.options.send_expiry.map(Deadlines::new),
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
            may_overflow: false,
            needs_care: false,
            when_full: None,
            overflow: None,
            notices: None,
            inbox_overflow: None,
            awaits_refill: false,
            in_recv_rotation: false,
            answer_due: false,
        }
    }

    pub(super) fn set_conflate(&mut self, conflate: bool) {
        self.conflates = conflate || self.origin.quirks.conflate;
        self.reconsider_care();
    }

    /// Call after changing any of these, which a send looks at as one.
    pub(super) fn reconsider_care(&mut self) {
        self.needs_care = self.conflates || self.overflow.is_some() || self.deadlines.is_some();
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
        // No count shows the notices that a writer holds.
        let may_hold_notices =
            |link: &Link| link.takes_notices && link.flushed != Flushed::Everything;
        self.is_closed()
            && self.queued().messages == 0
            && !self.has_more_than_outbox()
            && !self.link.as_ref().is_some_and(may_hold_notices)
    }

    /// A closing pipe reads and discards, lest two closing peers wait for each other.
    pub fn wants_input(&self) -> bool {
        !self.paused || self.may_overflow || self.is_closed()
    }

    pub fn has_output(&self) -> bool {
        !self.outbox.is_empty() || !self.control.is_empty() || self.has_more_than_outbox()
    }

    #[inline]
    pub(super) fn has_more_than_outbox(&self) -> bool {
        self.overflow.is_some() || self.notices.is_some()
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

    /// How many messages will have entered the outbox, once all that wait have.
    pub fn enqueued(&self) -> u64 {
        self.enqueued + count_of(&self.overflow).messages
    }

    /// How many messages have left the outbox.
    pub(super) fn outbox_start(&self) -> u64 {
        self.enqueued - self.outbox.len() as u64
    }

    /// How many of the first messages to be queued are known to be written or dropped.
    pub(super) fn dequeued(&self) -> u64 {
        match self.in_flight.messages {
            0 => self.outbox_start(),
            // Counted from the batch, as conflation may have dropped later messages meanwhile.
            left => self.batch_end - left as u64,
        }
    }

    /// Whether it has yet to write subscriptions, or any of its first `count` messages.
    pub fn is_behind(&self, count: u64) -> bool {
        // Some that were in the overflow may never have entered.
        self.dequeued() < count.min(self.enqueued())
            || !self.control.is_empty()
            || self.has_pending_work()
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
        let unread = self.stats.unread + self.inbox.load().into() + count_of(&self.inbox_overflow);
        Stats { queued: count_of(&self.overflow) + self.queued().into(), unread, ..self.stats }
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
