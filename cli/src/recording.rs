//! The JSON Lines that `record` writes and `replay` reads.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use memchr::memmem;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use zestmq::Message;

use crate::cat::notation::{Notation, message_from_json};
use crate::console::{self, warn_once};
use crate::encoding::without_mark;
use crate::lines::{LineReader, parse_json};

const FORMAT: &str = "zestmq-recording";
const VERSION: u64 = 1;
const EXPECTED: &str =
    r#"expected a line of `zestmq record`, such as {"time_us":0,"frames":["hi"]}"#;

/// The default of `--max-line-size`.
pub const LONGEST_LINE: usize = 256 << 20;

/// The time since 1970. It asks the system's clock once, so setting that distorts no interval.
pub struct Clock {
    since_1970: Duration,
    start: Instant,
}

impl Clock {
    pub fn start() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { since_1970, start: Instant::now() }
    }

    pub fn now(&self) -> Duration {
        self.since_1970 + self.start.elapsed()
    }
}

fn header_start() -> String {
    format!(r#"{{"format":"{FORMAT}","#)
}

pub fn write_header(socket_type: &str, line: &mut Vec<u8>) {
    line.extend(header_start().bytes());
    line.extend(format!(r#""version":{VERSION},"socket_type":"{socket_type}"}}"#).bytes());
}

pub fn write_message(clock: &Clock, message: &Message, line: &mut Vec<u8>) {
    let start = line.len();
    line.extend(format!(r#"{{"time_us":{},"frames":"#, clock.now().as_micros()).bytes());
    Notation::Json.write(message, line);
    line.push(b'}');
    if let length @ LONGEST_LINE.. = line.len() - start {
        warn_once!("a line has {length} bytes, so replay will need --max-line-size");
    }
}

pub enum Entry {
    /// A recording begins, whose times have nothing to do with those before.
    Header,
    Message {
        time: Duration,
        message: Message,
    },
}

pub struct Reader {
    lines: LineReader,
    /// An unfinished line. It is a cut if its recording ends there, and otherwise a fault.
    unfinished: Option<Error>,
}

enum Line {
    Blank,
    Whole(Entry),
    Unfinished,
    /// A recording was appended to one that had been cut off.
    HeaderAfterCut,
}

impl Reader {
    pub async fn standard_input(longest_line: usize) -> Result<Self> {
        let lines = LineReader::open(None, longest_line).await?.with_limit_name("--max-line-size");
        Ok(Self { lines, unfinished: None })
    }

    /// Names the latest entry's line as the place of `error`.
    pub fn blame(&self, error: Error) -> Error {
        self.lines.blame(error)
    }

    pub async fn next(&mut self) -> Result<Option<Entry>> {
        loop {
            let Some(line) = self.lines.buffered_line()? else {
                if self.lines.fill().await? {
                    continue;
                }
                self.unfinished.take().into_iter().for_each(warn_of_cut);
                return Ok(None);
            };
            let line = classify(without_mark(line).trim_ascii());
            let unfinished = || self.lines.blame(anyhow!("it is cut off"));
            match (line, self.unfinished.take()) {
                (Ok(Line::Blank), earlier) => self.unfinished = earlier,
                (Ok(Line::Whole(Entry::Header)), Some(cut)) => {
                    warn_of_cut(cut);
                    return Ok(Some(Entry::Header));
                }
                (_, Some(fault)) => return Err(fault),
                (Ok(Line::Whole(entry)), None) => return Ok(Some(entry)),
                (Ok(Line::Unfinished), None) => self.unfinished = Some(unfinished()),
                (Ok(Line::HeaderAfterCut), None) => {
                    warn_of_cut(unfinished());
                    return Ok(Some(Entry::Header));
                }
                (Err(fault), None) => return Err(self.lines.blame(fault)),
            }
        }
    }
}

fn warn_of_cut(cut: Error) {
    console::warn(format_args!("{cut:#}, so its recording is replayed up to the line before"));
}

fn classify(line: &[u8]) -> Result<Line> {
    if line.is_empty() {
        return Ok(Line::Blank);
    }
    ensure!(!line.starts_with(b"["), "this is for cat --format json; {EXPECTED}");
    let fault = match parse_json(line) {
        Ok(fields) => return entry(fields).map(Line::Whole),
        Err(fault) => fault.context(EXPECTED),
    };
    // No frame can pass for a header, since its quotes are escaped.
    match memmem::rfind(line, header_start().as_bytes()).map(|start| line.split_at(start)) {
        Some((before, header)) if is_unfinished(before) => {
            entry(parse_json(header)?).map(|_| Line::HeaderAfterCut)
        }
        _ if is_unfinished(line) => Ok(Line::Unfinished),
        _ => Err(fault),
    }
}

/// Whether more bytes could make an object of it. Skipped strings may end in half a character.
fn is_unfinished(line: &[u8]) -> bool {
    line.starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(line).is_err_and(|error| error.is_eof())
}

fn entry(mut fields: Map<String, Value>) -> Result<Entry> {
    if let Some(version) = fields.get("version").filter(|_| !fields.contains_key("frames")) {
        ensure!(fields.get("format").is_some_and(|format| format == FORMAT), EXPECTED);
        ensure!(
            version.as_f64() == Some(VERSION as f64),
            "the recording has version {version}, and this zestmq reads only version {VERSION}"
        );
        return Ok(Entry::Header);
    }
    let Value::Array(frames) = fields.remove("frames").context(EXPECTED)? else {
        bail!("`frames` must be an array");
    };
    let micros = fields.get("time_us").and_then(Value::as_f64).filter(|&micros| micros >= 0.0);
    let micros = micros.context("`time_us` must be a number of microseconds, and not negative")?;
    let time = Duration::from_micros(micros as u64);
    Ok(Entry::Message { time, message: message_from_json(frames)? })
}
