//! What becomes of a pipe's messages when its peer has left, with a session or without.

use crate::pipes::{Deadline, Pipe, Pipes, Role};
use crate::report::load::Mark;
use crate::report::peer::Profile;
use crate::{Cause, DropReason, EventKind, PeerId};

impl Pipes {
    /// Has a pipe forget its peer, and takes any connection away. [`conclude`](Self::conclude) must follow.
    pub fn forget_peer(&mut self, id: PeerId, cause: Cause) {
        let pipe = &self.slots[id];
        if pipe.has_session() && pipe.link.is_none() && !matches!(cause, Cause::Closed) {
            self.report(id, EventKind::SessionEnded(cause.clone()));
        }
        self.take_link(id, cause.clone());
        let pipe = &mut self.slots[id];
        let Some(peer) = pipe.peer.take() else { return };
        (pipe.departed, pipe.is_draining) = (Some(Box::new((peer.clone(), cause))), false);
        if let Some(session) = pipe.session.as_mut().filter(|_| pipe.origin.role == Role::Bind) {
            self.sessions.accepted.remove(&session.name.id);
            self.effects.dispose(session.resuming.take());
        }
        for kind in [Deadline::Absence, Deadline::Goodbye, Deadline::Drain] {
            self.clear_deadline(id, kind);
        }
        self.change_inbox(id, |inbox, _| inbox.forget_peer(peer));
        self.note_orphans(id);
        self.account(id);
        self.wake_owner(id);
    }

    /// Decides what becomes of the messages for a peer that has left, once no writer holds any. Those for a peer
    /// that `has_successors` wait for one. Returns whether there was such a peer.
    pub fn conclude(&mut self, id: PeerId, has_successors: impl FnOnce(&Profile) -> bool) -> bool {
        let pipe = &self.slots[id];
        let Some((peer, cause)) = pipe.departed.as_deref().filter(|_| !pipe.is_attached()) else {
            return false;
        };
        let (session, options) = (pipe.session.as_deref(), &pipe.origin.options);
        // Whether messages may wait for a peer that is yet to come.
        let may_wait = session.is_some()
            || (pipe.origin.role == Role::Bind && !pipe.is_in_process && !options.immediate);
        let is_dealt = self.can_deal(pipe) && (may_wait || self.serving() > 0);
        let successor = (session.is_some() && !pipe.keeps_queue && !pipe.is_closed())
            .then_some(peer.identity)
            .filter(|_| has_successors(peer));
        let stays = pipe.keeps_queue || is_dealt || successor.is_some();
        // A sender that closes leaves behind what its peer has and may yet take.
        let is_left_behind =
            pipe.is_closed() && !pipe.outbox.is_in_doubt() && !pipe.outbox.is_held();
        let resends = options.resend_unconfirmed && stays && !is_left_behind;
        let takes_back = resends || session.is_some_and(|it| it.heard.is_final);
        let is_expected = is_left_behind
            || self.rules.shape().publishes
            || matches!(cause, Cause::RequestAbandoned);

        let (before, is_handed_over) =
            (pipe.outbox.unconfirmed(), matches!(cause, Cause::HandedOver));
        self.effects.dispose(self.slots[id].session.take());
        self.note_moves();
        self.change_outbox(id, |outbox, effects| {
            outbox.end_session(takes_back, effects);
            outbox.forget_peer(effects);
            if !stays {
                outbox.drop_all(DropReason::Disconnect, effects);
            }
        });
        self.report_unconfirmed(id, before, !is_expected);
        self.effects.dispose(self.slots[id].departed.take());
        self.desert(id);
        if let Some(identity) = successor.filter(|_| !self.slots[id].outbox.is_drained()) {
            self.keep_for_successor(id, identity);
            // Its successor has come while its own connection was ending.
            let is_successor = |pipe: &&Pipe| {
                pipe.is_joined() && pipe.profile().is_some_and(|it| it.identity == identity)
            };
            let successor =
                is_handed_over.then(|| Some(self.iter().find(is_successor)?.id)).flatten();
            if let Some(successor) = successor {
                self.inherit(successor, identity);
            }
        }
        true
    }

    /// Reports how many more messages are unconfirmed than `before`.
    pub(super) fn report_unconfirmed(&mut self, id: PeerId, before: u64, warns: bool) {
        let count = self.slots[id].outbox.unconfirmed() - before;
        if count > 0 {
            self.report(id, EventKind::Unconfirmed(count));
            if warns {
                self.warn_of_unconfirmed(id, count);
            }
        }
    }

    fn keep_for_successor(&mut self, id: PeerId, identity: u64) {
        if let Some(earlier) = self.sessions.kept_for_successors.get(&identity).copied() {
            self.drop_kept_for_successor(earlier);
        }
        self.sessions.kept_for_successors.insert(identity, id);
        self.slots[id].account.successor = Some(identity);
        self.await_return(id);
        self.account(id);
    }

    /// Whether an ended pipe's messages may still go to another peer.
    pub fn may_pass_on(&self, id: PeerId) -> bool {
        let pipe = &self.slots[id];
        let is_dealt = pipe.is_deserted && (pipe.origin.role == Role::Bind || self.serving() > 0);
        is_dealt || pipe.account.successor.is_some()
    }

    /// Returns whether the pipe kept messages for a successor.
    pub(in crate::pipes) fn stop_keeping_for_successor(&mut self, id: PeerId) -> bool {
        let Some(identity) = self.slots[id].account.successor.take() else { return false };
        self.sessions.kept_for_successors.remove(&identity);
        self.clear_deadline(id, Deadline::Absence);
        self.account(id);
        true
    }

    /// Drops what a pipe keeps for a successor, if anything.
    pub fn drop_kept_for_successor(&mut self, id: PeerId) {
        if self.stop_keeping_for_successor(id) {
            self.drop_outbound(id, DropReason::Disconnect);
            self.remove_if_spent(id);
        }
    }

    /// Gives a pipe the messages that were kept for a peer of this identity. Any that the pipe itself kept for
    /// another identity are dropped.
    pub fn inherit(&mut self, id: PeerId, identity: u64) {
        let keeper = self.sessions.kept_for_successors.get(&identity).copied();
        if keeper != Some(id) {
            self.drop_kept_for_successor(id);
        }
        if let Some(keeper) = keeper {
            self.stop_keeping_for_successor(keeper);
            if keeper != id {
                self.hand_over(keeper, id, Mark::UNLIMITED);
                self.remove_if_spent(keeper);
            }
        }
    }
}
