//! Closing, unbinding and disconnecting: pipes get their linger time to empty, and no more.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime;

use super::{Core, State};
use crate::pipes::{Refusal, Role, WakeReason};
use crate::{CloseReport, DetachError, DiscardReason, Endpoint, PeerId};

impl State {
    fn close_pipes(&mut self, ids: &[PeerId], keep_unread: bool) {
        for &id in ids {
            let Some(pipe) = self.pipes.get(id) else { continue };
            if !keep_unread {
                self.pipes.hand_back(id);
            } else if self.failure.is_some() && pipe.can_hand_back() {
                // The runtime has gone, so most likely the socket's handles are about to go too.
                self.pipes.put_off_goodbye(id);
            }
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
        (self.failure, self.pipes.is_closing) = (Some(failure), true);
        self.stop_listening();
        self.pattern.stopping(&mut self.pipes);
        self.deal_in_process();
        let ids = self.pipes.ids(|_| true);
        self.close_pipes(&ids, failure != Refusal::Closed);
        self.pipes.drop_stranded();
        self.pipes.wake_everyone();
        self.pipes.wake(WakeReason::Closing);
        self.pipes.wake(WakeReason::Housekeeping);
        ids
    }

    /// Gives inproc peers the messages of those that are down. Their connections end as their pipes close, so they
    /// cannot wait for those as others do.
    fn deal_in_process(&mut self) {
        let Self { pattern, pipes, .. } = self;
        if pipes.has_givers() {
            let takers = pipes.ids(|pipe| pipe.is_in_process() && pipe.is_connected());
            // Each takes a share of what is left, so a round more than halves that.
            for _ in 0..usize::BITS {
                takers.iter().for_each(|&id| pattern.deal_to(pipes, id));
            }
        }
    }

    /// Whether it has stopped receiving, and nothing more is on its way.
    pub(super) fn has_received_all(&self) -> bool {
        self.pipes.has_stopped_receiving && !self.pipes.is_draining()
    }

    /// Whether it has stopped working, and all its connections have ended.
    pub(super) fn has_ended(&self) -> bool {
        self.failure.is_some() && self.pipes.have_all_ended()
    }

    fn check_detach(&self) -> Result<(), DetachError> {
        if self.failure == Some(Refusal::NoRuntime) { Err(DetachError::NoRuntime) } else { Ok(()) }
    }
}

impl Core {
    /// Lets `close` choose and close some pipes. With no linger time they end before this returns, after
    /// they have handed what they can to the kernel.
    fn close_and_linger<E>(
        &self,
        close: impl FnOnce(&mut State) -> Result<Vec<PeerId>, E>,
    ) -> Result<(), E> {
        let ids = self.after_fetching(close)?;
        self.with(|state| {
            if state.pipes.options().linger == Some(Duration::ZERO) {
                ids.into_iter().for_each(|id| state.pipes.give_up(id));
            }
        });
        Ok(())
    }

    pub fn unbind(&self, endpoint: &Endpoint) -> Result<(), DetachError> {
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
        self.close_and_linger(|state| {
            state.check_detach()?;
            let ids = Vec::from_iter(state.pipes.of_endpoint(Role::Connect, endpoint));
            if ids.is_empty() {
                return Err(DetachError::NotConnected(endpoint.clone()));
            }
            if state.quirks.discard_at_disconnect {
                ids.iter().for_each(|&id| state.pipes.withhold_final_count(id));
            }
            state.close_pipes(&ids, false);
            Ok(ids)
        })
    }

    /// Takes no more from any peer. Never waits.
    pub fn stop_receiving(&self) {
        self.after_fetching(|state| {
            state.stop_listening();
            let State { pattern, pipes, .. } = state;
            pipes.has_stopped_receiving = true;
            for id in pipes.ids(|pipe| !pipe.is_closed()) {
                let (pipe, endpoint) = (&pipes[id], &pipes[id].origin.endpoint);
                if pipe.has_session() {
                    pipes.stop_taking(id, pipe.can_hand_back());
                } else if pipe.is_connected() && !endpoint.is_udp() && !pipe.is_in_process() {
                    pipes.begin_drain(id);
                } else {
                    pattern.close(pipes, id);
                }
            }
            pipes.wake_receivers(usize::MAX);
        });
    }

    /// Begins to close, unless that has begun already. Never waits.
    pub fn begin_close(&self) {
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

    /// One of the socket's runtimes has shut down. The socket stops working, and its pipes close.
    pub fn lose_runtime(&self, runtime: runtime::Id) {
        let _already_failed = self.close_and_linger(|state| {
            state.runtimes.retain(|other| other.id() != runtime);
            if state.failure.is_some() {
                return Err(());
            }
            state.lost_runtime = Some(runtime);
            Ok(state.fail(Refusal::NoRuntime))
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
        if self.with(|state| state.has_ended().then(|| state.pipes.report_drops())).is_some() {
            self.events.end();
        }
    }
}
