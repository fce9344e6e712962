//! Shortcuts for a stream, whose messages all go the same way.
//!
//! Now and then a pattern is asked whether its next decisions are all alike. If so it opens a lane,
//! and sends or receives use that without asking again. Anything else that takes the socket's lock
//! closes the lanes first, so no other code ever sees one open.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;

use super::{Mark, Pipes};
use crate::engine::Pipe;
use crate::message::Content;
use crate::peer::Profile;
use crate::queue::{Load, Queue};
use crate::{Delivery, Message, PeerId};

/// The most that one lane carries, so that its caller still yields in good time.
const LONGEST_RUN: Mark = Mark { messages: 4096, wire: 512 * 1024 };
/// Below this many messages from each source, moving the inboxes would cost more than it saves.
const SHORTEST_RUN: usize = 8;
const MOST_SOURCES: usize = 64;
/// Behind this many bytes a run will wait, so its buffer should be no larger than it is.
const BACKLOG: usize = 2 << 20;
/// Half of a batch this long is worth a write of its own.
const SHORTEST_HALVED: usize = 64;

#[derive(Default)]
pub(crate) struct Lanes {
    pub outbound: Outbound,
    pub inbound: Inbound,
    pub(in crate::engine) is_open: bool,
    /// The inbound lane ends halfway through a batch that the outbound one may be answering.
    pub(in crate::engine) ends_halfway: bool,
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
        debug_assert!(self.routing_id.is_empty());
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

/// Holds the inboxes of all the pipes that have messages, and takes from each in turn.
#[derive(Default)]
pub(crate) struct Inbound {
    sources: Vec<Source>,
    turn: usize,
    /// Unless empty: the first frame to give each message.
    routing_id: Bytes,
}

struct Source {
    id: PeerId,
    inbox: Queue,
    /// What the inbox held when the lane opened.
    start: Load,
    /// The lane takes nothing from an inbox that is down to this.
    floor: Mark,
    profile: Option<Arc<Profile>>,
}

impl Inbound {
    /// Takes the next message from its inbox with `pop`.
    #[inline(always)]
    pub fn take(
        &mut self,
        pop: impl FnOnce(&mut Queue) -> Option<Box<Content>>,
    ) -> Option<Message> {
        let count = self.sources.len();
        let source = self.sources.get_mut(self.turn)?;
        if !source.floor.is_exceeded_in_both_by(source.inbox.load()) {
            return None;
        }
        let mut content = pop(&mut source.inbox)?;
        content.peer = Some(source.id);
        if let Some(profile) = &source.profile {
            content.describe(profile);
        }
        if count > 1 {
            self.turn = if self.turn + 1 < count { self.turn + 1 } else { 0 };
        }
        let message = Message::with_content(content);
        Some(if self.routing_id.is_empty() { message } else { self.address(message) })
    }

    #[inline(never)]
    fn address(&self, mut message: Message) -> Message {
        message.push_front(&self.routing_id[..]);
        message
    }
}

impl Pipes {
    /// Has sends go to all of these open pipes, for as long as each has room.
    pub fn open_outbound_lane(&mut self, destinations: &[PeerId], routing_id: &Bytes) {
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
        (lane.room, lane.routing_id) = (room, routing_id.clone());
        lane.destinations.extend_from_slice(destinations);
        self.lanes.is_open = true;
    }

    /// Has receives take from these pipes in turn, if each has a good many messages.
    pub fn open_inbound_lane(
        &mut self,
        sources: impl Iterator<Item = PeerId> + Clone,
        routing_id: &Bytes,
    ) {
        let is_worth_it = |id| {
            self.get(id).is_some_and(|pipe| {
                pipe.earlier.is_empty()
                    && pipe.inbox.len().saturating_sub(self.left_to_pattern(pipe)) >= SHORTEST_RUN
            })
        };
        let count = sources.clone().count();
        if !(1..=MOST_SOURCES).contains(&count) || !sources.clone().all(is_worth_it) {
            return;
        }
        for id in sources {
            let kept = self.left_to_pattern(&self.slots[id]);
            let pipe = &mut self.slots[id];
            let start = pipe.inbox.load();
            let floor = Mark {
                messages: start.messages.saturating_sub(LONGEST_RUN.messages / count).max(kept),
                wire: start.wire.saturating_sub(LONGEST_RUN.wire / count),
            };
            let profile = pipe.profile().filter(|_| pipe.describes).cloned();
            let inbox = mem::take(&mut pipe.inbox);
            self.lanes.inbound.sources.push(Source { id, inbox, start, floor, profile });
        }
        self.lanes.inbound.routing_id = routing_id.clone();
        self.lanes.is_open = true;
    }

    /// Has a batch of requests answered in two writes. With one, the two ends would take turns to
    /// work and to sleep.
    pub fn halve_batch(&mut self) {
        let Lanes { outbound, inbound, ends_halfway, .. } = &mut self.lanes;
        if let (&[id], [source]) = (&outbound.destinations[..], &mut inbound.sources[..])
            && id == source.id
            && source.inbox.len() >= SHORTEST_HALVED
        {
            let half = (source.inbox.len() + self.slots[id].outbox.len()) / 2;
            *ends_halfway = (source.floor.messages..source.inbox.len()).contains(&half);
            if *ends_halfway {
                source.floor.messages = half;
            }
        }
    }

    /// Has the caller write the answers to the first half of a batch, once it has got that far.
    #[inline(never)]
    pub(in crate::engine) fn write_first_half(&mut self) {
        if let [source] = &self.lanes.inbound.sources[..]
            && source.inbox.len() == source.floor.messages
            && !self.lanes.outbound.run.is_empty()
        {
            self.have_caller_write(source.id);
        }
    }

    /// How many messages a lane must leave: taking the last one, or ending a pause, is more work.
    fn left_to_pattern(&self, pipe: &Pipe) -> usize {
        if pipe.paused { self.recv_mark.messages / 2 + 1 } else { 1 }
    }

    /// Gives the pipes what the lanes hold. Returns what went through them, and how many sources
    /// have had a turn more than the others.
    pub(in crate::engine) fn close_lanes(&mut self) -> (Load, usize) {
        let Lanes { outbound, inbound, is_open, ends_halfway } = &mut self.lanes;
        (*is_open, *ends_halfway) = (false, false);
        let mut carried = outbound.run.load();
        if outbound.destinations.iter().any(|&id| self.slots[id].queued().wire > BACKLOG) {
            outbound.run.trim();
        }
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
        for Source { id, inbox, start, .. } in inbound.sources.drain(..) {
            carried += start;
            carried -= inbox.load();
            self.slots[id].inbox = inbox;
        }
        inbound.routing_id = Bytes::new();
        (carried, mem::take(&mut inbound.turn))
    }
}
