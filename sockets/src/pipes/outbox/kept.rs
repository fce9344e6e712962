//! What an outbox has given to its session's writers, until the peer confirms it.
//!
//! Items are numbered from 0 in the order of the wire. An item is a message, a subscription or a notice.

use std::collections::VecDeque;
use std::mem;

use tokio::time::Instant;

use super::run::{Copies, RUN_OVERHEAD, Run};
use crate::Cause;
use crate::pipes::effects::Effects;
use crate::queue::Queue;
use crate::tuning::{ACK_BYTES, CHUNK, SLICE_FROM, WRITE_TURN};

/// Small batches join the last run up to this size. A run is freed only as a whole.
const JOINED_RUN: usize = CHUNK - SLICE_FROM;

/// How messages are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeping {
    /// The pattern may drop them anyway, so they are only counted.
    Count,
    Reference,
    /// Their frames may be a caller's own buffers, which it waits to have back.
    Copy,
}

#[derive(Default)]
pub(super) struct Kept {
    runs: VecDeque<Run>,
    /// The number of the first item in the runs, and of the one after their last.
    start: u64,
    end: u64,
    /// What the peer has said.
    taken: u64,
    received: u64,
    /// How many items its replies show to be taken.
    answered: u64,
    /// How many of the runs' items are messages.
    messages: u64,
    /// The number after the last message.
    messages_end: u64,
    /// The number after the last control item whose copy has gone. A peer that lacks that cannot resume.
    shed_control_end: u64,
    memory: usize,
}

impl Kept {
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// How many messages are not confirmed.
    pub fn pending(&self) -> u64 {
        let first = self.runs.front().map_or(0, Run::messages);
        let unconfirmed = self.messages - first.min(self.taken - self.start);
        unconfirmed.min(self.end.saturating_sub(self.answered))
    }

    /// A number for [`has_taken`](Self::has_taken) that stands for all the messages so far.
    pub fn position(&self) -> u64 {
        self.messages_end
    }

    pub fn has_taken(&self, position: u64) -> bool {
        self.taken.max(self.answered) >= position
    }

    /// Whether the peer has said that every message has arrived.
    pub fn has_all_arrived(&self) -> bool {
        self.received.max(self.answered) >= self.messages_end
    }

    #[inline]
    pub fn note_answered(&mut self) {
        self.answered = self.end;
    }

    fn push(&mut self, run: Run) {
        (self.end, self.messages) = (self.end + run.len(), self.messages + run.messages());
        if run.messages() > 0 {
            self.messages_end = self.end;
        }
        self.memory += run.memory();
        // A run is large, and mostly there is one.
        if self.runs.capacity() == 0 {
            self.runs.reserve_exact(1);
        }
        self.runs.push_back(run);
    }

    fn pop_back_if(&mut self, is_wanted: impl FnOnce(&Run) -> bool) -> Option<Run> {
        let run = self.runs.back().is_some_and(is_wanted).then(|| self.runs.pop_back())??;
        (self.end, self.messages) = (self.end - run.len(), self.messages - run.messages());
        self.memory -= run.memory();
        Some(run)
    }

    #[inline(never)]
    pub fn push_control(&mut self, items: &Queue) {
        let is_open = |run: &Run| matches!(run, Run::Control(_)) && run.memory() < JOINED_RUN;
        let mut queue = match self.pop_back_if(is_open) {
            Some(Run::Control(queue)) => queue,
            _ => Queue::default(),
        };
        queue.append_copy(items);
        self.push(Run::Control(queue));
    }

    /// Returns whether it may now hold a caller's buffers.
    #[inline]
    pub fn push_messages(
        &mut self,
        batch: &mut Queue,
        deadlines: &[Option<Instant>],
        keeping: Keeping,
    ) -> bool {
        let (load, is_small) =
            (batch.load(), batch.load().wire < SLICE_FROM && !batch.has_shared_parts());
        match self.runs.back_mut() {
            Some(Run::Counted(count)) if keeping == Keeping::Count => {
                *count += load.messages as u64
            }
            Some(Run::Messages(Copies { messages, deadlines: earlier, .. }))
                if keeping != Keeping::Count && is_small && messages.load().wire < JOINED_RUN =>
            {
                self.memory += load.wire + if messages.is_empty() { RUN_OVERHEAD } else { 0 };
                messages.append_shared(batch);
                earlier.extend_from_slice(deadlines);
            }
            _ => return self.push_run(batch, deadlines, keeping),
        }
        self.messages += load.messages as u64;
        self.end += load.messages as u64;
        self.messages_end = self.end;
        false
    }

    #[inline(never)]
    fn push_run(
        &mut self,
        batch: &mut Queue,
        deadlines: &[Option<Instant>],
        keeping: Keeping,
    ) -> bool {
        if keeping == Keeping::Count {
            self.push(Run::Counted(batch.len() as u64));
            return false;
        }
        let mut copies = Copies { deadlines: deadlines.to_vec(), ..Copies::default() };
        let may_be_callers = keeping == Keeping::Copy && batch.has_shared_parts();
        // A peer confirms a large batch as soon as it has taken it, which mostly saves the copy.
        if may_be_callers && batch.load().wire < ACK_BYTES {
            copies.messages.append_copy(batch);
        } else {
            copies.messages.append_shared(batch);
            copies.caller_buffers_since = may_be_callers.then(Instant::now);
        }
        let holds_caller_buffers = copies.caller_buffers_since.is_some();
        self.push(Run::Messages(copies));
        holds_caller_buffers
    }

