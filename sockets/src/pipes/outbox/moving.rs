//! Messages that join an outbox out of turn: from its own writer, or from another outbox.

use std::ops::Range;

use tokio::time::Instant;

use super::Outbox;
use super::segments::Content;
use crate::pipes::effects::Effects;
use crate::queue::{Entry, Latest, Queue, load_of};
use crate::report::load::{Load, Mark};

impl Outbox {
    /// Queues messages before all others. With no `deadlines`, they become `content`.
    pub(super) fn push_front(
        &mut self,
        mut messages: Queue,
        deadlines: &[Option<Instant>],
        content: fn(Queue) -> Content,
    ) {
        if messages.is_empty() {
            return;
        }
        let content = if deadlines.iter().any(Option::is_some) {
            let mut entries = Latest::default();
            for &deadline in deadlines {
                let message = messages.pop().unwrap_or_default().into();
                entries.push(Entry { message, deadline, is_replaceable: false });
            }
            Content::Perishable(entries)
        } else {
            content(messages)
        };
        self.earlier.get_or_insert_default().push_front(content);
    }

    fn take_over(&mut self, messages: &mut Queue, most: Mark) -> Load {
        let load = messages.measure(|it| it.messages == 1 || !most.is_exceeded_by(it));
        let mut part = Queue::default();
        messages.move_to(&mut part, load);
        self.push_run(&mut part, false, false);
        load
    }

    /// Whether it holds a message that has never been written, to any peer.
    pub(in crate::pipes) fn has_new_messages(&self) -> bool {
        let Range { start, end } = self.written_before;
        let old = if end == self.entered { (end - start) as usize } else { 0 };
        self.occupied().messages > self.reserved.messages + old
    }

    /// Moves its first messages to another peer's outbox: at least one, and no more than `most` allows.
    pub(in crate::pipes) fn hand_over(
        &mut self,
        other: &mut Self,
        mut most: Mark,
        effects: &mut Effects,
    ) {
        let earlier = self.segments();
        let mut moved = Load::default();
        while !most.is_reached_by(Load::default())
            && let Some(Some(load)) = earlier.change_front(|content| match content {
                Content::Messages(queue) => Some(other.take_over(queue, most)),
                Content::Returned(queue) => {
                    if other.written_before.end != other.entered {
                        other.written_before.start = other.entered;
                    }
                    let load = other.take_over(queue, most);
                    other.written_before.end = other.entered;
                    Some(load)
                }
                Content::Perishable(entries) => {
                    let entry = entries.pop()?;
                    let load = load_of(&entry.message);
                    other.push_entry(entry, effects);
                    Some(load)
                }
                Content::Snapshot(..) | Content::SnapshotEnd(_) => None,
            })
        {
            (moved, most) = (moved + load, most.less(load));
        }
        self.prune_segments();
        self.accepted.remove(moved.into());
    }
}
