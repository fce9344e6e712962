//! Files and standard streams, a line at a time.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, SeekFrom, Write};
use std::mem;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::console;
use crate::encoding::{Transcoder, is_utf_16, without_mark};
use crate::system::{is_ordinary, unbuffered};

/// The default limit, so that a stream without line ends cannot take all memory.
pub const LONGEST_LINE: usize = 1 << 30;
const READ_SIZE: usize = 128 << 10;

/// Whether the reader of our output has gone, which ends a command quietly.
pub fn is_closed_pipe(error: &Error) -> bool {
    // An error with context names a file that the user asked for, and is worth printing.
    let cause = error.downcast_ref::<io::Error>().filter(|_| error.chain().len() == 1);
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

/// Parses one line. The parser would call it line 1, so its errors keep only the column.
pub fn parse_json<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T> {
    let text = str::from_utf8(line).map_err(|_| anyhow!("it is not UTF-8 text"))?;
    serde_json::from_str(text).map_err(|error| match text {
        _ if text.contains('\0') => anyhow!("it is not UTF-8 text"),
        _ if error.is_syntax() && text.contains('\r') => anyhow!("lines must end in LF or CRLF"),
        _ => anyhow!(error.to_string().replace(" at line 1 column ", " at column ")),
    })
}

/// What a CR means if no LF follows it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BareCr {
    IsData,
    /// In a stream that has no LF at all it may as well end lines, so there it is an error.
    IsDataBeforeLf,
    EndsLine,
}

/// Splits a stream into lines, without their LF or CRLF and without a leading byte-order mark.
pub struct LineReader {
    file: Box<dyn AsyncRead + Send + Sync + Unpin>,
    name: String,
    is_file: bool,
    longest: usize,
    /// What the user calls `longest`.
    limit_name: &'static str,
    bare_cr: BareCr,
    /// The latest line ended at a CR, so an LF that follows ends no other.
    is_after_cr: bool,
    transcoder: Transcoder,
    /// What is wrong with the text after `buffer`, to be said once its whole lines are returned.
    fault: Option<Error>,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    /// How far `buffer` is known to hold no further line end.
    searched: usize,
    /// The number of the latest line, and how many line ends have been read in all.
    number: usize,
    line_ends: usize,
    has_ended: bool,
}

impl LineReader {
    /// Reads `path`, or else standard input. A line of more than `longest` bytes is an error.
    pub async fn open(path: Option<&Path>, longest: usize) -> Result<Self> {
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        // Opening a named pipe waits for its other end.
        let path = path.map(Path::to_owned);
        let open = || path.map_or_else(|| unbuffered(io::stdin()), File::open);
        let file = tokio::task::spawn_blocking(open).await?;
        let file = file.with_context(|| format!("cannot read {name}"))?;
        let is_file = is_ordinary(&file);
        // Only the standard library's own stream converts the text of a Windows console.
        let file: Box<dyn AsyncRead + Send + Sync + Unpin> =
            match cfg!(windows) && file.is_terminal() {
                true => Box::new(tokio::io::stdin()),
                false => Box::new(tokio::fs::File::from_std(file)),
            };
        let longest = if longest == 0 { usize::MAX } else { longest };
        Ok(Self {
            file,
            name,
            is_file,
            longest,
            limit_name: "max_message_size",
            bare_cr: BareCr::IsData,
            is_after_cr: false,
            transcoder: Transcoder::default(),
            fault: None,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            number: 0,
            line_ends: 0,
            has_ended: false,
        })
    }

    pub fn with_limit_name(self, limit_name: &'static str) -> Self {
        Self { limit_name, ..self }
    }

    pub fn with_bare_cr(self, bare_cr: BareCr) -> Self {
        Self { bare_cr, ..self }
    }

    /// The next line, if all of it has been read.
    pub fn buffered_line(&mut self) -> Result<Option<&[u8]>> {
        if self.has_remainder() && mem::take(&mut self.is_after_cr) {
            self.start += usize::from(self.buffer[self.start] == b'\n');
            self.searched = self.start;
        }
        let newline = match self.bare_cr {
            BareCr::EndsLine => memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]),
            _ => memchr::memchr(b'\n', &self.buffer[self.searched..]),
        };
        let end = newline.map_or(self.buffer.len(), |offset| self.searched + offset);
        let line = &self.buffer[self.start..end];
        let mut line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > self.longest {
            let (name, number, longest) = (&self.name, self.number + 1, self.longest);
            bail!("{name}, line {number}: it is longer than {}, {longest} bytes", self.limit_name);
        }
        if newline.is_none() && (!self.has_ended || self.start == end) {
            self.searched = end;
            return Ok(None);
        }
        let has_no_lf = newline.is_none() && self.number == 0;
        if self.bare_cr == BareCr::IsDataBeforeLf && has_no_lf && line.contains(&b'\r') {
            bail!("{}: lines must end in LF or CRLF; write a CR in a frame as \\x0d", self.name);
        }
        self.is_after_cr = self.buffer.get(end) == Some(&b'\r');
        self.start = self.buffer.len().min(end + 1);
        self.searched = self.start;
        self.number += 1;
        if self.number == 1 {
            line = without_mark(line);
        }
        Ok(Some(line))
    }

    /// Waits for more of the stream, and returns false if no line can follow. Cancel safe.
    pub async fn fill(&mut self) -> Result<bool> {
        if let Some(fault) = self.fault.take() {
            return Err(fault.context(format!("{}, line {}", self.name, self.line_ends + 1)));
        } else if self.has_ended {
            return Ok(false);
        }
        self.buffer.drain(..self.start);
        self.searched -= self.start;
        self.start = 0;
        self.buffer.reserve(READ_SIZE);
        let (start, cannot_read) = (self.buffer.len(), || format!("cannot read {}", self.name));
        self.has_ended = self.file.read_buf(&mut self.buffer).await.with_context(cannot_read)? == 0;
        let converted = self.transcoder.convert(&mut self.buffer, start, self.has_ended);
        let start = converted.unwrap_or_else(|fault| {
            (self.fault, self.has_ended) = (Some(fault), false);
            start.min(self.buffer.len())
        });
        self.searched = self.searched.min(start);
        self.line_ends += memchr::memchr_iter(b'\n', &self.buffer[start..]).count();
        Ok(true)
    }

    /// Whether it reads an ordinary file rather than a pipe or a device.
    pub fn is_file(&self) -> bool {
        self.is_file
    }

    /// How many whole lines have been read and not yet returned.
    pub fn lines_ahead(&self) -> usize {
        self.line_ends.saturating_sub(self.number)
    }

    /// Whether some of the stream has been read and not yet returned as a line.
    pub fn has_remainder(&self) -> bool {
        self.start < self.buffer.len()
    }

    /// Names the latest line as the place of `error`.
    pub fn blame(&self, error: Error) -> Error {
        error.context(format!("{}, line {}", self.name, self.number))
    }
}

