//! `Serialize` for counters, reasons, peers and events.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::figures::Figure;
use crate::rpc::{CallStats, RequestStats};
use crate::{CacheStats, Cause, Count, DiscardReason, DropReason, Event, Peer, PeerId, Stats};

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Total(number) | Self::Level(number) => serializer.serialize_u64(*number),
            Self::Group(parts) | Self::ByReason(parts) => {
                serializer.collect_map(parts.iter().map(|(name, part)| (name, part)))
            }
        }
    }
}

macro_rules! serialize_as {
    ($form:expr; $($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $form(self).serialize(serializer)
            }
        }
    )*};
}

serialize_as!(Figure::from; Count, Stats, CacheStats, CallStats, RequestStats);
serialize_as!(|reason: &Self| reason.name(); DropReason, DiscardReason);
serialize_as!(ToString::to_string; PeerId);

/// Without its metadata, which may hold anything.
impl Serialize for Peer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut peer = serializer.serialize_struct("Peer", 5)?;
        peer.serialize_field("peer", &self.id())?;
        peer.serialize_field("endpoint", &self.endpoint().to_string())?;
        peer.serialize_field("address", &self.address().map(ToString::to_string))?;
        peer.serialize_field("user_id", &self.user_id())?;
        peer.serialize_field("stats", self.stats())?;
        peer.end()
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut event = serializer.serialize_struct("Event", 6)?;
        event.serialize_field("event", self.kind().name())?;
        event.serialize_field("cause", &self.cause().map(Cause::name))?;
        event.serialize_field("peer", &self.peer())?;
        event.serialize_field("endpoint", &self.endpoint().to_string())?;
        event.serialize_field("address", &self.address().map(ToString::to_string))?;
        event.serialize_field("text", &self.kind().to_string())?;
        event.end()
    }
}
