//! A socket's pipes, and all that a pattern may do with them.

mod body;
mod deferred;
mod drops;
mod effects;
mod expiry;
mod fan_out;
mod gate;
mod in_process;
mod inbound;
mod lanes;
mod leftovers;
mod notices;
mod origin;
mod outbound;
mod overflow;
mod patience;
mod pipe;
mod rotation;
mod route;
mod stage;
mod streaming;
mod waiters;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::mem;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slab::Slab;
use tokio::time::Instant;

pub(crate) use body::{Body, Envelope, Size, Slices};
pub(crate) use effects::{Effects, Flush};
pub(crate) use gate::{Gate, Guards};
pub(crate) use in_process::Demand;
pub(crate) use origin::{Origin, Role};
pub(crate) use pipe::{Flushed, Link, Pipe};
pub(crate) use rotation::Rotation;
pub use route::Refusal;
pub(crate) use route::{Destination, Occasion, Route, WhenFull};
pub(crate) use stage::Stage;
pub(crate) use waiters::{Reservation, Ticket, WakeReason};

use crate::load::Mark;
use crate::options::or_unlimited;
use crate::tuning::FRESH_INBOX;
use crate::{Cause, DropReason, Endpoint, Options, PeerId, Stats};
use lanes::Lanes;
use pipe::Work;
use streaming::StreamingCaller;
use waiters::Waiters;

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
    /// The pipes for which the pattern has put off some work.
    pending_work: VecDeque<PeerId>,
    /// The closing pipes, by the end of their linger time.
    lingering: BTreeSet<(Instant, PeerId)>,
    /// When the pattern wants to be called.
    alarm: Option<Instant>,
    /// When to look at each pipe whose messages expire.
    expiring: BTreeSet<(Instant, PeerId)>,
    waiters: Waiters,
    pub lanes: Lanes,
    pub effects: Effects,

    options: Options,
    send_mark: Mark,
    recv_mark: Mark,
    /// What the application chose. A pipe also conflates if its origin's quirk says so.
    conflate: bool,
    can_conflate_inbound: bool,
    /// A full inbox keeps the newest message of each topic.
    keeps_latest_unread: bool,
    /// The notices that publishers send stay in the inboxes, as commands.
    pub keeps_notices: bool,

    /// How many pipes are `Connected`.
    connected: usize,
    /// How many pipes have not `Ended`.
    owned: usize,
    /// The memory that pipes hold for connections that have ended.
    backlog: usize,
    /// About how many connections have been woken to write, and have not yet done so.
    woken_writers: u32,
    streaming: Option<StreamingCaller>,
    /// The traffic of pipes that are gone, and of no pipe.
    totals: Stats,
    unreported_drops: u64,
    last_warning: Option<std::time::Instant>,
    /// The clock has been read for a dropped send, in this run of operations.
    pub has_timed_drop: bool,
    pub has_written_in_process: bool,
}

impl Pipes {
    pub fn new(options: Options, can_conflate_inbound: bool) -> Self {
        let mut pipes = Self { can_conflate_inbound, ..Self::default() };
        pipes.set_options(options);
        pipes
    }

    #[inline]
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn set_options(&mut self, options: Options) {
        let mark =
            |messages, wire| Mark { messages: or_unlimited(messages), wire: or_unlimited(wire) };
        self.send_mark = mark(options.send_hwm, options.send_hwm_bytes);
        self.recv_mark = mark(options.recv_hwm, options.recv_hwm_bytes);
        if self.keeps_latest_unread {
            self.recv_mark.messages = self.recv_mark.messages.min(FRESH_INBOX);
        }
        self.options = options;
    }

    pub fn keeps_latest_unread(&self) -> bool {
        self.keeps_latest_unread
    }

    pub fn keep_latest_unread(&mut self, keep: bool) {
        self.keeps_latest_unread = keep;
        self.set_options(self.options.clone());
    }

    pub fn set_conflate(&mut self, conflate: bool) {
        self.conflate = conflate;
        for (_, pipe) in &mut self.slots.0 {
            pipe.set_conflate(conflate);
        }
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
        slot.insert(Box::new(Pipe::new(id, origin))).set_conflate(self.conflate);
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
        if stage == Stage::Closing {
            let key = (pipe.origin.role, pipe.origin.endpoint.clone());
            if self.by_endpoint.get_mut(&key).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.by_endpoint.remove(&key);
            }
        } else if stage == Stage::Ended {
            pipe.linger_until.inspect(|&end| _ = self.lingering.remove(&(end, id)));
            self.owned -= 1;
            self.remove_if_spent(id);
            self.wake(WakeReason::Changed);
            self.wake(WakeReason::Housekeeping);
        }
        previous
    }

    /// Takes the connection away from a pipe. The connection finds out, and hands the pipe back.
    pub fn take_link(&mut self, id: PeerId, cause: Cause) {
        let Some(mut link) = self.slots[id].link.take() else { return };
        self.keep_unread(id, link.profile);
        let pipe = &mut self.slots[id];
        pipe.disconnect_cause = Some(cause.into());
        (pipe.answer_due, pipe.notices) = (false, None);
        self.effects.wake(&mut link.waker);
        self.effects.dispose((link.writer, mem::take(&mut pipe.control)));
        if !pipe.keeps_queue {
            self.drop_outbound(id, DropReason::Disconnect);
        }
        self.wake_for_change();
    }

    /// A pipe that has ended stays for as long as it has unread messages or pending work.
    fn remove_if_spent(&mut self, id: PeerId) {
        let pipe = &self.slots[id];
        if pipe.stage == Stage::Ended && pipe.inbox.is_empty() && pipe.work == Work::None {
            self.totals.merge(&pipe.stats);
            self.effects.dispose(self.slots.0.remove(id.slot()));
            self.wake(WakeReason::Changed);
        }
    }

    pub fn wake_link(&mut self, id: PeerId) {
        if let Some(link) = self.slots.get_mut(id).and_then(|pipe| pipe.link.as_mut()) {
            self.effects.wake(&mut link.waker);
        }
    }

    pub fn wake_owner(&mut self, id: PeerId) {
        self.effects.wake(&mut self.slots[id].owner);
    }

    /// The counters of this pipe, or the socket's own if there is no such pipe.
    pub fn account(&mut self, id: Option<PeerId>) -> &mut Stats {
        match id.and_then(|id| self.slots.get_mut(id)) {
            Some(pipe) => &mut pipe.stats,
            None => &mut self.totals,
        }
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.totals.clone();
        self.iter().for_each(|pipe| stats.merge(&pipe.stats()));
        stats
    }
}
