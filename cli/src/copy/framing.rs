//! Records in ZeroMQ messages, by mq-bridge's rules. Whatever those discard earns one warning.

use zestmq::Message;

use super::json::{self, Metadata};
use super::record::{Batch, Payload, Record};
use crate::console::warn_once;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// A frame of metadata, and then the payload.
    RawFramed,
    /// The payload alone.
    Raw,
    /// One frame with an array of records.
    Json,
}

impl Framing {
    /// Adds the records in `message`. A SUB passes its subscription as `topic`.
    pub fn read(self, message: &Message, topic: Option<&[u8]>, batch: &mut Batch) {
        let mut frames = message.frames();
        if frames.len() == 1 && message.byte_len() == 0 {
            return warn_once!("a message of one empty frame holds no record, and is skipped");
        }
        if topic.is_some() && frames.len() > 1 && frames.next() != topic {
            warn_once!("topic frames are not copied; `zestmq cat sub` shows them");
        }
        if self == Self::Raw {
            return frames.for_each(|frame| batch.push_payload(frame));
        }
        let metadata =
            if self == Self::RawFramed && frames.len() > 1 { frames.next() } else { None };
        if frames.len() > 1 {
            warn_once!("a message has more frames than its format uses; format=raw keeps them all");
        }
        let payload = frames.last().unwrap_or_default();
        if self == Self::Json {
            if let Err(error) = json::read_array_or_record(payload, batch) {
                warn_once!(
                    "a frame is taken as a payload, since it holds no JSON records: {error}"
                );
                batch.push_payload(payload);
            }
            return;
        }
        match metadata.filter(|frame| frame != b"{}").map(serde_json::from_slice::<Metadata<'_>>) {
            Some(Ok(metadata)) => {
                batch.push(None, Payload::Bytes(payload), |out| metadata.write(out))
            }
            Some(Err(_)) => {
                warn_once!(
                    "a metadata frame is discarded, since it is not a JSON object of strings; \
                     format=raw keeps every frame"
                );
                batch.push_payload(payload);
            }
            None => batch.push_payload(payload),
        }
    }
}

/// Makes messages of records.
pub struct Framer {
    pub framing: Framing,
    /// The first frame of every message.
    pub topic: Option<Vec<u8>>,
    /// The most records in one array, and the most bytes unless one record alone needs more.
    pub array_records: usize,
    pub array_bytes: usize,
}

impl Framer {
    /// The messages that carry `batch`, each with its number of records.
    pub fn messages<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = (Message, usize)> + 'a {
        let mut records = batch.records().peekable();
        std::iter::from_fn(move || {
            let mut message: Message = self.topic.iter().collect();
            if self.framing != Framing::Json {
                self.add_frames(records.next()?, &mut message);
                return Some((message, 1));
            }
            let (mut array, mut count) = (vec![b'['], 0);
            while let Some(&record) = records.peek().filter(|_| count < self.array_records) {
                let before = array.len();
                json::write_record(record, json::Style::Normal, &mut array);
                array.push(b',');
                if count > 0 && message.byte_len() + array.len() > self.array_bytes {
                    array.truncate(before);
                    break;
                }
                records.next();
                count += 1;
            }
            array.pop();
            array.push(b']');
            message.push(array);
            (count > 0).then_some((message, count))
        })
    }

    fn add_frames(&self, record: Record<'_>, message: &mut Message) {
        if self.framing == Framing::RawFramed {
            message.push(if record.metadata.is_empty() { b"{}" } else { record.metadata });
        } else if !record.metadata.is_empty() {
            warn_once!("metadata is not sent in format=raw; raw_framed and json carry it");
        }
        let payload = record.payload.bytes();
        if message.is_empty() && payload.is_empty() {
            warn_once!("an empty payload in format=raw is sent, but receivers skip it");
        }
        message.push(&*payload);
    }
}
