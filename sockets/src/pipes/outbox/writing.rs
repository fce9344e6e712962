//! An outbox as its writer sees it: take a batch, report what was written, hand the rest back.

use std::mem;

use zestmq_zmtp::{Ack, Resumed};

use super::segments::Content;
use super::{Keeping, Outbox};
use crate::pipes::effects::Effects;
use crate::queue::{Queue, load_of};
use crate::report::load::Load;
use crate::tuning::PERISHABLE_BATCH;
use crate::{DropReason, Message};

/// What a writer holds.
#[derive(Default)]
pub(crate) struct Batch {
    /// What the session has to say. That goes first.
    pub answer: Option<Box<Resumed>>,
    pub ack: Option<Ack>,
    /// These go next, and only to this peer.
    pub control: Queue,
    /// These stay as plain text until written, so that the rest can go to the next connection.
    pub messages: Queue,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Live,
    Snapshot,
    Returned,
}

impl Batch {
    pub fn has_commands(&self) -> bool {
        self.answer.is_some() || self.ack.is_some() || !self.control.is_empty()
    }
}

impl Outbox {
    /// A new peer has come, which may take notices.
    pub(in crate::pipes) fn meet_peer(&mut self, tells_peer: bool) {
        self.tells_peer = tells_peer;
    }

    pub(in crate::pipes) fn tells_peer(&self) -> bool {
        self.tells_peer
    }

    /// Drops what was meant only for the peer that has left.
    pub(in crate::pipes) fn forget_peer(&mut self, effects: &mut Effects) {
        (self.tells_peer, self.is_held) = (false, false);
        effects.dispose_queue(mem::take(&mut self.control));
        if let Some(earlier) = &mut self.earlier {
            let snapshots = earlier.cached();
            earlier.forget_peer(effects);
            self.prune_segments();
            self.count_drop(snapshots.into(), DropReason::Disconnect);
        }
    }

    /// Queues a message or a command for the present peer, ahead of the others and outside the HWM.
    pub(in crate::pipes) fn push_control(&mut self, message: &Message) {
        self.control.push_marked(message);
    }

    pub fn control_load(&self) -> Load {
        self.control.load()
    }

    /// Whether a writer has anything to take.
    #[inline]
    pub fn has_output(&self) -> bool {
        (!self.tail.is_empty() || !self.control.is_empty() || self.earlier.is_some())
            && !self.is_held
    }

    pub(in crate::pipes) fn has_in_flight(&self) -> bool {
        self.in_flight.messages > 0
    }

    /// Whether no message or notice is left to write.
    pub(in crate::pipes) fn is_drained(&self) -> bool {
        self.tail.is_empty() && self.earlier.is_none() && !self.has_in_flight()
    }

    /// Refills whichever part of a writer's batch is empty, with as many messages as `fits` allows.
    /// Notices need room too, so they stay if not even one message fits. Returns whether it has kept
    /// frames that may be a caller's own buffers.
    pub(in crate::pipes) fn take(
        &mut self,
        batch: &mut Batch,
        fits: impl Fn(Load) -> bool,
        keeping: Keeping,
        effects: &mut Effects,
    ) -> bool {
        // A session numbers items as they are taken, so none may overtake another after that.
        if self.is_held || (self.kept.is_some() && !batch.messages.is_empty()) {
            return false;
        }
        let takes_commands = batch.control.is_empty();
        if takes_commands {
            batch.control.append(&mut self.control);
        }
        if batch.messages.is_empty() {
            self.take_messages(batch, takes_commands, fits, effects);
        }
        let Some(kept) = &mut self.kept else { return false };
        if takes_commands && !batch.control.is_empty() {
            kept.push_control(&batch.control);
        }
        let deadlines = self.expiry.as_ref().map_or(&[][..], |it| &it.in_flight);
        !batch.messages.is_empty() && kept.push_messages(&mut batch.messages, deadlines, keeping)
    }

