//! One call of `bind` or `connect`, with the settings that it keeps.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;

use super::State;
use crate::quirks::Quirks;
use crate::{AttachError, Endpoint, Options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Bind,
    Connect,
}

pub(crate) struct Origin {
    pub role: Role,
    /// For a bind, as resolved.
    pub endpoint: Endpoint,
    pub options: Options,
    pub quirks: Quirks,
    /// The routing id that this socket announces.
    pub routing_id: Bytes,
    /// The routing id that a ROUTER gives to the peer.
    pub peer_name: Option<Bytes>,
    /// The last peer hung up before the end of its greeting.
    pub greeting_cut_short: AtomicBool,
}

pub(crate) struct Binding {
    pub origin: Arc<Origin>,
    /// The endpoint as given, which `unbind` also accepts.
    pub requested: Endpoint,
    /// Frees the address before it returns.
    pub stop: Box<dyn FnOnce() + Send>,
}

impl State {
    pub fn origin(&self, role: Role, endpoint: Endpoint) -> Result<Origin, AttachError> {
        if self.is_closed() {
            return Err(AttachError::Closed);
        }
        Ok(Origin {
            role,
            endpoint,
            options: self.pipes.options().clone(),
            quirks: self.quirks.clone(),
            routing_id: self.routing_id.clone(),
            peer_name: None,
            greeting_cut_short: AtomicBool::new(false),
        })
    }

    pub fn add_binding(&mut self, binding: Binding) -> Result<(), AttachError> {
        if self.is_closed() {
            self.pipes.effects.later(binding.stop);
            return Err(AttachError::Closed);
        }
        self.bindings.push(binding);
        Ok(())
    }
}
