//! The fields of a Kafka input or output, as settings of librdkafka.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use uuid::Uuid;

use super::Side;
use super::fields::Fields;
use super::server::Access;

const QUEUE_SIZE: &str = "queue.buffering.max.kbytes";

const CONSUMER_DEFAULTS: [(&str, &str); 5] = [
    // librdkafka commits the offsets that we store, and we store those that the output has.
    ("enable.auto.commit", "true"),
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "200"),
    ("queued.max.messages.kbytes", "16384"),
    // By default it would pause for a second whenever that queue fills.
    ("fetch.queue.backoff.ms", "5"),
];

const PRODUCER_DEFAULTS: [(&str, &str); 6] = [
    ("acks", "all"),
    ("compression.type", "lz4"),
    ("linger.ms", "1"),
    // No limit, so that records outlast a restart of any length.
    ("message.timeout.ms", "0"),
    (QUEUE_SIZE, "32768"),
    // `create_topic` decides that.
    ("allow.auto.create.topics", "false"),
];

/// Other names of settings that we make. The client applies settings in no order, so one of the
/// user's replaces ours only under the same name.
const ALIASES: [(&str, &str); 6] = [
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

/// With these changed, a record could count as copied when it is not, or never.
const RESERVED: [&str; 4] = [
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "transactional.id",
];

const INPUT_FIELDS: [&str; 2] = ["group_id", "consumer_options"];
const OUTPUT_FIELDS: [&str; 4] =
    ["create_topic", "partitions", "partition_key", "producer_options"];

#[derive(Default)]
pub struct KafkaEnd {
    pub brokers: String,
    /// Names, and patterns that start with `^`. An output has one name.
    pub topics: Vec<String>,
    /// These may hold secrets.
    pub settings: BTreeMap<String, String>,
    /// The user has named a group, whose offsets outlast this copy.
    pub has_group: bool,
    /// An input passes over the records that are there when it starts.
    pub starts_at_end: bool,
    /// With how many partitions to create a topic that is missing, if at all.
    pub new_partitions: Option<i32>,
    /// The metadata entry that is a record's key.
    pub partition_key: Option<String>,
}

impl KafkaEnd {
    pub(super) fn new(mut fields: Fields, side: Side) -> Result<Self> {
        let brokers = match (fields.text("url")?, fields.text("brokers")?) {
            (Some(_), Some(_)) => bail!("`brokers` is another name for `url`: give only one"),
            (url, brokers) => url.or(brokers),
        };
        let topics = fields.text("topic")?.as_deref().map(split_topics).unwrap_or_default();
        let mut end = Self { topics, ..Self::default() };
        end.admit(Access::new(&mut fields)?)?;
        let (strays, owner) = match side {
            Side::Input => end.consume(&mut fields).map(|()| (&OUTPUT_FIELDS[..], "outputs"))?,
            Side::Output => end.produce(&mut fields).map(|()| (&INPUT_FIELDS[..], "inputs"))?,
        };
        for name in strays {
            ensure!(fields.remove(name).is_none(), "`{name}` is only for {owner}");
        }
        fields.refuse(&["delayed_ack", "shared", "source_metadata"])?;
        fields.finish()?;

        let brokers = brokers.as_deref().unwrap_or_default().trim();
        end.brokers = brokers.trim_start_matches("kafka://").trim_end_matches('/').to_owned();
        ensure!(!end.brokers.is_empty(), "`url` is missing");
        ensure!(!end.brokers.contains('@'), "give a login as `username` and `password`");
        ensure!(
            !end.brokers.contains(['/', '?']),
            "expected brokers as HOST:PORT,HOST:PORT, and the topic in the field `topic`"
        );
        end.set_default("bootstrap.servers", end.brokers.clone());
        ensure!(!end.topics.is_empty(), "`topic` is missing");
        for name in end.topic_names() {
            let is_legal = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
            ensure!(
                name.chars().all(is_legal),
                "`topic` cannot be `{name}`: Kafka allows letters, digits, `.`, `_` and `-`"
            );
        }
        ensure!(
            side == Side::Input || (end.topics.len() == 1 && end.topic_names().count() == 1),
            "an output has one `topic`, not a list or a pattern"
        );
        Ok(end)
    }

    /// The topics that are no patterns.
    pub fn topic_names(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().map(String::as_str).filter(|topic| !topic.starts_with('^'))
    }

    /// How much a producer's queue holds.
    pub fn queue_bytes(&self) -> usize {
        let kibibytes = self.settings.get(QUEUE_SIZE).and_then(|it| it.parse::<usize>().ok());
        kibibytes.map_or(usize::MAX, |it| it.saturating_mul(1024))
    }

    fn set<'a>(&mut self, settings: impl IntoIterator<Item = (&'a str, &'a str)>) {
        self.settings.extend(settings.into_iter().map(|(name, value)| (name.into(), value.into())));
    }

    fn set_default(&mut self, name: &str, value: impl ToString) {
        self.settings.entry(name.into()).or_insert(value.to_string());
    }

    /// As in mq-bridge, a login goes only over TLS unless the options say otherwise.
    fn admit(&mut self, Access { username, password, tls }: Access) -> Result<()> {
        match (username, password) {
            (Some(username), Some(password)) => self.set([
                ("security.protocol", "sasl_ssl"),
                ("sasl.mechanism", "PLAIN"),
                ("sasl.username", &username),
                ("sasl.password", &password),
            ]),
            (None, None) if tls.is_required => self.set([("security.protocol", "ssl")]),
            (None, None) => tls.check_is_used()?,
            _ => bail!("`username` and `password` go together"),
        }
        let unverified = tls.accepts_invalid_certs.then_some("false");
        let settings = [
            ("ssl.ca.location", tls.ca_file.as_deref()),
            ("ssl.certificate.location", tls.cert_file.as_deref()),
            ("ssl.key.location", tls.key_file.as_deref()),
            ("ssl.key.password", tls.cert_password.as_deref()),
            ("enable.ssl.certificate.verification", unverified),
            ("ssl.endpoint.identification.algorithm", unverified.and(Some("none"))),
        ];
        self.set(settings.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(())
    }

    fn consume(&mut self, fields: &mut Fields) -> Result<()> {
        fields.refuse_empty("group_id")?;
        self.set(CONSUMER_DEFAULTS);
        self.set(fields.text("group_id")?.as_deref().map(|group| ("group.id", group)));
        self.set_options(fields, "consumer_options")?;
        self.has_group = self.settings.contains_key("group.id");
        self.starts_at_end = !self.has_group && !self.settings.contains_key("auto.offset.reset");
        // `latest` would pass over records again whenever we rejoin, or a partition is added.
        self.set_default("auto.offset.reset", "earliest");
        if !self.has_group {
            self.set([("group.id", &*format!("event-sub-{}", Uuid::now_v7()))]);
            // No other member waits for us, so the output may take the longest that is allowed.
            self.set_default("max.poll.interval.ms", "86400000");
        }
        // The successor of a copy that was killed waits this long. In the newer protocol, brokers decide it.
        if self.settings.get("group.protocol").is_none_or(|it| it.eq_ignore_ascii_case("classic")) {
            self.set_default("session.timeout.ms", "10000");
        }
        Ok(())
    }

    fn produce(&mut self, fields: &mut Fields) -> Result<()> {
        let creates_topic = fields.flag("create_topic")?.unwrap_or(true);
        let partitions = fields.number("partitions")?;
        ensure!(creates_topic || partitions.is_none(), "`partitions` needs `create_topic`");
        ensure!(partitions.is_none_or(|it| it > 0), "`partitions` must be above zero");
        self.new_partitions = creates_topic.then(|| partitions.unwrap_or(6));
        self.partition_key = fields.text("partition_key")?;
        self.set(PRODUCER_DEFAULTS);
        self.set_options(fields, "producer_options")?;
        // librdkafka has idempotence only with all replicas' acknowledgements.
        let is_idempotent = matches!(&*self.settings["acks"], "all" | "-1");
        self.set_default("enable.idempotence", is_idempotent);
        Ok(())
    }

    fn set_options(&mut self, fields: &mut Fields, field: &'static str) -> Result<()> {
        for (name, value) in fields.pairs(field)? {
            ensure!(
                !RESERVED.contains(&&*name),
                "`{field}` cannot set `{name}`: copy itself decides when a record is safe"
            );
            let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
            self.set([(alias.map_or(&*name, |(_, ours)| ours), &*value)]);
        }
        Ok(())
    }
}

/// Splits at commas, but not at those within a pattern's brackets, as in `^a{1,2}`.
fn split_topics(list: &str) -> Vec<String> {
    let mut depth = 0;
    let separates = |character| {
        depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
        character == ',' && depth <= 0
    };
    list.split(separates).map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect()
}