    #[inline]
    fn take_messages(
        &mut self,
        batch: &mut Batch,
        takes_commands: bool,
        fits: impl Fn(Load) -> bool,
        effects: &mut Effects,
    ) {
        self.source = Source::Live;
        if let Some(expiry) = &mut self.expiry {
            expiry.in_flight.clear();
        }
        if self.earlier.is_some() {
            let takes_notices = takes_commands && fits(Load { messages: 1, ..Load::default() });
            self.take_earlier(batch, takes_notices, &fits, effects);
        }
        if self.earlier.is_none() && batch.messages.is_empty() {
            self.tail.move_to(&mut batch.messages, self.tail.measure(fits));
        }
        self.in_flight = batch.messages.load();
        if let Some(expiry) = &mut self.expiry {
            expiry.in_flight.resize(batch.messages.len(), None);
        }
        self.batch_end = self.entered - self.waiting().messages as u64;
    }

    /// Takes the notices that are due, and messages of the first segment.
    #[inline(never)]
    fn take_earlier(
        &mut self,
        batch: &mut Batch,
        takes_notices: bool,
        fits: &dyn Fn(Load) -> bool,
        effects: &mut Effects,
    ) {
        let Some(earlier) = &mut self.earlier else { return };
        if takes_notices {
            earlier.take_notices(&mut batch.control);
        }
        let (out, mut deadlines) =
            (&mut batch.messages, self.expiry.as_mut().map(|it| &mut it.in_flight));
        if !earlier.starts_with_notice() {
            self.source = match earlier.front() {
                Some(Content::Snapshot(..)) => Source::Snapshot,
                Some(Content::Returned(_)) => Source::Returned,
                _ => Source::Live,
            };
            earlier.change_front(|content| match content {
                Content::Messages(queue)
                | Content::Returned(queue)
                | Content::Snapshot(queue, _) => queue.move_to(out, queue.measure(fits)),
                // What a writer has taken can no longer expire or be replaced, so it gets little.
                Content::Perishable(entries) => {
                    while out.load().wire < PERISHABLE_BATCH
                        && out.len() < self.hwm.messages
                        && entries.front().is_some_and(|next| fits(out.load() + load_of(next)))
                        && let Some(entry) = entries.pop()
                    {
                        out.push(&entry.message);
                        if let Some(deadlines) = &mut deadlines {
                            deadlines.push(entry.deadline);
                        }
                        effects.dispose_entry(entry);
                    }
                }
                Content::SnapshotEnd(_) => {}
            });
        }
        self.prune_segments();
    }

    pub(in crate::pipes) fn written(&mut self, load: Load) {
        self.in_flight -= load;
        self.sent += load.into();
    }

    /// The system has refused these of the messages in flight.
    #[cfg(feature = "udp")]
    pub(in crate::pipes) fn refused(&mut self, load: Load) {
        self.in_flight -= load;
        self.count_drop(load.into(), DropReason::Unroutable);
    }

    /// Takes back the whole messages that a writer did not write. The peer may have any others that were in
    /// flight: a session finds out, and otherwise they count as dropped.
    pub(in crate::pipes) fn rewind(&mut self, unwritten: &mut Queue, effects: &mut Effects) {
        let (mut lost, reason) = (mem::take(&mut self.in_flight), self.drop_in_flight.take());
        if let Some(kept) = &mut self.kept {
            kept.retract(if reason.is_some() { lost.messages } else { unwritten.len() }, effects);
        }
        if reason.is_none() {
            lost -= unwritten.load();
            let content = match self.source {
                Source::Live => Content::Messages,
                Source::Returned => Content::Returned,
                Source::Snapshot => |slice| Content::Snapshot(slice, None),
            };
            let deadlines = self.expiry.as_mut().map(|it| mem::take(&mut it.in_flight));
            let deadlines = deadlines.unwrap_or_default();
            let first = deadlines.len().saturating_sub(unwritten.len());
            self.push_front(mem::take(unwritten), &deadlines[first..], content);
            if self.kept.is_some() {
                self.sent += mem::take(&mut lost).into();
            }
        }
        self.count_drop(lost.into(), reason.unwrap_or(DropReason::Disconnect));
    }

    /// A number for [`is_behind`](Self::is_behind) that stands for all that is queued now.
    pub fn position(&self) -> u64 {
        self.entered
    }

    /// Whether it has yet to write or drop anything that was queued up to that position.
    pub fn is_behind(&self, position: u64) -> bool {
        let done = match self.in_flight.messages {
            0 => self.entered - self.waiting().messages as u64,
            // Counted from the batch, as conflation may have dropped later messages meanwhile.
            left => self.batch_end - left as u64,
        };
        done < position || !self.control.is_empty() || self.has_snapshots()
    }
}