    /// Takes the peer's counts, unless they are impossible. Returns whether they have grown.
    pub fn confirm(
        &mut self,
        received: u64,
        taken: u64,
        effects: &mut Effects,
    ) -> Result<bool, Cause> {
        if !(self.received..=self.end).contains(&received)
            || !(self.taken..=received).contains(&taken)
        {
            return Err(Cause::FalseCount);
        }
        let has_grown = (received, taken) != (self.received, self.taken);
        (self.received, self.taken) = (received, taken);
        while self.runs.front().is_some_and(|run| self.start + run.len() <= taken)
            && let Some(run) = self.runs.pop_front()
        {
            (self.start, self.messages) = (self.start + run.len(), self.messages - run.messages());
            self.memory -= run.memory();
            match run {
                // It stays, so that small exchanges never allocate.
                Run::Messages(Copies { mut messages, .. })
                    if self.runs.is_empty() && !messages.has_shared_parts() =>
                {
                    messages.skip(messages.load().wire, messages.load(), &mut Vec::new());
                    self.runs.push_back(Run::Messages(Copies { messages, ..Copies::default() }));
                    break;
                }
                run => run.dispose(effects),
            }
        }
        if self.start == self.end {
            self.runs.shrink_to(1);
        }
        Ok(has_grown)
    }

    /// Removes the items from this number on, newest first. The next item gets that number.
    fn split_off(&mut self, number: u64) -> Vec<Run> {
        let mut later = Vec::new();
        while self.end > number
            && let Some(mut run) = self.pop_back_if(|_| true)
        {
            if self.end < number {
                self.push(run.split_front(number - self.end));
            }
            later.push(run);
        }
        let control = self.runs.iter().rev().take_while(|run| run.messages() == 0);
        self.messages_end = self.end - control.map(Run::len).sum::<u64>();
        later
    }

    /// Forgets the last `count` items, which never reached the wire, whatever the peer has claimed.
    pub fn retract(&mut self, count: usize, effects: &mut Effects) {
        let number = self.end - count as u64;
        self.split_off(number).into_iter().for_each(|run| run.dispose(effects));
        let Self { start, end, taken, received, answered, messages_end, .. } = self;
        for count in [start, end, taken, received, answered, messages_end] {
            *count = number.min(*count);
        }
    }

    /// Removes what a returning peer lacks, newest first.
    pub fn resume(&mut self, received: u64, effects: &mut Effects) -> Result<Vec<Run>, Cause> {
        self.confirm(received, self.taken, effects)?;
        if received < self.shed_control_end {
            return Err(Cause::SessionUnknown);
        }
        Ok(self.split_off(received))
    }

    /// All that is not confirmed, newest first.
    pub fn into_untaken(mut self, effects: &mut Effects) -> Vec<Run> {
        let untaken = self.split_off(self.taken.max(self.answered));
        self.runs.into_iter().for_each(|run| run.dispose(effects));
        untaken
    }

    /// Drops the oldest copies until they take no more than `most`. Their items still count.
    pub fn shed(&mut self, most: usize, effects: &mut Effects) {
        let mut count = 0;
        while self.memory > most
            && let Some(run) = self.runs.pop_front()
        {
            count += run.len();
            // From here on, such items cannot be told from messages.
            if let Run::Control(_) = run {
                (self.messages, self.shed_control_end) =
                    (self.messages + run.len(), self.start + count);
            }
            self.memory -= run.memory();
            run.dispose(effects);
        }
        if count > 0 {
            self.runs.push_front(Run::Counted(count));
        }
    }

    /// Drops the copies of all messages, which are not to be sent again.
    pub fn forfeit(&mut self, effects: &mut Effects) {
        for run in self.runs.iter_mut().filter(|run| run.messages() > 0) {
            self.memory -= run.memory();
            mem::replace(run, Run::Counted(run.len())).dispose(effects);
        }
    }

    /// Copies, for about one turn, the callers' buffers that it has held since before `time`. If it holds
    /// any more, it returns since when.
    pub fn copy_caller_buffers(&mut self, time: Instant, effects: &mut Effects) -> Option<Instant> {
        let mut copied = 0;
        for run in &mut self.runs {
            if let Run::Messages(copies) = run
                && let Some(since) = copies.caller_buffers_since
            {
                if since > time || copied >= WRITE_TURN {
                    return Some(since);
                }
                let originals = mem::take(&mut copies.messages);
                copies.messages.append_copy(&originals);
                (copies.caller_buffers_since, copied) = (None, copied + originals.load().wire);
                effects.dispose_queue(originals);
            }
        }
        None
    }
}
