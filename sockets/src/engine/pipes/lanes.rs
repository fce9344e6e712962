//! Shortcuts for a stream, whose messages all go the same way.
//!
//! Now and then a pattern is asked whether its next decisions are all alike. If so it opens a lane,
//! and sends or receives use that without asking again. Anything else that takes the socket's lock
//! closes the lanes first, so no other code ever sees one open.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;

use super::{Mark, Pipes};
use crate::peer::Profile;
use crate::queue::{Load, Queue};
use crate::{Delivery, Message, PeerId};

/// The most that one lane carries, so that its caller still yields in good time.
const LONGEST_RUN: Mark = Mark { messages: 4096, wire: 512 * 1024 };

#[derive(Default)]
pub(crate) struct Lanes {
    pub outbound: Outbound,
    pub inbound: Inbound,
    pub(in crate::engine) is_open: bool,
}

/// Gathers messages for pipes that are all to get them.
#[derive(Default)]
pub(crate) struct Outbound {
    run: Queue,
    /// What every destination has room for. Nothing, while the lane is closed.
    room: Mark,
    destinations: Vec<PeerId>,
    /// Unless empty: the first frame that each message must have, and that is not sent.
    routing_id: Bytes,
}

impl Outbound {
    #[inline(always)]
    pub fn push_frame(&mut self, frame: &[u8]) -> Option<Delivery> {
        self.offer(|run| run.push_frame(frame, false))
    }

    #[inline(always)]
    pub fn push(&mut self, message: &Message) -> Option<Delivery> {
        if self.routing_id.is_empty() {
            self.offer(|run| run.push(message))
        } else if message.len() > 1 && message[0] == self.routing_id {
            self.offer(|run| run.push_from(message, 1))
        } else {
            None
        }
    }

    #[inline(always)]
    fn offer(&mut self, write: impl FnOnce(&mut Queue) -> Load) -> Option<Delivery> {
        if self.room.is_reached_by(self.run.load()) {
            return None;
        }
        write(&mut self.run);
        Some(Delivery::new(self.destinations.len(), 0))
    }
}

/// Holds the inbox of the only pipe that has messages.
#[derive(Default)]
pub(crate) struct Inbound {
    inbox: Queue,
    /// What the inbox held when the lane opened.
    start: Load,
    /// What must be left to the pattern: the last message, and the one that ends a pause.
    floor: Mark,
    source: Option<PeerId>,
    profile: Option<Arc<Profile>>,
    /// Unless empty: the first frame to give each message.
    routing_id: Bytes,
}

impl Inbound {
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Message> {
        if !self.floor.is_exceeded_in_both_by(self.inbox.load()) {
            return None;
        }
        let mut content = self.inbox.pop_content()?;
        content.peer = self.source;
        if let Some(profile) = &self.profile {
            content.profile = Some(Arc::clone(profile));
        }
        let mut message = Message::with_content(content);
        if !self.routing_id.is_empty() {
            message.push_front(&self.routing_id[..]);
        }
        Some(message)
    }
}

impl Pipes {
    /// Has sends go to all of these open pipes, for as long as each has room.
    pub fn open_outbound_lane(&mut self, destinations: &[PeerId], routing_id: Bytes) {
        if destinations.is_empty() || self.conflate_outbound {
            return;
        }
        let mut room = LONGEST_RUN;
        for &id in destinations {
            let queued = self.slots[id].queued();
            // An idle writer would not come for the messages.
            if queued.messages == 0 {
                return;
            }
            room.messages =
                room.messages.min(self.send_mark.messages.saturating_sub(queued.messages));
            room.wire = room.wire.min(self.send_mark.wire.saturating_sub(queued.wire));
        }
        let lane = &mut self.lanes.outbound;
        (lane.room, lane.routing_id) = (room, routing_id);
        lane.destinations.extend_from_slice(destinations);
        self.lanes.is_open = true;
    }

    /// Has receives take from this pipe.
    pub fn open_inbound_lane(&mut self, source: PeerId, routing_id: Bytes) {
        let (pipe, lane) = (&mut self.slots[source], &mut self.lanes.inbound);
        if !pipe.earlier.is_empty() {
            return;
        }
        let start = pipe.inbox.load();
        let kept = if pipe.paused { self.recv_mark.messages / 2 + 1 } else { 1 };
        lane.floor = Mark {
            messages: kept.max(start.messages.saturating_sub(LONGEST_RUN.messages)),
            wire: start.wire.saturating_sub(LONGEST_RUN.wire),
        };
        lane.profile = pipe.profile().filter(|_| pipe.describes).cloned();
        (lane.start, lane.source, lane.routing_id) = (start, Some(source), routing_id);
        mem::swap(&mut lane.inbox, &mut pipe.inbox);
        self.lanes.is_open = true;
    }

    /// Gives the pipes what the lanes hold. Returns what went through them.
    pub(in crate::engine) fn close_lanes(&mut self) -> Load {
        let Lanes { outbound, inbound, is_open } = &mut self.lanes;
        *is_open = false;
        let mut carried = outbound.run.load();
        while let Some(id) = outbound.destinations.pop() {
            let pipe = &mut self.slots[id];
            pipe.note_enqueued(carried);
            if outbound.destinations.is_empty() {
                pipe.outbox.append(&mut outbound.run);
            } else {
                pipe.outbox.append_shared(&mut outbound.run);
            }
        }
        (outbound.room, outbound.routing_id) = Default::default();
        if let Some(id) = inbound.source.take() {
            carried += inbound.start;
            carried -= inbound.inbox.load();
            mem::swap(&mut inbound.inbox, &mut self.slots[id].inbox);
            (inbound.profile, inbound.routing_id) = Default::default();
        }
        carried
    }
}
