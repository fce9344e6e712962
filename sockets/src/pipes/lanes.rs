//! Shortcuts for a run of messages that all go the same way.
//!
//! An outbound lane is the last route, for as long as it repeats. An inbound lane is the receive
//! rotation, for as long as every pipe in it has messages. Anything else that takes the socket's
//! lock closes the lanes first, so no other code ever sees one open.

use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Body, Envelope, Pipes, Route};
use crate::queue::{MAX_HEADER, Queue};
use crate::report::load::{Load, Mark};
use crate::report::peer::Profile;
use crate::tuning::{SHARE_FAN_OUT_FROM, SHORTEST_HALVED_BATCH, SLICE_FROM};
use crate::{Delivery, DropReason, Message, PeerId};

/// Opening and closing lanes costs about as much as two messages, so it is tried this seldom.
const OPERATIONS_BEFORE_LANES: u8 = 8;
/// The most that one lane gathers before its pipes get it.
const LANE_MESSAGES: usize = 4096;
const LANE_BYTES: usize = 512 * 1024;
/// Below this many messages from each peer, moving the inboxes would cost more than it saves.
const SHORTEST_INBOUND_LANE: usize = 8;
const MOST_LANE_SOURCES: usize = 64;
/// Behind this many bytes a lane's messages will wait, so their buffer is cut down to size.
const TRIM_BEHIND: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Lanes {
    pub outbound: Outbound,
    pub inbound: Inbound,
    is_open: bool,
    /// The inbound lane ends halfway through a batch that the outbound one may be answering.
    ends_halfway: bool,
    /// How many operations have gone through the pattern since lanes were last tried.
    since_last_try: u8,
    was_recv: bool,
    /// How many messages have gone out and come in through lanes.
    pub carried: (u64, u64),
}

impl Lanes {
    /// Whether this operation should try to open lanes. Either kind closes both, and only a send
    /// can open both, so a receive that follows a send leaves that to the next one.
    #[inline]
    pub fn are_due(&mut self, is_recv: bool) -> bool {
        let follows_recv = mem::replace(&mut self.was_recv, is_recv);
        self.since_last_try += 1;
        let is_due = self.since_last_try >= OPERATIONS_BEFORE_LANES && (follows_recv || !is_recv);
        if is_due {
            self.since_last_try = 0;
        }
        is_due
    }
}

/// Gathers messages for pipes that are all to get them.
#[derive(Default)]
pub(crate) struct Outbound {
    run: Queue,
    /// What every destination has room for. Nothing, while the lane is closed.
    room: Mark,
    destinations: Vec<PeerId>,
    /// The full pipes that miss them.
    stalled: Vec<PeerId>,
    /// Unless empty: the first frame that each message must have, and that is not sent.
    routing_id: Vec<u8>,
}

impl Outbound {
    #[inline(always)]
    pub fn push(&mut self, body: Body<'_>) -> Option<Delivery> {
        // The message that fills a pipe has it written, so that one must take the long way.
        let most =
            Load { messages: 1, payload: 0, wire: body.bytes() + MAX_HEADER * body.frames() };
        if self.room.is_reached_by(self.run.load() + most) {
            return None;
        } else if self.routing_id.is_empty() {
            Envelope::None.write(body, &mut self.run);
        } else {
            if body.frames() < 2 {
                return None;
            }
            self.push_addressed(&body)?;
        }
        Some(Delivery::new(self.destinations.len(), self.stalled.len()))
    }

    #[inline(never)]
    fn push_addressed(&mut self, &body: &Body<'_>) -> Option<()> {
        (body.first_frame() == self.routing_id)
            .then(|| _ = Envelope::RoutingId.write(body, &mut self.run))
    }
}

/// Holds the inboxes of all the pipes that have messages, and takes from each in turn.
#[derive(Default)]
pub(crate) struct Inbound {
    sources: Vec<Source>,
    turn: usize,
    /// Unless empty: a frame to put before each message.
    prefix: SmallVec<[u8; 16]>,
}

