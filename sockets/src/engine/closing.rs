//! Closing, unbinding and disconnecting: pipes get their linger time to empty, and no more.

use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::time::Instant;

use super::{Core, State, timeslice};
use crate::pipes::{Pipes, Refusal, Role, Stage, WakeReason};
use crate::{CloseReport, DetachError, DiscardReason, Endpoint, PeerId};

impl State {
    fn close_pipes(&mut self, ids: &[PeerId], keep_unread: bool) {
        for &id in ids {
            self.pattern.close(&mut self.pipes, id);
            if !keep_unread {
                self.pipes.discard_all(id, DiscardReason::Closed);
            }
        }
    }

    /// Frees the addresses, and keeps the connections.
    pub fn stop_listening(&mut self) {
        mem::take(&mut self.bindings).into_iter().for_each(|binding| self.stop(binding));
    }

    /// Has every operation fail from now on, frees the addresses and closes the pipes.
    fn fail(&mut self, failure: Refusal) -> Vec<PeerId> {
        self.failure = Some(failure);
        self.stop_listening();
        self.pattern.stopping(&mut self.pipes);
        let ids = self.pipes.ids(|_| true);
        self.close_pipes(&ids, failure != Refusal::Closed);
        self.pipes.wake_for_change();
        self.pipes.wake_receivers(usize::MAX);
        self.pipes.wake(WakeReason::Closing);
        self.pipes.wake(WakeReason::Housekeeping);
        ids
    }

    fn limit_linger(&mut self, ids: &[PeerId], linger: Option<Duration>) {
        let Some(end) = linger.and_then(|linger| Instant::now().checked_add(linger)) else {
            return;
        };
        for &id in ids {
            match self.pipes.get(id).map(|pipe| pipe.stage()) {
                Some(Stage::Closing) if linger == Some(Duration::ZERO) => self.pipes.expire(id),
                Some(Stage::Closing) => self.pipes.linger_until(id, end),
                _ => {}
            }
        }
    }

    /// Whether it has stopped working, and all its connections have ended.
    pub(super) fn has_ended(&self) -> bool {
        self.failure.is_some() && self.pipes.have_all_ended()
    }

    /// Whether the caller is a task of the runtime that was lost. It is about to be dropped, and an
    /// error would only make it panic as the program ends.
    #[cold]
    pub(super) fn is_being_cancelled(&self, waker: &Waker) -> bool {
        let is_current = |lost| Handle::try_current().is_ok_and(|current| current.id() == lost);
        self.lost_runtime.is_some_and(is_current) && timeslice::is_task(waker)
    }

    fn check_detach(&self) -> Result<(), DetachError> {
        if self.failure == Some(Refusal::NoRuntime) { Err(DetachError::NoRuntime) } else { Ok(()) }
    }
}

impl Core {
    /// Lets `close` choose and close some pipes. Their linger time starts after they have handed
    /// what they can to the kernel, which they do even if it is zero.
    fn close_and_linger<E>(
        &self,
        close: impl FnOnce(&mut State) -> Result<Vec<PeerId>, E>,
    ) -> Result<(), E> {
        let ids = self.with(close)?;
        self.with(|state| state.limit_linger(&ids, state.pipes.options().linger));
        Ok(())
    }

    pub fn unbind(&self, endpoint: &Endpoint) -> Result<(), DetachError> {
        self.settle(|pipes| pipes.of_endpoint(Role::Bind, endpoint).collect());
        self.close_and_linger(|state| {
            state.check_detach()?;
            let index = (state.bindings.iter())
                .position(|bound| [&bound.origin.endpoint, &bound.requested].contains(&endpoint))
                .ok_or_else(|| DetachError::NotBound(endpoint.clone()))?;
            let binding = state.bindings.remove(index);
            let (origin, pipes) = (&binding.origin, &state.pipes);
            let ids =
                Vec::from_iter(pipes.of_endpoint(Role::Bind, &origin.endpoint).filter(|&id| {
                    !origin.quirks.keep_peers_after_unbind && Arc::ptr_eq(&pipes[id].origin, origin)
                }));
            state.stop(binding);
            state.close_pipes(&ids, true);
            Ok(ids)
        })
    }

    pub fn disconnect(&self, endpoint: &Endpoint) -> Result<(), DetachError> {
        self.settle(|pipes| pipes.of_endpoint(Role::Connect, endpoint).collect());
        self.close_and_linger(|state| {
            state.check_detach()?;
            let ids = Vec::from_iter(state.pipes.of_endpoint(Role::Connect, endpoint));
            if ids.is_empty() {
                return Err(DetachError::NotConnected(endpoint.clone()));
            }
            state.close_pipes(&ids, false);
            Ok(ids)
        })
    }

    /// Begins to close, unless that has begun already. Never waits.
    pub fn begin_close(&self) {
        self.settle(Pipes::unsettled);
        let _already_closed = self.close_and_linger(|state| {
            if state.failure == Some(Refusal::Closed) {
                return Err(());
            }
            state.dropped_before_close = state.pipes.stats().dropped().messages;
            let ids = state.fail(Refusal::Closed);
            state.pattern.closing(&mut state.pipes);
            Ok(ids)
        });
        self.end_events_if_done();
    }

    /// One of the socket's runtimes has shut down, so nothing can be written any more.
    pub(super) fn lose_runtime(&self, runtime: runtime::Id) {
        self.with(|state| {
            if state.failure.is_none() {
                state.lost_runtime = Some(runtime);
            }

            let ids = state.fail(state.failure.unwrap_or(Refusal::NoRuntime));
            state.limit_linger(&ids, Some(Duration::ZERO));
        });
        self.end_events_if_done();
    }

    /// Waits until every pipe has ended, after [`begin_close`](Self::begin_close).
    pub async fn closed(&self) -> CloseReport {
        self.until(WakeReason::Changed, |state| {
            let stats = state.has_ended().then(|| state.pipes.stats())?;
            let unsent = stats.dropped().messages - state.dropped_before_close;
            Some(CloseReport { unsent, stats })
        })
        .await
    }

    pub fn end_events_if_done(&self) {
        if self
            .with(|state| state.has_ended().then(|| state.pipes.warn_of_remaining_drops()))
            .is_some()
        {
            self.events.end();
        }
    }
}
