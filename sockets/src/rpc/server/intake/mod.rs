//! The server's pattern: decides whose request is next, and keeps count of what each client is owed.

mod arrivals;
mod jobs;
mod untaken;

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use slab::Slab;
use tokio::time::Instant;

use super::stats::RequestStats;
use crate::pattern::Pattern;
use crate::pipes::{Origin, Pipes, WakeReason};
use crate::routing::has_envelope;
use crate::rpc::wire::Continuity;
use crate::{AttachError, Cause, DiscardReason, Message, PeerId, RecvError};
use jobs::Job;
pub(super) use jobs::Key;
use untaken::{Terms, Untaken};

pub(super) struct Intake {
    max_in_hand: usize,
    pub stats: RequestStats,
    /// Each pipe's present peer, by the pipe's slot.
    clients: Vec<Client>,
    jobs: Slab<Job>,
    /// How many of the jobs are streams that wait for credit. Each counts against its client's limit alone.
    stalled: usize,
    /// The deadlines of the jobs whose handlers wait for credit or for a cancellation.
    deadlines: BTreeSet<(Instant, usize)>,
    phase: Phase,
}

#[derive(Default)]
struct Client {
    /// Present if it has the extension. Another client's requests wait in its inbox.
    untaken: Option<Box<Untaken>>,
    /// Its jobs with their requests' numbers, in the order of those.
    in_hand: VecDeque<(u64, usize)>,
    /// How many of its jobs are streams.
    streams: usize,
    /// The streams whose credit is withheld until its queue has room.
    credited: BTreeSet<u64>,
    /// How many of its streams wait for credit.
    stalled: usize,
    /// Its requests up to this number are taken even while its queue is full, since its streams may keep that full.
    cleared: u64,
}

impl Client {
    /// Where a job is among those in hand. Most are answered in order.
    #[inline]
    fn position(&self, call: u64) -> Option<usize> {
        if self.in_hand.front()?.0 == call {
            return Some(0);
        }
        self.in_hand.binary_search_by_key(&call, |job| job.0).ok()
    }

    fn job(&self, call: u64) -> Option<usize> {
        Some(self.in_hand[self.position(call)?].1)
    }

    #[inline]
    fn owed(&self) -> usize {
        self.in_hand.len() + self.untaken.as_ref().map_or(0, |untaken| untaken.len())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// Until this deadline.
    Draining(Option<Instant>),
    Expired,
}

impl Default for Intake {
    fn default() -> Self {
        let (stats, clients, jobs, stalled, deadlines) = Default::default();
        Self { max_in_hand: 1000, stats, clients, jobs, stalled, deadlines, phase: Phase::Serving }
    }
}

impl Intake {
    pub fn set_max_in_hand(&mut self, pipes: &mut Pipes, most: usize) {
        self.max_in_hand = most;
        for id in pipes.ids(|pipe| pipe.is_joined()) {
            self.offer_untaken(pipes, id);
        }
        pipes.wake_receivers(usize::MAX);
    }

    /// Gives its turns back to a client that may have been passed over.
    fn offer_untaken(&self, pipes: &mut Pipes, id: PeerId) {
        if let Some(waiting @ 1..) = self.untaken_of(pipes, id).map(Untaken::len) {
            pipes.wake_receivers(waiting);
            pipes.give_turns(id);
        }
    }

    pub fn drain(&mut self, pipes: &mut Pipes, deadline: Option<Instant>) {
        self.phase = match self.phase {
            Phase::Serving => Phase::Draining(deadline),
            Phase::Draining(earlier) => Phase::Draining(earlier.into_iter().chain(deadline).min()),
            Phase::Expired => return,
        };
        if let Some(deadline) = deadline {
            pipes.set_alarm(deadline);
        }
        for id in pipes.ids(|pipe| !pipe.is_closed()) {
            if self.untaken_of(pipes, id).is_none() {
                pipes.stop_taking(id, true);
            }
            if pipes[id].is_joined() {
                self.discard_untaken(pipes, id, pipes[id].is_connected());
            }
            if !pipes[id].is_joined() || self.clients[id.slot()].in_hand.is_empty() {
                self.close_by_own_deadline(pipes, id);
            }
        }
        pipes.wake_receivers(usize::MAX);
    }

    pub fn has_drained(&self, pipes: &Pipes) -> bool {
        self.phase == Phase::Expired || (self.jobs.is_empty() && pipes.have_all_ended())
    }

    #[inline]
    fn untaken_of(&self, pipes: &Pipes, id: PeerId) -> Option<&Untaken> {
        pipes.get(id).filter(|pipe| pipe.is_joined())?;
        self.clients.get(id.slot())?.untaken.as_deref()
    }

