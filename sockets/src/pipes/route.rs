//! What a pattern decides about a message, and the one function that carries that out.

use std::slice;

use super::Pipes;
use crate::load::Load;
use crate::queue::Queue;
use crate::tuning::{SHARE_FAN_OUT_FROM, SHARE_FROM};
use crate::{Count, Delivery, DropReason, Message, PeerId};

/// Why a send did not go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these mirror SendError")]
// As wide as a `Delivery`, so that a result of the two is returned in registers.
#[repr(u64)]
pub enum Refusal {
    Full,
    Unroutable,
    OutOfTurn,
    TooManyBytes,
    TooManyFrames,
    Empty,
    Closed,
    NoRuntime,
    /// A full pipe is about to be written: try again at once. The engine does so itself.
    Writing,
    /// A full peer may only need a turn: yield, and try again. The engine does so itself.
    Stalled,
}

/// What is being sent. A small lone frame is queued without making a message of it.
#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Frame(&'a [u8]),
    Message(&'a Message),
}

impl<'a> From<&'a [u8]> for Body<'a> {
    fn from(frame: &'a [u8]) -> Self {
        Self::Frame(frame)
    }
}

impl<'a> From<&'a Message> for Body<'a> {
    fn from(message: &'a Message) -> Self {
        Self::Message(message)
    }
}

impl<'a> Body<'a> {
    /// `None` if the frame is so large that it should be queued by reference.
    #[inline]
    pub fn small_frame(frame: &'a [u8]) -> Option<Self> {
        (frame.len() < SHARE_FROM).then_some(Self::Frame(frame))
    }

    #[inline]
    pub fn frames(self) -> usize {
        match self {
            Self::Frame(_) => 1,
            Self::Message(message) => message.len(),
        }
    }

    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Self::Frame(frame) => frame.len(),
            Self::Message(message) => message.byte_len(),
        }
    }

    #[inline]
    pub fn first_frame(self) -> &'a [u8] {
        match self {
            Self::Frame(frame) => frame,
            Self::Message(message) => message.get(0).unwrap_or_default(),
        }
    }

    pub fn with_message<T>(self, action: impl FnOnce(&Message) -> T) -> T {
        match self {
            Self::Frame(frame) => action(&frame.into()),
            Self::Message(message) => action(message),
        }
    }
}

/// How what goes on the wire differs from the body.
#[derive(Clone, Copy)]
pub(crate) enum Envelope<'a> {
    None,
    /// The first frame chose the peer, and is left out.
    RoutingId,
    /// These frames, and an empty one, come first.
    Delimited(&'a Message),
}

impl Envelope<'_> {
    #[inline(always)]
    pub(super) fn write(self, body: Body<'_>, queue: &mut Queue) -> Load {
        let mut load = Load::default();
        if let Self::Delimited(hops) = self {
            if hops.shared().is_empty() {
                hops.frames().for_each(|frame| load += queue.push_frame(frame, true));
            } else {
                load += queue.push_frames(hops, 0, true);
            }
            load += queue.push_frame(&[], true);
        }
        load + match (self, body) {
            (Self::RoutingId, Body::Message(message)) => queue.push_from(message, 1),
            (_, Body::Message(message)) => queue.push(message),
            (_, Body::Frame(frame)) => queue.push_frame(frame, false),
        }
    }

    fn count(self, body: Body<'_>) -> Count {
        let bytes = match self {
            Self::None => body.bytes(),
            Self::RoutingId => body.bytes() - body.first_frame().len(),
            Self::Delimited(hops) => body.bytes() + hops.byte_len(),
        };
        Count { messages: 1, bytes: bytes as u64 }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Destination<'a> {
    Peer(PeerId),
    /// With none, the message counts as unmatched.
    Peers(&'a [PeerId]),
    /// It is accepted, and counted as dropped for this peer or for the socket.
    Dropped(Option<PeerId>, DropReason),
    /// No pipe takes it: it is an instruction that the pattern acts on in `sent`, or not known yet.
    Pattern,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    /// Nobody gets the message until all have room.
    Wait,
    /// Those who are full miss it.
    Drop,
}

#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub to: Destination<'a>,
    pub envelope: Envelope<'a>,
    pub when_full: WhenFull,
    /// No later message would share the write, as after a request.
    pub is_urgent: bool,
}

impl<'a> Route<'a> {
    pub const TO_PATTERN: Self = Self::new(Destination::Pattern, WhenFull::Drop);

