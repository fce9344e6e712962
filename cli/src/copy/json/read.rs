//! JSON to records.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use base64::prelude::*;
use memchr::memmem::Finder;
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::metadata::{Metadata, Text};
use super::{BYTES_MARK, Style};
use crate::console::warn_once;
use crate::copy::record::{Batch, Payload};
use crate::lines::parse_json;

/// Adds the record on one line of a file.
pub fn read_line(line: &[u8], style: Style, batch: &mut Batch) -> Result<()> {
    let mut envelope: Envelope<'_> = parse_json(line)?;
    let is_marked = envelope.metadata.remove(BYTES_MARK, "1");
    match envelope.payload {
        Spelling::Json(json) if style == Style::Json && !is_marked => {
            envelope.add_with(Payload::Bytes(json.as_bytes()), batch);
        }
        _ if envelope.add(batch).is_some() => {}
        Spelling::Json(json) if !json.starts_with('"') => {
            envelope.add_with(Payload::Bytes(json.as_bytes()), batch);
        }
        _ => bail!("the payload has an escape that is not a character"),
    }
    Ok(())
}

/// Adds the records in a frame: all of them, or none.
pub fn read_array_or_record(frame: &[u8], batch: &mut Batch) -> Result<()> {
    let envelopes: Vec<Envelope<'_>> = match frame.trim_ascii_start() {
        [b'[', ..] => parse_json(frame)?,
        _ => vec![parse_json(frame)?],
    };
    // As in mq-bridge: without an id, it is some other program's JSON, and must stay whole.
    ensure!(envelopes.iter().all(|envelope| envelope.id.is_some()), "a record has no message_id");
    let before = batch.len();
    if envelopes.iter().try_for_each(|envelope| envelope.add(batch)).is_none() {
        batch.truncate(before);
        bail!("a payload is neither a string nor an array of bytes");
    }
    Ok(())
}

struct Envelope<'a> {
    id: Option<u128>,
    payload: Spelling<'a>,
    metadata: Metadata<'a>,
    unknown_field: Option<Text<'a>>,
}

enum Spelling<'a> {
    /// Any JSON value, as it was written.
    Json(&'a str),
    Base64(Vec<u8>),
}

impl Envelope<'_> {
    /// Adds the record, if its payload is a string, an array of bytes or base64.
    fn add(&self, batch: &mut Batch) -> Option<()> {
        static UNICODE_ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u"));
        let decoded: Vec<u8>;
        let payload = match self.payload {
            Spelling::Base64(ref bytes) => Payload::Bytes(bytes),
            Spelling::Json(json) if !json.starts_with('"') => {
                decoded = serde_json::from_str(json).ok()?;
                Payload::Bytes(&decoded)
            }
            // The parser has checked every other escape, but these may be half a character.
            Spelling::Json(json) if UNICODE_ESCAPE.find(json.as_bytes()).is_some() => {
                decoded = serde_json::from_str::<String>(json).ok()?.into_bytes();
                Payload::Bytes(&decoded)
            }
            Spelling::Json(json) => Payload::Quoted(json.as_bytes()),
        };
        self.add_with(payload, batch);
        Some(())
    }

    fn add_with(&self, payload: Payload<'_>, batch: &mut Batch) {
        if let Some(Text(name)) = &self.unknown_field {
            warn_once!("a record's field {name:.40?} is discarded, as are all unknown fields");
        }
        batch.push(self.id, payload, |out| self.metadata.write(out));
    }
}

impl<'de> Deserialize<'de> for Envelope<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EnvelopeVisitor)
    }
}

struct EnvelopeVisitor;

impl<'de> Visitor<'de> for EnvelopeVisitor {
    type Value = Envelope<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a payload")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Envelope<'de>, A::Error> {
        use de::Error;
        let (mut id, mut json, mut base64, mut metadata) = (None, None, None, None);
        let mut unknown_field = None;
        while let Some(name) = map.next_key::<Text<'de>>()? {
            let is_repeated = match &*name.0 {
                "message_id" => id.replace(map.next_value::<Option<&RawValue>>()?).is_some(),
                "payload" => json.replace(map.next_value::<&RawValue>()?.get()).is_some(),
                "payload_base64" => base64.replace(map.next_value::<Option<Text<'_>>>()?).is_some(),
                "metadata" => metadata.replace(map.next_value::<Option<_>>()?).is_some(),
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    unknown_field.get_or_insert(name);
                    continue;
                }
            };
            if is_repeated {
                return Err(Error::custom(format_args!("more than one {}", name.0)));
            }
        }
        // Many serializers write null for a field that is not set.
        let payload = match (json, base64.flatten()) {
            (None, None) => return Err(Error::missing_field("payload")),
            (Some(json), None) => Spelling::Json(json),
            (None | Some("null"), Some(Text(text))) => Spelling::Base64(
                BASE64_STANDARD
                    .decode(&*text)
                    .map_err(|_| Error::custom("payload_base64 is not base64"))?,
            ),
            _ => return Err(Error::custom("more than one payload")),
        };
        let malformed = || Error::custom("message_id must be a string or a whole number");
        let id = id.flatten().map(|id| parse_id(id).ok_or_else(malformed)).transpose()?;
        Ok(Envelope {
            id,
            payload,
            metadata: metadata.flatten().unwrap_or_default(),
            unknown_field,
        })
    }
}

fn parse_id(json: &RawValue) -> Option<u128> {
    if let [b'"', text @ .., b'"'] = json.get().as_bytes()
        && let Ok(uuid) = Uuid::try_parse_ascii(text)
    {
        return Some(uuid.as_u128());
    }
    match json.get().as_bytes() {
        [b'"', ..] => {
            let Text(text) = serde_json::from_str(json.get()).ok()?;
            Some(id_in_text(&text).unwrap_or_else(|| fnv1a(text.as_bytes())))
        }
        [b'{', ..] => {
            let object: Value = serde_json::from_str(json.get()).ok()?;
            u128::from_str_radix(object["$oid"].as_str()?, 16).ok()
        }
        _ => json.get().parse().ok(),
    }
}

/// Reads a UUID with or without hyphens, `0x` hexadecimal, or a whole number.
pub fn id_in_text(text: &str) -> Option<u128> {
    match (Uuid::try_parse(text), text.split_at_checked(2)) {
        (Ok(uuid), _) => Some(uuid.as_u128()),
        (_, Some(("0x" | "0X", digits))) => u128::from_str_radix(digits, 16).ok(),
        _ => text.parse().ok(),
    }
}

/// The 128-bit FNV-1a hash, which mq-bridge also gives to an id that is not a number.
pub fn fnv1a(bytes: &[u8]) -> u128 {
    let (basis, prime) = (144066263297769815596495629667062367629, (1 << 88) + 0x13b);
    bytes.iter().fold(basis, |hash: u128, &byte| (hash ^ u128::from(byte)).wrapping_mul(prime))
}
