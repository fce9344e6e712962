//! A socket's pipes, and all that a pattern may do with them.

mod helping;
mod inbound;
mod lanes;
mod outbound;

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Instant;

use slab::Slab;

use helping::Helper;
pub(crate) use lanes::Lanes;

use super::waiting::Waiters;
use super::{Effects, Origin, Pipe, Topic};
use crate::options::or_unlimited;
use crate::queue::Load;
use crate::{Cause, DropReason, Options, PeerId, Stats};

/// What a connection that left messages behind costs beyond them and its properties, roughly.
const PIPE_OVERHEAD: usize = 2048;

/// A high-water mark.
#[derive(Clone, Copy, Default)]
struct Mark {
    messages: usize,
    wire: usize,
}

impl Mark {
    fn new(messages: usize, wire: usize) -> Self {
        Self { messages: or_unlimited(messages), wire: or_unlimited(wire) }
    }

    #[inline]
    fn is_reached_by(self, load: Load) -> bool {
        load.messages >= self.messages || load.wire >= self.wire
    }

    #[inline]
    fn is_exceeded_in_both_by(self, load: Load) -> bool {
        load.messages > self.messages && load.wire > self.wire
    }

    #[inline]
    fn is_at_least_twice(self, load: Load) -> bool {
        load.messages <= self.messages / 2 && load.wire <= self.wire / 2
    }
}

#[derive(Default)]
struct Slots(Slab<Box<Pipe>>);

impl Index<PeerId> for Slots {
    type Output = Pipe;

    #[inline]
    fn index(&self, id: PeerId) -> &Pipe {
        debug_assert_eq!(self.0[id.slot()].id, id);
        &self.0[id.slot()]
    }
}

impl IndexMut<PeerId> for Slots {
    #[inline]
    fn index_mut(&mut self, id: PeerId) -> &mut Pipe {
        debug_assert_eq!(self.0[id.slot()].id, id);
        &mut self.0[id.slot()]
    }
}

pub(crate) struct Pipes {
    slots: Slots,
    pub(super) lanes: Lanes,
    options: Options,
    send_mark: Mark,
    recv_mark: Mark,
    /// The most frames and bytes in a message to send.
    pub largest_message: (usize, usize),
    pub conflate_outbound: bool,
    pub conflate_inbound: bool,
    pub effects: Effects,
    pub(super) waiters: [Waiters; 4],
    /// How many pipes have a connection that the pattern knows of.
    pub joined: usize,
    /// How many pipes still have an owner.
    pub owned: usize,
    /// The memory that pipes hold for connections that have ended.
    pub backlog: usize,
    /// The traffic of pipes that are gone, and of no pipe.
    totals: Stats,
    unreported_drops: u64,
    last_warning: Option<Instant>,
    helper: Option<Helper>,
}

impl Index<PeerId> for Pipes {
    type Output = Pipe;

    #[inline]
    fn index(&self, id: PeerId) -> &Pipe {
        &self.slots[id]
    }
}

impl IndexMut<PeerId> for Pipes {
    #[inline]
    fn index_mut(&mut self, id: PeerId) -> &mut Pipe {
        &mut self.slots[id]
    }
}

impl Pipes {
    pub fn new(options: Options) -> Self {
        let mut pipes = Self {
            slots: Slots::default(),
            lanes: Lanes::default(),
            options: Options::default(),
            send_mark: Mark::new(0, 0),
            recv_mark: Mark::new(0, 0),
            largest_message: (0, 0),
            conflate_outbound: false,
            conflate_inbound: false,
            effects: Effects::default(),
            waiters: Default::default(),
            joined: 0,
            owned: 0,
            backlog: 0,
            totals: Stats::default(),
            unreported_drops: 0,
            last_warning: None,
            helper: None,
        };
        pipes.replace_options(options);
        pipes
    }

    #[inline]
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn replace_options(&mut self, options: Options) -> Options {
        self.send_mark = Mark::new(options.send_hwm, options.send_hwm_bytes);
        self.recv_mark = Mark::new(options.recv_hwm, options.recv_hwm_bytes);
        self.largest_message =
            (or_unlimited(options.max_frames), or_unlimited(options.max_message_size));
        std::mem::replace(&mut self.options, options)
    }

