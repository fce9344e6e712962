//! PAIR and CHANNEL: one peer at a time.

use std::collections::BTreeSet;

use super::Pattern;
use crate::pipes::{Body, Destination, Pipes, Refusal, Route, WhenFull};
use crate::{Cause, PeerId};

#[derive(Default)]
pub(crate) struct Pair<const MULTIPART: bool> {
    /// The peer that joined last.
    partner: Option<PeerId>,
    /// Every `connect` that can queue. The oldest stands in for a partner that is gone.
    dialled: BTreeSet<PeerId>,
}

impl<const MULTIPART: bool> Pattern for Pair<MULTIPART> {
    #[inline(always)]
    fn route(&mut self, pipes: &mut Pipes, _: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        let is_open = |id: &PeerId| pipes.get(*id).is_some_and(|pipe| pipe.is_open());
        let id =
            self.partner.filter(is_open).or_else(|| self.dialled.iter().copied().find(is_open));
        // The partner may change while a send waits, so it waits for any pipe.
        let to =
            Destination::Peer(id.filter(|&id| pipes[id].outbox.has_room()).ok_or(Refusal::Full)?);
        Ok(Route::new(to, WhenFull::Wait))
    }

    fn repeats(&self, _: &Pipes, _: Body<'_>) -> bool {
        true
    }

    fn takes_multipart(&self) -> bool {
        MULTIPART
    }

    fn open_inbound_lane(&mut self, pipes: &mut Pipes) {
        if MULTIPART {
            pipes.open_inbound_lane(&[]);
        }
    }

    fn dialling(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.dialled.extend(pipes[id].is_open().then_some(id));
    }

    fn check_vacancy(&self, pipes: &Pipes) -> Result<(), Cause> {
        if pipes.connected() == 0 { Ok(()) } else { Err(Cause::AlreadyPaired) }
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        if let Some(earlier) = self.partner.replace(id).filter(|&earlier| earlier != id) {
            self.disconnect(pipes, earlier, Cause::AlreadyPaired);
        }
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if pipes[id].is_closed() {
            self.dialled.remove(&id);
        }
    }
}
