//! librdkafka's mock of a Kafka cluster, for one test.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::time::sleep;

const PATIENCE: Duration = Duration::from_secs(60);
/// The mock makes every change of a group wait for nearly a whole session.
pub const QUICK_GROUP: &str = r#"[["session.timeout.ms","3000"],["heartbeat.interval.ms","200"]]"#;

/// One broker, with the topic `t`.
pub struct Cluster {
    pub mock: MockCluster<'static, DefaultProducerContext>,
    pub brokers: String,
    partitions: i32,
}

impl Cluster {
    pub fn start(partitions: i32) -> Self {
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("t", partitions, 1).unwrap();
        Self { brokers: mock.bootstrap_servers(), mock, partitions }
    }

    pub fn url(&self) -> String {
        format!("kafka://{}?topic=t", self.brokers)
    }

    /// The topic as an input of the group `g`.
    pub fn input(&self) -> String {
        format!("{}&group_id=g&consumer_options={QUICK_GROUP}", self.url())
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.brokers).clone()
    }

    pub fn produce<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        let producer: BaseProducer = self.config().create().unwrap();
        records.into_iter().for_each(|record| producer.send(record).unwrap());
        producer.flush(PATIENCE).unwrap();
    }

    /// Deals these to the partitions in turn.
    pub fn fill(&self, payloads: &[String]) {
        let partitions = (0..self.partitions).cycle();
        let records = payloads.iter().zip(partitions);
        self.produce(
            records.map(|(it, at)| BaseRecord::to("t").payload(it.as_bytes()).partition(at)),
        );
    }

    fn reader(&self, start: Offset) -> (BaseConsumer, TopicPartitionList) {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range("t", 0, self.partitions - 1);
        partitions.set_all_offsets(start).unwrap();
        let consumer =
            self.config().set("group.id", "g").set("enable.auto.commit", "false").create();
        (consumer.unwrap(), partitions)
    }

    /// All that the topic holds now.
    pub fn records(&self) -> Vec<OwnedMessage> {
        let (consumer, partitions) = self.reader(Offset::Beginning);
        consumer.assign(&partitions).unwrap();
        let end = |partition| consumer.fetch_watermarks("t", partition, PATIENCE).unwrap().1;
        let count: i64 = (0..self.partitions).map(end).sum();
        consumer.iter().take(count as usize).map(|it| it.unwrap().detach()).collect()
    }

    /// How many records the group `g` has committed.
    pub fn committed(&self) -> i64 {
        let (consumer, partitions) = self.reader(Offset::Invalid);
        let committed = consumer.committed_offsets(partitions, PATIENCE).unwrap();
        committed.elements().iter().map(|it| it.offset().to_raw().unwrap().max(0)).sum()
    }

    pub async fn until_committed(&self, count: i64) {
        while self.committed() < count {
            sleep(Duration::from_millis(20)).await;
        }
    }
}
