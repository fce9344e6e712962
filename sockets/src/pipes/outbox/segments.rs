//! The older part of an outbox, when that is more than a run of plain messages.
//!
//! Segments are written in order, so messages, snapshots and notices keep their places among each
//! other. Only the last one grows.

use std::collections::VecDeque;
use std::mem;

use tokio::time::Instant;

use crate::message::FeedCommand;
use crate::pipes::effects::Effects;
use crate::queue::{Cursor, Entry, Latest, Queue};
use crate::report::load::Load;
use crate::report::reasons::Gap;
use crate::{Count, DropReason, Notice};

pub(super) enum Content {
    Messages(Queue),
    /// Messages that were written once. They do not count against the HWM again.
    Returned(Queue),
    /// Messages that can expire or be replaced.
    Perishable(Latest),
    /// The messages that have been read from the cache, and where to go on if there are more.
    Snapshot(Queue, Option<Cursor>),
    /// The notice that the snapshot of this prefix is complete.
    SnapshotEnd(Box<[u8]>),
}

struct Segment {
    /// The messages that the peer has missed before this segment.
    gap: Gap,
    content: Content,
}

/// What some segments hold.
#[derive(Clone, Copy, Default)]
struct Tally {
    live: Load,
    cached: Load,
    returned: Load,
    /// The cursors and the ends of snapshots, which a peer can ask for without limit.
    requests: Load,
    replaceable_memory: usize,
}

#[derive(Default)]
pub(super) struct Segments {
    list: VecDeque<Segment>,
    /// The messages that the peer has missed after the last segment.
    last_gap: Gap,
    tally: Tally,
}

impl Content {
    fn tally(&self) -> Tally {
        let request = |prefix: &[u8]| Load { messages: 1, payload: 0, wire: prefix.len() };
        let none = Tally::default();
        match self {
            Self::Messages(queue) => Tally { live: queue.load(), ..none },
            Self::Returned(queue) => Tally { returned: queue.load(), ..none },
            Self::Perishable(it) => {
                Tally { live: it.load(), replaceable_memory: it.replaceable_memory(), ..none }
            }
            Self::Snapshot(queue, cursor) => {
                let requests = cursor.as_ref().map(|it| request(&it.prefix)).unwrap_or_default();
                Tally { cached: queue.load(), requests, ..none }
            }
            Self::SnapshotEnd(prefix) => Tally { requests: request(prefix), ..none },
        }
    }

    fn is_empty(&self) -> bool {
        let Tally { live, cached, returned, requests, .. } = self.tally();
        (live + cached + returned + requests).messages == 0
    }
}

impl Tally {
    fn replace(&mut self, old: Self, new: Self) {
        self.live = self.live + new.live - old.live;
        self.cached = self.cached + new.cached - old.cached;
        self.returned = self.returned + new.returned - old.returned;
        self.requests = self.requests + new.requests - old.requests;
        self.replaceable_memory =
            self.replaceable_memory + new.replaceable_memory - old.replaceable_memory;
    }
}

