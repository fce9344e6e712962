//! Taking and giving up partitions in a consumer group.
//!
//! librdkafka would give partitions up at once, and their next owner would repeat the records that
//! are on their way to our output. So we keep them until those are confirmed.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{FIRST_ANSWER, Reporter, explain, lock};
use crate::console::{self, counted};

pub struct Member {
    pub reporter: Reporter,
    is_verbose: bool,
    /// Until its first partitions come, if it starts at their ends.
    must_skip: AtomicBool,
    claim: Mutex<Claim>,
}

enum Claim {
    Keeping,
    /// The group waits for these.
    Revoked(TopicPartitionList),
    /// Nothing more will be confirmed, so there is nothing to wait for.
    Leaving,
}

impl Member {
    pub fn new(starts_at_end: bool, is_verbose: bool) -> Self {
        let (must_skip, claim) = (starts_at_end.into(), Claim::Keeping.into());
        Self { reporter: Reporter::default(), is_verbose, must_skip, claim }
    }

    pub fn must_release(&self) -> bool {
        matches!(*lock(&self.claim), Claim::Revoked(_))
    }

    /// Gives up what the group waits for. librdkafka first commits the stored offsets.
    pub fn release(&self, consumer: &impl Consumer<Self>) {
        self.release_and(Claim::Keeping, consumer);
    }

    /// Does the same, and from now on at once. A consumer cannot close before this.
    pub fn leave(&self, consumer: &impl Consumer<Self>) {
        self.release_and(Claim::Leaving, consumer);
    }

    fn release_and(&self, next: Claim, consumer: &impl Consumer<Self>) {
        let claim = std::mem::replace(&mut *lock(&self.claim), next);
        if let Claim::Revoked(partitions) = claim {
            warn_if_failed(match consumer.rebalance_protocol() {
                RebalanceProtocol::Cooperative => consumer.incremental_unassign(&partitions),
                _ => consumer.unassign(),
            });
        }
    }
}

fn assign(consumer: &impl Consumer<Member>, partitions: &TopicPartitionList) -> KafkaResult<()> {
    match consumer.rebalance_protocol() {
        RebalanceProtocol::Cooperative => consumer.incremental_assign(partitions),
        _ => consumer.assign(partitions),
    }
}

/// The ends become the group's offsets, so a member that is dropped and joins again goes on from there.
fn assign_at_ends(
    consumer: &impl Consumer<Member>,
    partitions: &mut TopicPartitionList,
) -> KafkaResult<()> {
    partitions.set_all_offsets(Offset::End)?;
    let ends = consumer.offsets_for_times(partitions.clone(), FIRST_ANSWER);
    assign(consumer, ends.as_ref().unwrap_or(partitions))?;
    consumer.store_offsets(&ends?)
}

fn warn_if_failed(outcome: KafkaResult<()>) {
    if let Err(error) = outcome {
        console::warn(format_args!("Kafka: cannot change partitions: {}", explain(&error)));
    }
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.reporter.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        change: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let is_gain = change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        if is_gain && partitions.count() > 0 && self.must_skip.swap(false, Ordering::Relaxed) {
            warn_if_failed(assign_at_ends(consumer, partitions));
        } else if is_gain {
            warn_if_failed(assign(consumer, partitions));
        } else {
            let revoked = Claim::Revoked(partitions.clone());
            let before = std::mem::replace(&mut *lock(&self.claim), revoked);
            if let Claim::Leaving = before {
                return self.leave(consumer);
            }
        }
        if self.is_verbose {
            let partitions = counted(partitions.count() as u64, "partition");
            let verb = if is_gain { "assigned" } else { "revoked" };
            console::say(format_args!("Kafka: {partitions} {verb}"));
        }
    }
}
