//! Messages that join an outbox out of turn: from its own writer, or from another outbox.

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
                Content::Messages(queue) | Content::Returned(queue) => {
                    let load = queue.measure(|it| it.messages == 1 || !most.is_exceeded_by(it));
                    let mut part = Queue::default();
                    queue.move_to(&mut part, load);
                    other.push_run(&mut part, false, false);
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
        self.earlier.take_if(|it| it.is_empty());
        self.accepted.remove(moved.into());
    }
}
