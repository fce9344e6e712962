//! PUB and XPUB: filter at the source, and fan out.

mod intake;
mod notices;
mod subscriptions;

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Pattern;
use crate::engine::{Pipes, Refusal, Topic};
use crate::routing::{FanOut, LastValues};
use crate::{ApprovalError, Delivery, DiscardReason, Message, PeerId, Subscription};
use notices::Notices;
use subscriptions::Subscriptions;

/// Which subscription changes an [`XPub`](crate::XPub) receives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verbosity {
    /// A topic's first subscription and its last cancellation, across all peers.
    #[default]
    Distinct,
    /// Every subscription, and a topic's last cancellation.
    Verbose,
    /// Every subscription and every cancellation.
    Verboser,
}

/// Who decides what the peers of an [`XPub`](crate::XPub) are subscribed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// The peers.
    #[default]
    Automatic,
    /// The application: it receives every request, and calls
    /// [`approve`](crate::Socket::approve) or [`reject`](crate::Socket::reject).
    Manual,
    /// As `Manual`, and the first send after receiving a request goes to that peer alone, if it
    /// is subscribed.
    ManualLastValue,
}

#[derive(Default)]
pub(crate) struct Publisher {
    pub nodrop: bool,
    pub invert: bool,
    pub verbosity: Verbosity,
    pub approval: Approval,
    pub welcome: Bytes,
    pub last_values: LastValues,
    in_force: Subscriptions,
    /// What peers asked for under manual approval, so that their leaving can cancel it.
    requested: Subscriptions,
    /// Only an XPUB has any.
    notices: Option<Notices>,
    /// The peer whose request was read last.
    last_requester: Option<PeerId>,
    /// Peers whose inboxes wait for the application to read notices, or for room in their outbox.
    deferred: BTreeSet<PeerId>,
    /// Peers that have left, and whose topics are still being removed.
    departing: BTreeSet<PeerId>,
    /// The work done for one peer in this hold of the lock.
    effort: usize,
    fan_out: FanOut,
}

impl Publisher {
    pub(super) fn new(notifies: bool) -> Self {
        Self { notices: notifies.then(Notices::default), ..Self::default() }
    }

    pub fn topic_count(&self) -> usize {
        self.in_force.topic_count()
    }

    /// How many connected peers would get a message with this first frame.
    pub fn subscriber_count(&mut self, pipes: &mut Pipes, frame: &[u8]) -> usize {
        self.gather(pipes, frame);
        self.fan_out.audience().iter().filter(|&&id| pipes[id].joined).count()
    }

    /// Applies the application's decision about a peer's topic.
    pub fn decide(
        &mut self,
        pipes: &mut Pipes,
        id: PeerId,
        decision: Subscription<'_>,
    ) -> Result<(), ApprovalError> {
        if self.approval == Approval::Automatic {
            return Err(ApprovalError::NotManual);
        }
        pipes.get(id).filter(|pipe| pipe.joined).ok_or(ApprovalError::UnknownPeer)?;
        self.enforce(pipes, id, decision).map(drop).map_err(ApprovalError::Limit)
    }

    /// Whether a send has nothing to do but queue to its audience.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.last_requester.is_none() && self.last_values.capacity() == 0
    }

    #[inline(always)]
    fn gather(&mut self, pipes: &mut Pipes, frame: &[u8]) {
        self.fan_out.clear();
        for peers in self.in_force.matches(frame) {
            self.fan_out.include(pipes, peers);
        }
        if !self.departing.is_empty() {
            self.fan_out.retain(|id| !self.departing.contains(id));
        }
        if self.invert {
            let everyone = pipes.iter().filter(|pipe| pipe.joined).map(|pipe| pipe.id);
            self.fan_out.invert(pipes, everyone);
        }
    }

    #[inline(always)]
    fn address(&mut self, pipes: &mut Pipes, frame: &[u8]) {
        self.gather(pipes, frame);
        if let Some(requester) = self.last_requester
            && self.approval == Approval::ManualLastValue
        {
            self.fan_out.retain(|&id| id == requester);
        }
    }
}

impl Pattern for Publisher {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        self.address(pipes, &message[0]);
        let delivery = self.fan_out.send(pipes, message, self.nodrop)?;
        // What was meant for one peer is not kept for the others.
        if self.last_requester.take().is_none() && self.last_values.capacity() > 0 {
            self.last_values.store(message);
        }
        Ok(delivery)
    }

    fn send_frame(&mut self, pipes: &mut Pipes, frame: &[u8]) -> Option<Delivery> {
        if !self.is_plain() {
            return None;
        }
        self.gather(pipes, frame);
        let is_taken = !self.fan_out.audience().is_empty() && !self.fan_out.is_anyone_full(pipes);
        is_taken.then(|| self.fan_out.send_frame(pipes, frame))
    }

    fn check_send(&mut self, pipes: &mut Pipes, first_frame: Option<&[u8]>) -> Result<(), Refusal> {
        let Some(frame) = first_frame.filter(|_| self.nodrop) else { return Ok(()) };
        self.address(pipes, frame);
        if self.fan_out.is_anyone_full(pipes) { Err(Refusal::Full) } else { Ok(()) }
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let notice = self.notices.as_mut().and_then(|it| it.pop(pipes))?;
        if self.approval == Approval::ManualLastValue && Subscription::parse(&notice).is_some() {
            self.last_requester =
                notice.peer().filter(|&id| pipes.get(id).is_some_and(|p| p.joined));
        }
        // Each deferred peer has notices in the queue, so each is reconsidered in good time.
        if let Some(id) = notice.peer() {
            self.resume(pipes, id);
        }
        pipes.wake(Topic::Changes);
        Some(notice)
    }

    fn can_recv(&mut self, _: &mut Pipes) -> bool {
        self.notices.as_ref().is_some_and(|notices| !notices.is_empty())
    }

    fn open_lanes(&mut self, pipes: &mut Pipes) {
        if self.is_plain() && !self.invert && self.in_force.has_only_the_empty_topic() {
            self.gather(pipes, &[]);
            pipes.open_outbound_lane(self.fan_out.audience(), &Bytes::new());
        }
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.take_requests(pipes, id);
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.resume(pipes, id);
    }

    fn connects_once(&self) -> bool {
        self.notices.is_none()
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        if !self.welcome.is_empty() {
            pipes.enqueue_control(id, &Message::from(&self.welcome));
        }
    }

    fn leaving(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.deferred.remove(&id);
        self.last_requester.take_if(|requester| *requester == id);
        self.see_off(pipes, id);
    }

    fn do_chores(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.departing.contains(&id) {
            self.see_off(pipes, id);
        } else {
            self.resume(pipes, id);
        }
    }

    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {
        if !pipes[id].is_open() {
            self.see_off(pipes, id);
        }
    }

    fn closing(&mut self, pipes: &mut Pipes) {
        let mut notices = self.notices.take();
        while let Some(notice) = notices.as_mut().and_then(|it| it.pop(pipes)) {
            pipes.discard_popped(notice, DiscardReason::Closed);
        }
    }

    fn backlog(&self) -> usize {
        self.notices.as_ref().map_or(0, Notices::backlog)
    }
}
