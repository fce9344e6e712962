//! What each pipe adds to its socket's totals, and the limits on those.

use std::mem;

use tokio::time::Instant;

use crate::PeerId;
use crate::pipes::dealing::Rank;
use crate::pipes::outbox::Presence;
use crate::pipes::{Deadline, Pipe, Pipes, Stage};
use crate::settings::options::or_unlimited;

/// What an absent peer costs beyond its messages and its properties, roughly. It bounds their number.
const ABSENT_OVERHEAD: usize = 8 * 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::pipes) struct Account {
    kept_bytes: usize,
    absent_bytes: usize,
    is_serving: bool,
    is_stranded: bool,
    /// Its place among those whose messages are being dealt to others.
    rank: Option<Rank>,
    is_draining: bool,
    /// The identity of the successor that it keeps messages for.
    pub(super) successor: Option<u64>,
}

impl Account {
    pub fn absent_bytes(&self) -> usize {
        self.absent_bytes
    }
}

#[inline]
fn is_serving(pipe: &Pipe) -> bool {
    pipe.is_connected() && pipe.has_taker()
}

impl Pipes {
    /// How many peers are connected, and take messages.
    #[inline]
    pub fn serving(&self) -> usize {
        self.sessions.serving
    }

    /// Whether any peer that was asked to leave may have more on its way.
    pub fn is_draining(&self) -> bool {
        self.sessions.draining > 0
    }

    fn presence(&self, pipe: &Pipe) -> Presence {
        let is_held = pipe.outbox.is_held();
        let Some(session) = pipe.session.as_ref().filter(|_| pipe.is_joined()) else {
            // A caller who waited for room would never read what is left.
            return if pipe.is_draining && is_held { Presence::Excused } else { Presence::Present };
        };
        // A closing peer may have more to send, which a caller who waited for it would never read.
        let is_closing = is_held && session.heard.is_final && !session.heard.has_finished;
        let holds_up_others = self.serving() > 0 || pipe.origin.quirks.queue_for_absent_peers;
        let deals = self.rules.shape().deals;
        match is_held || pipe.stage == Stage::Away {
            false => Presence::Present,
            _ if session.is_evicted => Presence::Absent,
            _ if is_closing || (holds_up_others && !deals) => Presence::Excused,
            _ if deals => Presence::Present,
            _ => Presence::Absent,
        }
    }

    fn absent_bytes(pipe: &Pipe) -> usize {
        let is_away = pipe.stage == Stage::Away;
        let is_absent = pipe.outbox.is_absent() && !pipe.is_draining;
        if pipe.is_evicted() || !(is_away || is_absent || pipe.account.successor.is_some()) {
            return 0;
        }
        // A `connect` that deals has its queue with a session or without.
        let is_own = pipe.keeps_queue && !pipe.outbox.is_absent();
        let queued = if is_own { 0 } else { pipe.outbox.queued().wire };
        let unread = if is_away { pipe.inbox.load().wire } else { 0 };
        let peer = pipe.peer.as_ref().map_or(0, |peer| peer.size);
        ABSENT_OVERHEAD + peer + queued + pipe.outbox.control_load().wire + unread
    }

    /// Brings the totals up to date with a pipe, and acts on what has changed.
    #[inline]
    pub(in crate::pipes) fn account(&mut self, id: PeerId) {
        let pipe = &mut self.slots[id];
        let kept = pipe.outbox.kept_bytes();
        let before = mem::replace(&mut pipe.account.kept_bytes, kept);
        self.sessions.kept_bytes = self.sessions.kept_bytes + kept - before;
        // A pipe that served and still does has nothing else to account for.
        if !(pipe.account.is_serving && is_serving(pipe)) || pipe.is_draining {
            self.account_for_presence(id);
        }
        if self.sessions.kept_bytes > or_unlimited(self.options().max_unconfirmed) && kept > before
        {
            self.keep_within_limits();
        }
    }

    #[inline(never)]
    fn account_for_presence(&mut self, id: PeerId) {
        let presence = self.presence(&self.slots[id]);
        if self.slots[id].outbox.set_presence(presence) != presence {
            self.reroute_senders(id, b"");
        }
        let pipe = &self.slots[id];

        let is_stranded =
            !pipe.has_taker() && pipe.outbox.waiting().messages > 0 && self.can_deal(pipe);
        let rank = self.rank_giver(id, pipe.account.rank, is_stranded && pipe.is_deserted);
        let pipe = &self.slots[id];
        let new = Account {
            absent_bytes: Self::absent_bytes(pipe),
            is_serving: is_serving(pipe),
            is_stranded,
            rank,
            is_draining: pipe.is_draining,
            ..pipe.account
        };
        let old = mem::replace(&mut self.slots[id].account, new);
        if old != new {
            self.update_totals(id, old, new);
        }
        if new.absent_bytes > old.absent_bytes {
            self.keep_within_limits();
        }
    }

    fn update_totals(&mut self, id: PeerId, old: Account, new: Account) {
        let totals = &mut self.sessions;
        let was_served = totals.serving > 0;
        totals.serving = totals.serving + usize::from(new.is_serving) - usize::from(old.is_serving);
        totals.draining =
            totals.draining + usize::from(new.is_draining) - usize::from(old.is_draining);
        totals.absent_bytes = totals.absent_bytes + new.absent_bytes - old.absent_bytes;
        totals.absent.remove(&(old.absent_bytes, id));
        totals.absent.extend((new.absent_bytes > 0).then_some((new.absent_bytes, id)));
        if new.is_stranded != old.is_stranded {
            self.set_stranded(new.is_stranded);
        }
        if old.is_draining && !self.is_draining() {
            self.wake_receivers(usize::MAX);
        }
        if was_served != (self.serving() > 0) {
            self.note_no_takers();
            let absent = self.sessions.absent.iter().map(|&(_, id)| id);
            let addressed = absent.filter(|&id| self.slots[id].outbox.is_absent());
            for id in Vec::from_iter(addressed) {
                // Accounting for one may have been the end of another.
                if self.get(id).is_some() {
                    self.account(id);
                }
            }
        }
    }

    /// Takes from whichever pipes hold most, so that no peer can have others pay for it.
    pub(in crate::pipes) fn keep_within_limits(&mut self) {
        let most = or_unlimited(self.options().max_unconfirmed);
        // Finding the largest means a look at every pipe, so this frees an eighth more than it must.
        let goal = if self.sessions.kept_bytes > most { most - most / 8 } else { usize::MAX };
        while self.sessions.kept_bytes > goal
            && let Some(pipe) = self.iter().max_by_key(|pipe| pipe.account.kept_bytes)
        {
            let (id, kept) = (pipe.id, pipe.account.kept_bytes);
            let left = kept.saturating_sub(self.sessions.kept_bytes - goal).max(kept / 2);
            self.slots[id].outbox.shed_copies(left, &mut self.effects);
            self.account(id);
        }
        while self.sessions.absent_bytes > or_unlimited(self.options().max_absent)
            && let Some(&(_, id)) = self.sessions.absent.last()
        {
            match &mut self.slots[id].session {
                Some(session) => {
                    session.is_evicted = true;
                    self.set_deadline(id, Deadline::Absence, Instant::now());
                    self.account(id);
                }
                None => self.drop_kept_for_successor(id),
            }
        }
    }
}
