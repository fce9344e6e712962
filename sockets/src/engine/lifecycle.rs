//! How a pipe gains and loses connections.
//!
//! Its owner adds it, lends it to connections with [`State::attach`], takes it back from each with
//! [`State::retire`], and gives it up with [`State::release`].

use std::sync::Arc;

use super::pipe::{Link, PATIENCE};
use super::{Flush, Flushed, Origin, State, Topic};
use crate::options::or_unlimited;
use crate::peer::Profile;
use crate::queue::{Load, Queue};
use crate::{AttachError, Cause, DropReason, Limit, PeerId};

impl State {
    /// Adds the pipe of a `connect`, unless the pattern has no use for a second one there.
    pub fn add_dialled(&mut self, origin: &Arc<Origin>) -> Result<Option<PeerId>, AttachError> {
        if self.is_closed() {
            return Err(AttachError::Closed);
        }
        let mut dialled = self.pipes.iter().filter(|pipe| pipe.is_dialled() && !pipe.finishing);
        if self.pattern.connects_once() && dialled.any(|p| p.origin.endpoint == origin.endpoint) {
            return Ok(None);
        }
        drop(dialled);
        let can_queue = self.pattern.check_dial(origin)?;
        let id = self.pipes.add(Arc::clone(origin));
        self.pipes[id].keeps_queue = can_queue && !origin.options.immediate;
        self.pattern.dialling(&mut self.pipes, id);
        self.pattern.writable(&mut self.pipes, id);
        self.pipes.wake(Topic::Room);
        Ok(Some(id))
    }

    /// Adds the pipe of an accepted connection. Turning a peer away now, before it believes that
    /// it is connected, keeps it from sending messages that would be lost.
    pub fn add_accepted(&mut self, origin: &Arc<Origin>) -> Result<PeerId, Cause> {
        if !self.bindings.iter().any(|binding| Arc::ptr_eq(&binding.origin, origin)) {
            return Err(Cause::Closed);
        }
        self.check_vacancy()?;
        Ok(self.pipes.add(Arc::clone(origin)))
    }

    pub fn check_vacancy(&self) -> Result<(), Cause> {
        let most = self.pipes.options().max_peers;
        if self.pipes.joined >= or_unlimited(most) {
            return Err(Cause::Limit(Limit::Peers(most)));
        }
        self.pattern.check_vacancy(&self.pipes)
    }

    /// Fails while peers that left hold so much memory that no connection should be made.
    pub fn check_backlog(&self) -> Result<(), Cause> {
        let most = self.pipes.options().max_backlog;
        if self.pipes.backlog + self.pattern.backlog() > or_unlimited(most) {
            return Err(Cause::Limit(Limit::Backlog(most)));
        }
        Ok(())
    }

    /// Lends a pipe to a connection that has finished its handshake.
    pub fn attach(
        &mut self,
        id: PeerId,
        mut profile: Profile,
        writer: &Arc<dyn Flush>,
    ) -> Result<(), Cause> {
        while self.do_chores(id) {}
        let pipe = self.pipes.get(id).filter(|pipe| !pipe.is_done()).ok_or(Cause::Closed)?;
        // A finishing pipe only wants to be rid of its outbox, which is no business of the pattern.
        let joins = !pipe.finishing;
        if joins {
            self.check_vacancy()?;
            self.pattern.admit(&mut self.pipes, id, &mut profile)?;
        }
        let pipe = &mut self.pipes[id];
        pipe.describes |= profile.is_notable();
        pipe.lost = false;
        pipe.link = Some(Link {
            writer: Arc::clone(writer),
            waker: None,
            flushed: Flushed::Everything,
            patience: PATIENCE,
            profile: Arc::new(profile),
        });
        if joins {
            pipe.joined = true;
            self.pipes.joined += 1;
            if self.probes {
                self.pipes.enqueue_control(id, &"".into());
            }
            self.pattern.joined(&mut self.pipes, id);
            self.pattern.writable(&mut self.pipes, id);
            self.pipes.wake_everyone();
        }
        Ok(())
    }

    pub fn evict(&mut self, id: PeerId, cause: Cause) {
        self.pattern.evict(&mut self.pipes, id, cause);
    }

    /// Takes a pipe back from its connection, with the whole messages that were not written.
    /// Returns why the connection ended: `cause`, unless it had been severed before.
    pub fn retire(&mut self, id: PeerId, cause: Cause, unwritten: &mut Queue) -> Cause {
        self.evict(id, cause);
        let pipe = &mut self.pipes[id];
        let mut lost = std::mem::take(&mut pipe.in_flight);
        let forfeit = pipe.forfeit.take();
        if forfeit.is_none() {
            lost -= unwritten.load();
            unwritten.append(&mut pipe.outbox);
            std::mem::swap(unwritten, &mut pipe.outbox);
        }
        let cause = pipe.severed.take().unwrap_or(Cause::Closed);
        if lost != Load::default() {
            let reason = forfeit.unwrap_or(DropReason::Disconnect);
            self.pipes.count_drop(Some(id), lost.into(), reason);
        }
        self.settle(id);
        self.pipes.wake_owner(id);
        cause
    }

    /// Gives up a pipe for good.
    pub fn release(&mut self, id: PeerId) {
        self.pipes[id].finishing = true;
        self.pipes.drop_outbound(id, DropReason::Disconnect);
        self.settle(id);
        while self.do_chores(id) {}
        self.pipes.orphan(id);
    }

    /// Tells the pattern that a pipe has no connection and nothing in flight.
    pub(super) fn settle(&mut self, id: PeerId) {
        self.pattern.settled(&mut self.pipes, id);
        self.pattern.writable(&mut self.pipes, id);
        self.pipes.wake_everyone();
    }
}
