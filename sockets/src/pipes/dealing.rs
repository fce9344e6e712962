//! Giving other peers the messages of one that is down, where any peer may have any message.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use super::{Deadline, Pipe, Pipes, Stage, WakeReason};
use crate::report::load::Mark;
use crate::{DropReason, PeerId};

/// A pipe keeps its messages for this long without a connection, which outlasts a handshake or a redial. So they
/// stay in order through a short break, and the first worker to answer does not get all the jobs.
const DESERTED_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Dealing {
    /// How many pipes have messages, and nobody to write them to.
    stranded: usize,
    /// The stranded pipes that are deserted. The latest is first, since it may have been dealt another's oldest
    /// messages.
    givers: BTreeMap<Rank, PeerId>,
    last_rank: u64,
    /// A giver has been added, and the socket's own task is yet to offer its messages to all.
    has_new_giver: bool,
}

pub(super) type Rank = Reverse<u64>;

impl Pipes {
    /// Whether other peers may have this pipe's messages, once it is deserted.
    pub(super) fn can_deal(&self, pipe: &Pipe) -> bool {
        // An older message must not follow a newer one that has replaced its like.
        let conflates = pipe.outbox.conflates();
        let keeps_share = pipe.origin.quirks.queue_for_absent_peers && !pipe.has_had_peer;
        self.rules.shape().deals && !conflates && !keeps_share
    }

    /// Has the pipe deserted if it gets no connection soon.
    pub fn expect_connection(&mut self, id: PeerId) {
        if self.can_deal(&self.slots[id]) && !self.slots[id].is_deserted {
            self.set_timeout(id, Deadline::Desertion, DESERTED_AFTER);
        }
    }

    pub fn desert(&mut self, id: PeerId) {
        if self.can_deal(&self.slots[id]) {
            self.slots[id].is_deserted = true;
            self.account(id);
        }
    }

    pub(super) fn set_stranded(&mut self, is_stranded: bool) {
        let stranded = &mut self.dealing.stranded;
        *stranded = if is_stranded { *stranded + 1 } else { *stranded - 1 };
        if self.is_closing && self.dealing.stranded == 0 {
            self.ids(|pipe| pipe.link.is_some()).into_iter().for_each(|id| self.review_leaving(id));
        }
    }

    /// Returns the rank that a pipe has from now on.
    pub(super) fn rank_giver(
        &mut self,
        id: PeerId,
        rank: Option<Rank>,
        gives: bool,
    ) -> Option<Rank> {
        let dealing = &mut self.dealing;
        if gives && rank.is_none() {
            (dealing.last_rank, dealing.has_new_giver) = (dealing.last_rank + 1, true);
            let rank = Reverse(dealing.last_rank);
            dealing.givers.insert(rank, id);
            self.wake(WakeReason::Housekeeping);
            return Some(rank);
        }
        if !gives {
            dealing.givers.remove(&rank?);
            return None;
        }
        rank
    }

    #[inline]
    pub fn has_givers(&self) -> bool {
        !self.dealing.givers.is_empty()
    }

    pub fn take_new_giver(&mut self) -> bool {
        mem::take(&mut self.dealing.has_new_giver)
    }

    /// Whether a closing pipe should stay, in case it is dealt another's messages.
    pub(super) fn stands_by(&self, pipe: &Pipe) -> bool {
        self.is_closing && self.dealing.stranded > 0 && pipe.link.is_some() && !pipe.is_deserted
    }

    /// Gives a pipe its share of the deserted ones' messages, as far as it has room. Returns the pipes that gave any.
    pub fn deal_to(&mut self, id: PeerId) -> Vec<PeerId> {
        let can_take = |pipe: &&Pipe| {
            let is_open = pipe.stage == Stage::Connected || self.stands_by(pipe);
            is_open && !pipe.is_deserted && !pipe.session.as_ref().is_some_and(|it| it.is_leaving)
        };
        let mut givers = Vec::new();
        if self.slots.get(id).filter(can_take).is_none() {
            return givers;
        }
        let mut after = Unbounded;
        while let Some((&rank, &from)) = self.dealing.givers.range((after, Unbounded)).next() {
            // An inproc peer takes all that a closing socket has for it.
            let takes_all = self.is_closing && self.slots[id].is_in_process;
            let room = if takes_all { Mark::UNLIMITED } else { self.slots[id].outbox.room() };
            if room.messages.min(room.wire) == 0 {
                break;
            }
            let share = self.slots[from].outbox.waiting().messages.div_ceil(self.serving().max(1));
            self.hand_over(from, id, Mark { messages: room.messages.min(share), ..room });
            givers.push(from);
            after = Excluded(rank);
        }
        givers
    }

    pub(super) fn hand_over(&mut self, from: PeerId, to: PeerId, most: Mark) {
        let had_output = self.slots[to].has_output();
        let Some((giver, taker)) = self.slots.0.get2_mut(from.slot(), to.slot()) else { return };
        giver.outbox.hand_over(&mut taker.outbox, most, &mut self.effects);
        self.note_moves();
        for id in [to, from] {
            self.change_outbox(id, |_, _| {});
        }
        if !had_output {
            self.wake_link(to);
        }
        self.wake_owner(from);
    }

    /// Wakes those who wait for stranded messages, as the last peer that could take them has gone.
    pub(super) fn note_no_takers(&mut self) {
        for id in Vec::from_iter(self.dealing.givers.values().copied()) {
            self.note_progress(id);
        }
    }

    /// Drops what pipes that have ended keep for others, once no other can come.
    pub fn drop_stranded(&mut self) {
        if self.is_closing && self.have_all_ended() {
            for id in self.ids(|pipe| !pipe.outbox.is_drained()) {
                self.drop_outbound(id, DropReason::Disconnect);
                self.remove_if_spent(id);
            }
        }
    }
}
