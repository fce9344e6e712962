//! The two queues between a socket and one peer.

use std::sync::Arc;
use std::task::Waker;

use super::outbox::Outbox;
use super::overdue::Cover;
use super::session::{Account, History, Session};
use super::yield_allowance::YieldAllowance;
use super::{Flush, Inbox, Origin, Role, Rules, Stage};
use crate::event::Subject;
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

/// The connection that a pipe is attached to.
pub(crate) struct Link {
    pub(super) waker: Option<Waker>,
    pub(super) flushed: Flushed,
    pub(super) writer: Arc<dyn Flush>,
    pub(super) cover: Option<Cover>,
    pub(super) yield_allowance: YieldAllowance,
    /// Until then, a caller on a thread of its own is expected to write it.
    pub(super) streams_until: Option<tokio::time::Instant>,
    /// Callers read it, so it need not be woken to go on reading.
    pub is_borrowed: bool,
}

impl Link {
    pub(super) fn new(writer: Arc<dyn Flush>) -> Self {
        Self {
            waker: None,
            flushed: Flushed::Everything,
            writer,
            cover: None,
            yield_allowance: YieldAllowance::default(),
            streams_until: None,
            is_borrowed: false,
        }
    }

    pub fn writer(&self) -> &Arc<dyn Flush> {
        &self.writer
    }

    /// The connection is looking at its pipe, and `waker` is to fire when it should look again.
    #[inline]
    pub fn attend(&mut self, waker: &Waker) {
        if self.waker.as_ref().is_none_or(|stored| !stored.will_wake(waker)) {
            self.waker = Some(waker.clone());
        }
        if let Some(cover) = &mut self.cover {
            cover.note_served();
        }
    }
}