    #[inline]
    fn next_client(&mut self, pipes: &mut Pipes) -> Option<PeerId> {
        if self.jobs.len() - self.stalled >= self.max_in_hand {
            return None;
        }
        loop {
            let id = pipes.whose_turn()?;
            let (client, pipe) = (&self.clients[id.slot()], &pipes[id]);
            match client.untaken.as_ref().and_then(|untaken| untaken.first()) {
                Some(&Terms { call, deadline: Some(deadline), .. })
                    if deadline <= Instant::now() =>
                {
                    self.skip(pipes, id, call);
                    self.give_room(pipes, id);
                }
                Some(first) if first.is_stream && client.stalled >= self.max_in_hand => {
                    pipes.suspend_turns(id);
                }
                Some(first) if first.call <= client.cleared || pipe.outbox.has_room() => {
                    return Some(id);
                }
                None if !pipe.inbox.is_empty() && !has_envelope(&pipe.inbox) => {
                    pipes.discard(id, 1, DiscardReason::Unwanted);
                }
                None if !pipe.inbox.is_empty() && pipe.outbox.has_room() => return Some(id),
                _ => pipes.suspend_turns(id),
            }
        }
    }
}

impl Pattern for Intake {
    /// The message's label is its [`Key`]. One from a plain client keeps its envelope.
    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = self.next_client(pipes)?;
        self.stats.taken += 1;
        let client = &mut self.clients[id.slot()];
        let (terms, mut message) = match &mut client.untaken {
            Some(untaken) => {
                let request = untaken.pop()?;
                pipes.unread_in_pattern(Some(id)).remove(request.count());
                if untaken.len() > 0 {
                    pipes.end_turn();
                } else {
                    pipes.suspend_turns(id);
                    pipes.expect_answer(id);
                }
                (request.terms, request.body)
            }
            None => (Terms { call: self.stats.taken, ..Terms::default() }, pipes.take(id)?),
        };
        let index = self.jobs.insert(Job::new(id, terms, self.stats.taken));
        client.in_hand.push_back((terms.call, index));
        client.streams += usize::from(terms.is_stream);
        message.content_mut().label = Key::new(index, client.untaken.is_none(), terms.is_stream).0;
        self.give_room(pipes, id);
        Some(message)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.next_client(pipes).is_some()
    }

    fn why_empty(&self) -> &'static RecvError {
        if self.phase == Phase::Serving { &RecvError::Empty } else { &RecvError::Closed }
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, arrived: usize) {
        match self.phase {
            _ if self.untaken_of(pipes, id).is_some() => self.hear_all(pipes, id),
            Phase::Serving => pipes.make_readable(id, arrived),
            _ => pipes.discard_all(id, DiscardReason::Closed),
        }
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        let Some(untaken) = self.untaken_of(pipes, id) else { return pipes.resume_turns(id) };
        let received = untaken.received();
        let client = &mut self.clients[id.slot()];
        if client.streams > 0 && pipes[id].outbox.has_room() {
            client.cleared = received;
        }
        self.give_room(pipes, id);
        self.offer_untaken(pipes, id);
    }

    /// A stream would have a gap, and a call might never end.
    fn expired(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.untaken_of(pipes, id).is_some() {
            self.disconnect(pipes, id, Cause::Expired);
        }
    }

    fn check_dial(&self, _: &Origin) -> Result<bool, AttachError> {
        if self.phase == Phase::Serving { Ok(false) } else { Err(AttachError::Closed) }
    }

    fn check_vacancy(&self, _: &Pipes) -> Result<(), Cause> {
        if self.phase == Phase::Serving { Ok(()) } else { Err(Cause::Closed) }
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.clients.resize_with(self.clients.len().max(id.slot() + 1), Client::default);
        self.clients[id.slot()].untaken = Continuity::of(&pipes[id]).map(Untaken::new);
    }

    fn resumed(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.untaken_of(pipes, id).is_some_and(|it| it.continuity.is_broken(&pipes[id])) {
            self.disconnect(pipes, id, Cause::SessionUnknown);
        }
    }

    /// Its client has given its requests up, and may have sent them to another server.
    fn left(&mut self, pipes: &mut Pipes, id: PeerId, _: &Cause) {
        self.discard_untaken(pipes, id, pipes[id].is_closed() && pipes[id].link.is_some());
        for (_, index) in mem::take(&mut self.clients[id.slot()].in_hand) {
            self.cancel_job(pipes, index);
            self.jobs[index].lose_client();
        }
        self.clients[id.slot()] = Client::default();
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.phase != Phase::Serving {
            self.close_by_own_deadline(pipes, id);
        }
    }

    fn alarm(&mut self, pipes: &mut Pipes, now: Instant) {
        while let Some(&(deadline, index)) = self.deadlines.first() {
            if deadline > now {
                pipes.set_alarm(deadline);
                break;
            }
            self.deadlines.pop_first();
            self.cancel_job(pipes, index);
        }
        match self.phase {
            Phase::Draining(Some(deadline)) if deadline > now => pipes.set_alarm(deadline),
            Phase::Draining(Some(_)) => {
                self.phase = Phase::Expired;
                for id in pipes.ids(|pipe| !pipe.has_ended()) {
                    self.close_by_own_deadline(pipes, id);
                    pipes.give_up(id);
                }
                pipes.wake(WakeReason::Changed);
            }
            _ => {}
        }
    }
}
