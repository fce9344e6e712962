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
        let (rest, ended) = if is_complete { (None, Some(cursor)) } else { (Some(cursor), None) };
        self.segments().push(Content::Snapshot(slice, rest));
        ended.inspect(|cursor| self.end_snapshot(&cursor.prefix));
        self.earlier.take_if(|it| it.is_empty());
    }

    /// Whether the next message has yet to be read from the cache.
    #[inline]
    pub fn needs_snapshot_slice(&self) -> bool {
        let front = self.earlier.as_ref().and_then(|it| it.front());
        matches!(front, Some(Content::Snapshot(slice, _)) if slice.is_empty())
    }

    /// Reads it, and those that follow it in one slice.
    pub(in crate::pipes) fn continue_snapshot(&mut self, read: impl ReadCache) {
        let take_cursor = |content: &mut Content| match content {
            Content::Snapshot(_, cursor) => cursor.take(),
            _ => None,
        };
        let front = self.earlier.as_mut().and_then(|it| it.change_front(take_cursor));
        let (Some(mut cursor), mut slice) = (front.flatten(), Queue::default()) else { return };
        let is_complete = read(&mut cursor, &mut slice, CHUNK);
        self.admit_slice(&mut slice);
        let (rest, ended) = if is_complete { (None, Some(cursor)) } else { (Some(cursor), None) };
        self.earlier.get_or_insert_default().push_front(Content::Snapshot(slice, rest));
        // The end comes after the live messages so far, which have the topics that the cursor skipped.
        ended.inspect(|cursor| self.end_snapshot(&cursor.prefix));
        self.earlier.take_if(|it| it.is_empty());
    }

    /// Counts a slice that is about to be queued, and conflates it if need be.
    fn admit_slice(&mut self, slice: &mut Queue) {
        self.note_entered(slice.load());
        if self.conflates {
            let replaced = slice.measure_first(slice.len().saturating_sub(1));
            slice.move_to(&mut Queue::default(), replaced);
            self.count_drop(replaced.into(), DropReason::Conflated);
            if self.tells_peer {
                self.segments().note_gap_at_end(DropReason::Conflated, replaced.messages as u64);
            }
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
        self.earlier.as_ref().is_some_and(|it| self.hwm.is_reached_by(it.requests()))
    }
}
