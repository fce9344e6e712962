//! The sends that wait for room.
//!
//! Those that need the same pipes form one line, oldest first. The first gets room in all of those pipes
//! at once, or in none: two sends that each held room in one pipe could wait for each other for ever. The
//! room is reserved as the sender is woken, so that no other can take it first.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeFrom;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::waiters::Line;
use super::{Pipes, Ticket, WakeReason};
use crate::PeerId;
use crate::report::load::Load;

/// How much of a waiting message's first frame is kept, to tell whether a cancellation concerns it.
const LONGEST_TOPIC: usize = 64;

/// Whether a line needs several pipes, and which ones, in order. With none, any pipe will do.
type Needs = (bool, Arc<[PeerId]>);
type Topic = SmallVec<[u8; 16]>;

/// Room for one message in each of some pipes.
pub(crate) struct Reservation {
    pub pipes: Arc<[PeerId]>,
    load: Load,
}

pub(super) struct Sender {
    /// `None` if it has been woken to ask the pattern again.
    waker: Option<Waker>,
    needs: Needs,
    topic: Topic,
    bytes: usize,
}

#[derive(Default)]
struct Members {
    numbers: BTreeSet<u64>,
    by_topic: BTreeSet<(Topic, u64)>,
    /// The pipes that have had room while its first member waited for the others. It may pass their HWM,
    /// or sends that need only one each could take their room in turn for ever.
    had_room: BTreeSet<PeerId>,
}

#[derive(Default)]
pub(super) struct Senders {
    waiting: BTreeMap<u64, Sender>,
    lines: BTreeMap<Needs, Members>,
    reservations: BTreeMap<u64, Reservation>,
    /// The pipes that the send under way was refused for, unless any would have done.
    pub needed: SmallVec<[PeerId; 1]>,
}

fn needs(pipes: &[PeerId]) -> Needs {
    (pipes.len() > 1, pipes.into())
}

/// The keys of all the lines that need several pipes.
fn fan_outs() -> RangeFrom<Needs> {
    (true, Arc::default())..
}

fn includes((_, pipes): &Needs, id: PeerId) -> bool {
    pipes.binary_search(&id).is_ok()
}

fn topic(frame: &[u8]) -> Topic {
    frame[..frame.len().min(LONGEST_TOPIC)].into()
}

impl Senders {
    pub fn remove(&mut self, number: u64) -> Option<Sender> {
        let sender = self.waiting.remove(&number)?;
        let line = self.lines.get_mut(&sender.needs)?;
        if line.numbers.first() == Some(&number) {
            line.had_room.clear();
        }
        line.numbers.remove(&number);
        line.by_topic.remove(&(sender.topic.clone(), number));
        if line.numbers.is_empty() {
            self.lines.remove(&sender.needs);
        }
        Some(sender)
    }
}

/// The lines that need this pipe.
fn lines_of(
    lines: &BTreeMap<Needs, Members>,
    id: PeerId,
) -> impl Iterator<Item = (&Needs, &Members)> {
    let fan_outs = lines.range(fan_outs()).filter(move |(needs, _)| includes(needs, id));
    lines.get_key_value(&needs(&[id])).into_iter().chain(fan_outs)
}

impl Pipes {
    /// Call before each attempt at a send.
    #[inline]
    pub fn forget_needs(&mut self) {
        self.senders.needed.clear();
    }

    /// Joins the line for the pipes that a send was just refused for.
    pub fn wait_for_room(
        &mut self,
        ticket: &mut Option<Ticket>,
        first_frame: &[u8],
        bytes: usize,
        waker: &Waker,
    ) {
        let number = self.join_line(ticket, Line::Senders);
        let Senders { waiting, lines, needed, .. } = &mut self.senders;
        needed.sort_unstable();
        let entry = lines.entry(needs(needed));
        let (needs, topic) = (entry.key().clone(), topic(first_frame));
        let line = entry.or_default();
        line.numbers.insert(number);
        line.by_topic.insert((topic.clone(), number));
        waiting.insert(number, Sender { waker: Some(waker.clone()), needs, topic, bytes });
    }

