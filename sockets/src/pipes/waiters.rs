//! Who waits on a socket, and in what order.
//!
//! Senders and receivers are served oldest first, and only as many are woken as can go on. Room is
//! reserved for a sender as it is woken, so that no other can take it first.

use std::collections::BTreeMap;
use std::task::Waker;

use smallvec::{SmallVec, smallvec};

use super::Pipes;
use crate::PeerId;
use crate::load::Load;

/// What a watcher wants to hear about. Watchers consume nothing, so all of them are woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeReason {
    /// A receive may now succeed.
    Readable,
    /// A send may now succeed.
    Writable,
    /// The socket may have stopped working.
    Closing,
    /// The socket's own task has something to do.
    Housekeeping,
    /// Anything else: peers, subscriptions, the progress of writes.
    Changed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Line {
    Watchers(WakeReason),
    Receivers,
    /// Those who need room in this pipe, or in any.
    Senders(Option<PeerId>),
}

/// A place in a line. Its number stays the same when its holder has to wait again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    line: Line,
    number: u64,
}

/// Room for one message in each of some pipes.
pub(crate) struct Reservation {
    pub pipes: SmallVec<[PeerId; 1]>,
    load: Load,
}

#[derive(Default)]
pub(super) struct Waiters {
    watchers: [BTreeMap<u64, Waker>; 5],
    receivers: BTreeMap<u64, Waker>,
    /// With the size of each one's message.
    senders: BTreeMap<(Option<PeerId>, u64), (Waker, usize)>,
    /// Every sender has been woken since the last one joined.
    are_senders_woken: bool,
    reservations: BTreeMap<u64, Reservation>,
    issued: u64,
    /// The pipe that the send under way was refused for, unless any would have done.
    pub full_peer: Option<PeerId>,
}

impl Waiters {
    /// Takes a ticket out of its line. Returns false if it was not there, having been woken.
    fn remove(&mut self, Ticket { line, number }: Ticket) -> bool {
        match line {
            Line::Watchers(reason) => self.watchers[reason as usize].remove(&number).is_some(),
            Line::Receivers => self.receivers.remove(&number).is_some(),
            Line::Senders(peer) => self.senders.remove(&(peer, number)).is_some(),
        }
    }

    fn move_to(&mut self, ticket: &mut Option<Ticket>, line: Line) -> u64 {
        let number = ticket.inspect(|&old| _ = self.remove(old)).map(|old| old.number);
        self.issued += 1;
        ticket.insert(Ticket { line, number: number.unwrap_or(self.issued) }).number
    }

    fn oldest_sender(&self, peer: Option<PeerId>) -> Option<(Option<PeerId>, u64)> {
        self.senders.range((peer, 0)..=(peer, u64::MAX)).next().map(|(key, _)| *key)
    }
}

impl Pipes {
    pub fn watch(&mut self, ticket: &mut Option<Ticket>, reason: WakeReason, waker: &Waker) {
        let number = self.waiters.move_to(ticket, Line::Watchers(reason));
        self.waiters.watchers[reason as usize].insert(number, waker.clone());
    }

    pub fn wait_for_message(&mut self, ticket: &mut Option<Ticket>, waker: &Waker) {
        let number = self.waiters.move_to(ticket, Line::Receivers);
        self.waiters.receivers.insert(number, waker.clone());
    }

    pub fn has_waiting_receivers(&self) -> bool {
        !self.waiters.receivers.is_empty()
    }

    /// Joins the line for the pipe that a send of this many bytes was just refused for.
    pub fn wait_for_room(&mut self, ticket: &mut Option<Ticket>, bytes: usize, waker: &Waker) {
        let peer = self.waiters.full_peer;
        let number = self.waiters.move_to(ticket, Line::Senders(peer));
        self.waiters.senders.insert((peer, number), (waker.clone(), bytes));
        self.waiters.are_senders_woken = false;
    }

    /// Call before each attempt at a send.
    #[inline]
    pub fn forget_full_peer(&mut self) {
        self.waiters.full_peer = None;
    }

