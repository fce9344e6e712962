//! Which of the cached messages a subscriber gets, when it subscribes or asks for them again.
//!
//! Publishing takes the same lock, so live messages follow a snapshot with no gap.

use super::Publisher;
use crate::PeerId;
use crate::pipes::{Pipes, ReadCache};
use crate::queue::{Choice, Cursor, Queue, Selection};

impl Publisher {
    /// Answers a subscription, which `is_new` to the peer or a repeat.
    pub(super) fn send_first_values(
        &mut self,
        pipes: &mut Pipes,
        id: PeerId,
        topic: &[u8],
        is_new: bool,
    ) {
        // Whatever the peer's other topics match, it has been getting all along.
        let is_news =
            is_new && !self.invert && self.in_force.matches_of(id, topic, u64::MAX).count() == 1;
        let selection =
            if self.in_force.are_groups { Selection::Group } else { Selection::MatchedAtMost(1) };
        self.send_snapshot(pipes, id, topic, is_news.then_some(selection));
    }

    pub(super) fn refresh(&mut self, pipes: &mut Pipes, id: PeerId, prefix: &[u8]) {
        let selection =
            if self.invert { Selection::MatchedAtMost(0) } else { Selection::Subscribed };
        self.send_snapshot(pipes, id, prefix, Some(selection));
    }

    fn send_snapshot(
        &mut self,
        pipes: &mut Pipes,
        id: PeerId,
        prefix: &[u8],
        selection: Option<Selection>,
    ) {
        match selection {
            _ if self.departing.contains(&id) => {}
            Some(selection) => {
                let cursor = self.last_values.cursor(prefix, selection, self.in_force.additions());
                pipes.push_snapshot(id, cursor, self.cache_reader(id));
            }
            None => pipes.end_snapshot(id, prefix),
        }
    }

    pub(super) fn cache_reader(&mut self, id: PeerId) -> impl ReadCache {
        let Self { last_values, in_force, effort, .. } = self;
        move |cursor: &mut Cursor, out: &mut Queue, most| {
            let (selection, additions, length) =
                (cursor.selection, cursor.subscriptions, cursor.prefix.len());
            last_values.read(cursor, out, most, |topic| {
                *effort += 1;
                let mut matches = in_force.matches_of(id, topic, additions);
                match selection {
                    Selection::MatchedAtMost(most) => {
                        matches.nth(most).map_or(Choice::Take, Choice::skip_all_of)
                    }
                    Selection::Group if topic.len() == length => Choice::Take,
                    Selection::Group => Choice::SkipTo(None),
                    Selection::Subscribed if matches.next().is_some() => Choice::Take,
                    Selection::Subscribed => {
                        Choice::SkipTo(in_force.topic_after(id, topic).map(Vec::from))
                    }
                }
            })
        }
    }
}
