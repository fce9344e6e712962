//! How a socket gains binds and pipes, and a pipe gains and loses connections.
//!
//! A pipe's owner adds it, gives it to connections with [`State::attach`], takes it back from each
//! with [`State::detach`], and gives it up with [`State::release`].

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::runtime::Handle;

use super::{Core, State};
use crate::kind::Ability;
use crate::pattern::FailedDial;
use crate::pipes::{Flush, Gate, Greeting, Guards, Origin, Refusal, Role, Stage};
use crate::queue::Queue;
use crate::report::peer::{FEED_PROPERTY, Profile};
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
        let mut options = shared.changed_by(change);
        if let Err(reason) = options.check_for_one_endpoint(&shared).and(options.heed_environment())
        {
            return Err(AttachError::Incompatible { endpoint, reason });
        } else if options.confirm_later && self.kind.takes_on_arrival() {
            let reason = "REQ, XPUB and rpc confirm on arrival, and cannot confirm_later";
            return Err(AttachError::Incompatible { endpoint, reason });
        }
        self.borrowing.get().set_spin_limit(options.busy_poll);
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
            pipes.expect_connection(id);
            pattern.dialling(pipes, id);
            pattern.offer_room(pipes, id);
            Ok((id, true))
        })
    }
}

impl State {
    fn check_attach(&self) -> Result<(), AttachError> {
        match self.failure {
            None if self.pipes.has_stopped_receiving => Err(AttachError::Closed),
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
    /// it is connected, keeps it from sending messages that would be lost. One that may be
    /// resuming could get its own place back, so the handshake sees to that.
    pub fn add_accepted(&mut self, origin: &Arc<Origin>) -> Result<PeerId, Cause> {
        if !origin.is_listening() {
            return Err(Cause::Closed);
        } else if !self.pipes.has_accepted_sessions() {
            self.check_vacancy()?;
        }
        Ok(self.pipes.add(Arc::clone(origin)))
    }

    pub fn check_vacancy(&self) -> Result<(), Cause> {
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

    pub fn dial_failed(&mut self, id: PeerId, cause: &Cause, is_in_handshake: bool) {
        let Self { pattern, pipes, bindings, .. } = self;
        let (in_handshake, is_unheard) = (is_in_handshake.then_some(cause), cause.is_unheard());
        pipes.stop_awaiting_answer(id);
        if !pipes[id].is_closed() {
            let is_listening = !bindings.is_empty();
            pattern.dial_failed(pipes, id, FailedDial { in_handshake, is_listening, is_unheard });
        } else if is_unheard {
            pattern.disconnect(pipes, id, cause.clone());
        }
        if !pipes[id].has_session() {
            pipes.desert(id);
        }
    }

    /// Gives a pipe to a connection that has finished its handshake, and whose peer has given this `greeting`
    /// if it keeps sessions. Returns whether that resumes one.
    pub fn attach(
        &mut self,
        id: PeerId,
        mut profile: Profile,
        writer: Arc<dyn Flush>,
        greeting: Option<Greeting>,
    ) -> Result<bool, Cause> {
        if self.pipes.get(id).is_none() || self.pipes.is_done(id) {
            return Err(Cause::Closed);
        }
        // A closing pipe only wants to be rid of its outbox, which is no business of the pattern.
        let (joins, origin) = (!self.pipes[id].is_closed(), Arc::clone(&self.pipes[id].origin));
        if joins {
            self.check_vacancy()?;
        }
        let resumes = self.take_up_session(id, &mut profile, greeting)?;
        let announces_feed = origin.options.extensions && !origin.quirks.omit_feed_property;
        profile.has_feed =
            greeting.is_some() || (announces_feed && profile.announces(FEED_PROPERTY));
        let (pipes, identity) = (&mut self.pipes, profile.identity);
        pipes.give_link(id, profile, writer);
        if !resumes {
            pipes.inherit(id, identity);
        }
        if !joins {
            pipes.say_goodbye(id);
            pipes.review_leaving(id);
            return Ok(resumes);
        }
        pipes.set_stage(id, Stage::Connected);
        if self.probes && !resumes {
            self.pipes.push_control(id, &"".into());
        }
        if let Some(frame) = &origin.quirks.send_on_connect {
            self.pipes.push_control(id, &frame.into());
        }
        if origin.quirks.announce_connect {
            self.pipes.announce(id, &[]);
        }
        if resumes {
            self.pattern.resumed(&mut self.pipes, id);
        } else {
            self.pattern.joined(&mut self.pipes, id);
        }
        self.pattern.offer_room(&mut self.pipes, id);
        self.expire_messages(id);
        Ok(resumes)
    }

    /// Takes a pipe back from its connection, with the whole messages that were not written.
    /// Returns why the connection ended: `cause`, unless the socket had ended it before.
    pub fn detach(&mut self, id: PeerId, cause: Cause, unwritten: &mut Queue) -> Cause {
        let Self { pattern, pipes, .. } = self;
        match pipes[id].link {
            Some(_) if cause.is_break() => pattern.interrupt(pipes, id, cause),
            Some(_) => pattern.disconnect(pipes, id, cause),
            None => {}
        }
        pipes.rewind(id, unwritten);
        let cause = pipes[id].disconnect_cause.take().map_or(Cause::Closed, |cause| *cause);
        pattern.conclude(pipes, id);
        pattern.offer_room(pipes, id);
        pipes.wake_watchers();
        pipes.wake_owner(id);
        self.expire_messages(id);
        cause
    }

    /// Gives up a pipe for good.
    pub fn release(&mut self, id: PeerId) {
        let Self { pattern, pipes, .. } = self;
        pattern.disconnect(pipes, id, Cause::Closed);
        if !pipes.may_pass_on(id) {
            pipes.drop_outbound(id, DropReason::Disconnect);
        }
        pattern.close(pipes, id);
        pattern.detached(pipes, id);
        pipes.set_stage(id, Stage::Ended);
        pipes.drop_stranded();
    }
}
