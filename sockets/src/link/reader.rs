//! Reads in large pieces, and sorts what arrives into whole messages and pings.

use std::borrow::Cow;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

use bytes::Bytes;
use tokio::task::{JoinHandle, spawn_blocking};
use zestmq_transport::ReadHalf;
use zestmq_zmtp::{Command, Item};

use super::framing::{Decode, Raw};
use crate::load::Load;
use crate::queue::{Buffer, Queue};
use crate::tuning::{CHUNK, CIPHER_TURN, LARGE_FRAME, QUIET_READ, SEALED_READ, SLICE_FROM};
use crate::{Cause, ProtocolError, Subscription};

/// Enough of what follows a large frame to see the next header.
const LOOKAHEAD: usize = 128;
/// The most that is set aside for a frame because the peer has sent one as large before.
const MOST_TRUSTED: usize = 4 << 20;
/// A resting reader moves a fragment smaller than this out of its large buffer.
const SMALL_FRAGMENT: usize = 16 * 1024;
/// A peer that pings faster than it reads gets no more answers than this at a time.
pub(super) const MOST_PINGS: usize = 64;

pub(super) struct Reader {
    pub half: ReadHalf,
    pub input: Input,
    is_sealed: bool,
    last_read: usize,
    /// Has the input while a blocking thread opens a large box.
    opening: Option<JoinHandle<(Input, Result<(), ProtocolError>)>>,
}

pub(super) struct Input {
    /// What has been read and not used: between reads, the start of one frame.
    buffer: Buffer,
    /// The length of that frame.
    needed: usize,
    largest_frame: usize,
    decoder: Box<dyn Decode>,
    pub sorted: Sorted,
}

#[derive(Default)]
pub(super) struct Sorted {
    takes_subscriptions: bool,
    /// The frames of a message that has not ended yet.
    unfinished: Queue,
    pub messages: Queue,
    /// The contexts to echo.
    pub pings: Vec<Vec<u8>>,
    /// From the latest ping.
    pub ttl: Option<Duration>,
}

impl Reader {
    pub fn new(half: ReadHalf, input: Input, is_sealed: bool) -> Self {
        Self { half, input, is_sealed, last_read: 0, opening: None }
    }

    /// Reads once. Returns how much; zero at the end of the stream.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<io::Result<usize>> {
        let Input { buffer, decoder, .. } = &mut self.input;
        let is_quiet = self.last_read < QUIET_READ && buffer.is_empty();
        let limit = if is_quiet && !decoder.splits_at_reads() {
            buffer.grow_to(QUIET_READ);
            QUIET_READ
        } else {
            self.make_room(size)
        };
        self.last_read = ready!(self.half.poll_read(cx, &mut self.input.buffer, limit))?;
        Poll::Ready(Ok(self.last_read))
    }

    /// Reads what the kernel has now, even if the runtime has not noticed it yet.
    pub fn read_now(&mut self, size: usize) -> io::Result<usize> {
        let (limit, buffer) = (self.make_room(size), &mut self.input.buffer);
        let start = buffer.len();
        buffer.resize(start + limit.min(size), 0);
        let result = self.half.read_now(&mut buffer[start..]);
        buffer.truncate(start + *result.as_ref().unwrap_or(&0));
        result
    }

    fn make_room(&mut self, size: usize) -> usize {
        self.input.make_room(if self.is_sealed { size.min(SEALED_READ) } else { size })
    }

    /// Whether [`poll_sort`](Self::poll_sort) has to finish before the next read.
    pub fn is_sorting(&self) -> bool {
        self.opening.is_some()
    }

    /// Sorts what has been read. Whatever came before an error is sorted too.
    pub fn poll_sort(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        if self.is_sealed && (CIPHER_TURN..=self.input.buffer.len()).contains(&self.input.needed) {
            let mut input = mem::replace(&mut self.input, Input::new(Box::new(Raw), vec![], false));
            self.opening = Some(spawn_blocking(move || {
                let verdict = input.sort();
                (input, verdict)
            }));
        }
        let Some(opening) = &mut self.opening else { return Poll::Ready(Ok(self.input.sort()?)) };
        let (opened, verdict);
        (opened, self.opening) = (ready!(Pin::new(opening).poll(cx)), None);
        (self.input, verdict) = opened.map_err(io::Error::from)?;
        Poll::Ready(Ok(verdict?))
    }
}

impl Input {
    pub fn new(decoder: Box<dyn Decode>, read: Vec<u8>, takes_subscriptions: bool) -> Self {
        let sorted = Sorted { takes_subscriptions, ..Sorted::default() };
        Self { buffer: read.into(), needed: 0, largest_frame: 0, decoder, sorted }
    }

