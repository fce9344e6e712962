//! PUB, XPUB and RADIO: filter at the source, and fan out.

mod intake;
mod settings;
mod snapshots;
mod subscriptions;
mod unread;

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Pattern;
use crate::message::{datagram, group};
use crate::pipes::{Body, Destination, Pipe, Pipes, Refusal, Route, WakeReason, WhenFull};
use crate::queue::LastValues;
use crate::routing::FanOut;
use crate::{ApprovalError, Cause, Delivery, DiscardReason, Message, PeerId, Subscription};
pub use settings::{Approval, Policy, Verbosity};
use subscriptions::Subscriptions;
use unread::Unread;

#[derive(Default)]
pub(crate) struct Publisher {
    pub policy: Policy,
    pub invert: bool,
    pub verbosity: Verbosity,
    pub approval: Approval,
    pub welcome: Bytes,
    pub last_values: LastValues,
    /// Each change of subscription is an event.
    pub reports_subscriptions: bool,
    in_force: Subscriptions,
    /// What peers asked for under manual approval, so that their leaving can cancel it.
    requested: Subscriptions,
    /// Only an XPUB has any.
    unread: Option<Unread>,
    /// The peer whose request was read last.
    last_requester: Option<PeerId>,
    /// Peers whose inboxes wait for the application to read, or for room in their outbox.
    deferred: BTreeSet<PeerId>,
    /// Peers that have left, and whose topics are still being removed.
    departing: BTreeSet<PeerId>,
    /// The work done for one peer in this hold of the lock.
    effort: usize,
    fan_out: FanOut,
    /// A RADIO's `udp://` endpoints, which get every group.
    udp_peers: Vec<PeerId>,
}

impl Publisher {
    pub fn new(receives: bool) -> Self {
        Self { unread: receives.then(Unread::default), ..Self::default() }
    }

    pub fn radio() -> Self {
        let mut radio = Self::default();
        radio.in_force.are_groups = true;
        radio
    }

    /// Refuses what a DISH could not receive.
    #[inline(never)]
    fn check_group(&self, body: Body<'_>) -> Result<(), Refusal> {
        let (name, has_udp) = (body.first_frame(), !self.udp_peers.is_empty());
        if !group::is_valid(name) || (has_udp && name.len() > datagram::LONGEST_GROUP) {
            Err(Refusal::InvalidGroup)
        } else if has_udp && 1 + body.bytes() > datagram::LARGEST_DATAGRAM {
            Err(Refusal::TooLargeForUdp)
        } else {
            Ok(())
        }
    }

    fn forget_if_closed(&mut self, pipes: &Pipes, id: PeerId) {
        self.udp_peers.retain(|&other| other != id || !pipes[id].is_closed());
    }

    pub fn set_nodrop(&mut self, nodrop: bool) {
        if nodrop || self.policy == Policy::Wait {
            self.policy = if nodrop { Policy::Wait } else { Policy::Drop };
        }
    }

    pub fn topics_of(&self, id: PeerId) -> Vec<Bytes> {
        self.in_force.topics_of(id).map(Bytes::copy_from_slice).collect()
    }

    pub fn topic_count(&self) -> usize {
        self.in_force.topic_count()
    }

    /// Whether `count` connected peers would get a message with this first frame.
    pub fn reaches(&mut self, pipes: &mut Pipes, frame: &[u8], count: usize) -> bool {
        if count > self.most_reached(pipes.connected(), frame) {
            return false;
        }
        self.gather(pipes, frame);
        self.fan_out.audience().iter().filter(|&&id| pipes[id].is_connected()).count() >= count
    }

    /// A quick upper bound on that, since it is needed as each peer joins.
    fn most_reached(&self, connected: usize, frame: &[u8]) -> usize {
        let members = || self.in_force.matches(frame).map(<[PeerId]>::len).sum::<usize>();
        if self.invert { connected } else { members() + self.udp_peers.len() }
    }

    /// Messages whose first frame starts with `prefix` may have gained a subscriber.
    fn note_gain(&self, pipes: &mut Pipes, prefix: &[u8]) {
        let connected = pipes.connected();
        pipes.raise_subscribers(prefix, |frame| self.most_reached(connected, frame));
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
        pipes.get(id).filter(|pipe| pipe.is_joined()).ok_or(ApprovalError::UnknownPeer)?;
        self.enforce(pipes, id, decision).map(drop).map_err(ApprovalError::Limit)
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
            let everyone = pipes.iter().filter(|pipe| pipe.is_joined()).map(|pipe| pipe.id);
            self.fan_out.invert(pipes, everyone);
        } else {
            self.fan_out.include(pipes, &self.udp_peers);
        }
    }
}

