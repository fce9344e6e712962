//! The server's pattern: decides whose request is next, and keeps count of what each client is owed.

use tokio::time::Instant;

use super::stats::RequestStats;
use crate::pattern::Pattern;
use crate::pipes::{Destination, Envelope, Origin, Pipes, Route, WakeReason, WhenFull};
use crate::routing::has_envelope;
use crate::tuning::SHORTEST_HALVED_BATCH;
use crate::{AttachError, Cause, DiscardReason, DropReason, Message, PeerId, RecvError};

pub(super) struct Intake {
    pub max_in_hand: usize,
    pub stats: RequestStats,
    /// How many requests of each pipe's present peer are in hand, by the pipe's slot.
    owed: Vec<usize>,
    phase: Phase,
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
        let stats = RequestStats::default();
        Self { max_in_hand: 1000, stats, owed: Vec::new(), phase: Phase::Serving }
    }
}

/// The pipe that a request came on, unless that peer has left: a later one is another client.
#[inline]
fn asker(pipes: &Pipes, request: &Message) -> Option<PeerId> {
    let pipe = pipes.get(request.peer()?).filter(|pipe| pipe.is_joined())?;
    (pipe.profile()?.lineage == request.content().profile.as_ref()?.lineage).then_some(pipe.id)
}

impl Intake {
    /// A full client is given no more to wait for, so its queue passes the HWM by `max_in_hand` at most.
    #[inline]
    pub fn route<'a>(&self, pipes: &Pipes, request: &Message, hops: &'a Message) -> Route<'a> {
        let Some(id) = asker(pipes, request) else {
            let to = Destination::Dropped(request.peer(), DropReason::Disconnect);
            return Route::new(to, WhenFull::Drop);
        };
        // A batch is answered in halves, or the two ends would take turns to work and to sleep.
        let (done, left) =
            (pipes[id].outbox.waiting().messages, pipes[id].inbox.len() + self.owed[id.slot()]);
        let is_urgent = done >= left && left >= SHORTEST_HALVED_BATCH / 2;
        let (to, envelope) = (Destination::Peer(id), Envelope::Delimited(hops));
        Route { to, envelope, when_full: WhenFull::Exceed, is_urgent }
    }

    /// A request has left the application's hand.
    #[inline]
    pub fn settle(&mut self, pipes: &mut Pipes, request: &Message, is_answered: bool) {
        // A child made by `fork` has none of its parent's requests.
        if self.stats.in_hand() == 0 {
            return;
        }
        self.stats.answered += u64::from(is_answered);
        self.stats.unanswered += u64::from(!is_answered);
        if let Some(id) = asker(pipes, request) {
            self.owed[id.slot()] -= 1;
            if self.phase != Phase::Serving && self.owed[id.slot()] == 0 {
                self.close_by_own_deadline(pipes, id);
            }
        }
        if self.phase != Phase::Serving {
            pipes.wake(WakeReason::Changed);
        } else if pipes.has_waiting_receivers() && self.can_recv(pipes) {
            pipes.wake_receivers(1);
        }
    }

    pub fn drain(&mut self, pipes: &mut Pipes, deadline: Option<Instant>) {
        self.phase = match self.phase {
            Phase::Serving => Phase::Draining(deadline),
            Phase::Draining(earlier) => Phase::Draining(earlier.into_iter().chain(deadline).min()),
            Phase::Expired => return,
        };
        deadline.inspect(|&deadline| pipes.set_alarm(deadline));
        for id in pipes.ids(|pipe| !pipe.is_closed()) {
            pipes.stop_taking(id, true);
            pipes.discard_all(id, DiscardReason::Closed);
            if !pipes[id].is_joined() || self.owed[id.slot()] == 0 {
                self.close_by_own_deadline(pipes, id);
            }
        }
        pipes.wake_receivers(usize::MAX);
    }

    pub fn has_drained(&self, pipes: &Pipes) -> bool {
        self.phase == Phase::Expired || (self.stats.in_hand() == 0 && pipes.have_all_ended())
    }

    #[inline]
    fn next_client(&self, pipes: &mut Pipes) -> Option<PeerId> {
        if self.stats.in_hand() >= self.max_in_hand as u64 {
            return None;
        }
        loop {
            let id = pipes.next_unread(has_envelope)?;
            if pipes[id].outbox.has_room() {
                return Some(id);
            }
            pipes.suspend_turns(id);
        }
    }
}

impl Pattern for Intake {
    /// The message keeps its envelope.
    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = self.next_client(pipes)?;
        self.stats.taken += 1;
        self.owed[id.slot()] += 1;
        pipes.take(id)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.next_client(pipes).is_some()
    }

    fn why_empty(&self) -> &'static RecvError {
        if self.phase == Phase::Serving { &RecvError::Empty } else { &RecvError::Closed }
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, arrived: usize) {
        match self.phase {
            Phase::Serving => pipes.make_readable(id, arrived),
            _ => pipes.discard_all(id, DiscardReason::Closed),
        }
    }

    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {
        pipes.resume_turns(id);
    }

    fn check_dial(&self, _: &Origin) -> Result<bool, AttachError> {
        if self.phase == Phase::Serving { Ok(false) } else { Err(AttachError::Closed) }
    }

    fn check_vacancy(&self, _: &Pipes) -> Result<(), Cause> {
        if self.phase == Phase::Serving { Ok(()) } else { Err(Cause::Closed) }
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        // The profile is how a request knows its peer.
        pipes[id].describes = true;
        self.owed.resize(self.owed.len().max(id.slot() + 1), 0);
        self.owed[id.slot()] = 0;
    }

    /// Its client has given these up, and may have sent them to another server.
    fn left(&mut self, pipes: &mut Pipes, id: PeerId, _: &Cause) {
        pipes.discard_all(id, DiscardReason::Closed);
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if self.phase != Phase::Serving {
            self.close_by_own_deadline(pipes, id);
        }
    }

    fn alarm(&mut self, pipes: &mut Pipes, now: Instant) {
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
