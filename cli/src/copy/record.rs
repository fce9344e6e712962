//! Records, and the batches in which they travel from the input to the output.

use std::borrow::Cow;
use std::ops::Range;

use uuid::Uuid;

/// A batch takes no further message or line once it holds this much.
#[derive(Clone, Copy)]
pub struct Room {
    pub records: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub id: u128,
    pub payload: Payload<'a>,
    /// A JSON object of strings on one line, or nothing at all.
    pub metadata: &'a [u8],
}

#[derive(Clone, Copy)]
pub enum Payload<'a> {
    Bytes(&'a [u8]),
    /// A valid JSON string, with its quotes and without `\u`. An output that writes JSON need not decode it.
    Quoted(&'a [u8]),
}

impl<'a> Payload<'a> {
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Quoted(json) => {
                let mut bytes = Vec::with_capacity(json.len());
                self.append_to(&mut bytes);
                bytes.into()
            }
        }
    }

    pub fn append_to(self, out: &mut Vec<u8>) {
        let mut rest = match self {
            Self::Bytes(bytes) => return out.extend_from_slice(bytes),
            Self::Quoted(json) => &json[1..json.len() - 1],
        };
        while let Some(escape) = memchr::memchr(b'\\', rest) {
            out.extend_from_slice(&rest[..escape]);
            out.push(match rest[escape + 1] {
                b'b' => 0x08,
                b'f' => 0x0c,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                itself => itself,
            });
            rest = &rest[escape + 2..];
        }
        out.extend_from_slice(rest);
    }
}

/// Records in one reusable buffer, so that none needs an allocation of its own.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    last_new_id: Option<u128>,
}

struct Entry {
    id: u128,
    is_quoted: bool,
    payload: Range<usize>,
    metadata: Range<usize>,
}

impl Batch {
    /// Adds a record, whose metadata is what `write_metadata` appends to its argument.
    pub fn push(
        &mut self,
        id: Option<u128>,
        payload: Payload<'_>,
        write_metadata: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.bytes.len();
        let is_quoted = matches!(payload, Payload::Quoted(_));
        let (Payload::Bytes(bytes) | Payload::Quoted(bytes)) = payload;
        self.bytes.extend_from_slice(bytes);
        let middle = self.bytes.len();
        write_metadata(&mut self.bytes);
        let id = id.unwrap_or_else(|| self.new_id());
        self.entries.push(Entry {
            id,
            is_quoted,
            payload: start..middle,
            metadata: middle..self.bytes.len(),
        });
    }

    /// Adds a record that has only a payload.
    pub fn push_payload(&mut self, payload: &[u8]) {
        self.push(None, Payload::Bytes(payload), |_| {});
    }

    /// Counts up from one version 7 UUID per batch (RFC 9562, section 6.2, method 2), since asking
    /// for the time and for random bytes would cost more than the rest of a record's journey.
    fn new_id(&mut self) -> u128 {
        let id = self.last_new_id.map_or_else(|| Uuid::now_v7().as_u128(), |last| last + 1);
        *self.last_new_id.insert(id)
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.entries.iter().map(|entry| {
            let bytes = &self.bytes[entry.payload.clone()];
            let payload =
                if entry.is_quoted { Payload::Quoted(bytes) } else { Payload::Bytes(bytes) };
            Record { id: entry.id, payload, metadata: &self.bytes[entry.metadata.clone()] }
        })
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_below(&self, room: Room) -> bool {
        self.len() < room.records && self.bytes.len() + size_of_val(&self.entries[..]) < room.bytes
    }

    pub fn truncate(&mut self, length: usize) {
        if let Some(first_removed) = self.entries.get(length) {
            self.bytes.truncate(first_removed.payload.start);
            self.entries.truncate(length);
        }
    }

    pub fn clear(&mut self) {
        self.truncate(0);
        self.last_new_id = None;
    }
}