struct Source {
    id: PeerId,
    inbox: Queue,
    /// How many messages the inbox held when the lane opened.
    start: usize,
    /// The lane takes nothing from an inbox that is down to this.
    floor: Mark,
    profile: Option<Arc<Profile>>,
}

impl Inbound {
    /// Takes the next message, if it is of the commonest kind.
    #[inline(always)]
    pub fn take_small(&mut self) -> Option<Message> {
        self.take(true)
    }

    #[inline(always)]
    pub fn take_any(&mut self) -> Option<Message> {
        self.take(false)
    }

    #[inline(always)]
    fn take(&mut self, only_small: bool) -> Option<Message> {
        let count = self.sources.len();
        let source = self.sources.get_mut(self.turn)?;
        if !source.floor.is_exceeded_in_both_by(source.inbox.load()) {
            return None;
        }
        let mut content =
            if only_small { source.inbox.pop_small() } else { source.inbox.pop_any() }?;
        content.peer = Some(source.id);
        if let Some(profile) = &source.profile {
            content.describe(profile);
        }
        if count > 1 {
            self.turn = if self.turn + 1 < count { self.turn + 1 } else { 0 };
        }
        let message = Message::with_content(content);
        Some(if self.prefix.is_empty() { message } else { self.add_prefix(message) })
    }

    #[inline(never)]
    fn add_prefix(&self, mut message: Message) -> Message {
        message.push_front(&self.prefix[..]);
        message
    }
}

impl Pipes {
    /// Has sends follow the route that `body` has just taken, for as long as its pipes have room.
    /// The `missed` ones that were given up on go on missing.
    pub fn open_outbound_lane(&mut self, route: &Route<'_>, body: Body<'_>, missed: usize) {
        let (mut room, mut full) = (Mark { messages: LANE_MESSAGES, wire: LANE_BYTES }, 0);
        for outbox in route.peers().iter().map(|&id| &self.slots[id].outbox) {
            // An idle writer would not come for the messages.
            let is_idle = outbox.waiting().messages == 0 && outbox.has_room();
            if is_idle || !outbox.is_plain() || outbox.is_overflowing() {
                return;
            } else if outbox.has_room() {
                let left = outbox.room();
                room.messages = room.messages.min(left.messages);
                room.wire = room.wire.min(left.wire);
            } else {
                full += 1;
            }
        }
        // A message for nobody has to be counted.
        if full != missed || full == route.peers().len() {
            return;
        }
        match route.envelope {
            Envelope::None => {}
            Envelope::RoutingId => {
                self.lanes.outbound.routing_id.extend_from_slice(body.first_frame())
            }
            Envelope::Delimited(_) | Envelope::Tagged(_) => return,
        }
        for &id in route.peers() {
            let has_room = self.slots[id].outbox.has_room();
            let Outbound { destinations, stalled, .. } = &mut self.lanes.outbound;
            if has_room { destinations } else { stalled }.push(id);
        }
        self.lanes.outbound.room = room;
        self.lanes.is_open = true;
    }

    /// Has receives take from the pipes with messages in turn, if each has a good many, and put
    /// `prefix` before each message unless it is empty.
    pub fn open_inbound_lane(&mut self, prefix: &[u8]) {
        let is_worth_it = |id| {
            self.get(id).is_some_and(|pipe| pipe.inbox.free_to_take() >= SHORTEST_INBOUND_LANE)
        };
        let count = self.unread.len();
        // A receiver served by a lane would keep its place in line.
        // The ledger needs the order in which messages were taken.
        let most = if self.options().confirm_later { 1 } else { MOST_LANE_SOURCES };
        if !(1..=most).contains(&count)
            || self.has_waiting_receivers()
            || !self.unread.iter().all(is_worth_it)
        {
            return;
        }
        for id in self.unread.iter() {
            let (pipe, mut inbox) = (&mut self.slots[id], Queue::default());
            let most = pipe.inbox.free_to_take().min(LANE_MESSAGES / count);
            pipe.inbox.swap_queue(&mut inbox);
            let Load { messages: start, wire, .. } = inbox.load();
            let floor =
                Mark { messages: start - most, wire: wire.saturating_sub(LANE_BYTES / count) };
            let profile = pipe.profile().filter(|_| pipe.describes).cloned();
            self.lanes.inbound.sources.push(Source { id, inbox, start, floor, profile });
        }
        self.lanes.inbound.prefix.extend_from_slice(prefix);
        self.lanes.is_open = true;
        self.halve_batch();
    }

