//! How long a pipe stays once it is closing, or once its socket has stopped receiving.

use std::time::Duration;

use super::{Deadline, Pipe, Pipes, Stage};
use crate::tuning::{CLOSING_PATIENCE, FROZEN_AFTER};
use crate::{Cause, DropReason, PeerId};

/// Even with no linger time, a caller first writes what the kernel will take.
const SHORTEST_LINGER: Duration = Duration::from_millis(10);

impl Pipe {
    /// Whether a closing pipe has messages or a session to see to.
    fn has_unfinished_delivery(&self) -> bool {
        match self.has_session() {
            true => self.is_attached() || self.can_resume(),
            false => !self.outbox.is_drained(),
        }
    }
}

impl Pipes {
    /// Whether its connection has nothing left to do but to close.
    #[inline]
    pub fn should_hang_up(&self, id: PeerId) -> bool {
        let pipe = &self.slots[id];
        pipe.is_closed() && self.has_finished(pipe)
    }

    fn has_finished(&self, pipe: &Pipe) -> bool {
        if pipe.session.is_some() {
            let is_drop_in = pipe.origin.quirks.leave_frozen_peers.is_some();
            return pipe.has_said_goodbye(self.options().linger_until_read && !is_drop_in);
        }
        // No count shows the notices that a writer holds.
        let may_hold_notices = pipe.outbox.tells_peer() && !pipe.is_flushed();
        pipe.outbox.is_drained() && !may_hold_notices && !self.stands_by(pipe)
    }

    /// Whether its owner has nothing left to do.
    pub fn is_done(&self, id: PeerId) -> bool {
        let pipe = &self.slots[id];
        pipe.is_closed() && !pipe.awaits_answer() && !pipe.has_unfinished_delivery()
    }

    /// Gives a closing pipe that has proposed a session a moment to hear the answer.
    pub(super) fn limit_wait_for_answer(&mut self, id: PeerId) {
        if self.slots[id].is_closed() && self.slots[id].awaits_answer() {
            self.set_timeout(id, Deadline::Answer, CLOSING_PATIENCE);
        }
    }

    /// Ends that wait, unless the pipe has to stay anyway.
    pub fn check_answer(&mut self, id: PeerId) {
        match self.slots[id].has_unfinished_delivery() {
            true => self.limit_wait_for_answer(id),
            false => self.stop_awaiting_answer(id),
        }
    }

    /// Gives a closing pipe the linger time to empty its outbox.
    pub fn begin_linger(&mut self, id: PeerId) {
        let Some(pipe) = self.get(id).filter(|pipe| pipe.stage() == Stage::Closing) else { return };
        if pipe.origin.quirks.leave_frozen_peers.is_some()
            && (pipe.history.is_some() || pipe.has_session())
        {
            self.slots[id].sent_when_checked = self.slots[id].stats().sent.messages;
            self.set_timeout(id, Deadline::Frozen, FROZEN_AFTER);
        }
        self.set_linger_timeout(id, Deadline::Linger);
    }

    fn set_linger_timeout(&mut self, id: PeerId, kind: Deadline) {
        if let Some(linger) = self.options().linger {
            self.set_timeout(id, kind, linger.max(SHORTEST_LINGER));
        }
    }

    /// Gives up on a drop-in's closing pipe that makes no progress, if libzmq would have had nothing left to write.
    pub fn check_frozen(&mut self, id: PeerId) {
        let is_parting = self.slots[id].link.is_some() && self.should_hang_up(id);
        let pipe = &mut self.slots[id];
        let sent = pipe.stats().sent.messages;
        let has_moved = std::mem::replace(&mut pipe.sent_when_checked, sent) != sent;
        let is_turned_away = pipe.history.as_ref().is_some_and(|it| it.is_turned_away());
        if pipe.has_ended() {
            return;
        }
        if is_parting || has_moved || (pipe.outbox.has_new_messages() && !is_turned_away) {
            self.set_timeout(id, Deadline::Frozen, FROZEN_AFTER);
        } else {
            self.give_up(id);
        }
    }

    /// Drops what a closing pipe has not sent, so that it ends now.
    pub fn give_up(&mut self, id: PeerId) {
        if self.get(id).is_some_and(|pipe| pipe.stage() == Stage::Closing) {
            self.drop_outbound(id, DropReason::Linger);
            self.forget_peer(id, Cause::Closed);
            self.stop_awaiting_answer(id);
            self.wake_owner(id);
        }
    }

    /// Has a plain peer asked to leave, and given the linger time for that once all that it sent has been read.
    pub fn begin_drain(&mut self, id: PeerId) {
        self.slots[id].is_draining = true;
        self.set_linger_timeout(id, Deadline::Drain);
        self.account(id);
        self.wake_link(id);
    }

    /// Whether a draining pipe's connection should end its sending now. Nothing is written from then on.
    #[inline]
    pub fn should_stop_sending(&mut self, id: PeerId) -> bool {
        let pipe = &mut self.slots[id];
        let is_due = pipe.is_draining && !pipe.wants_write();
        if is_due && !pipe.outbox.is_held() {
            pipe.outbox.hold();
            self.account(id);
        }
        is_due
    }
}
