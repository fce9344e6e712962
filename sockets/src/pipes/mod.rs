//! A socket's pipes, and all that a pattern may do with them.

mod body;
mod dealing;
mod deferred;
mod effects;
mod gate;
mod in_process;
mod inbound;
mod inbox;
mod lanes;
mod leaving;
mod ledger;
mod origin;
mod orphans;
mod outbound;
mod outbox;
mod overdue;
mod pipe;
mod rotation;
mod route;
mod rules;
mod senders;
mod session;
mod stage;
mod waiters;
mod warnings;
mod yield_allowance;

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slab::Slab;

pub(crate) use body::{Body, Envelope, Size, Slices};
pub(crate) use deferred::Deadline;
pub(crate) use effects::{Effects, Flush};
pub(crate) use gate::{Gate, Guards};
pub(crate) use in_process::Demand;
pub(crate) use inbox::Inbox;
pub(crate) use origin::{Origin, Role};
pub(crate) use outbox::{Batch, Keeping, ReadCache, WhenFull};
pub(crate) use overdue::StandIn;
pub(crate) use pipe::{Flushed, Pipe};
pub(crate) use rotation::Rotation;
pub use route::Refusal;
pub(crate) use route::{Destination, Route};
pub(crate) use rules::{Rules, Shape};
pub(crate) use senders::Reservation;
pub(crate) use session::{AckOrders, Greeting};
pub(crate) use stage::Stage;
pub(crate) use waiters::{Awaited, Gauge, Ticket, WakeReason};

use crate::event::Reporter;
use crate::report::peer::Profile;
use crate::{Cause, Endpoint, EventKind, Options, PeerId, Stats};
use dealing::Dealing;
use deferred::Agenda;
use lanes::Lanes;
use ledger::Ledger;
use orphans::Orphans;
use overdue::Appointment;
use pipe::{Link, Work};
use senders::Senders;
use session::Sessions;
use waiters::Waiters;
use warnings::Warnings;

#[derive(Default)]
struct Slots(Slab<Box<Pipe>>);

impl Slots {
    /// An id outlives its pipe, and then names none, even once its slot has another.
    #[inline]
    fn get(&self, id: PeerId) -> Option<&Pipe> {
        self.0.get(id.slot()).map(Box::as_ref).filter(|pipe| pipe.id.serial() == id.serial())
    }

    #[inline]
    fn get_mut(&mut self, id: PeerId) -> Option<&mut Pipe> {
        self.0.get_mut(id.slot()).map(Box::as_mut).filter(|pipe| pipe.id.serial() == id.serial())
    }
}

macro_rules! index_by_id {
    ($($owner:ty),*) => {$(
        impl Index<PeerId> for $owner {
            type Output = Pipe;

            #[inline]
            fn index(&self, id: PeerId) -> &Pipe {
                self.get(id).expect("the pipe has gone")
            }
        }

        impl IndexMut<PeerId> for $owner {
            #[inline]
            fn index_mut(&mut self, id: PeerId) -> &mut Pipe {
                self.get_mut(id).expect("the pipe has gone")
            }
        }
    )*};
}
index_by_id!(Slots, Pipes);

#[derive(Default)]
pub(crate) struct Pipes {
    slots: Slots,
    /// The pipes that have not begun to close.
    by_endpoint: HashMap<(Role, Endpoint), BTreeSet<PeerId>>,
    /// The pipes with unread messages, so that idle peers cost a receive nothing.
    unread: Rotation,
    /// The inproc pipes whose messages may be waiting to be fetched.
    unfetched: Vec<PeerId>,
    rules: Rules,
    agenda: Agenda,
    appointment: Appointment,
    waiters: Waiters,
    senders: Senders,
    orphans: Orphans,
    warnings: Warnings,
    sessions: Sessions,
    dealing: Dealing,
    ledger: Ledger,
    reporter: Option<Reporter>,
    pub lanes: Lanes,
    pub effects: Effects,

    /// How many pipes are `Connected`.
    connected: usize,
    /// The whole socket has begun to close.
    pub is_closing: bool,
    pub has_stopped_receiving: bool,
    /// From when, and for how long, closing pipes wait for confirmations even if none comes.
    pub confirmation_time: Option<(tokio::time::Instant, std::time::Duration)>,
    /// How many pipes have not `Ended`.
    owned: usize,
    /// The memory that pipes hold for connections that have ended.
    backlog: usize,
    /// When the system last took a write, for any pipe.
    last_write: Option<tokio::time::Instant>,
    /// The traffic of pipes that are gone, and of no pipe.
    totals: Stats,
}

impl Pipes {
    pub fn new(shape: Shape, options: Options, reporter: Option<Reporter>) -> Self {
        Self { rules: Rules::new(shape, options), reporter, ..Self::default() }
    }

    #[inline]
    pub fn options(&self) -> &Options {
        self.rules.options()
    }

    #[inline]
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Applies a change of the rules to what is queued already.
    pub fn change_rules(&mut self, change: impl FnOnce(&mut Rules)) {
        change(&mut self.rules);
        for id in self.ids(|_| true) {
            let quirks = &self.slots[id].origin.quirks;
            let ((send, conflates), (recv, keep)) =
                (self.rules.for_outbox(quirks), self.rules.for_inbox(quirks));
            self.change_outbox(id, |outbox, _| outbox.set_rules(send, conflates));
            self.change_inbox(id, |inbox, effects| inbox.set_rules(recv, keep, effects));
            self.wake_link(id);
        }
        self.keep_within_limits();
    }

