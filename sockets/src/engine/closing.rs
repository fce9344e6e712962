//! Closing, unbinding and disconnecting: pipes get their linger time to empty, and no more.

use std::sync::Arc;
use std::time::Duration;

use super::{Core, Credit, Pipe, State, Topic};
use crate::{Cause, CloseReport, DetachError, DiscardReason, DropReason, Endpoint, PeerId};

impl State {
    /// Takes a pipe from the pattern, and has it end once its outbox is empty.
    fn finish(&mut self, id: PeerId) {
        self.pipes.finish(id);
        self.pattern.dismiss(&mut self.pipes, id);
        if self.pipes[id].link.is_none() && self.pipes[id].severed.is_none() {
            self.settle(id);
        }
        self.pipes.wake_everyone();
    }

    fn is_owned(&self, id: PeerId) -> bool {
        self.pipes.get(id).is_some_and(|pipe| !pipe.orphaned)
    }

    fn abort(&mut self, id: PeerId) {
        if self.is_owned(id) {
            self.pipes.drop_outbound(id, DropReason::Linger);
            self.evict(id, Cause::Closed);
            self.pipes.wake_owner(id);
        }
    }

    /// Finishes the chosen pipes, and discards their unread messages unless `keep_unread`.
    fn finish_all(&mut self, keep_unread: bool, chosen: impl Fn(&Pipe) -> bool) -> Vec<PeerId> {
        let ids = self.pipes.ids(chosen);
        for &id in &ids {
            if self.is_owned(id) {
                self.finish(id);
            }
            if !keep_unread {
                self.pipes.discard_all(id, DiscardReason::Closed);
            }
        }
        ids
    }
}

impl Core {
    pub fn unbind(self: &Arc<Self>, endpoint: &Endpoint) -> Result<(), DetachError> {
        let pipes = self.with(|state| {
            let index = (state.bindings.iter())
                .position(|bound| [&bound.origin.endpoint, &bound.requested].contains(&endpoint))?;
            let binding = state.bindings.remove(index);
            state.pipes.effects.later(binding.stop);
            let origin = &binding.origin;
            let stays = origin.quirks.keep_peers_after_unbind;
            Some(state.finish_all(true, |pipe| !stays && Arc::ptr_eq(&pipe.origin, origin)))
        });
        self.linger(pipes.ok_or_else(|| DetachError::NotBound(endpoint.clone()))?);
        Ok(())
    }

    pub fn disconnect(self: &Arc<Self>, endpoint: &Endpoint) -> Result<(), DetachError> {
        let chosen =
            |pipe: &Pipe| pipe.is_dialled() && !pipe.finishing && pipe.origin.endpoint == *endpoint;
        let pipes = self.with(|state| state.finish_all(false, chosen));
        if pipes.is_empty() {
            return Err(DetachError::NotConnected(endpoint.clone()));
        }
        self.linger(pipes);
        Ok(())
    }

    /// Begins to close, unless that has begun already. Never waits.
    pub fn begin_close(self: &Arc<Self>) {
        let pipes = self.with(|state| {
            if state.is_closed() {
                return None;
            }
            state.credit = Credit::SPENT;
            state.dropped_before_close = Some(state.pipes.stats().dropped().messages);
            for binding in state.bindings.drain(..) {
                state.pipes.effects.later(binding.stop);
            }
            state.pipes.wake_everyone();
            let pipes = state.finish_all(false, |_| true);
            state.pattern.closing(&mut state.pipes);
            Some(pipes)
        });
        if let Some(pipes) = pipes {
            self.linger(pipes);
            self.end_events_if_done();
        }
    }

    /// Waits until a close has begun and every pipe has ended.
    pub async fn closed(&self) -> CloseReport {
        self.until(Topic::Changes, |state| {
            let before = state.dropped_before_close.filter(|_| state.pipes.owned == 0)?;
            let stats = state.pipes.stats();
            Some(CloseReport { unsent: stats.dropped().messages - before, stats })
        })
        .await
    }

    pub fn end_events_if_done(&self) {
        if self.with(|state| state.is_closed() && state.pipes.owned == 0) {
            self.with(|state| state.pipes.warn_of_remaining_drops());
            self.events.end();
        }
    }

    fn linger(self: &Arc<Self>, mut pipes: Vec<PeerId>) {
        let linger = self.with(|state| {
            pipes.retain(|&id| state.is_owned(id));
            state.pipes.options().linger.filter(|_| !pipes.is_empty())
        });
        match linger {
            None => {}
            Some(Duration::ZERO) => self.abort(&pipes),
            Some(linger) => self.spawn(Arc::clone(self).abort_after(linger, pipes)),
        }
    }

    async fn abort_after(self: Arc<Self>, linger: Duration, mut pipes: Vec<PeerId>) {
        let ended = self.until(Topic::Changes, |state| {
            while pipes.pop_if(|id| !state.is_owned(*id)).is_some() {}
            pipes.is_empty().then_some(())
        });
        if tokio::time::timeout(linger, ended).await.is_err() {
            self.abort(&pipes);
        }
    }

    fn abort(&self, pipes: &[PeerId]) {
        self.with(|state| pipes.iter().for_each(|&id| state.abort(id)));
    }
}
