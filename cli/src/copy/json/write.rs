//! Records to JSON.

use base64::prelude::*;
use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{BYTES_MARK, Style};
use crate::copy::record::{Payload, Record};

pub fn write_array<'a>(records: impl Iterator<Item = Record<'a>>) -> Vec<u8> {
    let mut array = vec![b'['];
    for (index, record) in records.enumerate() {
        array.extend((index > 0).then_some(b','));
        write_record(record, Style::Normal, &mut array);
    }
    array.push(b']');
    array
}

pub fn write_record(record: Record<'_>, style: Style, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"message_id":""#);
    let id = Uuid::from_u128(record.id).hyphenated();
    out.extend_from_slice(id.encode_lower(&mut Uuid::encode_buffer()).as_bytes());
    out.extend_from_slice(br#"","payload"#);
    let is_byte_array = write_payload(record.payload, style, out);

    // Only the files of `json` and `text` have an empty object rather than none.
    if !record.metadata.is_empty() || style != Style::Normal {
        out.extend_from_slice(br#","metadata":"#);
        out.extend_from_slice(record.metadata.strip_suffix(b"}").unwrap_or(b"{"));
        if is_byte_array {
            out.extend((!record.metadata.is_empty()).then_some(b','));
            write_string(BYTES_MARK, out);
            out.extend_from_slice(br#":"1""#);
        }
        out.push(b'}');
    }
    out.push(b'}');
}

/// Ends the payload's key and adds its value. Returns whether that is an array of bytes.
fn write_payload(payload: Payload<'_>, style: Style, out: &mut Vec<u8>) -> bool {
    if let (Payload::Quoted(json), Style::Normal | Style::Text) = (payload, style) {
        out.extend_from_slice(br#"":"#);
        out.extend_from_slice(json);
        return false;
    }
    let payload = &*payload.bytes();
    let text = str::from_utf8(payload).ok();
    if style == Style::Normal && text.is_none() {
        out.extend_from_slice(br#"_base64":"#);
        write_string(&BASE64_STANDARD.encode(payload), out);
        return false;
    }
    out.extend_from_slice(br#"":"#);
    if let Some(text) = text.filter(|_| style != Style::Json) {
        write_string(text, out);
    } else if let Some(Ok(json)) = text.map(serde_json::from_str::<&RawValue>) {
        // In valid JSON a line break is only ever spacing.
        out.extend(json.get().bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
    } else {
        serialize(payload, out);
        return true;
    }
    false
}

pub(super) fn write_string(text: &str, out: &mut Vec<u8>) {
    serialize(text, out);
}

fn serialize(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("strings and bytes always serialize into memory");
}
