//! SERVER and PEER: each message goes to the peer that it names.

use std::collections::HashMap;
use std::num::NonZeroU32;

use super::Pattern;
use crate::PeerId;
use crate::pipes::{Body, Destination, Pipes, Refusal, Route, WhenFull};

#[derive(Default)]
pub(crate) struct Server {
    /// For C programs, whose routing ids have 32 bits.
    by_serial: HashMap<NonZeroU32, PeerId>,
}

impl Server {
    pub fn find(&self, serial: NonZeroU32) -> Option<PeerId> {
        self.by_serial.get(&serial).copied()
    }
}

impl Pattern for Server {
    #[inline(always)]
    fn route(&mut self, pipes: &mut Pipes, body: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        let Some(body) = body else { return Ok(Route::TO_PATTERN) };
        let id = body.peer().filter(|&id| pipes.get(id).is_some_and(|pipe| pipe.is_open()));
        Ok(Route::new(Destination::Peer(id.ok_or(Refusal::Unroutable)?), WhenFull::Wait))
    }

    fn takes_multipart(&self) -> bool {
        false
    }

    fn dialling(&mut self, _: &mut Pipes, id: PeerId) {
        self.by_serial.insert(id.serial(), id);
    }

    fn joined(&mut self, _: &mut Pipes, id: PeerId) {
        self.by_serial.insert(id.serial(), id);
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if pipes[id].is_closed() {
            self.by_serial.remove(&id.serial());
        }
    }
}