    /// Has the sends that need this pipe ask the pattern again, if their first frame starts with `prefix`.
    /// They keep their places.
    pub fn reroute_senders(&mut self, id: PeerId, prefix: &[u8]) {
        self.wake(WakeReason::Writable);
        let (Senders { waiting, lines, .. }, prefix) = (&mut self.senders, topic(prefix));
        if waiting.is_empty() {
            return;
        }
        for (_, line) in lines_of(lines, id) {
            let concerned = line.by_topic.range((prefix.clone(), 0)..);
            for (_, number) in concerned.take_while(|(topic, _)| topic.starts_with(&prefix)) {
                if let Some(sender) = waiting.get_mut(number) {
                    self.effects.wake(&mut sender.waker);
                }
            }
        }
    }

    pub(super) fn reroute_all_senders(&mut self) {
        self.senders.waiting.values_mut().for_each(|sender| self.effects.wake(&mut sender.waker));
    }

    /// Shares out a pipe's room among the sends that need it, and have room in their other pipes too.
    pub fn grant_room(&mut self, id: PeerId) {
        let has_room = |pipes: &Self, id| pipes.get(id).is_some_and(|it| it.outbox.has_room());
        while !self.senders.waiting.is_empty() && has_room(self, id) {
            for (needs, line) in self.senders.lines.range_mut(fan_outs()) {
                if includes(needs, id) {
                    line.had_room.insert(id);
                }
            }
            let ready = lines_of(&self.senders.lines, id).filter(|((_, pipes), line)| {
                pipes.iter().all(|id| line.had_room.contains(id) || has_room(self, *id))
            });
            let firsts =
                ready.filter_map(|((_, pipes), line)| Some((*line.numbers.first()?, pipes)));
            let Some((number, pipes)) = firsts.min_by_key(|first| first.0) else { break };
            self.grant(number, Arc::clone(pipes));
        }
    }

    /// The oldest of the sends that would take any pipe.
    #[inline]
    pub fn next_for_any_pipe(&self) -> Option<u64> {
        let ((_, pipes), line) = self.senders.lines.first_key_value()?;
        line.numbers.first().copied().filter(|_| pipes.is_empty())
    }

    /// Wakes a sender, with room in these pipes.
    pub fn grant(&mut self, number: u64, pipes: Arc<[PeerId]>) {
        if let Some(mut sender) = self.senders.remove(number) {
            self.add_reservation(number, pipes, sender.bytes);
            self.effects.wake(&mut sender.waker);
        }
    }

    /// Reserves room in pipes that have it, for a message whose size is not known yet.
    pub fn reserve(&mut self, ticket: &mut Option<Ticket>, pipes: Arc<[PeerId]>) {
        let number = self.join_line(ticket, Line::Senders);
        self.add_reservation(number, pipes, 0);
    }

    fn add_reservation(&mut self, number: u64, pipes: Arc<[PeerId]>, bytes: usize) {
        let load = Load { messages: 1, payload: 0, wire: bytes };
        for &id in &*pipes {
            let Some(pipe) = self.slots.get_mut(id) else { continue };
            pipe.outbox.reserve(load);
            if !pipe.outbox.has_room() {
                self.fetch_now(id);
            }
        }
        self.senders.reservations.insert(number, Reservation { pipes, load });
    }

    /// Turns a ticket's reservation, if it has one, into room that only the caller can see.
    /// [`end_claim`](Self::end_claim) must follow in the same hold of the lock.
    pub fn claim(&mut self, ticket: Ticket) -> Option<Reservation> {
        let reservation = self.senders.reservations.remove(&ticket.number)?;
        for &id in &*reservation.pipes {
            if let Some(pipe) = self.get_mut(id) {
                pipe.outbox.claim(reservation.load);
            }
        }
        Some(reservation)
    }

    pub fn end_claim(&mut self, reservation: &Reservation) {
        for &id in &*reservation.pipes {
            if let Some(pipe) = self.get_mut(id) {
                pipe.outbox.end_claim();
            }
        }
    }
}
