//! What a producer and a consumer share: settings, reports of trouble, and the first contact.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::console;
use crate::copy::route::KafkaEnd;

/// How long the brokers have to answer at the start.
pub const FIRST_ANSWER: Duration = Duration::from_secs(5);
/// librdkafka reports a fault at each attempt, and we repeat it only this often.
const REMINDER: Duration = Duration::from_secs(60);

pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    end: &KafkaEnd,
    context: C,
) -> Result<T> {
    let mut config: ClientConfig = end.settings.clone().into_iter().collect();
    let level = match end.settings.contains_key("debug") {
        true => RDKafkaLogLevel::Debug,
        false => RDKafkaLogLevel::Warning,
    };
    config.set_log_level(level).create_with_context(context).map_err(|error| match error {
        // Its own text has the value, which may be a secret.
        KafkaError::ClientConfig(_, reason, name, _) => anyhow!("Kafka's `{name}`: {reason}"),
        error => anyhow!("Kafka at {}: {}", end.brokers, explain(&error)),
    })
}

/// An error without the name of the call that gave it.
pub fn explain(error: &KafkaError) -> String {
    match (error, error.rdkafka_error_code()) {
        (_, Some(code)) => code.to_string(),
        (KafkaError::ClientCreation(reason), _) => reason.clone(),
        _ => error.to_string(),
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prints what librdkafka says of its connections, which it mends by itself.
#[derive(Clone, Default)]
pub struct Reporter(Arc<Mutex<Faults>>);

#[derive(Default)]
struct Faults {
    /// Until then a fault is kept for the error that ends the start.
    has_started: bool,
    latest: Option<String>,
    said: HashMap<i32, Instant>,
}

impl Reporter {
    /// Blocks to ask whether a topic exists, or with none, whether any broker answers.
    /// `hear` must have the client report its faults.
    pub fn has_topic(
        &self,
        client: &Client<impl ClientContext>,
        end: &KafkaEnd,
        topic: Option<&str>,
        hear: impl FnOnce(),
    ) -> Result<bool> {
        let metadata = client.fetch_metadata(topic, FIRST_ANSWER).map_err(|_| {
            hear();
            let silence = || format!("no answer within {} s", FIRST_ANSWER.as_secs());
            let reason = lock(&self.0).latest.take().unwrap_or_else(silence);
            anyhow!("cannot connect to Kafka at {}: {reason}", end.brokers)
        })?;
        let Some(topic) = topic else { return Ok(true) };
        let Some(found) = metadata.topics().iter().find(|it| it.name() == topic) else {
            return Ok(false);
        };
        match found.error().map(RDKafkaErrorCode::from) {
            None | Some(RDKafkaErrorCode::LeaderNotAvailable) => Ok(true),
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(false),
            Some(code) => Err(anyhow!("Kafka at {} refuses topic {topic}: {code}", end.brokers)),
        }
    }

    pub fn note_start(&self) {
        lock(&self.0).has_started = true;
    }
}

impl ClientContext for Reporter {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        // Each line starts with the name of a thread.
        let line = line.split_once("]: ").map_or(line, |(_, rest)| rest);
        match level {
            RDKafkaLogLevel::Debug => console::say(format_args!("Kafka: {facility}: {line}")),
            // A setting that has no effect, records that were skipped, and a group that was left.
            _ if matches!(facility, "CONFWARN" | "OFFSET" | "SESSTMOUT" | "COMMITFAIL") => {
                console::warn(format_args!("Kafka: {line}"));
            }
            _ => {}
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let Some(code) = error.rdkafka_error_code() else { return };
        let mut faults = lock(&self.0);
        if !faults.has_started {
            // That one only sums up the faults before it, which have the causes.
            if code != RDKafkaErrorCode::AllBrokersDown {
                faults.latest = Some(reason.into());
            }
        } else if code != RDKafkaErrorCode::PartitionEOF
            && faults.said.get(&(code as i32)).is_none_or(|when| when.elapsed() >= REMINDER)
        {
            faults.said.insert(code as i32, Instant::now());
            console::warn(format_args!("Kafka: {reason}"));
        }
    }
}