    #[inline]
    pub const fn new(to: Destination<'a>, when_full: WhenFull) -> Self {
        Self { to, envelope: Envelope::None, when_full, is_urgent: false }
    }

    #[inline(always)]
    fn may_share(&self, body: Body<'_>) -> bool {
        self.peers().len() > 1 && body.bytes() >= SHARE_FAN_OUT_FROM
    }

    #[inline]
    pub fn peers(&self) -> &[PeerId] {
        match &self.to {
            Destination::Peer(id) => slice::from_ref(id),
            Destination::Peers(ids) => ids,
            Destination::Dropped(..) | Destination::Pattern => &[],
        }
    }
}

/// What the engine knows about the caller of one send.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    /// How many writes would cost little beside the time that it has spent since its last send.
    pub affordable_writes: u32,
    pub can_yield: bool,
}

impl Pipes {
    /// Queues a message as its route says, or does nothing at all.
    // Inlined into each pattern, where most of the route is constant.
    #[inline(always)]
    pub fn send(
        &mut self,
        route: Route<'_>,
        body: Body<'_>,
        occasion: Occasion,
    ) -> Result<Delivery, Refusal> {
        let peers = route.peers();
        let is_urgent = route.is_urgent || occasion.affordable_writes as usize >= peers.len();
        let needs_care = |&id: &PeerId| {
            let pipe = &self.slots[id];
            pipe.conflates || self.send_mark.is_reached_by(pipe.occupied())
        };
        if peers.is_empty() || route.may_share(body) || peers.iter().any(needs_care) {
            return self.send_with_care(Route { is_urgent, ..route }, body, occasion);
        }
        for &id in peers {
            self.enqueue(id, is_urgent, |outbox| route.envelope.write(body, outbox));
        }
        Ok(Delivery::new(peers.len(), 0))
    }

    /// The rest of [`send`](Self::send), for a message that may have to wait, or be dropped or shared.
    #[inline(never)]
    fn send_with_care(
        &mut self,
        route: Route<'_>,
        body: Body<'_>,
        occasion: Occasion,
    ) -> Result<Delivery, Refusal> {
        let (peers, count) = (route.peers(), route.envelope.count(body));
        match route.to {
            Destination::Dropped(id, reason) => {
                self.drop_new(id, count, reason);
                return Ok(Delivery::MISSED);
            }
            Destination::Peers([]) => self.totals.unmatched += count,
            _ => {}
        }
        match route.when_full {
            WhenFull::Wait => self.check_room(&route)?,
            WhenFull::Drop => self.check_drop(peers, occasion.can_yield)?,
        }
        let (mut missed, mut encoded, may_share) = (0, None, route.may_share(body));
        for &id in peers {
            if !self.has_room(&self.slots[id]) {
                self.drop_new(Some(id), count, DropReason::Hwm);
                missed += 1;
                continue;
            }
            self.drop_replaced(id);
            if may_share {
                self.enqueue_one_of_many(id, body, route.is_urgent, &mut encoded);
            } else {
                self.enqueue(id, route.is_urgent, |outbox| route.envelope.write(body, outbox));
            }
        }
        Ok(Delivery::new(peers.len() - missed, missed))
    }

    /// Fails if the route has to wait for room, and notes for whose.
    pub fn check_room(&mut self, route: &Route<'_>) -> Result<(), Refusal> {
        let peers = if route.when_full == WhenFull::Wait { route.peers() } else { &[] };
        self.waiters.full_peer = peers.iter().copied().find(|&id| !self.has_room(&self.slots[id]));
        self.waiters.full_peer.map_or(Ok(()), |_| Err(Refusal::Full))
    }

    /// Fails while writing or yielding may yet make room, so that only a slow peer loses messages.
    fn check_drop(&mut self, peers: &[PeerId], can_yield: bool) -> Result<(), Refusal> {
        let (mut is_writing, mut is_patient) = (false, false);
        for &id in peers {
            if self.has_room(&self.slots[id]) {
            } else if self.write_now(id) {
                is_writing = true;
            } else if let Some(link) = self.slots[id].link.as_mut().filter(|_| can_yield) {
                is_patient |= link.patience.allows_yield();
            }
        }
        match (is_writing, is_patient) {
            (true, _) => Err(Refusal::Writing),
            (_, true) => Err(Refusal::Stalled),
            _ => Ok(()),
        }
    }
}