impl Segments {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.last_gap.is_empty()
    }

    /// The messages that count against the HWM.
    pub fn live(&self) -> Load {
        self.tally.live
    }

    /// All its messages.
    pub fn load(&self) -> Load {
        self.tally.live + self.tally.cached + self.tally.returned
    }

    /// The messages of snapshots.
    pub fn cached(&self) -> Load {
        self.tally.cached
    }

    pub fn requests(&self) -> Load {
        self.tally.requests
    }

    pub fn front(&self) -> Option<&Content> {
        self.list.front().map(|segment| &segment.content)
    }

    /// The only way to alter a segment. One that ends up empty goes, and the next inherits its gap.
    fn change<T>(&mut self, index: usize, change: impl FnOnce(&mut Segment) -> T) -> T {
        let segment = &mut self.list[index];
        let before = segment.content.tally();
        let result = change(segment);
        self.tally.replace(before, segment.content.tally());
        if segment.content.is_empty()
            && let Some(Segment { gap, .. }) = self.list.remove(index)
        {
            *self.list.get_mut(index).map_or(&mut self.last_gap, |next| &mut next.gap) += gap;
        }
        result
    }

    pub fn change_front<T>(&mut self, change: impl FnOnce(&mut Content) -> T) -> Option<T> {
        (!self.list.is_empty()).then(|| self.change(0, |segment| change(&mut segment.content)))
    }

    fn change_all(&mut self, mut change: impl FnMut(&mut Segment)) {
        (0..self.list.len()).rev().for_each(|index| self.change(index, &mut change));
    }

    pub fn push(&mut self, content: Content) {
        if !content.is_empty() {
            self.tally.replace(Tally::default(), content.tally());
            self.list.push_back(Segment { gap: mem::take(&mut self.last_gap), content });
        }
    }

    pub fn push_front(&mut self, content: Content) {
        if !content.is_empty() {
            self.tally.replace(Tally::default(), content.tally());
            self.list.push_front(Segment { gap: Gap::default(), content });
        }
    }

    pub fn push_messages(&mut self, messages: &mut Queue) {
        if !messages.is_empty() {
            // Each of many short runs would otherwise keep a buffer that was sized for a long one.
            messages.trim();
            self.push(Content::Messages(mem::take(messages)));
        }
    }

    /// The last segment, if entries can be added to it.
    fn open_entries(&self) -> Option<&Latest> {
        match &self.list.back()?.content {
            Content::Perishable(entries) if self.last_gap.is_empty() => Some(entries),
            _ => None,
        }
    }

    pub fn ends_with_replaceable(&self) -> bool {
        self.open_entries().is_some_and(|entries| entries.replaceable_memory() > 0)
    }

    /// Returns the entry that it replaces. A replaceable one that needs more than `most_memory` comes back.
    pub fn push_entry(&mut self, entry: Entry, most_memory: usize) -> Result<Option<Entry>, Entry> {
        let is_over = entry.is_replaceable && self.tally.replaceable_memory >= most_memory;
        match self.open_entries() {
            open if is_over && !open.is_some_and(|entries| entries.would_not_grow(&entry)) => {
                Err(entry)
            }
            Some(_) => Ok(self.change(self.list.len() - 1, |segment| match &mut segment.content {
                Content::Perishable(entries) => entries.push(entry),
                _ => None,
            })),
            None => {
                let mut entries = Latest::default();
                entries.push(entry);
                self.push(Content::Perishable(entries));
                Ok(None)
            }
        }
    }

    pub fn note_gap_at_end(&mut self, reason: DropReason, count: u64) {
        self.last_gap += Gap::new(reason, count);
    }

    pub fn note_gap_at_front(&mut self, reason: DropReason, count: u64) {
        *self.first_gap() += Gap::new(reason, count);
    }

    fn first_gap(&mut self) -> &mut Gap {
        self.list.front_mut().map_or(&mut self.last_gap, |first| &mut first.gap)
    }

    /// Notes one missing message before the last entries, so that later ones can still replace those.
    pub fn note_gap_in_last(&mut self, reason: DropReason) {
        let is_open = self.open_entries().is_some();
        let last = self.list.back_mut().filter(|_| is_open);
        *last.map_or(&mut self.last_gap, |last| &mut last.gap) += Gap::new(reason, 1);
    }

    /// Whether a notice comes before the next message.
    pub fn starts_with_notice(&self) -> bool {
        match self.list.front() {
            Some(Segment { gap, content }) => {
                !gap.is_empty() || matches!(content, Content::SnapshotEnd(_))
            }
            None => !self.last_gap.is_empty(),
        }
    }

    /// Moves those notices to `out`, as commands.
    pub fn take_notices(&mut self, out: &mut Queue) {
        while self.starts_with_notice() {
            for (reason, count) in
                mem::take(self.first_gap()).parts().filter(|&(_, count)| count > 0)
            {
                out.push_command(&FeedCommand::Notice(Notice::Missed { count, reason }).body());
            }
            self.change_front(|content| {
                if let Content::SnapshotEnd(prefix) = content {
                    out.push_command(&FeedCommand::Notice(Notice::SnapshotEnd(prefix)).body());
                    *content = Content::Messages(Queue::default());
                }
            });
        }
    }

    /// Drops every message. The notices and the cursors stay.
    pub fn drop_messages(&mut self, effects: &mut Effects) {
        self.change_all(|segment| match &mut segment.content {
            Content::Messages(queue) | Content::Returned(queue) | Content::Snapshot(queue, _) => {
                effects.dispose_queue(mem::take(queue))
            }
            Content::Perishable(entries) => effects.dispose(mem::take(entries)),
            Content::SnapshotEnd(_) => {}
        });
    }

    /// Drops what was meant for one peer: its notices and its snapshots.
    pub fn forget_peer(&mut self, effects: &mut Effects) {
        self.last_gap = Gap::default();
        self.change_all(|segment| {
            segment.gap = Gap::default();
            if let Content::Snapshot(..) | Content::SnapshotEnd(_) = segment.content {
                effects.dispose(mem::replace(
                    &mut segment.content,
                    Content::Messages(Queue::default()),
                ));
            }
        });
    }

    /// An earlier segment's messages are older than a later one's, so the first with any has the first deadline.
    fn first_to_expire(&self) -> Option<(usize, Instant)> {
        self.list.iter().enumerate().find_map(|(index, segment)| match &segment.content {
            Content::Perishable(entries) => Some((index, entries.first_deadline()?)),
            _ => None,
        })
    }

    pub fn first_deadline(&self) -> Option<Instant> {
        self.first_to_expire().map(|(_, deadline)| deadline)
    }

    /// Returns what has expired.
    pub fn drop_expired(&mut self, now: Instant, tells_peer: bool, effects: &mut Effects) -> Count {
        let mut expired = Count::default();
        while let Some((index, _)) = self.first_to_expire().filter(|&(_, deadline)| deadline <= now)
        {
            self.change(index, |Segment { gap, content }| {
                while let Content::Perishable(entries) = content
                    && let Some(entry) = entries.pop_expired(now)
                {
                    expired += entry.message.count();
                    *gap += Gap::new(DropReason::Expired, tells_peer.into());
                    effects.dispose_entry(entry);
                }
            });
        }
        expired
    }
}