impl Pattern for Publisher {
    #[inline(always)]
    fn route(&mut self, pipes: &mut Pipes, body: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        let Some(body) = body else { return Ok(Route::TO_PATTERN) };
        if self.in_force.are_groups {
            self.check_group(body)?;
        }
        self.gather(pipes, body.first_frame());
        if let Some(requester) = self.last_requester
            && self.approval == Approval::ManualLastValue
        {
            self.fan_out.retain(|&id| id == requester);
        }
        Ok(Route::new(Destination::Peers(self.fan_out.audience()), self.policy.into()))
    }

    fn repeats(&self, _: &Pipes, _: Body<'_>) -> bool {
        self.in_force.has_only_the_empty_topic() && self.last_values.capacity() == 0
    }

    #[inline(always)]
    fn sent(&mut self, pipes: &mut Pipes, body: Body<'_>, delivery: Delivery) -> Delivery {
        // What was meant for one peer is not kept for the others.
        if self.last_requester.take().is_none() && self.last_values.capacity() > 0 {
            body.with_message(|message| self.last_values.store(message));
            if let Some(bytes) = self.last_values.take_first_eviction() {
                pipes.effects.later(move || {
                    tracing::warn!(bytes, "the last-value cache is full, and forgets topics")
                });
            }
        }
        delivery
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let message = self.unread.as_mut().and_then(|it| it.pop(pipes))?;
        if self.approval == Approval::ManualLastValue && Subscription::parse(&message).is_some() {
            self.last_requester =
                message.peer().filter(|&id| pipes.get(id).is_some_and(|p| p.is_joined()));
        }
        // Each deferred peer has unread messages, so each is reconsidered in good time.
        if let Some(id) = message.peer() {
            self.resume(pipes, id);
        }
        pipes.wake(WakeReason::Changed);
        Some(message)
    }

    fn can_recv(&mut self, _: &mut Pipes) -> bool {
        self.unread.as_ref().is_some_and(|unread| !unread.is_empty())
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, _: usize) {
        self.take_requests(pipes, id);
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.resume(pipes, id);
    }

    fn continue_snapshot(&mut self, pipes: &mut Pipes, id: PeerId) {
        pipes.continue_snapshot(id, self.cache_reader(id));
    }

    fn dialling(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.udp_peers.extend(pipes[id].origin.endpoint.is_udp().then_some(id));
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        if !self.welcome.is_empty() {
            let mut welcome = Message::from(&self.welcome);
            if self.in_force.are_groups {
                welcome.push_front("");
            }
            pipes.push_control(id, &welcome);
        }
        if self.invert || pipes[id].origin.endpoint.is_udp() {
            self.note_gain(pipes, b"");
        }
    }

    fn resumed(&mut self, pipes: &mut Pipes, _: PeerId) {
        self.note_gain(pipes, b"");
    }

    /// With a cache, a subscriber relies on ending with each topic's last value.
    fn may_lose(&self, pipe: &Pipe) -> bool {
        pipe.outbox.policy(self.policy.into()) == WhenFull::Drop
            && self.last_values.capacity() == 0
            && !pipe.outbox.conflates()
    }

    fn left(&mut self, pipes: &mut Pipes, id: PeerId, _: &Cause) {
        self.deferred.remove(&id);
        self.forget_if_closed(pipes, id);
        self.last_requester.take_if(|requester| *requester == id);
        self.remove_peer(pipes, id);
    }

    fn work(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.departing.contains(&id) {
            self.remove_peer(pipes, id);
        } else {
            self.resume(pipes, id);
        }
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.forget_if_closed(pipes, id);
        if !pipes[id].is_open() {
            self.remove_peer(pipes, id);
        }
    }

    fn closing(&mut self, pipes: &mut Pipes) {
        let mut unread = self.unread.take();
        while let Some(message) = unread.as_mut().and_then(|it| it.pop(pipes)) {
            pipes.discard_popped(message, DiscardReason::Closed);
        }
    }

    fn backlog(&self) -> usize {
        self.unread.as_ref().map_or(0, Unread::backlog)
    }
}
