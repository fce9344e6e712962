//! mq-bridge's JSON record: `{"message_id": ..., "payload": ..., "metadata": {...}}`.

mod metadata;
mod read;
mod write;

pub use self::metadata::{Metadata, Text};
#[cfg(feature = "kafka")]
pub use self::read::{fnv1a, id_in_text};
pub use self::read::{read_array_or_record, read_line};
pub use self::write::{write_array, write_record};

/// The metadata key which says that a payload's array of numbers stands for bytes.
const BYTES_MARK: &str = "mq_bridge.payload_bytes";

/// How a record spells its payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// A string, or else `payload_base64`. Messages always use this.
    Normal,
    /// A string, or else a marked array of bytes.
    Text,
    /// The payload itself if it is JSON, or else a marked array of bytes.
    Json,
}