/// Gathers lines, and writes them together. It blocks, and escapes control bytes on a terminal.
pub struct LineWriter {
    file: File,
    /// `None` for standard output.
    path: Option<PathBuf>,
    is_terminal: bool,
    buffer: Vec<u8>,
    /// Where each line ends in `buffer`.
    ends: Vec<usize>,
    lines_written: u64,
}

impl LineWriter {
    /// Appends to `path`, creating it and its directories, or else writes to standard output.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let file = path.map_or_else(|| unbuffered(io::stdout()), open_for_appending);
        let file = file.map_err(|error| cannot_write(path, error))?;
        let (path, is_terminal) = (path.map(Path::to_owned), file.is_terminal());
        Ok(Self { file, path, is_terminal, buffer: Vec::new(), ends: Vec::new(), lines_written: 0 })
    }

    /// Adds the line that `compose` appends to its argument.
    pub fn push(&mut self, compose: impl FnOnce(&mut Vec<u8>)) {
        let start = self.buffer.len();
        compose(&mut self.buffer);
        if self.is_terminal {
            let line = self.buffer.split_off(start);
            console::escape_controls(&line, &mut self.buffer);
        }
        self.buffer.push(b'\n');
        self.ends.push(self.buffer.len());
    }

    /// How many bytes await the next flush.
    pub fn pending(&self) -> usize {
        self.buffer.len()
    }

    /// How many lines have been written whole.
    pub fn lines_written(&self) -> u64 {
        self.lines_written
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut written = 0;
        let outcome = loop {
            if written == self.buffer.len() {
                break Ok(());
            }
            let rest = &self.buffer[written..];
            let outcome = match cfg!(windows) && self.is_terminal {
                // As for input.
                true => io::stdout().write_all(rest).map(|()| rest.len()),
                false => self.file.write(rest),
            };
            match outcome {
                Ok(0) => break Err(ErrorKind::WriteZero.into()),
                Ok(count) => written += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break Err(error),
            }
        };
        let whole = &self.ends[..self.ends.partition_point(|&end| end <= written)];
        self.lines_written += whole.len() as u64;
        let torn = written - whole.last().unwrap_or(&0);
        if let Some(path) = self.path.as_ref().filter(|_| torn > 0 && is_ordinary(&self.file)) {
            // Half a record would make the file unreadable. If it cannot go, the error still stands.
            let _ = remove_tail(&mut self.file, path, torn as u64);
        }
        self.buffer.clear();
        self.ends.clear();
        outcome.map_err(|error| cannot_write(self.path.as_deref(), error))
    }
}

fn cannot_write(path: Option<&Path>, error: io::Error) -> Error {
    match path {
        Some(path) => anyhow!(error).context(format!("cannot write {}", path.display())),
        None if error.kind() == ErrorKind::BrokenPipe => error.into(),
        None => anyhow!(error).context("cannot write standard output"),
    }
}

fn open_for_appending(path: &Path) -> io::Result<File> {
    if let Some(directory) = path.parent().filter(|directory| !directory.exists()) {
        fs::create_dir_all(directory)?;
    }
    let mut file = File::options().append(true).create(true).open(path)?;
    if is_ordinary(&file)
        && let Ok((start, last)) = ends_of(path)
    {
        if is_utf_16(&start) {
            return Err(io::Error::other("it is UTF-16 text, to which UTF-8 cannot be appended"));
        } else if last != b'\n' {
            file.write_all(b"\n")?;
        }
    }
    Ok(file)
}

/// The first bytes of a file, and its last.
fn ends_of(path: &Path) -> io::Result<(Vec<u8>, u8)> {
    let (mut file, mut start, mut last) = (File::open(path)?, Vec::new(), [0]);
    (&file).take(2).read_to_end(&mut start)?;
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok((start, last[0]))
}

/// Takes back the last `length` bytes written, unless another process has appended since.
fn remove_tail(file: &mut File, path: &Path, length: u64) -> io::Result<()> {
    // Windows lets no handle that only appends shorten a file.
    let (end, again) = (file.stream_position()?, File::options().write(true).open(path)?);
    let identity = |file: &File| same_file::Handle::from_file(file.try_clone()?);
    if end == file.metadata()?.len() && identity(file)? == identity(&again)? {
        again.set_len(end.saturating_sub(length))?;
    }
    Ok(())
}
