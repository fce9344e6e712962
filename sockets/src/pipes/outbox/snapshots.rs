//! Snapshots of a publisher's cache, which enter an outbox a slice at a time.

use super::Outbox;
use super::segments::Content;
use crate::DropReason;
use crate::queue::{Cursor, Queue};
use crate::tuning::{CHUNK, LONGEST_FEED_PREFIX};

/// Appends a snapshot's next messages, up to about so many bytes. Returns whether it is complete.
pub(crate) trait ReadCache: FnOnce(&mut Cursor, &mut Queue, usize) -> bool {}
impl<F: FnOnce(&mut Cursor, &mut Queue, usize) -> bool> ReadCache for F {}

impl Outbox {
    /// Queues a snapshot. Its first slice is read now, unless a slice of others is waiting.
    pub(in crate::pipes) fn push_snapshot(&mut self, mut cursor: Cursor, read: impl ReadCache) {
        let (mut slice, room) =
            (Queue::default(), CHUNK.saturating_sub(self.segments().cached().wire));
        let is_complete = room > 0 && read(&mut cursor, &mut slice, room);
        self.admit_slice(&mut slice);
        cursor.losses = self.losses();
        let (rest, ended) = if is_complete { (None, Some(cursor)) } else { (Some(cursor), None) };
        self.segments().push(Content::Snapshot(slice, rest));
        if let Some(cursor) = ended {
            self.end_snapshot(&cursor.prefix);
        }
        self.prune_segments();
    }

    fn losses(&self) -> u64 {
        [DropReason::Hwm, DropReason::Expired]
            .iter()
            .map(|&it| self.dropped[it as usize].messages)
            .sum()
    }

    /// Whether the next message has yet to be read from the cache.
    #[inline]
    pub fn needs_snapshot_slice(&self) -> bool {
        let front = self.earlier.as_ref().and_then(|it| it.front());
        matches!(front, Some(Content::Snapshot(slice, _)) if slice.is_empty())
    }

    /// Reads it, and those that follow it in one slice.
    pub(in crate::pipes) fn continue_snapshot(&mut self, read: impl ReadCache) {
        let mut slice = Queue::default();
        let is_complete =
            self.change_snapshot(|_, cursor| Some(read(cursor.as_mut()?, &mut slice, CHUNK)));
        self.admit_slice(&mut slice);
        let ended = self.change_snapshot(|queue, cursor| {
            queue.append(&mut slice);
            cursor.take_if(|_| is_complete == Some(true))
        });
        // Either comes after the live messages so far. Those have the topics that the cursor skipped,
        // unless some were lost.
        if let Some(mut cursor) = ended {
            match cursor.losses != self.losses() && cursor.catch_up() {
                true => self.segments().push(Content::Snapshot(slice, Some(cursor))),
                false => self.end_snapshot(&cursor.prefix),
            }
        }
        self.prune_segments();
    }

    fn change_snapshot<T>(
        &mut self,
        change: impl FnOnce(&mut Queue, &mut Option<Cursor>) -> Option<T>,
    ) -> Option<T> {
        self.earlier.as_mut()?.change_front(|content| match content {
            Content::Snapshot(slice, cursor) => change(slice, cursor),
            _ => None,
        })?
    }

    /// Counts a slice that is about to be queued, and conflates it if need be.
    fn admit_slice(&mut self, slice: &mut Queue) {
        self.note_entered(slice.load());
        if self.conflates {
            let replaced = slice.measure_first(slice.len().saturating_sub(1));
            slice.move_to(&mut Queue::default(), replaced);
            self.count_drop_at_end(replaced.into(), DropReason::Conflated);
        }
    }

    /// Tells the peer that it has all that the cache had for this prefix.
    pub(in crate::pipes) fn end_snapshot(&mut self, prefix: &[u8]) {
        if self.tells_peer && prefix.len() <= LONGEST_FEED_PREFIX {
            self.segments().push(Content::SnapshotEnd(prefix.into()));
        }
    }

    /// Whether a snapshot or its end has yet to be taken.
    pub fn has_snapshots(&self) -> bool {
        self.earlier.as_ref().is_some_and(|it| it.requests().messages > 0)
    }

    /// Whether the peer should read the snapshots that it has asked for before it asks for more.
    pub fn has_many_snapshots(&self) -> bool {
        self.earlier.as_ref().is_some_and(|it| self.hwm.is_reached_by(it.requests() + it.cached()))
    }
}
