//! Records as Kafka's keys, values and headers, by mq-bridge's rules.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use rdkafka::Message;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Header, Headers, OwnedHeaders};
use uuid::Uuid;

use crate::console::warn_once;
use crate::copy::json::{Metadata, fnv1a, id_in_text};
use crate::copy::record::{Batch, Payload, Record};

const ID_HEADER: &str = "mq_bridge.message_id";
/// The metadata entry that stands for a null value.
const TOMBSTONE: (&str, &str) = ("mqb.kafka.tombstone", "true");

pub fn read(message: &BorrowedMessage<'_>, has_many_topics: bool, batch: &mut Batch) {
    let (mut metadata, mut id) = (Metadata::default(), None);
    let headers = message.headers().into_iter();
    for Header { key, value } in
        headers.flat_map(|all| (0..all.count()).filter_map(|at| header(all, at)))
    {
        let value = String::from_utf8_lossy(value.unwrap_or_default());
        if let std::borrow::Cow::Owned(_) = value {
            warn_once!("a header's bytes that are not UTF-8 are replaced, since metadata is text");
        }
        if id.is_none() && matches!(key, ID_HEADER | "message_id") {
            id = id_in_text(&value);
        }
        metadata.insert(key, value);
    }
    if message.payload().is_none() {
        metadata.insert(TOMBSTONE.0, TOMBSTONE.1.into());
    }
    let key_as_id = message.key().and_then(|key| key.try_into().ok()).map(u128::from_be_bytes);
    let id = id.or(key_as_id).unwrap_or_else(|| id_of_place(message, has_many_topics));
    if message.key().is_some() && key_as_id != Some(id) {
        warn_once!("Kafka's keys are not copied, unless they are ids of 16 bytes");
    }
    let payload = Payload::Bytes(message.payload().unwrap_or_default());
    batch.push(Some(id), payload, |out| metadata.write(out));
}

fn id_of_place(message: &BorrowedMessage<'_>, has_many_topics: bool) -> u128 {
    let (partition, offset) = (message.partition() as u32, message.offset() as u64);
    if !has_many_topics {
        return u128::from(partition) << 64 | u128::from(offset);
    }
    let topic = message.topic().as_bytes();
    fnv1a(&[topic, &[0], &partition.to_be_bytes(), &offset.to_be_bytes()].concat())
}

/// rdkafka panics at a name that is not UTF-8, and has no other way to read headers. Any producer
/// can write one, and it would stop every copy at that record for good.
fn header(headers: &BorrowedHeaders, index: usize) -> Option<Header<'_, &[u8]>> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                report(panic);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let header = panic::catch_unwind(AssertUnwindSafe(|| headers.try_get(index)));
    IS_EXPECTED.set(false);
    header.unwrap_or_else(|_| {
        warn_once!("a header is discarded, since its name is not UTF-8");
        None
    })
}

/// What goes with a record's payload.
pub struct Envelope {
    pub key: Vec<u8>,
    pub headers: OwnedHeaders,
    pub is_tombstone: bool,
}

impl Envelope {
    pub fn new(record: Record<'_>, partition_key: Option<&str>) -> Self {
        let mut buffer = Uuid::encode_buffer();
        let id = &*Uuid::from_u128(record.id).simple().encode_lower(&mut buffer);
        let mut headers = OwnedHeaders::new().insert(Header { key: ID_HEADER, value: Some(id) });
        let (mut key, mut is_tombstone) = (None, false);
        for (name, value) in Metadata::of(record).entries() {
            if Some(name) == partition_key {
                key = Some(value.into());
            }
            if name == TOMBSTONE.0 {
                is_tombstone = value == TOMBSTONE.1;
            } else {
                headers = headers.insert(Header { key: name, value: Some(value) });
            }
        }
        Self { key: key.unwrap_or_else(|| record.id.to_be_bytes().into()), headers, is_tombstone }
    }
}