    #[inline]
    pub fn get(&self, id: PeerId) -> Option<&Pipe> {
        self.slots.0.get(id.slot()).map(Box::as_ref).filter(|pipe| pipe.id == id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: PeerId) -> Option<&mut Pipe> {
        self.slots.0.get_mut(id.slot()).map(Box::as_mut).filter(|pipe| pipe.id == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pipe> {
        self.slots.0.iter().map(|(_, pipe)| &**pipe)
    }

    pub fn ids(&self, wanted: impl Fn(&Pipe) -> bool) -> Vec<PeerId> {
        self.iter().filter(|pipe| wanted(pipe)).map(|pipe| pipe.id).collect()
    }

    pub fn add(&mut self, origin: Arc<Origin>) -> PeerId {
        let slot = self.slots.0.vacant_entry();
        let id = PeerId::new(slot.key());
        slot.insert(Box::new(Pipe::new(id, origin)));
        self.owned += 1;
        id
    }

    /// Takes the connection away from a pipe. Its owner finds out and tidies up.
    pub fn sever(&mut self, id: PeerId, cause: Cause) {
        let pipe = &mut self.slots[id];
        let Some(mut link) = pipe.link.take() else { return };
        let archived: usize = pipe.earlier.iter().map(|(count, _)| count).sum();
        if pipe.inbox.len() > archived {
            pipe.earlier.push_back((pipe.inbox.len() - archived, link.profile));
            let senders = pipe.earlier.iter().map(|(_, sender)| sender.size + PIPE_OVERHEAD);
            let cost = pipe.inbox.load().wire + senders.sum::<usize>();
            self.backlog = self.backlog + cost - std::mem::replace(&mut pipe.backlog, cost);
        }
        pipe.severed = Some(cause);
        pipe.lost = true;
        pipe.answer_due = false;
        self.effects.wake(&mut link.waker);
        self.effects.dispose((link.writer, std::mem::take(&mut pipe.control)));
        if !pipe.keeps_queue {
            self.drop_outbound(id, DropReason::Disconnect);
        }
        self.wake_everyone();
    }

    /// Has a pipe end once its outbox is empty, and hands what it can to the kernel now.
    pub fn finish(&mut self, id: PeerId) {
        self.slots[id].finishing = true;
        self.try_relieve(id);
        self.wake_link(id);
        self.wake_owner(id);
    }

    /// Notes that a pipe's owner is gone. The pipe stays for as long as it has unread messages.
    pub fn orphan(&mut self, id: PeerId) {
        self.slots[id].orphaned = true;
        self.owned -= 1;
        self.remove_if_spent(id);
        self.wake(Topic::Changes);
    }

    fn remove_if_spent(&mut self, id: PeerId) {
        let pipe = &self.slots[id];
        if pipe.orphaned && pipe.inbox.is_empty() {
            self.totals.merge(&pipe.stats);
            self.effects.dispose(self.slots.0.remove(id.slot()));
            self.wake(Topic::Changes);
        }
    }

    #[inline]
    pub fn wake(&mut self, topic: Topic) {
        self.waiters[topic as usize].wake_all(&mut self.effects);
    }

    pub fn wake_everyone(&mut self) {
        self.waiters.iter_mut().for_each(|waiters| waiters.wake_all(&mut self.effects));
    }

    pub fn wake_link(&mut self, id: PeerId) {
        self.slots[id].wake_link(&mut self.effects);
    }

    /// Has the pipe's connection call the pattern back for chores. Returns false for inproc, which
    /// has no task to do that, and whose peers are trusted.
    pub fn ask_for_turn(&mut self, id: PeerId) -> bool {
        let pipe = &mut self.slots[id];
        let has_task = pipe.origin.endpoint.inproc_name().is_none();
        if has_task && !std::mem::replace(&mut pipe.has_chores, true) {
            pipe.wake_link(&mut self.effects);
        }
        has_task
    }

    pub fn wake_owner(&mut self, id: PeerId) {
        self.effects.wake(&mut self.slots[id].owner);
    }

    /// The counters of this pipe, or the socket's own if there is no such pipe.
    pub fn account(&mut self, id: Option<PeerId>) -> &mut Stats {
        match id.filter(|&id| self.get(id).is_some()) {
            Some(id) => &mut self.slots[id].stats,
            None => &mut self.totals,
        }
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.totals.clone();
        self.iter().for_each(|pipe| stats.merge(&pipe.stats()));
        stats
    }
}
