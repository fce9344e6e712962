//! ROUTER: names its peers, and routes by the first frame.

use std::collections::HashMap;

use bytes::Bytes;

use super::Pattern;
use crate::pipes::{Body, Destination, Envelope, Origin, Pipes, Refusal, Route, WhenFull};
use crate::report::peer::Profile;
use crate::runtime::process::random;
use crate::{AttachError, Cause, DropReason, Message, PeerId};

#[derive(Default)]
pub(crate) struct Router {
    pub mandatory: bool,
    pub handover: bool,
    routes: HashMap<Bytes, PeerId>,
    /// Most sends answer the message just read, which saves hashing its routing id.
    last_sender: Option<PeerId>,
}

impl Router {
    #[inline(always)]
    pub fn look_up(&self, pipes: &Pipes, routing_id: &[u8]) -> Option<PeerId> {
        if let Some(pipe) = self.last_sender.and_then(|id| pipes.get(id))
            && pipe.is_connected()
            && pipe.profile().is_some_and(|peer| peer.routing_id == routing_id)
        {
            return Some(pipe.id);
        }
        self.search(pipes, routing_id)
    }

    #[inline(never)]
    fn search(&self, pipes: &Pipes, routing_id: &[u8]) -> Option<PeerId> {
        self.routes.get(routing_id).copied().filter(|&id| pipes[id].is_open())
    }

    /// Random, so that ids from before a restart name nobody after it.
    fn unused_routing_id(&self) -> Bytes {
        loop {
            let mut id = [0; 5];
            id[1..].copy_from_slice(&(random() as u32).to_be_bytes());
            if !self.routes.contains_key(&id[..]) {
                return Bytes::copy_from_slice(&id);
            }
        }
    }

    fn forget(&mut self, routing_id: &[u8], id: PeerId) {
        if self.routes.get(routing_id) == Some(&id) {
            self.routes.remove(routing_id);
        }
    }
}

impl Pattern for Router {
    #[inline(always)]
    fn route(&mut self, pipes: &mut Pipes, body: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        let Some(body) = body else {
            let has_room = |&id: &PeerId| pipes[id].is_open() && pipes[id].outbox.has_room();
            let accepts = !self.mandatory || self.routes.values().any(has_room);
            return accepts.then_some(Route::TO_PATTERN).ok_or(Refusal::Full);
        };
        let to = match self.look_up(pipes, body.first_frame()) {
            Some(id) => Destination::Peer(id),
            None if self.mandatory => return Err(Refusal::Unroutable),
            None => Destination::Dropped(None, DropReason::Unroutable),
        };
        let when_full = if self.mandatory { WhenFull::Wait } else { WhenFull::Drop };
        Ok(Route { envelope: Envelope::RoutingId, ..Route::new(to, when_full) })
    }

    /// While several peers ask, the next answer is seldom for the same one.
    fn repeats(&self, pipes: &Pipes, body: Body<'_>) -> bool {
        pipes.only_unread().is_some_and(|id| self.look_up(pipes, body.first_frame()) == Some(id))
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = pipes.next_unread(|_| true)?;
        self.last_sender = Some(id);
        pipes.take_with(id, |pipe, message| {
            message.push_front(pipe.next_sender().map_or(&[][..], |sender| &sender.routing_id));
        })
    }

    fn open_inbound_lane(&mut self, pipes: &mut Pipes) {
        let pipe = pipes.only_unread().and_then(|id| pipes.get(id));
        if let Some(sender) = pipe.and_then(|pipe| pipe.profile()).cloned() {
            pipes.open_inbound_lane(&sender.routing_id);
        }
    }

    fn check_dial(&self, origin: &Origin) -> Result<bool, AttachError> {
        match &origin.peer_name {
            Some(name) if self.routes.contains_key(name) => {
                Err(AttachError::RoutingIdInUse(origin.endpoint.clone()))
            }
            name => Ok(name.is_some()),
        }
    }

    fn dialling(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.routes.extend(pipes[id].origin.peer_name.clone().map(|name| (name, id)));
    }

    fn admit(&mut self, pipes: &mut Pipes, id: PeerId, peer: &mut Profile) -> Result<(), Cause> {
        if let Some(name) = &pipes[id].origin.peer_name {
            peer.routing_id = name.clone();
            return Ok(());
        }
        if peer.routing_id.is_empty() {
            peer.routing_id = self.unused_routing_id();
        } else if let Some(&holder) = self.routes.get(&peer.routing_id) {
            // A name that the application gave is not a peer's to take.
            let is_gone = !pipes[holder].is_connected();
            if !(self.handover || is_gone) || pipes[holder].origin.peer_name.is_some() {
                return Err(Cause::DuplicateRoutingId);
            }
            self.disconnect(pipes, holder, Cause::HandedOver);
        }
        self.routes.insert(peer.routing_id.clone(), id);
        Ok(())
    }

    /// A REQ would take a reply to its predecessor for the one that it awaits.
    fn has_successors(&self, peer: &Profile) -> bool {
        peer.metadata.get("Identity").is_some_and(|name| !name.is_empty())
            && !peer.announces(("Socket-Type", b"REQ"))
    }

    fn left(&mut self, pipes: &mut Pipes, id: PeerId, _: &Cause) {
        let pipe = &pipes[id];
        if let Some(peer) = pipe.profile()
            && (pipe.origin.peer_name.is_none() || pipe.is_closed())
        {
            self.forget(&peer.routing_id, id);
        }
    }

    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {
        if let Some(name) = pipes[id].origin.peer_name.as_ref().filter(|_| pipes[id].is_closed()) {
            self.forget(name, id);
        }
    }
}
