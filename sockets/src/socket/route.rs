//! What a ROUTER can do, and the types that it can address.

use std::fmt::Display;

use bytes::Bytes;

use super::{Socket, parse_endpoint};
use crate::kind::{self, Addressable};
use crate::pattern::Router;
use crate::{AttachError, InvalidRoutingId, link};

fn parse_routing_id(id: &[u8]) -> Result<Bytes, InvalidRoutingId> {
    match id {
        [1..=255, ..] if id.len() <= 255 => Ok(Bytes::copy_from_slice(id)),
        _ => Err(InvalidRoutingId),
    }
}

impl<K: Addressable> Socket<K> {
    /// The name by which ROUTER peers know this socket, for later binds and connects. Without
    /// one, a ROUTER makes up a new name for each connection.
    pub fn set_routing_id(&self, id: impl AsRef<[u8]>) -> Result<(), InvalidRoutingId> {
        let id = parse_routing_id(id.as_ref())?;
        self.core.with(|state| state.routing_id = id);
        Ok(())
    }

    /// Sends one empty frame on each new connection, so that a ROUTER learns of this socket at
    /// once.
    pub fn set_probe(&self, probe: bool) {
        self.core.with(|state| state.probes = probe);
    }
}

impl Socket<kind::Router> {
    /// Like [`connect`](Self::connect), and gives the peer a routing id, which can be sent to at
    /// once. Its queue lasts through redials.
    pub fn connect_as(
        &self,
        endpoint: impl Display,
        routing_id: impl AsRef<[u8]>,
    ) -> Result<(), AttachError> {
        let name = parse_routing_id(routing_id.as_ref())?;
        link::connect(&self.core, parse_endpoint(endpoint)?, Some(name), |options| options)
            .map(drop)
    }

    /// Makes a send to an unknown peer fail with [`Unroutable`](crate::SendError::Unroutable), and
    /// one to a full peer wait until it has room or leaves. Default: both are dropped and counted.
    pub fn set_mandatory(&self, mandatory: bool) {
        self.core.configure(|router: &mut Router| router.mandatory = mandatory);
    }

    /// Lets a new peer take a routing id that is in use, and disconnects its holder. Default: the
    /// newcomer is disconnected.
    pub fn set_handover(&self, handover: bool) {
        self.core.configure(|router: &mut Router| router.handover = handover);
    }
}
