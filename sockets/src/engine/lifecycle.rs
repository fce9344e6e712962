//! How a socket gains binds and pipes, and a pipe gains and loses connections.
//!
//! A pipe's owner adds it, lends it to connections with [`State::attach`], takes it back from each
//! with [`State::detach`], and gives it up with [`State::release`].

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::runtime::Handle;

use super::{Core, State};
use crate::kind::Ability;
use crate::pattern::FailedDial;
use crate::pipes::{Flush, Gate, Guards, Link, Origin, Refusal, Role, Stage};
use crate::queue::Queue;
use crate::report::peer::Profile;
use crate::settings::options::or_unlimited;
use crate::{AttachError, Cause, DropReason, Endpoint, IoRuntime, Limit, Options, PeerId};

pub(crate) struct Binding {
    pub origin: Arc<Origin>,
    /// The endpoint as given, which `unbind` also accepts.
    pub requested: Endpoint,
    /// Frees the address before it returns.
    pub stop: Box<dyn FnOnce() + Send>,
}

impl Core {
    /// Starts the socket's own task on the `chosen` runtime, and returns that.
    pub fn start_own_task(self: &Arc<Self>, chosen: &IoRuntime) -> Result<Handle, AttachError> {
        let (default_runtime, is_first) = self.with(|state| {
            let is_first = state.runtimes.is_empty() && !state.is_drop_in;
            state.check_attach().map(|()| (state.default_runtime.clone(), is_first))
        })?;
        let is_default = matches!(chosen, IoRuntime::Current);
        let runtime = if is_default { &default_runtime } else { chosen };
        let runtime = runtime.handle().ok_or(AttachError::NoRuntime)?;
        self.start_housekeeping(&runtime)?;
        if is_first {
            self.linger_at_exit();
        }
        if is_default {
            self.with(|state| state.default_runtime = runtime.clone().into());
        }
        Ok(runtime)
    }

    /// The settings for a bind or a connect: the socket's, as `change` alters them for it alone.
    pub fn origin(
        self: &Arc<Self>,
        role: Role,
        endpoint: Endpoint,
        change: impl FnOnce(Options) -> Options,
    ) -> Result<Origin, AttachError> {
        let shared = self.options();
        let options = shared.changed_by(change);
        if let Err(reason) = options.check_for_one_endpoint(&shared) {
            return Err(AttachError::Incompatible { endpoint, reason });
        }
        let gate = Gate::new(&options, Guards::changed(&shared, &options));
        let runtime = self.start_own_task(&options.io_runtime)?;
        let (quirks, routing_id) = self.with(|it| (it.quirks.clone(), it.routing_id.clone()));
        let needs_backstop = match options.io_runtime {
            IoRuntime::Current => self.is_cooperative,
            IoRuntime::Background => false,
            IoRuntime::Named(_) => true,
        };
        let (peer_name, is_bound) = Default::default();
        Ok(Origin {
            role,
            endpoint,
            options,
            gate,
            quirks,
            runtime,
            needs_backstop,
            routing_id,
            peer_name,
            is_bound,
        })
    }

    /// Adds the pipe of a `connect`, unless the socket has no use for a second one there. Returns the
    /// pipe, and whether it is new.
    pub fn add_dialled(&self, origin: &Arc<Origin>) -> Result<(PeerId, bool), AttachError> {
        self.with(|state| {
            state.check_attach()?;
            // The socket may have been secured since the origin was made.
            state.guard(origin);
            let State { pattern, pipes, .. } = state;
            let earlier = pipes.of_endpoint(Role::Connect, &origin.endpoint).next();
            if let Some(id) = earlier.filter(|_| self.kind.has(Ability::ConnectsOnce)) {
                return Ok((id, false));
            }
            let can_queue = pattern.check_dial(origin)?;
            let id = pipes.add(Arc::clone(origin));
            pipes[id].keeps_queue =
                can_queue && (!origin.options.immediate || origin.endpoint.is_udp());
            pattern.dialling(pipes, id);
            pattern.offer_room(pipes, id);
            Ok((id, true))
        })
    }
}

impl State {
    fn check_attach(&self) -> Result<(), AttachError> {
        match self.failure {
            None => Ok(()),
            Some(Refusal::Closed) => Err(AttachError::Closed),
            Some(_) => Err(AttachError::NoRuntime),
        }
    }

