//! ROUTER: names its peers, and routes by the first frame.

use std::collections::HashMap;

use bytes::Bytes;

use super::Pattern;
use crate::engine::{Origin, Pipes, Refusal};
use crate::peer::Profile;
use crate::routing::FairQueue;
use crate::{AttachError, Cause, Count, Delivery, DropReason, Message, PeerId};

#[derive(Default)]
pub(crate) struct Router {
    pub mandatory: bool,
    pub handover: bool,
    routes: HashMap<Bytes, PeerId>,
    incoming: FairQueue,
    /// Most sends answer the message just read, which saves hashing its routing id.
    last_sender: Option<PeerId>,
}

impl Router {
    #[inline]
    pub(super) fn route(&self, pipes: &Pipes, routing_id: &[u8]) -> Option<PeerId> {
        if let Some(pipe) = self.last_sender.and_then(|id| pipes.get(id))
            && pipe.joined
            && pipe.profile().is_some_and(|peer| peer.routing_id == routing_id)
        {
            return Some(pipe.id);
        }
        self.routes.get(routing_id).copied().filter(|&id| pipes[id].is_open())
    }

    /// Random, so that ids from before a restart name nobody after it.
    fn unused_routing_id(&self) -> Bytes {
        loop {
            let mut id = [0; 5];
            fastrand::fill(&mut id[1..]);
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

    fn refuse(
        &self,
        pipes: &mut Pipes,
        id: Option<PeerId>,
        message: &Message,
    ) -> Result<Delivery, Refusal> {
        let reason = match id {
            None if self.mandatory => return Err(Refusal::Unroutable),
            None => DropReason::Unroutable,
            Some(_) if self.mandatory => return Err(Refusal::Full),
            Some(id) if pipes.try_relieve(id) => return Err(Refusal::Relieving),
            Some(_) => DropReason::Hwm,
        };
        let bytes = (message.byte_len() - message[0].len()) as u64;
        pipes.drop_new(id, Count { messages: 1, bytes }, reason);
        Ok(Delivery::MISSED)
    }
}

impl Pattern for Router {
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        if message.len() < 2 {
            return Err(Refusal::Empty);
        }
        match self.route(pipes, &message[0]) {
            Some(id) if pipes.has_room(&pipes[id]) => {
                pipes.enqueue_with(id, |outbox| outbox.push_from(message, 1));
                Ok(Delivery::TAKEN)
            }
            id => self.refuse(pipes, id, message),
        }
    }

    fn check_send(&mut self, pipes: &mut Pipes, routing_id: Option<&[u8]>) -> Result<(), Refusal> {
        let has_room = |id: PeerId| pipes[id].is_open() && pipes.has_room(&pipes[id]);
        let accepts = match routing_id {
            _ if !self.mandatory => true,
            Some(routing_id) => has_room(self.route(pipes, routing_id).ok_or(Refusal::Unroutable)?),
            None => self.routes.values().copied().any(has_room),
        };
        if accepts { Ok(()) } else { Err(Refusal::Full) }
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = self.incoming.next(pipes, |_| true)?;
        let sender = pipes[id].next_sender()?;
        // Copied first, since taking the message may be the end of its pipe.
        let routing_id = smallvec::SmallVec::<[u8; 32]>::from_slice(&sender.routing_id);
        let mut message = self.incoming.take(pipes, id)?;
        message.push_front(&routing_id[..]);
        self.last_sender = Some(id);
        Some(message)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        self.incoming.can_recv(pipes)
    }

    fn open_lanes(&mut self, pipes: &mut Pipes) {
        if let Some(id) = self.incoming.only(pipes)
            && let Some(sender) = pipes[id].profile().filter(|_| pipes[id].joined)
        {
            let routing_id = sender.routing_id.clone();
            pipes.open_outbound_lane(&[id], &routing_id);
            pipes.open_inbound_lane([id].into_iter(), &routing_id);
        }
    }

    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.incoming.offer(pipes, id);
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
            if !self.handover || pipes[holder].origin.peer_name.is_some() {
                return Err(Cause::DuplicateRoutingId);
            }
            self.evict(pipes, holder, Cause::HandedOver);
        }
        self.routes.insert(peer.routing_id.clone(), id);
        Ok(())
    }

    fn leaving(&mut self, pipes: &mut Pipes, id: PeerId) {
        let pipe = &pipes[id];
        if let Some(peer) = pipe.profile()
            && (pipe.origin.peer_name.is_none() || pipe.finishing)
        {
            self.forget(&peer.routing_id, id);
        }
    }

    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {
        if let Some(name) = pipes[id].origin.peer_name.as_ref().filter(|_| pipes[id].finishing) {
            self.forget(name, id);
        }
    }
}
