//! The messages that the application has received and is yet to confirm, under `confirm_later`.

use std::collections::VecDeque;

use super::Pipes;
use crate::PeerId;

/// Oldest first.
#[derive(Default)]
pub(super) struct Ledger(VecDeque<Entry>);

/// Messages that left one inbox in a row.
struct Entry {
    count: u64,
    /// That inbox's pipe, and the position after the last of them. `None` if nobody can be told of them.
    end: Option<(PeerId, u64)>,
}

impl Pipes {
    /// The application has been given the last `count` messages that left this pipe's inbox.
    #[inline]
    pub fn note_handed_out(&mut self, id: Option<PeerId>, count: u64) {
        if self.options().confirm_later && count > 0 {
            self.enter(id, count);
        }
    }

    #[inline(never)]
    fn enter(&mut self, id: Option<PeerId>, count: u64) {
        let end = id.and_then(|id| Some((id, self.slots.get_mut(id)?.inbox.hand_out(count)?)));
        match self.ledger.0.back_mut() {
            Some(last) if last.end.map(|(id, position)| (id, position + count)) == end => {
                *last = Entry { count: last.count + count, end };
            }
            _ => self.ledger.0.push_back(Entry { count, end }),
        }
    }

    /// Confirms the oldest `count` of them.
    pub fn confirm(&mut self, mut count: u64) {
        while count > 0
            && let Some(entry) = self.ledger.0.front_mut()
        {
            let step = count.min(entry.count);
            (count, entry.count) = (count - step, entry.count - step);
            let (left, end) = (entry.count, entry.end);
            if left == 0 {
                self.ledger.0.pop_front();
            }
            if let Some((id, position)) = end
                && let Some(pipe) = self.slots.get_mut(id)
            {
                pipe.inbox.confirm(step, position.saturating_sub(left));
                if pipe.session.as_ref().is_some_and(|it| it.is_awaited()) {
                    self.wake_link(id);
                }
            }
        }
    }
}
