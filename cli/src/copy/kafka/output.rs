//! Writing to a topic.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};
use tokio::time::sleep;

use super::client::{self, FIRST_ANSWER, Reporter, explain};
use super::record::Envelope;
use crate::copy::record::Batch;
use crate::copy::route::KafkaEnd;
use crate::copy::tally::Tally;

/// Nothing announces room in librdkafka's queue.
const FULL_PAUSE: Duration = Duration::from_millis(2);

pub struct KafkaOutput<'a> {
    end: &'a KafkaEnd,
    deliveries: Rc<Deliveries<'a>>,
}

/// The brokers' answers that are yet to be heard, in the order of their records.
pub struct Deliveries<'a> {
    producer: FutureProducer<Reporter>,
    topic: &'a str,
    awaited: RefCell<VecDeque<DeliveryFuture>>,
    tally: &'a Tally,
}

impl<'a> KafkaOutput<'a> {
    /// Blocks until a broker has answered.
    pub async fn open(end: &'a KafkaEnd, tally: &'a Tally) -> Result<Self> {
        let (reporter, topic) = (Reporter::default(), &*end.topics[0]);
        let producer: FutureProducer<_> = client::create(end, reporter.clone())?;
        if !reporter.has_topic(producer.client(), end, Some(topic), || {})? {
            let missing = format!("Kafka at {} has no topic {topic}", end.brokers);
            let Some(partitions) = end.new_partitions else { bail!(missing) };
            let created = create_topic(end, topic, partitions).await;
            created.with_context(|| format!("{missing}, and it cannot be created"))?;
        }
        reporter.note_start();
        let deliveries = Deliveries { producer, topic, awaited: RefCell::default(), tally };
        Ok(Self { end, deliveries: deliveries.into() })
    }

    pub fn deliveries(&self) -> Rc<Deliveries<'a>> {
        self.deliveries.clone()
    }

    /// Queues the batch, and waits only for room.
    pub async fn write(&self, batch: &Batch) -> Result<()> {
        let Deliveries { producer, topic, awaited, tally } = &*self.deliveries;
        for record in batch.records() {
            let Envelope { key, headers, is_tombstone } =
                Envelope::new(record, self.end.partition_key.as_deref());
            let payload = record.payload.bytes();
            let mut message = FutureRecord::to(topic).key(&key).headers(headers);
            message.payload = (!is_tombstone).then_some(&*payload);
            let delivery = loop {
                match producer.send_result(message) {
                    Ok(delivery) => break delivery,
                    // A record that is larger than the whole queue would never find room.
                    Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused))
                        if payload.len() <= self.end.queue_bytes() =>
                    {
                        message = refused;
                        sleep(FULL_PAUSE).await;
                    }
                    Err((error, _)) => {
                        return Err(self.deliveries.blame(tally.passed.get(), &error));
                    }
                }
            };
            awaited.borrow_mut().push_back(delivery);
            tally.passed.add(1);
        }
        Ok(())
    }
}

impl Deliveries<'_> {
    /// Waits until the brokers have the first `total` records. Returns how many they are known to have.
    pub async fn wait_for(&self, total: u64) -> (u64, Result<()>) {
        let delivered = &self.tally.accepted;
        let outcome = async {
            while delivered.get() < total {
                let next = self.awaited.borrow_mut().pop_front();
                let report = next.expect("each record that has passed is awaited").await?;
                report.map_err(|(error, _)| self.blame(delivered.get(), &error))?;
                delivered.add(1);
            }
            Ok(())
        };
        let outcome = outcome.await;
        (delivered.get(), outcome)
    }

    fn blame(&self, records_before: u64, error: &KafkaError) -> Error {
        let fatal = self.producer.client().fatal_error();
        let reason = fatal.map_or_else(|| explain(error), |(_, reason)| reason);
        anyhow!("topic {} refuses record {}: {reason}", self.topic, records_before + 1)
    }
}

async fn create_topic(end: &KafkaEnd, name: &str, partitions: i32) -> Result<()> {
    let admin: AdminClient<_> = client::create(end, Reporter::default())?;
    // That number asks for the cluster's own default.
    let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
    let options = AdminOptions::new().request_timeout(Some(2 * FIRST_ANSWER));
    let options = options.operation_timeout(Some(FIRST_ANSWER));
    let outcomes = admin.create_topics([&topic], &options).await;
    match outcomes.map_err(|error| anyhow!(explain(&error)))?.pop() {
        Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => bail!(code),
        _ => Ok(()),
    }
}
