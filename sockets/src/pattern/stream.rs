//! STREAM: a ROUTER over connections that speak no ZMTP.
//!
//! An empty frame announces each connection and disconnection, and sending one hangs up.

use super::{Pattern, Router};
use crate::pipes::{Body, Origin, Pipes, Refusal, Route};
use crate::report::peer::Profile;
use crate::{AttachError, Cause, Delivery, Message, PeerId};

pub(crate) struct Stream(Router);

impl Default for Stream {
    fn default() -> Self {
        let mut router = Router::default();
        router.mandatory = true;
        Self(router)
    }
}

fn is_hang_up(body: Body<'_>) -> bool {
    body.frames() > 1 && body.bytes() == body.first_frame().len()
}

impl Pattern for Stream {
    fn route(&mut self, pipes: &mut Pipes, body: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        let Some(body) = body else { return Ok(Route::TO_PATTERN) };
        let route = self.0.route(pipes, Some(body))?;
        Ok(if is_hang_up(body) { Route::TO_PATTERN } else { route })
    }

    fn sent(&mut self, pipes: &mut Pipes, body: Body<'_>, _: Delivery) -> Delivery {
        if let Some(id) =
            is_hang_up(body).then(|| self.0.look_up(pipes, body.first_frame())).flatten()
        {
            self.close(pipes, id);
        }
        Delivery::TAKEN
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        self.0.recv(pipes)
    }

    fn check_dial(&self, origin: &Origin) -> Result<bool, AttachError> {
        self.0.check_dial(origin)
    }

    fn dialling(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.dialling(pipes, id);
    }

    fn admit(&mut self, pipes: &mut Pipes, id: PeerId, peer: &mut Profile) -> Result<(), Cause> {
        self.0.admit(pipes, id, peer)
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        pipes.announce(id, &[]);
    }

    fn left(&mut self, pipes: &mut Pipes, id: PeerId, cause: &Cause) {
        if !pipes[id].is_closed() {
            pipes.announce(id, &[]);
        }
        self.0.left(pipes, id, cause);
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.0.detached(pipes, id);
    }
}