    /// Leaves the line. Returns whether it was a receiver that had been woken for a message.
    pub fn leave(&mut self, ticket: Ticket) -> bool {
        !self.waiters.remove(ticket) && ticket.line == Line::Receivers
    }

    #[inline]
    pub fn wake(&mut self, reason: WakeReason) {
        if !self.waiters.watchers[reason as usize].is_empty() {
            self.wake_watchers(reason);
        }
    }

    #[inline(never)]
    fn wake_watchers(&mut self, reason: WakeReason) {
        while let Some((_, waker)) = self.waiters.watchers[reason as usize].pop_first() {
            self.effects.wake(&mut Some(waker));
        }
    }

    /// Wakes one receiver for each of this many messages.
    pub fn wake_receivers(&mut self, messages: usize) {
        self.wake(WakeReason::Readable);
        for _ in 0..messages {
            let Some((_, waker)) = self.waiters.receivers.pop_first() else { break };
            self.effects.wake(&mut Some(waker));
        }
    }

    /// Has every sender ask the pattern again, since routes have changed. They keep their places.
    pub fn wake_senders(&mut self) {
        self.wake(WakeReason::Writable);
        if !std::mem::replace(&mut self.waiters.are_senders_woken, true) {
            for (waker, _) in self.waiters.senders.values() {
                self.effects.wake(&mut Some(waker.clone()));
            }
        }
    }

    /// For a change of peers or settings. Neither makes a message, so receivers sleep on.
    pub fn wake_for_change(&mut self) {
        self.wake_senders();
        self.wake(WakeReason::Readable);
        self.wake(WakeReason::Changed);
    }

    /// Shares out a pipe's room among those who wait for it, and those who wait for `any` pipe.
    pub fn grant_room(&mut self, id: PeerId, any: bool) {
        while !self.waiters.senders.is_empty()
            && self.get(id).is_some_and(|pipe| pipe.is_open() && self.has_room(pipe))
        {
            let lines = [Some(id)].into_iter().chain(any.then_some(None));
            let oldest = lines.filter_map(|peer| self.waiters.oldest_sender(peer));
            let Some(key) = oldest.min_by_key(|&(_, number)| number) else { break };
            let Some((waker, bytes)) = self.waiters.senders.remove(&key) else { break };
            self.add_reservation(key.1, smallvec![id], bytes);
            self.effects.wake(&mut Some(waker));
        }
    }

    /// Reserves room in pipes that have it, for a message whose size is not known yet.
    pub fn reserve(&mut self, ticket: &mut Option<Ticket>, pipes: SmallVec<[PeerId; 1]>) {
        let number = self.waiters.move_to(ticket, Line::Senders(None));
        self.add_reservation(number, pipes, 0);
    }

    fn add_reservation(&mut self, number: u64, pipes: SmallVec<[PeerId; 1]>, bytes: usize) {
        let load = Load { messages: 1, payload: 0, wire: bytes };
        for &id in &pipes {
            self.slots[id].reserved += load;
            if !self.is_below_hwm(&self.slots[id]) {
                self.settle(id);
            }
        }
        self.waiters.reservations.insert(number, Reservation { pipes, load });
    }

    /// Turns a ticket's reservation, if it has one, into room that only the caller can see.
    /// [`end_claim`](Self::end_claim) must follow in the same hold of the lock.
    pub fn claim(&mut self, ticket: Ticket) -> Option<Reservation> {
        let mut reservation = self.waiters.reservations.remove(&ticket.number)?;
        reservation.pipes.retain(|&mut id| self.slots.get(id).is_some());
        for &id in &reservation.pipes {
            self.slots[id].reserved -= reservation.load;
            self.slots[id].is_claimed = true;
        }
        Some(reservation)
    }

    pub fn end_claim(&mut self, id: PeerId) {
        self.get_mut(id).into_iter().for_each(|pipe| pipe.is_claimed = false);
    }
}
