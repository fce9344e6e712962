//! PUB and XPUB: filter at the source, and fan out.

mod notices;
mod subscriptions;

use std::collections::BTreeSet;
use std::mem;

use bytes::Bytes;

use super::Pattern;
use crate::engine::{Pipes, Refusal, Topic};
use crate::routing::{FanOut, LastValues};
use crate::{ApprovalError, Cause, Delivery, DiscardReason, Limit, Message, PeerId, Subscription};
use notices::Notices;
use subscriptions::{Change, Subscriptions};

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

    #[inline(always)]
    fn gather(&mut self, pipes: &mut Pipes, frame: &[u8]) {
        self.fan_out.clear();
        for peers in self.in_force.matches(frame) {
            self.fan_out.include(pipes, peers);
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

    fn enforce(
        &mut self,
        pipes: &mut Pipes,
        id: PeerId,
        request: Subscription<'_>,
    ) -> Result<Change, Limit> {
        pipes.wake(Topic::Changes);
        // The subscriber that a nodrop send waits for may no longer be concerned.
        pipes.wake(Topic::Room);
        let topic = match request {
            Subscription::Subscribe(topic) => topic,
            Subscription::Cancel(topic) => return Ok(self.in_force.remove(id, topic)),
        };
        let change = self.in_force.add(id, topic, pipes.options())?;
        // Whatever the peer's other topics match, it has been getting all along.
        let is_new = |frame: &[u8]| self.in_force.matches_of(id, frame) == 1;
        if self.last_values.capacity() > 0
            && change != Change::None
            && !self.invert
            && is_new(topic)
        {
            // Queued under the lock that publishing takes, so live messages follow with no gap.
            pipes.enqueue_replay(id, &self.last_values.starting_with(topic, is_new));
        }
        Ok(change)
    }

    /// Acts on a message from a peer. Returns whether the application should see it.
    fn handle(&mut self, pipes: &mut Pipes, id: PeerId, message: &Message) -> Result<bool, Limit> {
        let Some(request) = Subscription::parse(message) else { return Ok(true) };
        if self.approval != Approval::Automatic {
            match request {
                Subscription::Subscribe(topic) => self.requested.add(id, topic, pipes.options())?,
                Subscription::Cancel(topic) => self.requested.remove(id, topic),
            };
            return Ok(true);
        }
        Ok(match (self.enforce(pipes, id, request)?, request) {
            (Change::Sole, _) => true,
            (_, Subscription::Subscribe(_)) => self.verbosity != Verbosity::Distinct,
            (_, Subscription::Cancel(_)) => self.verbosity == Verbosity::Verboser,
        })
    }

    fn handle_next(&mut self, pipes: &mut Pipes, id: PeerId) -> Result<(), Limit> {
        let Some(message) = pipes.pop(id) else { return Ok(()) };
        let is_news = self.handle(pipes, id, &message);
        match (&is_news, &mut self.notices) {
            (Ok(true), Some(notices)) => notices.push(pipes, id, message),
            (Ok(_), _) if Subscription::parse(&message).is_some() => {
                pipes.effects.dispose_message(message);
            }
            _ => pipes.discard_popped(message, DiscardReason::Unwanted),
        }
        if is_news.is_err() {
            pipes.discard_all(id, DiscardReason::Unwanted);
        }
        is_news.map(drop)
    }

    /// Last values bypass the HWM, so a peer may ask for more only when it has room again.
    fn must_defer(&self, pipes: &Pipes, id: PeerId) -> bool {
        let pipe = &pipes[id];
        let asks_for_more = || pipe.inbox.first_frame().starts_with(&[1]);
        self.notices.as_ref().is_some_and(|notices| !notices.has_room_for(id, pipes.options()))
            || (self.last_values.capacity() > 0 && !pipes.is_below_hwm(pipe) && asks_for_more())
    }

    fn resume(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.deferred.remove(&id) {
            self.readable(pipes, id);
            pipes.wake(Topic::Messages);
        }
    }

    fn cancel_all(&mut self, pipes: &mut Pipes, id: PeerId) {
        let mut notify = |topic: &[u8]| {
            if let Some(notices) = &mut self.notices {
                notices.push(pipes, id, Subscription::Cancel(topic).into());
            }
        };
        self.requested.remove_peer(id, |topic, _| notify(topic));
        self.in_force.remove_peer(id, |topic, change| {
            let is_news = change == Change::Sole || self.verbosity == Verbosity::Verboser;
            if is_news && self.approval == Approval::Automatic {
                notify(topic);
            }
        });
        if let Some(notices) = &mut self.notices {
            notices.disown(id);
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

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        while !pipes[id].inbox.is_empty() {
            if self.must_defer(pipes, id) {
                self.deferred.insert(id);
                return;
            }
            if let Err(limit) = self.handle_next(pipes, id) {
                return self.evict(pipes, id, Cause::Limit(limit));
            }
        }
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
        // Its last words are still reported, but it gets no last values for them.
        let last_values = mem::take(&mut self.last_values);
        while !pipes[id].inbox.is_empty() && self.handle_next(pipes, id).is_ok() {}
        self.last_values = last_values;
        self.deferred.remove(&id);
        self.last_requester.take_if(|requester| *requester == id);
        let pipe = &pipes[id];
        if !(pipe.origin.quirks.keep_subscriptions && pipe.keeps_queue && !pipe.finishing) {
            self.cancel_all(pipes, id);
        }
    }

    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {
        if !pipes[id].is_open() {
            self.cancel_all(pipes, id);
        }
    }

    fn closing(&mut self, pipes: &mut Pipes) {
        while let Some(notice) = self.notices.as_mut().and_then(|it| it.pop(pipes)) {
            pipes.discard_popped(notice, DiscardReason::Closed);
        }
    }

    fn backlog(&self) -> usize {
        self.notices.as_ref().map_or(0, Notices::backlog)
    }
}
