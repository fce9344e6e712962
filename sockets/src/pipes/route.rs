//! What a pattern decides about a message, and the one function that carries that out.

use std::slice;

use super::{Body, Envelope, Pipe, Pipes};
use crate::queue::{Queue, lasting_copy};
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
    TooLargeForUdp,
    Multipart,
    InvalidGroup,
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
    /// Those who are full get it later, unless a newer one of its topic replaces it.
    KeepLatest,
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

    #[inline(always)]
    fn when_full_at(&self, pipe: &Pipe) -> WhenFull {
        pipe.when_full.unwrap_or(self.when_full)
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
        pipe.needs_care || self.send_mark.is_reached_by(pipe.occupied())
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
        self.check_room(&route)?;
        self.check_drop(&route, occasion.can_yield)?;
        let (mut missed, mut encoded, mut lasting) = (0, None, None);
        for &id in peers {
            let pipe = &self.slots[id];
            let is_taken = match (route.when_full_at(pipe), self.has_room(pipe)) {
                (WhenFull::KeepLatest, has_room) if !has_room || pipe.is_overflowing() => {
                    let copy = lasting.get_or_insert_with(|| body.with_message(lasting_copy));
                    self.overflow_outbox(id, copy)
                }
                (WhenFull::Drop, false) => false,
                _ => {
                    self.enqueue_with_care(id, &route, body, &mut encoded);
                    true
                }
            };
            if !is_taken {
                self.drop_new(Some(id), count, DropReason::Hwm);
                missed += 1;
            }
        }
        Ok(Delivery::new(peers.len() - missed, missed))
    }

    #[inline(always)]
    fn enqueue_with_care(
        &mut self,
        id: PeerId,
        route: &Route<'_>,
        body: Body<'_>,
        encoded: &mut Option<Queue>,
    ) {
        let needs_care = self.slots[id].needs_care;
        if needs_care {
            self.clear_the_way(id);
        }
        if route.may_share(body) {
            self.enqueue_one_of_many(id, body, route.is_urgent, encoded);
        } else {
            self.enqueue_body(id, route.is_urgent, route.envelope, body);
        }
        if needs_care {
            self.note_deadline(id, None);
        }
    }

    /// The peers for which the route would wait.
    pub fn awaited<'a>(&'a self, route: &'a Route<'_>) -> impl Iterator<Item = &'a Pipe> {
        let pipes = route.peers().iter().map(|&id| &self.slots[id]);
        pipes.filter(|pipe| route.when_full_at(pipe) == WhenFull::Wait)
    }

    /// Fails if the route has to wait for room, and notes for whose.
    pub fn check_room(&mut self, route: &Route<'_>) -> Result<(), Refusal> {
        let full = self.awaited(route).find(|pipe| !self.has_room(pipe)).map(|pipe| pipe.id);
        self.waiters.full_peer = full;
        full.map_or(Ok(()), |_| Err(Refusal::Full))
    }

    /// Fails while writing or yielding may yet make room, so that only a slow peer loses messages.
    fn check_drop(&mut self, route: &Route<'_>, can_yield: bool) -> Result<(), Refusal> {
        let (mut is_writing, mut is_patient) = (false, false);
        for &id in route.peers() {
            let pipe = &self.slots[id];
            // One that is known to be slow loses nothing more by it.
            let can_yield = can_yield && pipe.overflow.is_none();
            if self.has_room(pipe) || route.when_full_at(pipe) == WhenFull::Exceed {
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
