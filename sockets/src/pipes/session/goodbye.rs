//! Ending a session in good order: this end stops taking, gives its final count, and says that it has finished.

use crate::PeerId;
use crate::pipes::{Deadline, Pipe, Pipes};
use crate::tuning::CLOSING_PATIENCE;

impl Pipe {
    /// Whether the peer would hear of, and could use, the messages that this end hands back.
    pub fn can_hand_back(&self) -> bool {
        self.has_session() && self.link.is_some() && !self.has_peer_finished()
    }

    /// Whether a closing pipe has said all that it has to, and has no more confirmations to wait for.
    pub(in crate::pipes) fn has_said_goodbye(&self, waits_for_confirmations: bool) -> bool {
        self.session.as_ref().is_some_and(|session| {
            let needs_no_answer = self.outbox.pending() == 0 || session.heard.is_final;
            session.told.has_finished
                && self.is_flushed()
                && (needs_no_answer || session.has_waited || !waits_for_confirmations)
        })
    }
}

impl Pipes {
    /// Has a session's peer keep the messages that have not arrived here. If this end `hands_back`, the peer
    /// also keeps those that have arrived and are unread.
    pub fn stop_taking(&mut self, id: PeerId, hands_back: bool) {
        if self.slots[id].live_session().is_some_and(|it| it.final_count.is_none()) {
            self.change_inbox(id, |inbox, effects| inbox.stop(hands_back, effects));
            self.urge_ack(id);
            self.wake_link(id);
        }
    }

    /// Gives a session's peer the final count, which leaves it all that the application has not taken.
    pub fn hand_back(&mut self, id: PeerId) {
        if !self.slots[id].session.as_ref().is_some_and(|it| it.withholds_count) {
            self.stop_taking(id, true);
            self.give_final_count(id);
        }
    }

    /// Gives a session's peer the final count, and keeps the unread messages here. It does nothing while the
    /// goodbye is [put off](Self::put_off_goodbye). A session that is only proposed gets a moment to begin.
    pub fn say_goodbye(&mut self, id: PeerId) {
        self.limit_wait_for_answer(id);
        if self.slots[id]
            .session
            .as_ref()
            .is_some_and(|it| it.final_count.is_none() && !it.is_undecided)
        {
            self.stop_taking(id, false);
            self.slots[id].inbox.claim_all();
            self.give_final_count(id);
        }
    }

    /// Waits a moment to see whether the socket is closed, and so hands back what is unread.
    pub fn put_off_goodbye(&mut self, id: PeerId) {
        self.stop_taking(id, false);
        if let Some(session) = &mut self.slots[id].session {
            session.is_undecided = true;
        }
        self.set_timeout(id, Deadline::Goodbye, CLOSING_PATIENCE);
    }

    /// Has the pipe leave with no final count, so that its peer counts all that is not confirmed and sends none again.
    pub fn withhold_final_count(&mut self, id: PeerId) {
        self.put_off_goodbye(id);
        if let Some(session) = &mut self.slots[id].session {
            session.withholds_count = true;
        }
        self.stop_awaiting_confirmations(id);
    }

    fn give_final_count(&mut self, id: PeerId) {
        let pipe = &mut self.slots[id];
        if let Some(session) = pipe.session.as_mut().filter(|it| it.final_count.is_none()) {
            session.timing.urge();
            (session.final_count, session.is_undecided) = (Some(pipe.inbox.counts().1), false);
            self.clear_deadline(id, Deadline::Goodbye);
            self.review_leaving(id);
        }
    }

    /// Has a pipe that has said goodbye finish, unless it stands by for others.
    pub fn review_leaving(&mut self, id: PeerId) {
        let stands_by = self.stands_by(&self.slots[id]);
        if let Some(session) = &mut self.slots[id].session {
            session.is_leaving |=
                (session.final_count.is_some() || session.has_waited) && !stands_by;
        }
        self.wake_link(id);
    }

    /// A pipe that is still undecided leaves with no final count, so its peer learns nothing false.
    pub fn stop_awaiting_confirmations(&mut self, id: PeerId) {
        if let Some(session) = &mut self.slots[id].session {
            session.has_waited = true;
        }
        self.review_leaving(id);
    }
}
