//! How a connection finds the session that it serves, and what its peer's acknowledgements do.

use std::sync::Arc;

use zestmq_zmtp::{Ack, Resume};

use super::State;
use crate::pipes::Greeting;
use crate::report::peer::Profile;
use crate::{Cause, PeerId};

impl State {
    /// For an accepted connection, which has the pipe `id` so far: the pipe whose session it resumes, if any. That
    /// one's earlier connection ends, and must have handed it back before this one is attached.
    pub fn claim_session(
        &mut self,
        id: PeerId,
        identity: u64,
        request: &Resume,
    ) -> Result<Option<PeerId>, Cause> {
        let Self { pattern, pipes, .. } = self;
        let origin = Arc::clone(&pipes[id].origin);
        let [ended, resumed] = pipes.look_up_sessions(&origin, identity, request)?;
        if let Some(id) = ended {
            pattern.disconnect(pipes, id, Cause::SessionUnknown);
        }
        if let Some(id) = resumed {
            pattern.interrupt(pipes, id, Cause::Superseded);
        }
        Ok(resumed.filter(|&id| pipes[id].has_session()))
    }

    /// For a dialled connection: ends the pipe's session unless the `greeting` resumes it. The pattern must have
    /// finished with that before the connection is attached.
    pub fn end_unresumed_session(&mut self, id: PeerId, greeting: Option<Greeting>) {
        if !self.pipes.is_resumed_by(id, greeting) {
            self.pattern.disconnect(&mut self.pipes, id, Cause::SessionUnknown);
        }
    }

    /// Resumes the pipe's session, or admits a new peer and begins any session with it. Returns whether it resumed.
    pub(super) fn take_up_session(
        &mut self,
        id: PeerId,
        profile: &mut Profile,
        greeting: Option<Greeting>,
    ) -> Result<bool, Cause> {
        let Self { pattern, pipes, .. } = self;
        pipes.trace_lineage(id, profile);
        if let Some(greeting) = greeting.filter(|_| pipes.is_resumed_by(id, greeting)) {
            let resumed = pipes.resume_session(id, greeting);
            resumed.inspect_err(|cause| pattern.disconnect(pipes, id, cause.clone()))?;
            return Ok(true);
        } else if pipes[id].has_lost_its_session() {
            return Err(Cause::SessionUnknown);
        }
        let name = greeting.map(|greeting| pipes.name_session(id, greeting)).transpose()?;
        if !pipes[id].is_closed() {
            pattern.admit(pipes, id, profile)?;
        }
        if let Some((name, greeting)) = name.zip(greeting) {
            pipes.begin_session(id, name, greeting);
        }
        Ok(false)
    }

    /// Acts on an acknowledgement. The connection must end if this fails.
    pub fn apply_ack(&mut self, id: PeerId, ack: Ack) -> Result<(), Cause> {
        let Self { pattern, pipes, .. } = self;
        match pipes.apply_ack(id, ack) {
            Ok(true) => pattern.offer_room(pipes, id),
            Ok(false) => {}
            Err(cause) => {
                pattern.disconnect(pipes, id, cause.clone());
                return Err(cause);
            }
        }
        Ok(())
    }
}
