//! Giving other peers the messages of one that is down, where any peer may have any message.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Deadline, Pipe, Pipes, Stage, WakeReason};
use crate::report::load::Mark;
use crate::{DropReason, PeerId};

/// A pipe keeps its messages for this long without a connection, which outlasts a handshake or a redial. So they
/// stay in order through a short break, and the first worker to answer does not get all the jobs.
const DESERTED_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Dealing {
    /// The pipes that have messages and nobody to write them to. One that has just come to that is first, since it
    /// may have been dealt the oldest of another's.
    stranded: VecDeque<PeerId>,
}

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
            self.wake(WakeReason::Housekeeping);
        }
    }

    pub(super) fn set_stranded(&mut self, id: PeerId, is_stranded: bool) {
        let stranded = &mut self.dealing.stranded;
        if is_stranded {
            stranded.push_front(id);
            return self.wake(WakeReason::Housekeeping);
        }
        stranded.iter().position(|&other| other == id).map(|index| stranded.remove(index));
        if self.is_closing && self.dealing.stranded.is_empty() {
            self.ids(|pipe| pipe.link.is_some()).into_iter().for_each(|id| self.review_leaving(id));
        }
    }

    #[inline]
    pub fn has_stranded(&self) -> bool {
        !self.dealing.stranded.is_empty()
    }

    /// Whether a closing pipe should stay, in case it is dealt another's messages.
    pub(super) fn stands_by(&self, pipe: &Pipe) -> bool {
        self.is_closing && self.has_stranded() && pipe.link.is_some() && !pipe.is_deserted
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
        let mut index = 0;
        while let Some(&from) = self.dealing.stranded.get(index) {
            let room = self.slots[id].outbox.room();
            let waiting = self.slots[from].outbox.waiting().messages;
            if room.messages.min(room.wire) == 0 {
                break;
            } else if self.slots[from].is_deserted {
                let messages = room.messages.min(waiting.div_ceil(self.serving().max(1)));
                self.hand_over(from, id, Mark { messages, ..room });
                givers.push(from);
            }
            index += usize::from(self.dealing.stranded.get(index) == Some(&from));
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
        for id in Vec::from(self.dealing.stranded.clone()) {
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
