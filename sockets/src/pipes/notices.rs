//! Telling a subscriber where its stream has gaps and where snapshots end, and hearing of that.

use std::collections::VecDeque;
use std::mem;

use super::{Flushed, Pipe, Pipes};
use crate::load::Load;
use crate::message::FeedCommand;
use crate::queue::Queue;
use crate::stats::Gap;
use crate::tuning::LONGEST_FEED_PREFIX;
use crate::{DropReason, Notice, PeerId};

/// What a subscriber has yet to be told. They stay beside the outbox, so that they count as no message
/// and reach no later connection.
#[derive(Default)]
pub(super) struct PendingNotices {
    /// Those that no message precedes any more. Gaps there merge, so they take no room.
    gap: Gap,
    snapshot_ends: Queue,
    /// The others, each with the number of messages that had entered the outbox before it.
    later: VecDeque<(u64, Later)>,
    /// All the ends of snapshots, which a peer can ask for without limit.
    asked_for: Load,
}

enum Later {
    Gap(Gap),
    SnapshotEnd(Vec<u8>),
}

fn load_of(body: &[u8]) -> Load {
    Load { messages: 1, payload: body.len(), wire: body.len() }
}

impl PendingNotices {
    fn advance_to(&mut self, position: u64) {
        while self.later.front().is_some_and(|(at, _)| *at <= position)
            && let Some((_, notice)) = self.later.pop_front()
        {
            match notice {
                Later::Gap(gap) => self.gap += gap,
                Later::SnapshotEnd(body) => self.snapshot_ends.push_command(&body),
            }
        }
    }

    fn has_due(&self) -> bool {
        !self.gap.is_empty() || !self.snapshot_ends.is_empty()
    }

    fn take_due(&mut self, out: &mut Queue) {
        for (reason, count) in mem::take(&mut self.gap).parts().filter(|part| part.1 > 0) {
            out.push_command(&FeedCommand::Notice(Notice::Missed { count, reason }).body());
        }
        self.snapshot_ends.frames().for_each(|frame| self.asked_for -= load_of(frame.body));
        out.append(&mut self.snapshot_ends);
    }
}

impl Pipe {
    fn notices_mut(&mut self) -> Option<&mut PendingNotices> {
        let is_told = self.link.as_ref().is_some_and(|link| link.takes_notices);
        is_told.then(|| &mut **self.notices.get_or_insert_default())
    }

    /// Messages that would have followed all that is in the outbox were dropped.
    #[inline]
    pub(super) fn note_gap_at_end(&mut self, reason: DropReason, count: u64) {
        let (position, start, gap) = (self.enqueued, self.outbox_start(), Gap::new(reason, count));
        let Some(notices) = (!gap.is_empty()).then(|| self.notices_mut()).flatten() else { return };
        match notices.later.back_mut() {
            Some((at, Later::Gap(last))) if *at == position => *last += gap,
            _ => {
                notices.advance_to(start);
                notices.later.push_back((position, Later::Gap(gap)));
            }
        }
    }

    /// The first messages of the outbox were dropped.
    pub(super) fn note_gap_at_start(&mut self, reason: DropReason, count: u64) {
        let gap = Gap::new(reason, count);
        (!gap.is_empty())
            .then(|| self.notices_mut())
            .flatten()
            .into_iter()
            .for_each(|it| it.gap += gap);
    }
}

impl Pipes {
    pub fn end_snapshot(&mut self, id: PeerId, prefix: &[u8]) {
        let position = self.slots[id].enqueued;
        if prefix.len() <= LONGEST_FEED_PREFIX
            && let Some(notices) = self.slots[id].notices_mut()
        {
            let body = FeedCommand::Notice(Notice::SnapshotEnd(prefix)).body();
            notices.asked_for += load_of(&body);
            notices.later.push_back((position, Later::SnapshotEnd(body)));
            self.wake_link(id);
        }
    }

    /// Whether the peer should read what it has asked for before it asks for more.
    pub fn has_room_for_snapshot(&self, pipe: &Pipe) -> bool {
        self.is_below_hwm(pipe) && !self.has_many_snapshots(pipe)
    }

    fn has_many_snapshots(&self, pipe: &Pipe) -> bool {
        pipe.notices.as_ref().is_some_and(|it| self.send_mark.is_reached_by(it.asked_for))
    }

    /// Gives a writer that holds no message the notices that are due, if it `has_room`. Returns how
    /// many messages it may take before the next.
    pub(super) fn take_notices(&mut self, id: PeerId, out: &mut Queue, has_room: bool) -> usize {
        if has_room && self.has_many_snapshots(&self.slots[id]) {
            self.defer_work(id);
        }
        let pipe = &mut self.slots[id];
        let start = pipe.outbox_start();
        let Some(notices) = &mut pipe.notices else { return usize::MAX };
        notices.advance_to(start);
        if has_room && notices.has_due() {
            notices.take_due(out);
            // So that a close waits for them, even before the writer has told how far it got.
            if let Some(link) = pipe.link.as_mut().filter(|it| it.flushed == Flushed::Everything) {
                link.flushed = Flushed::Partly;
            }
        }
        match notices.later.front() {
            _ if notices.has_due() => 0,
            Some((position, _)) => (position - start) as usize,
            None => {
                pipe.notices = None;
                usize::MAX
            }
        }
    }

    /// Counts the gaps that a publisher reports among these, and takes its notices out unless they are
    /// to be kept.
    pub fn sift_notices(&mut self, id: PeerId, arrivals: &mut Queue) {
        let mut rest = mem::take(arrivals);
        loop {
            rest.move_to(arrivals, rest.measure_to_command());
            let Some(command) = rest.pop_marked() else { break };
            if let Some(Notice::Missed { count, reason }) = command.notice() {
                self.slots[id].stats.missed += Gap::new(reason, count);
            }
            if (self.keeps_notices && !self.slots[id].conflates) || command.notice().is_none() {
                arrivals.push_marked(&command);
            }
        }
    }
}
