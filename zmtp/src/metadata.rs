use std::{fmt, iter};

use crate::Error;
use crate::command::{split_short, write_short};

/// The named properties of a connection, in the order they were given.
///
/// Names are compared without regard to ASCII case.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Metadata {
    /// Always well formed. The wire form needs one allocation however many properties there are.
    wire: Box<[u8]>,
}

impl Metadata {
    /// Reads properties in the form that handshakes and ZAP replies carry.
    pub fn parse(wire: &[u8]) -> Result<Self, Error> {
        let mut rest = wire;
        while !rest.is_empty() {
            (_, _, rest) = split_property(rest).ok_or(Error::Malformed("property"))?;
        }
        Ok(Self { wire: wire.into() })
    }

    /// The value of the first property called `name`.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Adds a property at the end, removing any others of that name.
    ///
    /// # Panics
    ///
    /// If `name` is not 1 to 255 bytes long, or `value` reaches 4 GiB.
    pub fn insert(&mut self, name: &str, value: &[u8]) {
        assert!((1..=255).contains(&name.len()), "a property name must be 1 to 255 bytes long");
        let kept = self.iter().filter(|(other, _)| !other.eq_ignore_ascii_case(name));
        let mut wire = Vec::with_capacity(self.wire.len() + 5 + name.len() + value.len());
        for (name, value) in kept.chain([(name, value)]) {
            let size = u32::try_from(value.len()).expect("a property value must be under 4 GiB");
            write_short(name.as_bytes(), &mut wire);
            wire.extend_from_slice(&size.to_be_bytes());
            wire.extend_from_slice(value);
        }
        self.wire = wire.into();
    }

    /// Every name and value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut rest = &*self.wire;
        iter::from_fn(move || {
            let (name, value, after) = split_property(rest)?;
            rest = after;
            Some((name, value))
        })
    }

    /// Whether there are no properties.
    pub fn is_empty(&self) -> bool {
        self.wire.is_empty()
    }

    pub(crate) fn wire(&self) -> &[u8] {
        &self.wire
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let readable = self.iter().map(|(name, value)| (name, String::from_utf8_lossy(value)));
        f.debug_map().entries(readable).finish()
    }
}

fn split_property(wire: &[u8]) -> Option<(&str, &[u8], &[u8])> {
    let (name, rest) = split_short(wire).filter(|(name, _)| !name.is_empty())?;
    let (size, rest) = rest.split_first_chunk()?;
    let (value, rest) = rest.split_at_checked(u32::from_be_bytes(*size).try_into().ok()?)?;
    Some((str::from_utf8(name).ok()?, value, rest))
}
