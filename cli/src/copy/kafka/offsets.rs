//! The offsets of the records that have been read, until the output has them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Result};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::Notify;

use super::client::{FIRST_ANSWER, explain};
use super::group::Member;
use crate::console::warn_once;

pub struct Offsets {
    consumer: Rc<StreamConsumer<Member>>,
    /// The next copy starts where this one has committed.
    pub are_kept: bool,
    /// Oldest first.
    unconfirmed: RefCell<VecDeque<Run>>,
    emptied: Notify,
}

/// Records with consecutive offsets in one partition.
struct Run {
    topic: String,
    partition: i32,
    offsets: std::ops::Range<i64>,
}

impl Offsets {
    pub(super) fn new(consumer: Rc<StreamConsumer<Member>>, are_kept: bool) -> Self {
        Self { consumer, are_kept, unconfirmed: RefCell::default(), emptied: Notify::new() }
    }

    pub(super) fn note_read(&self, topic: &str, partition: i32, offset: i64) {
        let mut runs = self.unconfirmed.borrow_mut();
        match runs.back_mut() {
            Some(run)
                if (&*run.topic, run.partition, run.offsets.end) == (topic, partition, offset) =>
            {
                run.offsets.end += 1;
            }
            _ => {
                runs.push_back(Run { topic: topic.into(), partition, offsets: offset..offset + 1 })
            }
        }
    }

    /// Lets librdkafka commit the oldest `count` records.
    pub fn confirm(&self, count: u64) {
        let (mut runs, mut left) = (self.unconfirmed.borrow_mut(), count as i64);
        while left > 0
            && let Some(run) = runs.front_mut()
        {
            let taken = left.min(run.offsets.end - run.offsets.start);
            (run.offsets.start, left) = (run.offsets.start + taken, left - taken);
            let mut next = TopicPartitionList::new();
            let stored = next
                .add_partition_offset(&run.topic, run.partition, Offset::Offset(run.offsets.start))
                .and_then(|()| self.consumer.store_offsets(&next));
            if let Err(error) = stored {
                warn_once!("Kafka will give some records again: {}", explain(&error));
            }
            if run.offsets.is_empty() {
                runs.pop_front();
            }
        }
        if runs.is_empty() {
            self.emptied.notify_one();
        }
    }

    /// Has every record that is not confirmed read again.
    pub fn rewind(&self) -> Result<()> {
        let mut firsts = TopicPartitionList::new();
        for Run { topic, partition, offsets } in self.unconfirmed.take() {
            if firsts.find_partition(&topic, partition).is_none() {
                firsts.add_partition_offset(&topic, partition, Offset::Offset(offsets.start))?;
            }
        }
        let sought = self.consumer.seek_partitions(firsts, FIRST_ANSWER);
        let sought = sought.and_then(|all| all.elements().iter().try_for_each(|it| it.error()));
        sought.context("cannot go back to the records that a subscriber has left")
    }

    pub(super) async fn all_confirmed(&self) {
        while !self.unconfirmed.borrow().is_empty() {
            self.emptied.notified().await;
        }
    }
}
