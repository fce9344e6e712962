//! The two queues between a socket and one peer.

use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::outbox::Outbox;
use super::patience::Patience;
use super::summons::Cover;
use super::{Flush, Inbox, Origin, Role, Rules, Stage};
use crate::report::peer::Profile;
use crate::{Cause, Peer, PeerId, Stats};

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
    pub(super) waker: Option<Waker>,
    pub(super) flushed: Flushed,
    pub(super) writer: Arc<dyn Flush>,
    pub(super) cover: Option<Cover>,
    pub(super) patience: Patience,
    pub(super) profile: Arc<Profile>,
    /// Its peer is a subscriber that has announced the feed commands.
    pub(super) takes_notices: bool,
}

impl Link {
    pub fn new(writer: Arc<dyn Flush>, profile: Profile, gives_notices: bool) -> Self {
        Self {
            waker: None,
            flushed: Flushed::Everything,
            writer,
            cover: None,
            patience: Patience::default(),
            takes_notices: gives_notices && profile.takes_feed_commands(),
            profile: Arc::new(profile),
        }
    }

    /// The connection is looking at its pipe, and `waker` is to fire when it should look again.
    #[inline]
    pub fn attend(&mut self, waker: &Waker) {
        if self.waker.as_ref().is_none_or(|stored| !stored.will_wake(waker)) {
            self.waker = Some(waker.clone());
        }
        self.cover.iter_mut().for_each(Cover::note_served);
    }
}

/// A `connect` has one pipe for all its connections; an accepted connection has its own.
///
/// Anyone may look at the queues, and only [`Pipes`](super::Pipes) can change them.
// In this order, so that a send to one of many peers touches few cache lines.
#[repr(C)]
pub(crate) struct Pipe {
    pub id: PeerId,
    /// The last fan-out that reached it.
    pub stamp: u64,
    pub outbox: Outbox,
    pub inbox: Inbox,

    pub origin: Arc<Origin>,
    pub link: Option<Link>,
    /// Why the link was taken away, until the connection hands the pipe back.
    pub disconnect_cause: Option<Box<Cause>>,
    /// The task that dials or shakes hands for it.
    pub owner: Option<Waker>,
    pub(super) linger_until: Option<Instant>,
    /// When the socket's own task next looks for expired messages in it.
    pub(super) expires_at: Option<Instant>,

    pub(super) stage: Stage,
    pub(super) work: Work,
    /// The outbox is usable without a connection.
    pub keeps_queue: bool,
    /// Whether received messages carry their sender's profile.
    pub describes: bool,
    pub in_send_rotation: bool,
    pub(super) in_recv_rotation: bool,
    /// What is written to it is not copied, but moves to an inbox.
    pub(super) is_in_process: bool,
    pub(super) is_unsettled: bool,
    /// The application has just read all that the peer sent, so the peer may be waiting.
    pub(super) answer_due: bool,
}

impl Pipe {
    pub(super) fn new(id: PeerId, origin: Arc<Origin>, rules: &Rules) -> Self {
        let (quirks, is_in_process) = (&origin.quirks, origin.endpoint.inproc_name().is_some());
        let ((send, conflates), (recv, keep)) = (rules.for_outbox(quirks), rules.for_inbox(quirks));
        Self {
            id,
            stamp: 0,
            outbox: Outbox::new(send, origin.options.send_expiry, conflates),
            inbox: Inbox::new(recv, keep, is_in_process && quirks.make_room_in_halves),
            describes: quirks.describe_every_message,
            origin,
            link: None,
            disconnect_cause: None,
            owner: None,
            linger_until: None,
            expires_at: None,
            stage: Stage::Connecting,
            work: Work::None,
            keeps_queue: false,
            in_send_rotation: false,
            in_recv_rotation: false,
            is_in_process,
            is_unsettled: false,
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
        // No count shows the notices that a writer holds.
        let may_hold_notices =
            |link: &Link| link.takes_notices && link.flushed != Flushed::Everything;
        self.is_closed()
            && self.outbox.is_drained()
            && !self.link.as_ref().is_some_and(may_hold_notices)
    }

    /// A closing pipe reads and discards, lest two closing peers wait for each other.
    pub fn wants_input(&self) -> bool {
        !self.inbox.is_paused() || self.is_closed()
    }

    /// Whether its connection has anything to write.
    pub fn wants_write(&self) -> bool {
        self.outbox.has_output()
            || self.link.as_ref().is_some_and(|link| link.flushed != Flushed::Everything)
    }

    pub fn has_pending_work(&self) -> bool {
        self.work != Work::None
    }

    /// Whether it has yet to write subscriptions, or what was queued up to a position in its outbox.
    pub fn is_behind(&self, position: u64) -> bool {
        self.outbox.is_behind(position) || self.has_pending_work()
    }

    /// Whether it has a connection that takes what is written.
    pub fn is_flowing(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.flushed != Flushed::Stalled)
    }

    /// Who sent the next message in the inbox.
    #[inline]
    pub fn next_sender(&self) -> Option<&Arc<Profile>> {
        self.inbox.earlier_sender().or_else(|| self.profile())
    }

    #[inline]
    pub fn profile(&self) -> Option<&Arc<Profile>> {
        self.link.as_ref().map(|link| &link.profile)
    }

    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.outbox.report(&mut stats);
        self.inbox.report(&mut stats);
        stats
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