    #[inline]
    pub fn get(&self, id: PeerId) -> Option<&Pipe> {
        self.slots.get(id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: PeerId) -> Option<&mut Pipe> {
        self.slots.get_mut(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pipe> {
        self.slots.0.iter().map(|(_, pipe)| &**pipe)
    }

    pub fn ids(&self, wanted: impl Fn(&Pipe) -> bool) -> Vec<PeerId> {
        self.iter().filter(|pipe| wanted(pipe)).map(|pipe| pipe.id).collect()
    }

    /// The pipes of the binds or the connects to an endpoint, apart from those that are closing.
    pub fn of_endpoint(&self, role: Role, endpoint: &Endpoint) -> impl Iterator<Item = PeerId> {
        self.by_endpoint.get(&(role, endpoint.clone())).into_iter().flatten().copied()
    }

    pub fn len(&self) -> usize {
        self.slots.0.len()
    }

    #[inline]
    pub fn connected(&self) -> usize {
        self.connected
    }

    pub fn have_all_ended(&self) -> bool {
        self.owned == 0
    }

    pub fn backlog(&self) -> usize {
        self.backlog
    }

    pub fn add(&mut self, origin: Arc<Origin>) -> PeerId {
        let slot = self.slots.0.vacant_entry();
        let id = PeerId::new(slot.key());
        self.by_endpoint.entry((origin.role, origin.endpoint.clone())).or_default().insert(id);
        slot.insert(Box::new(Pipe::new(id, origin, &self.rules)));
        self.owned += 1;
        id
    }

    /// The only way in which a pipe's stage changes. Returns the one that it was in.
    pub fn set_stage(&mut self, id: PeerId, stage: Stage) -> Stage {
        let pipe = &mut self.slots[id];
        let previous = mem::replace(&mut pipe.stage, stage);
        debug_assert!(previous.leads_to(stage), "{previous:?} to {stage:?}");
        self.connected += usize::from(stage == Stage::Connected);
        self.connected -= usize::from(previous == Stage::Connected);
        match stage {
            Stage::Connected => self.raise(Gauge::Peers, self.connected),
            Stage::Closing => {
                let key = (pipe.origin.role, pipe.origin.endpoint.clone());
                let ids = self.by_endpoint.get_mut(&key);
                if ids.is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                    self.by_endpoint.remove(&key);
                }
            }
            Stage::Ended => {
                self.owned -= 1;
                self.wake(WakeReason::Housekeeping);
            }
            Stage::Connecting | Stage::Away | Stage::Disconnected => {}
        }
        if stage != Stage::Connected {
            self.reroute_senders(id, b"");
        }
        self.account(id);
        self.note_progress(id);
        self.wake_watchers();
        self.remove_if_spent(id);
        previous
    }

    /// Attaches a pipe to a connection. Its peer is a new one, unless the pipe still has one.
    pub fn give_link(&mut self, id: PeerId, profile: Profile, writer: Arc<dyn Flush>) {
        let pipe = &mut self.slots[id];
        (pipe.describes, pipe.has_had_peer) = (pipe.describes || profile.is_notable(), true);
        pipe.outbox.meet_peer(profile.has_feed && self.rules.shape().publishes);
        (pipe.link, pipe.is_deserted) = (Some(Link::new(writer)), pipe.outbox.is_held());
        self.effects.dispose(pipe.peer.replace(Arc::new(profile)));
        self.clear_deadline(id, Deadline::Desertion);
        self.clear_deadline(id, Deadline::Absence);
        self.account(id);
    }

    /// Takes the connection away from a pipe. The connection finds out, and hands the pipe back.
    pub fn take_link(&mut self, id: PeerId, cause: Cause) {
        self.wake_link(id);
        let pipe = &mut self.slots[id];
        let Some(Link { writer, .. }) = pipe.link.take() else { return };
        (pipe.disconnect_cause, pipe.answer_due) = (Some(cause.into()), false);
        self.effects.dispose(writer);
        self.account(id);
        self.wake_watchers();
    }

    /// A pipe that has ended stays for as long as it has messages or pending work.
    pub fn remove_if_spent(&mut self, id: PeerId) {
        let is_spent = |pipe: &&Pipe| {
            pipe.stage == Stage::Ended
                && pipe.inbox.is_empty()
                && pipe.outbox.is_drained()
                && pipe.work == Work::None
        };
        if self.slots.get(id).filter(is_spent).is_some() {
            self.stop_keeping_for_successor(id);
            self.totals.merge(&self.slots[id].stats());
            self.forget_deadlines(id);
            self.effects.dispose(self.slots.0.remove(id.slot()));
            self.wake(WakeReason::Changed);
        }
    }

    /// Emits an event about a pipe's peer, once the lock is free.
    pub fn report(&mut self, id: PeerId, kind: EventKind) {
        if let Some(reporter) = self.reporter.clone() {
            let subject = self.slots[id].subject();
            self.effects.later(move || reporter(&subject, kind));
        }
    }

    /// Has the pipe's connection look at it again.
    pub fn wake_link(&mut self, id: PeerId) {
        if let Some(link) = self.slots.get_mut(id).and_then(|pipe| pipe.link.as_mut()) {
            self.effects.wake(&mut link.waker);
            self.note_woken(id);
        }
    }

    pub fn wake_owner(&mut self, id: PeerId) {
        self.effects.wake(&mut self.slots[id].owner);
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.totals.clone();
        self.iter().for_each(|pipe| stats.merge(&pipe.stats()));
        stats
    }
}
