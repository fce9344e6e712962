//! Securing the binds and connects that a socket already has.

use std::sync::Arc;

use super::{Core, State};
use crate::pipes::{Origin, Role};
use crate::{Cause, DiscardReason, Options};

impl Core {
    /// The binds and connects in force whose peers come from outside the process.
    pub fn guarded_origins(&self) -> Vec<Arc<Origin>> {
        self.with(|state| state.origins().filter(|it| is_guarded(it)).cloned().collect())
    }
}

fn is_guarded(origin: &Origin) -> bool {
    origin.endpoint.inproc_name().is_none()
}

impl State {
    /// Gives an endpoint the `later` guards that it lacks. Those who came in without them are
    /// disconnected, and what they sent is discarded, since it would pass for authenticated.
    pub fn tighten(&mut self, origin: &Arc<Origin>, later: &Options) {
        // The other guards are for listeners.
        let for_dialler = || origin.options.clone().security(later.security.clone());
        let replaced = match origin.role {
            _ if !is_guarded(origin) => None,
            Role::Bind => origin.gate.tighten(later),
            Role::Connect => origin.gate.tighten(&for_dialler()),
        };
        let Some(replaced) = replaced else { return };
        self.pipes.effects.dispose(replaced);
        for id in self.pipes.ids(|pipe| Arc::ptr_eq(&pipe.origin, origin)) {
            self.pipes.discard_all(id, DiscardReason::Closed);
            self.pattern.disconnect(&mut self.pipes, id, Cause::Revoked);
        }
    }

    /// Gives an endpoint, for good, the guards that it lacks of the socket's.
    pub fn guard(&mut self, origin: &Arc<Origin>) {
        self.tighten(origin, &self.pipes.options().clone());
        self.pipes.effects.dispose(origin.gate.commit());
    }
}