    /// Returns how much to read. Memory follows what has arrived, never what a header claims.
    fn make_room(&mut self, size: usize) -> usize {
        let have = self.buffer.len();
        let (capacity, limit) = if self.needed < LARGE_FRAME {
            let capacity = size.max(self.needed).max(have + 1).next_power_of_two().max(LARGE_FRAME);
            (capacity, size.max(self.needed.saturating_sub(have)))
        } else {
            let whole = self.needed.saturating_add(LOOKAHEAD);
            let earned = (have + 1).next_power_of_two().max(self.largest_frame + LOOKAHEAD);
            (whole.min(earned.max(CHUNK)), whole - have)
        };
        self.buffer.grow_to(capacity);
        limit.min(self.buffer.capacity() - have)
    }

    /// Gives up the large buffer while there is nothing to read.
    pub fn rest(&mut self) {
        let used = self.buffer.len();
        if used < SMALL_FRAGMENT && self.buffer.capacity() > QUIET_READ.max(2 * used) {
            self.buffer = Buffer::copy_of(&self.buffer);
        }
    }

    fn sort(&mut self) -> Result<(), ProtocolError> {
        if self.buffer.is_empty() || self.buffer.len() < self.needed {
            return Ok(());
        }
        self.largest_frame = self.largest_frame.max(self.needed).min(MOST_TRUSTED);
        let decoder = &mut *self.decoder;
        if self.buffer.len() >= SLICE_FROM && self.buffer.is_worth_sharing() {
            let shared = self.buffer.share();
            let rest;
            (rest, self.needed) = self.sorted.sort(decoder, &shared, Some(&shared))?;
            if !rest.is_empty() {
                self.make_room(shared.len().min(CHUNK));
                self.buffer.extend_from_slice(rest);
            }
        } else {
            let (rest, needed) = self.sorted.sort(decoder, &self.buffer, None)?;
            match self.buffer.len() - rest.len() {
                used if used == self.buffer.len() => self.buffer.clear(),
                used => drop(self.buffer.drain(..used)),
            }
            self.needed = needed;
        }
        Ok(())
    }
}

impl Sorted {
    /// Returns the start of the frame that is not all there, and that frame's length.
    fn sort<'a>(
        &mut self,
        decoder: &mut dyn Decode,
        mut input: &'a [u8],
        shared: Option<&Bytes>,
    ) -> Result<(&'a [u8], usize), ProtocolError> {
        // Only what is a fair part of the buffer may pin it, whatever else the peer filled it with.
        let own = |part: &[u8]| match shared {
            Some(shared) if part.len() >= shared.len() / 4 => shared.slice_ref(part),
            _ => Buffer::copy_of(part).share(),
        };
        while !input.is_empty() {
            let (item, used) = decoder.decode(input)?;
            match item {
                Item::Messages { wire, count, payload } => {
                    let load = Load { messages: count, payload, wire: wire.len() };
                    if wire.len() < SLICE_FROM {
                        self.messages.push_run(wire, load);
                    } else {
                        self.messages.push_shared_run(own(wire), load);
                    }
                }
                Item::Frame { body, more } => {
                    let is_alone = !more && self.unfinished.is_empty();
                    let queue = if is_alone { &mut self.messages } else { &mut self.unfinished };
                    match body {
                        body if body.len() < SLICE_FROM => queue.push_frame(&body, more),
                        Cow::Borrowed(body) => queue.push_shared(own(body), more),
                        Cow::Owned(body) => queue.push_shared(body.into(), more),
                    };
                    if !more {
                        self.messages.append(&mut self.unfinished);
                    }
                }
                Item::Command(body) => self.obey(Command::parse(&body)?),
                Item::Incomplete { needed } => return Ok((input, needed)),
            }
            input = &input[used..];
        }
        Ok((input, 0))
    }

    fn obey(&mut self, command: Command<'_>) {
        // Patterns know subscriptions in one form only: as messages.
        let subscription = match command {
            Command::Subscribe(topic) if self.takes_subscriptions => Subscription::Subscribe(topic),
            Command::Cancel(topic) if self.takes_subscriptions => Subscription::Cancel(topic),
            Command::Ping { ttl, context } => {
                self.ttl = Some(ttl);
                if self.pings.len() < MOST_PINGS {
                    self.pings.push(context.to_vec());
                }
                return;
            }
            _ => return,
        };
        self.messages.push(&subscription.into());
    }

    pub fn take_pings(&mut self) -> Vec<Vec<u8>> {
        mem::take(&mut self.pings)
    }
}
