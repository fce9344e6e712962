//! The default notation, in which JSON and ordinary text stand for themselves.
//!
//! Tabs separate frames, and `\xNN` is the only escape. Other backslashes are literal, and are taken in
//! pairs as JSON takes them. So JSON, which has no `\x` of its own, never holds an escape.

use serde::de::IgnoredAny;
use zestmq::Message;

use crate::encoding::BYTE_ORDER_MARK;

pub fn read(line: &[u8]) -> Message {
    if is_json_with_tabs(line) {
        return line.into();
    }
    line.split(|&byte| byte == b'\t').map(unescape).collect()
}

/// Reads one frame.
pub fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(text.len());
    while let Some(backslash) = memchr::memchr(b'\\', text) {
        let (before, rest) = text.split_at(backslash);
        frame.extend_from_slice(before);
        let length = if let Some(byte) = escaped_byte(rest) {
            frame.push(byte);
            4
        } else {
            let length = if rest.starts_with(br"\\") { 2 } else { 1 };
            frame.extend_from_slice(&rest[..length]);
            length
        };
        text = &rest[length..];
    }
    frame.extend_from_slice(text);
    frame
}

/// The byte that the `\xNN` at the start of `text` stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let (digits, mut byte) = (text.strip_prefix(br"\x")?.get(..2)?, [0]);
    hex::decode_to_slice(digits, &mut byte).ok().map(|()| byte[0])
}

/// Appends one frame of a message. `is_alone` if it has no other.
pub fn write_frame(frame: &[u8], is_alone: bool, line: &mut Vec<u8>) {
    let start = line.len();
    escape(frame, char::is_control, line);
    // JSON may have tabs between its values, and some control characters in its strings.
    let is_one_line = || memchr::memchr2(b'\n', b'\r', frame).is_none();
    let stays_whole = || !frame.contains(&b'\t') || (is_alone && is_json_with_tabs(frame));
    if line.len() - start != frame.len() && is_one_line() && is_json(frame) && stays_whole() {
        line.truncate(start);
        line.extend_from_slice(frame);
    }
}

/// Keeps the frames from `start` on from reading back as one, should they form JSON together.
pub fn keep_apart(start: usize, line: &mut Vec<u8>) {
    if is_json_with_tabs(&line[start..]) {
        let first = format!("\\x{:02x}", line[start]);
        line.splice(start..=start, first.bytes());
    }
}

/// Appends `frame`, with `\xNN` for what is not UTF-8, what `is_hidden`, and what would be misread.
pub fn escape(frame: &[u8], is_hidden: impl Fn(char) -> bool, out: &mut Vec<u8>) {
    // The last byte written is a backslash that has no pair yet.
    let mut is_unpaired = false;
    let mut append = |bytes: &[u8], in_hex: bool, starts_escape: bool| {
        if is_unpaired && (in_hex || starts_escape) {
            out.extend_from_slice(b"x5c");
        }
        is_unpaired = !is_unpaired && bytes == b"\\";
        if in_hex {
            out.extend(bytes.iter().flat_map(|byte| format!("\\x{byte:02x}").into_bytes()));
        } else {
            out.extend_from_slice(bytes);
        }
    };
    let mut at = 0;
    for chunk in frame.utf8_chunks() {
        for character in chunk.valid().chars() {
            // Readers skip a mark that starts a line.
            let is_mark = at == 0 && BYTE_ORDER_MARK.starts_with(character);
            let starts_escape = at > 0 && escaped_byte(&frame[at - 1..]).is_some();
            let end = at + character.len_utf8();
            append(&frame[at..end], is_mark || is_hidden(character), starts_escape);
            at = end;
        }
        if !chunk.invalid().is_empty() {
            append(chunk.invalid(), true, false);
            at += chunk.invalid().len();
        }
    }
}

fn is_json(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

/// Whether the line is one object or array with tabs inside it, which then separate no frames.
fn is_json_with_tabs(line: &[u8]) -> bool {
    let mut marks = line.iter().filter(|&&byte| byte != b' ');
    matches!((marks.next(), marks.next_back()), (Some(b'{'), Some(b'}')) | (Some(b'['), Some(b']')))
        && line.contains(&b'\t')
        && is_json(line)
}

#[cfg(test)]
mod tests {
    use super::super::notation::Notation;
    use super::*;

    #[test]
    fn every_message_reads_back() {
        let pieces: [&[u8]; 18] = [
            b"\\",
            b"\\",
            b"x",
            b"4",
            b"1",
            b"\t",
            b"\n",
            b"\r",
            b"\xff",
            b"\x7f",
            b"[",
            b"]",
            b"\"",
            b" ",
            b",",
            b"\xc2\x9b",
            b"\xef\xbb\xbf",
            b"\\x41",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..100_000 {
            let mut frames = vec![Vec::new(); random.usize(1..4)];
            for frame in &mut frames {
                for _ in 0..random.usize(..6) {
                    frame.extend(pieces[random.usize(..pieces.len())]);
                }
            }
            if round % 2 == 0 {
                frames[0].insert(0, b'[');
                frames.last_mut().unwrap().push(b']');
            }
            if round % 3 == 0 {
                frames[0].insert(0, b' ');
            }
            let (message, mut line) = (Message::from_iter(frames), Vec::new());
            Notation::Plain.write(&message, &mut line);
            assert!(str::from_utf8(&line).is_ok_and(|line| !line.contains(['\n', '\r'])));
            assert_eq!(Notation::Plain.read(&line).unwrap(), Some(message));
        }
    }
}