    pub fn add_binding(&mut self, binding: Binding) -> Result<(), AttachError> {
        let verdict = self.check_attach();
        if verdict.is_ok() {
            // The socket may have been secured while a name was resolved.
            self.guard(&binding.origin);
            binding.origin.is_bound.store(true, Ordering::Relaxed);
            self.bindings.push(binding);
        } else {
            self.stop(binding);
        }
        verdict
    }

    pub(super) fn stop(&mut self, binding: Binding) {
        binding.origin.is_bound.store(false, Ordering::Relaxed);
        self.pipes.effects.later(binding.stop);
    }

    /// Adds the pipe of an accepted connection. Turning a peer away now, before it believes that
    /// it is connected, keeps it from sending messages that would be lost.
    pub fn add_accepted(&mut self, origin: &Arc<Origin>) -> Result<PeerId, Cause> {
        if !origin.is_bound.load(Ordering::Relaxed) {
            return Err(Cause::Closed);
        }
        self.check_vacancy()?;
        Ok(self.pipes.add(Arc::clone(origin)))
    }

    fn check_vacancy(&self) -> Result<(), Cause> {
        let most = self.pipes.options().max_peers;
        if self.pipes.connected() >= or_unlimited(most) {
            return Err(Cause::Limit(Limit::Peers(most)));
        }
        self.pattern.check_vacancy(&self.pipes)
    }

    /// Fails while peers that left hold so much memory that no connection should be made.
    pub fn check_backlog(&self) -> Result<(), Cause> {
        let most = self.pipes.options().max_backlog;
        if self.pipes.backlog() + self.pattern.backlog() > or_unlimited(most) {
            return Err(Cause::Limit(Limit::Backlog(most)));
        }
        Ok(())
    }

    pub fn dial_failed(&mut self, id: PeerId, in_handshake: Option<&Cause>) {
        let failure = FailedDial { in_handshake, is_listening: !self.bindings.is_empty() };
        if !self.pipes[id].is_closed() {
            self.pattern.dial_failed(&mut self.pipes, id, failure);
        }
    }

    /// Lends a pipe to a connection that has finished its handshake.
    pub fn attach(
        &mut self,
        id: PeerId,
        mut profile: Profile,
        writer: Arc<dyn Flush>,
    ) -> Result<(), Cause> {
        let pipe = self.pipes.get(id).filter(|pipe| !pipe.is_done()).ok_or(Cause::Closed)?;
        // A closing pipe only wants to be rid of its outbox, which is no business of the pattern.
        let joins = !pipe.is_closed();
        if joins {
            self.check_vacancy()?;
            self.pattern.admit(&mut self.pipes, id, &mut profile)?;
        }
        let gives_notices = self.publishes && !self.pipes[id].origin.quirks.omit_feed_property;
        self.pipes.lend(id, Link::new(writer, profile, gives_notices));
        if joins {
            self.pipes.set_stage(id, Stage::Connected);
            if self.probes {
                self.pipes.push_control(id, &"".into());
            }
            let origin = Arc::clone(&self.pipes[id].origin);
            if let Some(frame) = &origin.quirks.send_on_connect {
                self.pipes.push_control(id, &frame.into());
            }
            if origin.quirks.announce_connect {
                self.pipes.announce(id, &[]);
            }
            self.pattern.joined(&mut self.pipes, id);
            self.pattern.offer_room(&mut self.pipes, id);
        }
        Ok(())
    }

    /// Takes a pipe back from its connection, with the whole messages that were not written.
    /// Returns why the connection ended: `cause`, unless the socket had ended it before.
    pub fn detach(&mut self, id: PeerId, cause: Cause, unwritten: &mut Queue) -> Cause {
        let Self { pattern, pipes, .. } = self;
        pattern.disconnect(pipes, id, cause);
        pipes.rewind(id, unwritten);
        let cause = pipes[id].disconnect_cause.take().map_or(Cause::Closed, |cause| *cause);
        pattern.detached(pipes, id);
        pattern.offer_room(pipes, id);
        pipes.wake_watchers();
        pipes.wake_owner(id);
        self.expire_messages(id);
        cause
    }

    /// Gives up a pipe for good.
    pub fn release(&mut self, id: PeerId) {
        self.pipes.drop_outbound(id, DropReason::Disconnect);
        self.pattern.close(&mut self.pipes, id);
        self.pattern.detached(&mut self.pipes, id);
        self.pipes.set_stage(id, Stage::Ended);
    }
}
