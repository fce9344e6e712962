//! The ways to spell a multipart message as one line.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use zestmq::Message;

use super::plain;
use crate::console::{self, counted};
use crate::encoding::{BYTE_ORDER_MARK, start_of, without_mark};
use crate::lines::{BareCr, parse_json};

/// How much of a frame a terminal is shown.
const LONGEST_SHOWN: usize = 4096;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Notation {
    /// Frames between tabs. JSON and ordinary text are untouched; \xNN is the only escape
    #[default]
    Plain,
    /// Frames between tabs, with the escapes \\, \t, \n, \r and \xNN
    Text,
    /// Frames in hexadecimal between spaces, with - for an empty one
    Hex,
    /// An array of frames, each a string or {"base64": "..."}
    #[value(alias = "jsonl")]
    Json,
    /// No escapes: a line is sent as one frame, and frames are printed between tabs
    Raw,
}

impl Notation {
    pub fn write(self, message: &Message, line: &mut Vec<u8>) {
        self.write_up_to(usize::MAX, message, line);
    }

    /// Writes for standard output: as [`write`](Self::write), but shortened on a terminal.
    pub fn printer(self) -> impl Fn(&Message, &mut Vec<u8>) {
        let limit = if io::stdout().is_terminal() { LONGEST_SHOWN } else { usize::MAX };
        move |message, line| self.write_up_to(limit, message, line)
    }

    fn write_up_to(self, frame_limit: usize, message: &Message, line: &mut Vec<u8>) {
        let (open, separator, close) = match self {
            Self::Plain | Self::Text | Self::Raw => ("", b'\t', ""),
            Self::Hex => ("", b' ', ""),
            Self::Json => ("[", b',', "]"),
        };
        let (start, is_alone) = (line.len(), message.len() == 1);
        line.extend(open.bytes());
        for (index, frame) in message.frames().enumerate() {
            line.extend((index > 0).then_some(separator));
            let shown = start_of(frame, frame_limit);
            self.write_frame(shown, is_alone, line);
            if let left_out @ 1.. = (frame.len() - shown.len()) as u64 {
                line.extend(format!("...[{} left out]", counted(left_out, "byte")).bytes());
            }
        }
        line.extend(close.bytes());
        if matches!(self, Self::Plain) && !is_alone {
            plain::keep_apart(start, line);
        }
    }

    fn write_frame(self, frame: &[u8], is_alone: bool, line: &mut Vec<u8>) {
        match self {
            Self::Plain => plain::write_frame(frame, is_alone, line),
            Self::Text => console::escape(frame, line, |character| match character {
                '\\' => Some(r"\\"),
                '\t' => Some(r"\t"),
                '\n' => Some(r"\n"),
                '\r' => Some(r"\r"),
                // Readers skip one that starts a line.
                _ => BYTE_ORDER_MARK.starts_with(character).then_some(r"\xef\xbb\xbf"),
            }),
            Self::Hex if frame.is_empty() => line.push(b'-'),
            Self::Hex => line.extend(hex::encode(frame).bytes()),
            Self::Json => line.extend(frame_to_json(frame).to_string().bytes()),
            Self::Raw => line.extend_from_slice(frame),
        }
    }

    /// `None` for a blank line, in the notations where that is not an empty frame.
    pub fn read(self, line: &[u8]) -> Result<Option<Message>> {
        let line = if matches!(self, Self::Raw) { line } else { without_mark(line) };
        let message: Result<Message> = match self {
            Self::Plain => Ok(plain::read(line)),
            Self::Text => line.split(|&byte| byte == b'\t').map(unescape).collect(),
            Self::Raw => Ok(line.into()),
            Self::Hex | Self::Json if line.trim_ascii().is_empty() => return Ok(None),
            Self::Hex => {
                let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                words.map(hex_frame).collect()
            }
            Self::Json => parse_json(line)
                .context(r#"expected an array of frames, such as ["topic", "text"]"#)
                .and_then(message_from_json),
        };
        message.map(Some)
    }

    /// Reads a topic or an id from the command line: as `text` if that is the notation, else as `plain`.
    pub fn read_argument(self, argument: &str) -> Result<Vec<u8>> {
        match self {
            Self::Text => unescape(argument.as_bytes()),
            _ => Ok(plain::unescape(argument.as_bytes())),
        }
    }

    /// What a CR with no LF after it means in the input.
    pub fn bare_cr(self) -> BareCr {
        match self {
            Self::Hex | Self::Json => BareCr::EndsLine,
            Self::Plain | Self::Text => BareCr::IsDataBeforeLf,
            Self::Raw => BareCr::IsData,
        }
    }
}

/// Reads one frame of the text notation.
pub fn unescape(mut text: &[u8]) -> Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(text.len());
    loop {
        let (byte, length) = match *text {
            [] => return Ok(frame),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b'x', high, low, ..] if [high, low].iter().all(u8::is_ascii_hexdigit) => {
                (hex::decode([high, low])?[0], 4)
            }
            [b'\\', ..] => bail!(
                r"a backslash must begin \\, \t, \n, \r or \xNN; --format plain takes other backslashes as they are"
            ),
            [byte, ..] => (byte, 1),
        };
        frame.push(byte);
        text = &text[length..];
    }
}

fn hex_frame(word: &[u8]) -> Result<Vec<u8>> {
    if word == b"-" { Ok(Vec::new()) } else { hex::decode(word).context("expected hexadecimal") }
}

pub fn frame_to_json(frame: &[u8]) -> Value {
    let in_base64 = |_| json!({"base64": BASE64_STANDARD.encode(frame)});
    str::from_utf8(frame).map_or_else(in_base64, Value::from)
}

pub fn message_from_json(frames: Vec<Value>) -> Result<Message> {
    ensure!(!frames.is_empty(), "a message needs at least one frame");
    frames.into_iter().map(json_frame).collect()
}

fn json_frame(value: Value) -> Result<Vec<u8>> {
    if let Value::String(text) = value {
        return Ok(text.into_bytes());
    }
    let fields = value.as_object().filter(|fields| fields.len() == 1);
    let encoded = fields.and_then(|fields| fields.get("base64")?.as_str());
    let encoded = encoded.context(r#"a frame must be a string or {"base64": "..."}"#)?;
    BASE64_STANDARD.decode(encoded).context("expected base64")
}
