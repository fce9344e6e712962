//! An inbox that keeps only the newest message of each topic, and so holds its messages one by one.

use std::sync::Arc;

use super::{Inbox, Keep};
use crate::pipes::effects::Effects;
use crate::queue::{Entry, Latest, Queue, lasting_copy};
use crate::report::peer::Profile;
use crate::{DiscardReason, Message};

impl Inbox {
    /// Whether it keeps arrivals one by one, each with its sender.
    pub(in crate::pipes) fn keeps_senders(&self) -> bool {
        self.keep == Keep::NewestOfEachTopic || self.latest.is_some()
    }

    /// The next message, if it is not in the queue.
    #[inline]
    pub(super) fn next_of_latest(&self) -> Option<&Message> {
        self.latest.as_ref().filter(|_| self.queue.is_empty())?.front()
    }

    #[inline(never)]
    pub(super) fn append_to_latest(
        &mut self,
        arrivals: &mut Queue,
        sender: Option<&Arc<Profile>>,
        effects: &mut Effects,
    ) {
        if let Some(leftovers) = &mut self.leftovers {
            leftovers.note_reconnection();
        }
        while let Some(arrival) = arrivals.pop_marked() {
            let mut message = lasting_copy(&arrival);
            effects.dispose_message(arrival);
            message.content_mut().profile = sender.cloned();
            let is_replaceable =
                self.keep == Keep::NewestOfEachTopic && !message.content().is_command;
            let entry = Entry { message: message.into(), deadline: None, is_replaceable };
            let replaced = self.latest.get_or_insert_default().push(entry);
            if let Some(replaced) = replaced {
                self.discard_entry(replaced, DiscardReason::Conflated, effects);
            }
        }
    }

    pub(super) fn change_latest(
        &mut self,
        change: impl FnOnce(&mut Latest) -> Option<Entry>,
    ) -> Option<Entry> {
        let entry = change(self.latest.as_mut()?);
        self.latest.take_if(|it| it.is_empty());
        entry
    }

    /// Discards the message of a topic, which another connection has brought anew.
    pub(in crate::pipes) fn supersede(&mut self, topic: &[u8], effects: &mut Effects) {
        if let Some(entry) = self.change_latest(|latest| latest.remove_topic(topic)) {
            self.discard_entry(entry, DiscardReason::Conflated, effects);
        }
    }

    pub(super) fn discard_entry(
        &mut self,
        entry: Entry,
        reason: DiscardReason,
        effects: &mut Effects,
    ) {
        match entry.message.content().is_command {
            true => self.notices.remove(entry.message.count()),
            false => self.discarded[reason as usize] += entry.message.count(),
        }
        effects.dispose_entry(entry);
    }

    pub(in crate::pipes) fn has_topic(&self, topic: &[u8]) -> bool {
        self.latest.as_ref().is_some_and(|it| it.has_topic(topic))
    }

    /// The topics whose messages can be replaced.
    pub(in crate::pipes) fn topics(&self) -> impl Iterator<Item = &[u8]> {
        self.latest.iter().flat_map(|it| it.topics())
    }
}