    /// Has a batch of requests answered in two writes. With one, the two ends would take turns to
    /// work and to sleep.
    fn halve_batch(&mut self) {
        let Lanes { outbound, inbound, ends_halfway, .. } = &mut self.lanes;
        if let (&[id], [source]) = (&outbound.destinations[..], &mut inbound.sources[..])
            && id == source.id
            && source.inbox.len() >= SHORTEST_HALVED_BATCH
        {
            let half = (source.inbox.len() + self.slots[id].outbox.waiting().messages) / 2;
            *ends_halfway = (source.floor.messages..source.inbox.len()).contains(&half);
            if *ends_halfway {
                source.floor.messages = half;
            }
        }
    }

    /// Closes the lanes for a receive that they could not serve, and has the caller write the
    /// answers to the first half of a batch if it has got that far.
    #[inline]
    pub fn leave_inbound_lane(&mut self) {
        if self.lanes.ends_halfway
            && let [source] = &self.lanes.inbound.sources[..]
            && source.inbox.len() == source.floor.messages
        {
            self.write_now(source.id);
        }
        self.close_lanes();
    }

    #[inline]
    pub fn close_lanes(&mut self) {
        if self.lanes.is_open {
            self.empty_lanes();
        }
    }

    /// Gives the pipes what the lanes hold.
    #[inline(never)]
    fn empty_lanes(&mut self) {
        (self.lanes.is_open, self.lanes.ends_halfway) = (false, false);
        while let Some(Source { id, mut inbox, start, .. }) = self.lanes.inbound.sources.pop() {
            let taken = (start - inbox.len()) as u64;
            self.lanes.carried.1 += taken;
            self.slots[id].inbox.swap_queue(&mut inbox);
            self.note_handed_out(Some(id), taken);
        }
        let inbound = &mut self.lanes.inbound;
        inbound.prefix.clear();
        (0..mem::take(&mut inbound.turn)).for_each(|_| self.unread.advance());

        let sent = self.lanes.outbound.run.load();
        self.lanes.carried.0 += sent.messages as u64;
        while let Some(id) = self.lanes.outbound.stalled.pop() {
            if sent.messages > 0 {
                self.refuse(Some(id), sent.into(), DropReason::Hwm);
            }
        }
        let destinations = &self.lanes.outbound.destinations;
        let must_share = destinations.len() > 1
            && sent.payload >= SHARE_FAN_OUT_FROM
            && destinations.iter().any(|&id| self.should_share(&self.slots[id]));
        let Outbound { run, room, destinations, routing_id, .. } = &mut self.lanes.outbound;
        if destinations.iter().any(|&id| self.slots[id].outbox.queued().wire > TRIM_BEHIND) {
            run.trim();
        }
        if must_share {
            run.seal();
        }
        while let Some(id) = destinations.pop() {
            let outbox = &mut self.slots[id].outbox;
            // What went before the lane is sealed now, and a slow sender opens many short lanes.
            let trims = outbox.queued().wire > TRIM_BEHIND && sent.wire >= SLICE_FROM;
            outbox.push_run(run, !destinations.is_empty(), trims);
        }
        *room = Mark::default();
        routing_id.clear();
    }
}
