//! Records as the lines of a file, as mq-bridge has them.

use anyhow::{Result, anyhow};

use super::json::{self, Style};
use super::record::{Batch, Record};
use crate::console::warn_once;
use crate::encoding::without_mark;

#[derive(Clone, Copy)]
pub enum FileFormat {
    /// The payload alone.
    Raw,
    Record(Style),
}

impl FileFormat {
    /// Adds the record on this line, unless it is blank.
    pub fn read(self, line: &[u8], batch: &mut Batch) -> Result<()> {
        match self {
            Self::Raw if line.is_empty() => {}
            Self::Raw => batch.push_payload(line),
            Self::Record(_) if without_mark(line).trim_ascii().is_empty() => {}
            Self::Record(style) => {
                json::read_line(without_mark(line), style, batch).map_err(|error| {
                    anyhow!("not a record: {error} (format=raw takes any line as a payload)")
                })?
            }
        }
        Ok(())
    }

    pub fn write(self, record: Record<'_>, line: &mut Vec<u8>) {
        if let Self::Record(style) = self {
            return json::write_record(record, style, line);
        }
        if !record.metadata.is_empty() {
            warn_once!("metadata is not written in format=raw; format=normal keeps it");
        }
        let payload = &*record.payload.bytes();
        if matches!(payload, [] | [.., b'\r']) || memchr::memchr(b'\n', payload).is_some() {
            warn_once!(
                "a payload is empty or has a line break, so it will not read back as it was; \
                 format=normal keeps it whole"
            );
        }
        line.extend_from_slice(payload);
    }
}
