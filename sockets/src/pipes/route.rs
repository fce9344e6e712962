//! What a pattern decides about a message, and the one function that carries that out.

use std::slice;

use super::outbox::{Outbox, Parcel};
use super::{Body, Envelope, Pipe, Pipes, Size, WhenFull};
use crate::tuning::{COPIED_FAN_OUT, SHARE_FAN_OUT_FROM, SHARE_FROM};
use crate::{Count, Delivery, DropReason, PeerId};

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

    /// Whether the caller should write `outbox` now, which is one of so many `peers`' outboxes. A long batch
    /// counts only without a fan-out, whose many long writes would keep the thread from other tasks.
    #[inline(always)]
    fn is_urgent_for(&self, outbox: &Outbox, peers: usize) -> bool {
        self.is_urgent || (peers == 1 && outbox.has_long_batch())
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

impl Pipes {
    /// Queues a message as its route says, or does nothing at all. A caller that `can_yield` is asked to,
    /// before a peer misses the message.
    // Inlined into each pattern, where most of the route is constant.
    #[inline(always)]
    pub fn send(
        &mut self,
        route: Route<'_>,
        body: Body<'_>,
        can_yield: bool,
    ) -> Result<Delivery, Refusal> {
        if let Envelope::Delimited(hops) = route.envelope {
            let envelope = Size { frames: hops.len() + 1, bytes: hops.byte_len() };
            self.rules.check_size(body.size().behind(envelope))?;
        }
        match *route.peers() {
            [id] if self.slots[id].outbox.has_plain_room() => {
                self.push_plain(id, &route, body, 1);
                Ok(Delivery::new(1, 0))
            }
            _ => self.send_to_all(route, body, can_yield),
        }
    }

    #[inline(always)]
    fn push_plain(&mut self, id: PeerId, route: &Route<'_>, body: Body<'_>, peers: usize) {
        let outbox = &mut self.slots[id].outbox;
        let is_turning_point = outbox.push_plain(route.envelope, body);
        let is_urgent = route.is_urgent_for(outbox, peers);
        if is_turning_point || is_urgent {
            let was_idle = outbox.queued().messages == 1;
            self.choose_writer(id, was_idle, is_urgent, peers);
        }
    }

    #[inline(never)]
    fn send_to_all(
        &mut self,
        route: Route<'_>,
        body: Body<'_>,
        can_yield: bool,
    ) -> Result<Delivery, Refusal> {
        let peers = route.peers();
        let are_plain = || peers.iter().all(|&id| self.slots[id].outbox.has_plain_room());
        if peers.is_empty() || route.may_share(body) || !are_plain() {
            return self.send_general(route, body, can_yield);
        }
        for &id in peers {
            self.push_plain(id, &route, body, peers.len());
        }
        Ok(Delivery::new(peers.len(), 0))
    }

    /// The rest of [`send`](Self::send), for a message that may have to wait, or be dropped or shared.
    #[inline(never)]
    fn send_general(
        &mut self,
        route: Route<'_>,
        body: Body<'_>,
        can_yield: bool,
    ) -> Result<Delivery, Refusal> {
        let (peers, mut parcel) = (route.peers(), Parcel::new(route.envelope, body));
        match route.to {
            Destination::Dropped(id, reason) => {
                self.refuse(id, parcel.count(), reason);
                return Ok(Delivery::MISSED);
            }
            Destination::Peers([]) => self.totals.unmatched += parcel.count(),
            _ => {}
        }
        if peers.iter().any(|&id| !self.slots[id].outbox.has_room()) {
            self.check_room(&route)?;
            self.check_drop(&route, can_yield)?;
        }
        let mut taken = 0;
        for &id in peers {
            parcel.by_reference = route.may_share(body)
                && (body.bytes() >= SHARE_FROM || self.should_share(&self.slots[id]));
            let outbox = &mut self.slots[id].outbox;
            let was_idle = outbox.is_drained();
            let is_taken = outbox.push(&mut parcel, route.when_full, &mut self.effects);
            let is_urgent = route.is_urgent_for(outbox, peers.len());
            if was_idle || (is_taken && (is_urgent || !outbox.has_room())) {
                self.choose_writer(id, was_idle, is_urgent, peers.len());
            }
            self.tend_outbox(id);
            if self.slots[id].outbox.is_absent() {
                self.account(id);
            }
            taken += usize::from(is_taken);
        }
        Ok(Delivery::new(taken, peers.len() - taken))
    }

    /// Copies are quicker to write, but only while they are soon written. An inproc peer keeps them.
    pub(super) fn should_share(&self, pipe: &Pipe) -> bool {
        pipe.outbox.queued().wire.saturating_mul(self.len()) > COPIED_FAN_OUT || pipe.is_in_process
    }

    /// Counts messages that sends accepted and did not queue, for a peer or else for the socket.
    pub(super) fn refuse(&mut self, id: Option<PeerId>, count: Count, reason: DropReason) {
        if let Some(id) = id.filter(|&id| self.get(id).is_some()) {
            return self.change_outbox(id, |outbox, _| outbox.refuse(count, reason));
        }
        self.totals.accepted += count;
        self.totals.dropped[reason as usize] += count;
        self.warn_of_drops(None, count.messages, reason);
    }

    /// The peers for which the route would wait.
    pub fn awaited<'a>(&'a self, route: &'a Route<'_>) -> impl Iterator<Item = &'a Pipe> + Clone {
        let pipes = route.peers().iter().map(|&id| &self.slots[id]);
        pipes.filter(|pipe| pipe.outbox.policy(route.when_full) == WhenFull::Wait)
    }

    /// Fails if the route has to wait for room, and notes whose it needs.
    pub fn check_room(&mut self, route: &Route<'_>) -> Result<(), Refusal> {
        if self.awaited(route).all(|pipe| pipe.outbox.has_room()) {
            return Ok(());
        }
        self.senders.needed = self.awaited(route).map(|pipe| pipe.id).collect();
        Err(Refusal::Full)
    }

    /// Fails while writing or yielding may yet make room, so that only a slow peer loses messages.
    fn check_drop(&mut self, route: &Route<'_>, can_yield: bool) -> Result<(), Refusal> {
        let (mut is_writing, mut should_yield) = (false, false);
        for &id in route.peers() {
            let outbox = &self.slots[id].outbox;
            // One that is known to be slow loses nothing more by it.
            let can_yield = can_yield && !outbox.is_overflowing();
            if outbox.has_room() || outbox.policy(route.when_full) == WhenFull::Exceed {
                continue;
            }
            if self.write_now(id) {
                is_writing = true;
            } else if let Some(link) = self.slots[id].link.as_mut().filter(|_| can_yield) {
                should_yield |= link.yield_allowance.allows_yield();
            }
        }
        match (is_writing, should_yield) {
            (true, _) => Err(Refusal::Writing),
            (_, true) => Err(Refusal::Stalled),
            _ => Ok(()),
        }
    }
}
