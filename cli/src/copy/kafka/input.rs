//! Reading topics as a member of a consumer group.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use anyhow::{Result, anyhow, bail, ensure};
use futures::{FutureExt, StreamExt};
use rdkafka::Message;
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::{self, explain};
use super::group::Member;
use super::offsets::Offsets;
use super::record;
use crate::copy::record::{Batch, Room};
use crate::copy::route::KafkaEnd;
use crate::supervisor::Stop;

pub struct KafkaInput<'a> {
    end: &'a KafkaEnd,
    consumer: Rc<StreamConsumer<Member>>,
    offsets: Rc<Offsets>,
    /// Held back until the records before it have been copied.
    fault: Option<KafkaError>,
}

impl<'a> KafkaInput<'a> {
    /// Blocks until a broker has answered. It does not join its group yet.
    pub fn open(end: &'a KafkaEnd, is_verbose: bool) -> Result<Self> {
        let member = Member::new(end.starts_at_end, is_verbose);
        let consumer: StreamConsumer<Member> = client::create(end, member)?;
        let reporter = &consumer.context().reporter;
        // Each poll hears one report, and a failed start leaves a few for each broker.
        let hear = || (0..1000).for_each(|_| drop(consumer.recv().now_or_never()));
        for topic in end.topic_names() {
            let is_there = reporter.has_topic(consumer.client(), end, Some(topic), hear)?;
            ensure!(is_there, "Kafka at {} has no topic {topic}", end.brokers);
        }
        if end.topic_names().next().is_none() {
            reporter.has_topic(consumer.client(), end, None, hear)?;
        }
        reporter.note_start();
        let consumer = Rc::new(consumer);
        let offsets = Offsets::new(consumer.clone(), end.has_group).into();
        Ok(Self { end, offsets, consumer, fault: None })
    }

    pub fn subscribe(&self) -> Result<()> {
        let topics: Vec<_> = self.end.topics.iter().map(String::as_str).collect();
        self.consumer.subscribe(&topics).map_err(|error| anyhow!("`topic`: {error}"))
    }

    pub fn offsets(&self) -> Rc<Offsets> {
        self.offsets.clone()
    }

    /// Waits for records and adds those that there is room for. Returns false at the stop.
    pub async fn read(&mut self, batch: &mut Batch, room: Room, stop: &Stop) -> Result<bool> {
        while batch.is_empty() && !stop.is_requested() {
            if let Some(fault) = &self.fault {
                bail!("cannot read from Kafka at {}: {}", self.end.brokers, explain(fault));
            }
            stop.unless_requested(self.advance(batch, room)).await;
        }
        Ok(!batch.is_empty())
    }

    /// Adds records, finds a fault, or takes a step in a rebalance. Cancel safe.
    async fn advance(&mut self, batch: &mut Batch, room: Room) {
        let member = self.consumer.context();
        if member.must_release() {
            self.offsets.all_confirmed().await;
            member.release(&*self.consumer);
        }
        let has_many_topics = self.end.topics.len() > 1 || self.end.topic_names().next().is_none();
        let mut stream = self.consumer.stream();
        poll_fn(|context| {
            while batch.is_below(room) && self.fault.is_none() && !member.must_release() {
                match stream.poll_next_unpin(context) {
                    Poll::Ready(Some(Ok(message))) => {
                        self.offsets.note_read(
                            message.topic(),
                            message.partition(),
                            message.offset(),
                        );
                        record::read(&message, has_many_topics, batch);
                    }
                    Poll::Ready(Some(Err(error))) => self.fault = Some(error).filter(is_final),
                    _ if batch.is_empty() && !member.must_release() => return Poll::Pending,
                    _ => break,
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    /// Blocks to commit what has been confirmed.
    pub fn commit(&self) -> Result<()> {
        if !self.end.has_group {
            return Ok(());
        }
        match self.consumer.commit_consumer_state(CommitMode::Sync) {
            Err(error) if error.rdkafka_error_code() != Some(RDKafkaErrorCode::NoOffset) => bail!(
                "cannot commit offsets to Kafka at {}, so the last records will come again: {}",
                self.end.brokers,
                explain(&error)
            ),
            _ => Ok(()),
        }
    }
}

impl Drop for KafkaInput<'_> {
    fn drop(&mut self) {
        self.consumer.context().leave(&*self.consumer);
    }
}

/// librdkafka would skip the records that have such a fault, or else try again for ever.
fn is_final(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;
    matches!(error, KafkaError::MessageConsumptionFatal(_))
        || matches!(
            error.rdkafka_error_code(),
            Some(
                BadMessage
                    | BadCompression
                    | NotImplemented
                    | InvalidMessage
                    | MessageSizeTooLarge
                    | AutoOffsetReset
                    | TopicAuthorizationFailed
                    | GroupAuthorizationFailed
                    | InconsistentGroupProtocol
                    | InvalidGroupId
                    | InvalidSessionTimeout
                    | Fatal
            )
        )
}