/// A `connect` has one pipe for all its connections; an accepted connection has its own, which those that
/// resume its session share.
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
    /// Its peer, for as long as that is connected or may resume.
    pub(super) peer: Option<Arc<Profile>>,
    /// The peer that has left and why, until what was queued for it has been dealt with.
    pub(super) departed: Option<Box<(Arc<Profile>, Cause)>>,
    pub(super) session: Option<Box<Session>>,
    /// What a `connect` remembers of its sessions.
    pub(super) history: Option<Box<History>>,
    pub(super) account: Account,
    /// How many messages it had sent at its last [`Deadline::Frozen`](super::Deadline::Frozen).
    pub(super) sent_when_checked: u64,
    /// Why the link was taken away, until the connection hands the pipe back.
    pub disconnect_cause: Option<Box<Cause>>,
    /// The task that dials or shakes hands for it.
    pub owner: Option<Waker>,

    pub(super) stage: Stage,
    pub(super) work: Work,
    /// The outbox is usable without a connection.
    pub keeps_queue: bool,
    /// It is usable while its peer is away, since messages are meant for that very peer.
    is_addressed: bool,
    pub(super) has_had_peer: bool,
    /// No peer is expected to take its messages soon, so others may have them.
    pub(super) is_deserted: bool,
    /// Its peer has been asked to leave, and what that has sent is still being read.
    pub(super) is_draining: bool,
    /// Whether received messages carry their sender's profile.
    pub describes: bool,
    pub in_send_rotation: bool,
    pub(super) in_recv_rotation: bool,
    /// What is written to it is not copied, but moves to an inbox.
    pub(super) is_in_process: bool,
    /// It is in the socket's list of inproc pipes whose messages may be waiting to be fetched.
    pub(super) has_unfetched: bool,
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
            peer: None,
            departed: None,
            session: None,
            history: None,
            account: Account::default(),
            sent_when_checked: 0,
            is_addressed: !rules.shape().deals,
            has_had_peer: false,
            is_deserted: false,
            is_draining: false,
            stage: Stage::Connecting,
            work: Work::None,
            keeps_queue: false,
            in_send_rotation: false,
            in_recv_rotation: false,
            is_in_process,
            has_unfetched: false,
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

    /// Whether the pattern knows of its peer, which is connected or may resume.
    #[inline]
    pub fn is_joined(&self) -> bool {
        matches!(self.stage, Stage::Connected | Stage::Away)
    }

    pub fn is_in_process(&self) -> bool {
        self.is_in_process
    }

    /// Its session, unless the peer has left and the session is only waiting to be concluded.
    #[inline]
    pub(super) fn live_session(&self) -> Option<&Session> {
        self.session.as_deref().filter(|_| self.peer.is_some())
    }

    pub fn has_session(&self) -> bool {
        self.live_session().is_some()
    }

    /// Whether it was accepted for a peer that has left since. It serves no other.
    pub fn has_lost_its_session(&self) -> bool {
        self.origin.role == Role::Bind && self.has_had_peer && !self.has_session()
    }

    #[inline]
    pub fn is_deserted(&self) -> bool {
        self.is_deserted
    }

    /// Whether a connection has it, or has yet to hand it back.
    pub fn is_attached(&self) -> bool {
        self.link.is_some() || self.disconnect_cause.is_some()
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
        self.is_connected()
            || (self.keeps_queue && !self.is_closed())
            || (self.is_addressed && self.stage == Stage::Away)
    }

    /// A closing pipe reads and discards, lest two closing peers wait for each other.
    pub fn wants_input(&self) -> bool {
        !self.inbox.is_paused() || self.is_closed() || self.inbox.has_stopped()
    }

    /// Whether its connection has anything to write.
    pub fn wants_write(&self) -> bool {
        self.has_output() || !self.is_flushed()
    }

    /// Whether a writer has anything to take.
    #[inline]
    pub(super) fn has_output(&self) -> bool {
        self.outbox.has_output()
            || self.session.as_ref().is_some_and(|it| it.has_news(&self.outbox))
    }

    /// Whether no writer holds anything, commands included.
    pub(super) fn is_flushed(&self) -> bool {
        self.link.as_ref().is_none_or(|link| link.flushed == Flushed::Everything)
    }

    pub fn has_pending_work(&self) -> bool {
        self.work != Work::None
    }

    /// Whether it has yet to write subscriptions, or what was queued up to a position in its outbox.
    pub fn is_behind(&self, position: u64) -> bool {
        self.outbox.is_behind(position) || self.has_pending_work()
    }

    /// Whether it has a connection, and the peer there has not stopped taking messages.
    #[inline]
    pub fn has_taker(&self) -> bool {
        self.link.is_some() && !self.outbox.is_held()
    }

    /// Whether it has a connection that takes what is written.
    pub fn is_flowing(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.flushed != Flushed::Stalled)
            && !self.outbox.is_held()
    }

    /// Who sent the next message in the inbox.
    #[inline]
    pub fn next_sender(&self) -> Option<&Arc<Profile>> {
        self.inbox.earlier_sender().or_else(|| self.profile())
    }

    #[inline]
    pub fn profile(&self) -> Option<&Arc<Profile>> {
        self.peer.as_ref()
    }

    /// What an event about its peer is about.
    pub fn subject(&self) -> Subject {
        let peer = self.peer.as_ref().or(self.departed.as_ref().map(|it| &it.0));
        let address = peer.map(|peer| peer.address.clone());
        Subject { address, ..Subject::new(&self.origin.endpoint, Some(self.id)) }
    }

    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.outbox.report(&mut stats);
        self.inbox.report(&mut stats);
        stats.sessions.absent_peers = (self.stage == Stage::Away).into();
        stats.sessions.absent_bytes = self.account.absent_bytes() as u64;
        stats
    }

    /// Its public face, unless it is still shaking hands or has left.
    pub fn describe(&self) -> Option<Peer> {
        let is_dialling = self.origin.role == Role::Connect && !self.is_closed();
        (self.link.is_some() || is_dialling).then(|| Peer {
            id: self.id,
            endpoint: self.origin.endpoint.clone(),
            profile: self.link.as_ref().and(self.peer.clone()),
            stats: self.stats(),
            has_session: self.has_session(),
        })
    }
}
