//! How a publisher acts on what its peers ask, and on their leaving.
//!
//! A peer decides how much work that is, so it is done in slices, between which the lock is free.

use bytes::Bytes;

use super::subscriptions::Change;
use super::{Approval, Publisher, Verbosity};
use crate::message::FeedCommand;
use crate::pattern::Pattern;
use crate::pipes::Pipes;
use crate::tuning::TOPICS_IN_A_SLICE;
use crate::{Cause, DiscardReason, EventKind, Limit, Message, PeerId, Subscription};

impl Publisher {
    pub(super) fn enforce(
        &mut self,
        pipes: &mut Pipes,
        id: PeerId,
        request: Subscription<'_>,
    ) -> Result<Change, Limit> {
        let (topic, is_subscription) =
            (request.topic(), matches!(request, Subscription::Subscribe(_)));
        let change = match is_subscription {
            true => self.in_force.add(id, topic, pipes.options())?,
            false => self.in_force.remove(id, topic),
        };
        if change != Change::None && is_subscription != self.invert {
            self.note_gain(pipes, topic);
        } else if change != Change::None {
            // The subscriber that a nodrop send waits for may no longer be concerned.
            pipes.reroute_senders(id, topic);
        }
        if is_subscription && self.last_values.capacity() > 0 {
            self.send_first_values(pipes, id, topic, change != Change::None);
        }
        Ok(change)
    }

    fn report(&self, pipes: &mut Pipes, id: PeerId, request: Subscription<'_>) {
        if !self.reports_subscriptions {
            return;
        }
        let topic = Bytes::copy_from_slice(request.topic());
        let kind = match request {
            Subscription::Subscribe(_) => EventKind::Subscribed(topic),
            Subscription::Cancel(_) => EventKind::Unsubscribed(topic),
        };
        pipes.report(id, kind);
    }

    /// Acts on a message from a peer. Returns whether the application should see it.
    fn handle(&mut self, pipes: &mut Pipes, id: PeerId, message: &Message) -> Result<bool, Limit> {
        let Some(request) = Subscription::parse(message) else { return Ok(true) };
        self.report(pipes, id, request);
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
        let Some(message) = pipes.pop_request(id) else { return Ok(()) };
        self.effort += 1;
        if let Some(FeedCommand::Refresh(prefix)) = message.command() {
            self.refresh(pipes, id, prefix);
            return Ok(());
        }
        let is_news = self.handle(pipes, id, &message);
        match (&is_news, &mut self.unread) {
            (Ok(true), Some(unread)) => unread.push(pipes, id, message),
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

    /// Snapshots bypass the HWM, so a peer that has asked for many must read them first.
    fn must_defer(&self, pipes: &Pipes, id: PeerId) -> bool {
        let pipe = &pipes[id];
        let subscribes =
            || self.last_values.capacity() > 0 && pipe.inbox.first_frame().starts_with(&[1]);
        self.unread.as_ref().is_some_and(|unread| !unread.has_room_for(id, pipes.options()))
            || (pipe.outbox.has_many_snapshots()
                && (subscribes() || pipe.inbox.queue().starts_with_command()))
    }

    pub(super) fn resume(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.deferred.remove(&id) {
            self.take_requests(pipes, id);
        }
    }

    pub(super) fn take_requests(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.effort = 0;
        while !pipes[id].inbox.is_empty() {
            let is_blocked = self.must_defer(pipes, id);
            if is_blocked || self.effort >= TOPICS_IN_A_SLICE {
                self.deferred.insert(id);
                if !is_blocked {
                    pipes.defer_work(id);
                }
                return;
            }
            if let Err(limit) = self.handle_next(pipes, id) {
                return self.disconnect(pipes, id, Cause::Limit(limit));
            }
        }
    }

    /// Acts on the last requests of a peer that left, and then cancels its topics.
    pub(super) fn remove_peer(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.departing.insert(id);
        self.effort = 0;
        let pipe = &pipes[id];
        // A closing pipe still writes its snapshots, for which its topics are needed.
        if pipe.is_closed() && pipe.link.is_some() && pipe.outbox.has_snapshots() {
            return;
        }
        let stays = pipe.origin.quirks.keep_subscriptions && pipe.keeps_queue && !pipe.is_closed();
        while self.effort < TOPICS_IN_A_SLICE {
            if !pipes[id].inbox.is_empty() {
                // Passing a limit discards the rest, and there is no connection left to end.
                let _ = self.handle_next(pipes, id);
            } else if stays || !self.cancel_next(pipes, id) {
                self.departing.remove(&id);
                if let Some(unread) = self.unread.as_mut().filter(|_| !stays) {
                    unread.disown(id);
                }
                return;
            }
        }
        pipes.defer_work(id);
    }

    /// Returns false if the peer has no topic left.
    fn cancel_next(&mut self, pipes: &mut Pipes, id: PeerId) -> bool {
        self.effort += 1;
        let (topic, is_news) = if let Some((topic, _)) = self.requested.remove_first(id) {
            (topic, true)
        } else if let Some((topic, change)) = self.in_force.remove_first(id) {
            let is_news = change == Change::Sole || self.verbosity == Verbosity::Verboser;
            (topic, is_news && self.approval == Approval::Automatic)
        } else {
            return false;
        };
        if let Some(unread) = self.unread.as_mut().filter(|_| is_news) {
            unread.push(pipes, id, Subscription::Cancel(&topic).into());
        }
        true
    }
}
