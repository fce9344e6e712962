//! What a pattern decides about a message, and the one function that carries that out.

use std::slice;

use super::{Body, Envelope, Pipes};
use crate::tuning::{SHARE_FAN_OUT_FROM, WRITE_FROM};
use crate::{Delivery, DropReason, PeerId};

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
    /// It is queued all the same, because the pattern has a limit of its own.
    Exceed,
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
#[derive(Clone, Copy, Default)]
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
        match *peers {
            [id] if !self.needs_care(id) => {
                // Not for a fan-out, whose many long writes would keep the thread from other tasks.
                let is_urgent = is_urgent || self.slots[id].outbox.load().wire >= WRITE_FROM;
                self.enqueue_body(id, is_urgent, route.envelope, body);
                Ok(Delivery::new(1, 0))
            }
            _ => self.send_to_all(Route { is_urgent, ..route }, body, occasion),
        }
    }

    #[inline(always)]
    pub(super) fn enqueue_body(
        &mut self,
        id: PeerId,
        is_urgent: bool,
        envelope: Envelope<'_>,
        body: Body<'_>,
    ) {
        self.enqueue(
            id,
            is_urgent,
            #[inline(always)]
            |outbox| envelope.write(body, outbox),
        );
    }

    #[inline(always)]
    fn needs_care(&self, id: PeerId) -> bool {
        let pipe = &self.slots[id];
        pipe.conflates || self.send_mark.is_reached_by(pipe.occupied())
    }

    #[inline(never)]
    fn send_to_all(
        &mut self,
        route: Route<'_>,
        body: Body<'_>,
        occasion: Occasion,
    ) -> Result<Delivery, Refusal> {
        let peers = route.peers();
        if peers.is_empty() || route.may_share(body) || peers.iter().any(|&id| self.needs_care(id))
        {
            return self.send_with_care(route, body, occasion);
        }
        for &id in peers {
            self.enqueue_body(id, route.is_urgent, route.envelope, body);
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
            WhenFull::Exceed => {}
        }
        let (mut missed, mut encoded, may_share) = (0, None, route.may_share(body));
        for &id in peers {
            if !self.has_room(&self.slots[id]) && route.when_full != WhenFull::Exceed {
                self.drop_new(Some(id), count, DropReason::Hwm);
                missed += 1;
                continue;
            }
            self.drop_replaced(id);
            if may_share {
                self.enqueue_one_of_many(id, body, route.is_urgent, &mut encoded);
            } else {
                self.enqueue_body(id, route.is_urgent, route.envelope, body);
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
