//! A record's metadata: a flat object of strings.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Visitor};

use super::write::write_string;
use crate::console::warn_once;

/// mq-bridge keeps keys with this prefix from crossing a hop.
const HOP_PREFIX: &str = "mqb.src.";

#[derive(Default)]
pub struct Metadata<'a>(BTreeMap<Text<'a>, Text<'a>>);

impl Metadata<'_> {
    /// Removes this entry, and says whether it was there.
    pub(super) fn remove(&mut self, key: &'static str, value: &str) -> bool {
        let key = Text(key.into());
        self.0.get(&key).is_some_and(|found| found.0 == value) && self.0.remove(&key).is_some()
    }

    /// Appends the form that a [`Record`](crate::copy::record::Record) holds.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut separator = b'{';
        for (key, value) in &self.0 {
            if key.0.starts_with(HOP_PREFIX) {
                warn_once!(
                    "metadata keys that start with {HOP_PREFIX} are removed, as in mq-bridge"
                );
                continue;
            }
            out.push(std::mem::replace(&mut separator, b','));
            key.write(out);
            out.push(b':');
            value.write(out);
        }
        out.extend((separator == b',').then_some(b'}'));
    }
}

#[cfg(feature = "kafka")]
impl<'a> Metadata<'a> {
    pub fn of(record: crate::copy::record::Record<'a>) -> Self {
        match record.metadata {
            [] => Self::default(),
            json => serde_json::from_slice(json).expect("an object of strings"),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&*key.0, &*value.0))
    }

    /// Replaces any entry of that key.
    pub fn insert(&mut self, key: &'a str, value: Cow<'a, str>) {
        let text = |text: Cow<'a, str>| {
            let escapes =
                text.bytes().fold(false, |any, it| any | matches!(it, ..b' ' | b'"' | b'\\'));
            Text(if escapes { text.into_owned().into() } else { text })
        };
        self.0.insert(text(key.into()), text(value));
    }
}

impl<'de> Deserialize<'de> for Metadata<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self)
    }
}

/// A string that is copied only if it has escapes. `Cow` alone always copies.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(pub Cow<'a, str>);

impl Text<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        match &self.0 {
            // It needed no escapes where it was read.
            Cow::Borrowed(text) => {
                out.push(b'"');
                out.extend_from_slice(text.as_bytes());
                out.push(b'"');
            }
            Cow::Owned(text) => write_string(text, out),
        }
    }
}

impl<'de> Deserialize<'de> for Text<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Text<'de>, E> {
        Ok(Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Text<'de>, E> {
        Ok(Text(text.to_owned().into()))
    }
}
