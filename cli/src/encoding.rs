//! Text as it was saved: UTF-8, or UTF-16 with a byte-order mark.

use anyhow::{Result, bail, ensure};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Turns a stream into UTF-8 if it starts with the mark of UTF-16, and otherwise leaves it alone.
#[derive(Default)]
pub enum Transcoder {
    #[default]
    Undecided,
    Unchanged,
    Utf16(Box<Decoder>),
}

impl Transcoder {
    /// Converts what was just added to `buffer`, from `start` on. Returns where the
    /// new text starts, which is earlier if the mark came in two pieces. After an error, `buffer`
    /// has the text before the fault.
    pub fn convert(
        &mut self,
        buffer: &mut Vec<u8>,
        mut start: usize,
        is_last: bool,
    ) -> Result<usize> {
        if matches!(self, Self::Undecided) && !matches!(buffer[..], [0xfe | 0xff]) {
            if matches!(buffer[..], [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..]) {
                buffer.clear();
                bail!("it is UTF-32 text: save it as UTF-8");
            }
            let marked = Encoding::for_bom(buffer).filter(|_| is_utf_16(buffer));
            *self = marked.map_or(Self::Unchanged, |(it, _)| Self::Utf16(it.new_decoder().into()));
            start = 0;
        }
        let Self::Utf16(decoder) = self else { return Ok(start) };
        let saved = buffer.split_off(start);
        let room = decoder.max_utf8_buffer_length_without_replacement(saved.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        let (outcome, _) = decoder.decode_to_string_without_replacement(&saved, &mut text, is_last);
        buffer.extend_from_slice(text.as_bytes());
        ensure!(outcome == DecoderResult::InputEmpty, "it starts as UTF-16 text, but is not");
        Ok(start)
    }
}

/// Files that were joined have a mark wherever one of them began.
pub fn without_mark(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(BYTE_ORDER_MARK.as_bytes()) {
        line = rest;
    }
    line
}

pub fn is_utf_16(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// At most `limit` bytes from the start. Text stays text, since no character is cut in two.
pub fn start_of(bytes: &[u8], limit: usize) -> &[u8] {
    let Some(start) = bytes.get(..limit).filter(|_| bytes.len() > limit) else { return bytes };
    match str::from_utf8(start) {
        Err(error) if error.error_len().is_none() => &start[..error.valid_up_to()],
        _ => start,
    }
}
