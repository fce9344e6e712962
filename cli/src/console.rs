//! Standard error: notes, warnings, the log and the live status line.

use std::collections::VecDeque;
use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const ERASE_LINE: &str = "\x1b[K";
const MOST_HELD: usize = 100;

static IS_STATUS_SHOWN: AtomicBool = AtomicBool::new(false);
/// The latest messages, while something else has the terminal.
static HELD: Mutex<Option<VecDeque<Vec<u8>>>> = Mutex::new(None);

/// Warns the first time that this place in the code is reached.
macro_rules! warn_once {
    ($($text:tt)*) => {{
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| $crate::console::warn(format_args!($($text)*)));
    }};
}
pub(crate) use warn_once;

/// Prints a message. It may quote peers and files, so control characters are escaped.
pub fn say(message: impl Display) {
    let mut text = Vec::new();
    for line in message.to_string().split('\n') {
        escape_controls(line.as_bytes(), &mut text);
        text.push(b'\n');
    }
    clear_status();
    write(&text);
}

pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Replaces the status line. The cursor stays at its start, so that other programs write over it.
pub fn show_status(status: impl Display) {
    IS_STATUS_SHOWN.store(true, Ordering::Relaxed);
    // With wrapping off, a narrow terminal cuts the line short rather than scrolling.
    write(format!("{ERASE_LINE}\x1b[?7l{status}\x1b[?7h\r").as_bytes());
}

pub fn clear_status() {
    if IS_STATUS_SHOWN.swap(false, Ordering::Relaxed) {
        write(ERASE_LINE.as_bytes());
    }
}

/// Keeps the latest messages back until [`release`], and forgets earlier ones.
pub fn hold() {
    *held() = Some(VecDeque::new());
}

pub fn latest_held() -> Option<String> {
    Some(String::from_utf8_lossy(held().as_ref()?.back()?.trim_ascii_end()).into_owned())
}

pub fn release() {
    let messages = held().take();
    messages.iter().flatten().for_each(|message| write(message));
}

fn held() -> MutexGuard<'static, Option<VecDeque<Vec<u8>>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write(bytes: &[u8]) {
    if let Some(messages) = &mut *held() {
        if messages.len() == MOST_HELD {
            messages.pop_front();
        }
        return messages.push_back(bytes.to_vec());
    }
    // A closed standard error is no reason to stop, and leaves nowhere to complain.
    let _ = io::stderr().write_all(bytes);
}

/// Appends `bytes`, spelling as `\xNN` whatever is not UTF-8 or could command a terminal.
pub fn escape_controls(bytes: &[u8], out: &mut Vec<u8>) {
    escape(bytes, out, |character| (character == '\t').then_some("\t"));
}

/// Like [`escape_controls`], with tabs escaped too, and `spelling` asked first.
pub fn escape(bytes: &[u8], out: &mut Vec<u8>, spelling: impl Fn(char) -> Option<&'static str>) {
    let in_hex = |bytes: &[u8], out: &mut Vec<u8>| {
        bytes.iter().for_each(|byte| out.extend(format!("\\x{byte:02x}").bytes()));
    };
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let mut encoded = [0; 4];
            let encoded = character.encode_utf8(&mut encoded).as_bytes();
            match spelling(character) {
                Some(spelled) => out.extend_from_slice(spelled.as_bytes()),
                None if character.is_control() => in_hex(encoded, out),
                None => out.extend_from_slice(encoded),
            }
        }
        in_hex(chunk.invalid(), out);
    }
}

/// "1 record", "2 records".
pub fn counted(count: u64, noun: &str) -> impl Display {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An error and its causes on one line. The library's errors quote theirs already.
pub fn with_causes(error: &anyhow::Error) -> String {
    error.chain().skip(1).fold(error.to_string(), |text, cause| match cause.to_string() {
        cause if text.ends_with(&cause) => text,
        cause => format!("{text}: {cause}"),
    })
}

/// Prints the library's warnings about key files, and the rest of its log as `RUST_LOG` asks.
pub fn start_logging() {
    const KEYS: &str = "zestmq::keys";
    let asked = env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).and_then(|directives| {
        let filter = directives.parse::<Targets>();
        filter.inspect_err(|error| warn(format_args!("RUST_LOG is ignored: {error}"))).ok()
    });
    let log = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_writer(|| Lines(write))
        .log_internal_errors(false);
    let bare = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .without_time()
        .with_level(false)
        .with_target(false);
    tracing_subscriber::registry()
        .with(log.with_filter(asked.unwrap_or_default().with_target(KEYS, LevelFilter::OFF)))
        .with(
            bare.with_writer(|| Lines(|line| warn(String::from_utf8_lossy(line).trim())))
                .with_filter(Targets::new().with_target(KEYS, LevelFilter::WARN)),
        )
        .init();
}

/// Passes on each line of the log.
struct Lines(fn(&[u8]));

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        (self.0)(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
