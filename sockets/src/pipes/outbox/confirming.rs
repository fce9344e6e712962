//! An outbox in a session: what is written is kept, and comes back if the peer lacks it.

use std::{iter, mem};

use tokio::time::Instant;
use zestmq_zmtp::Ack;

use super::kept::Kept;
use super::run::Run;
use super::segments::Content;
use super::{Outbox, Presence};
use crate::pipes::effects::Effects;
use crate::{Cause, DropReason, Message, Notice};

impl Outbox {
    pub(in crate::pipes) fn begin_session(&mut self) {
        self.kept = Some(Box::default());
    }

    /// Returns whether the peer has come further.
    pub(in crate::pipes) fn confirm(
        &mut self,
        ack: Ack,
        effects: &mut Effects,
    ) -> Result<bool, Cause> {
        self.kept.as_mut().map_or(Ok(false), |kept| kept.confirm(ack.received, ack.taken, effects))
    }

    /// Queues again, before all else, what a returning peer lacks.
    pub(in crate::pipes) fn resume(
        &mut self,
        received: u64,
        effects: &mut Effects,
    ) -> Result<(), Cause> {
        let lacking = self.kept.as_mut().ok_or(Cause::SessionUnknown)?.resume(received, effects)?;
        lacking.into_iter().for_each(|run| self.requeue(run, effects));
        Ok(())
    }

    /// Queues again what the peer has not confirmed if it `takes_back`, and else counts that.
    pub(in crate::pipes) fn end_session(&mut self, takes_back: bool, effects: &mut Effects) {
        for run in self.kept.take().map(|kept| kept.into_untaken(effects)).unwrap_or_default() {
            if takes_back {
                self.requeue(run, effects);
            } else {
                self.unconfirmed += run.messages();
                run.dispose(effects);
            }
        }
    }

    fn requeue(&mut self, run: Run, effects: &mut Effects) {
        match run {
            Run::Messages(copies) => {
                self.sent.remove(copies.messages.load().into());
                self.push_front(copies.messages, &copies.deadlines, Content::Returned);
            }
            Run::Counted(count) => {
                self.unconfirmed += count;
                self.note_gap_at_front(DropReason::Disconnect, count);
            }
            Run::Control(mut items) => {
                let items = Vec::from_iter(iter::from_fn(|| items.pop_marked()));
                let (notices, others): (Vec<_>, Vec<_>) =
                    items.into_iter().partition(|item| item.notice().is_some());
                notices.iter().rev().for_each(|notice| self.requeue_notice(notice));
                let mut later = mem::take(&mut self.control);
                others.iter().for_each(|item| self.control.push_marked(item));
                self.control.append(&mut later);
                effects.dispose(others);
            }
        }
    }

    /// A notice keeps its place among the messages.
    fn requeue_notice(&mut self, notice: &Message) {
        match notice.notice() {
            Some(Notice::Missed { count, reason }) => self.note_gap_at_front(reason, count),
            Some(Notice::SnapshotEnd(prefix)) => {
                self.earlier.get_or_insert_default().push_front(Content::SnapshotEnd(prefix.into()))
            }
            _ => {}
        }
    }

    fn note_gap_at_front(&mut self, reason: DropReason, count: u64) {
        if self.tells_peer {
            self.earlier.get_or_insert_default().note_gap_at_front(reason, count);
        }
    }

    #[inline]
    pub(in crate::pipes) fn note_answered(&mut self) {
        if let Some(kept) = &mut self.kept {
            kept.note_answered();
        }
    }

    /// Has writers take nothing more in this session.
    pub(in crate::pipes) fn hold(&mut self) {
        self.is_held = true;
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.is_held
    }

    pub(in crate::pipes) fn set_presence(&mut self, presence: Presence) -> Presence {
        mem::replace(&mut self.presence, presence)
    }

    #[inline]
    pub(in crate::pipes) fn is_absent(&self) -> bool {
        self.presence != Presence::Present
    }

    #[inline]
    pub(in crate::pipes) fn kept_bytes(&self) -> usize {
        self.kept.as_ref().map_or(0, |kept| kept.memory())
    }

    pub(in crate::pipes) fn shed_copies(&mut self, most: usize, effects: &mut Effects) {
        if let Some(kept) = &mut self.kept {
            kept.shed(most, effects);
        }
    }

    /// See [`Kept::copy_caller_buffers`].
    pub(in crate::pipes) fn copy_caller_buffers(
        &mut self,
        time: Instant,
        effects: &mut Effects,
    ) -> Option<Instant> {
        self.kept.as_mut()?.copy_caller_buffers(time, effects)
    }

    /// How many messages have been written and are not confirmed.
    pub fn pending(&self) -> u64 {
        let given = self.kept.as_ref().map_or(0, |kept| kept.pending());
        given.saturating_sub(self.in_flight.messages as u64)
    }

    pub fn unconfirmed(&self) -> u64 {
        self.unconfirmed
    }

    /// Whether any message may have been lost on its way, for all that the peer has said.
    pub fn is_in_doubt(&self) -> bool {
        self.kept.as_deref().is_some_and(|kept| !kept.has_all_arrived())
    }

    /// A number for [`is_confirmed`](Self::is_confirmed) that stands for all that writers have taken.
    pub fn written_position(&self) -> u64 {
        self.kept.as_deref().map_or(0, Kept::position)
    }

    pub fn is_confirmed(&self, position: u64) -> bool {
        self.kept.as_ref().is_none_or(|kept| kept.has_taken(position))
    }
}
