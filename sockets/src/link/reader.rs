//! Reads in large pieces, into buffers that received frames can keep.

use std::cell::Cell;
use std::future::poll_fn;
use std::hint::black_box;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use futures_core::future::BoxFuture;
use zestmq_transport::{ReadHalf, offload};

use super::framing::{Decode, Raw};
use super::sorter::Sorter;
use super::websocket::WebSocket;
use crate::pipes::Greeting;
use crate::queue::{Buffer, MAX_HEADER};
use crate::tuning::{ALIGNMENT, CHUNK, CIPHER_TURN, LARGE_FRAME, SLICE_FROM, SMALLEST_READ};
use crate::{Cause, ProtocolError};

/// After a read shorter than this the next is no longer.
const QUIET_READ: usize = 256;
/// For this many bytes after a large frame reads are short, to find the next before its body comes.
const AFTER_LARGE_FRAME: usize = 16 * 1024;
/// The most that is set aside for a frame because the peer has sent one as large before.
const MOST_TRUSTED: usize = 16 << 20;
/// What a message larger than this must leave for the allocations that cannot fail softly.
const HEADROOM: usize = 32 << 20;
/// A read of this size may hold nothing but empty boxes, and still be opened in about a turn.
const SEALED_READ: usize = 64 * 1024;

thread_local! {
    /// For quiet reads, so that they allocate nothing and idle connections hold nothing.
    static QUIET_BUFFER: Cell<Buffer> = Cell::default();
}

/// Enough of what follows a large frame to see the next header.
const LOOKAHEAD: usize = 128;
/// Before a large frame at the start of a buffer, so that its body is aligned.
const PADDING: [u8; ALIGNMENT - MAX_HEADER] = [0; _];
/// The least buffer for a read that is not a quiet one, so that the pool's are alike.
const SMALLEST_BUFFER: usize = 64 * 1024;
/// A resting reader moves a fragment smaller than this out of its large buffer.
const SMALL_FRAGMENT: usize = 16 * 1024;
/// What a frame costs once it is received, for each byte of the shortest header.
const FRAME_BYTES_PER_HEADER_BYTE: usize = 64;
/// A topic becomes a message, and is then held by topic and by peer.
const COPIES_OF_A_TOPIC: usize = 4;

pub(super) struct Reader {
    pub half: ReadHalf,
    pub input: Input,
    last_read: usize,
    was_short: bool,
    /// Has the input while another thread opens a large box.
    opening: Option<BoxFuture<'static, io::Result<Sorted>>>,
}

type Sorted = (Input, Result<(), Cause>);

pub(super) struct Input {
    /// What has been read and not used: between reads, padding and the start of one frame.
    buffer: Buffer,
    padding: usize,
    /// The length of both, once that frame is whole.
    needed: usize,
    largest_frame: usize,
    /// How much more is read in short pieces, because a large frame came lately.
    expecting_large: usize,
    is_sealed: bool,
    pub decoder: Box<dyn Decode>,
    pub sorter: Sorter,
    /// If there is one, reads go there first.
    pub websocket: Option<Box<WebSocket>>,
}

impl Reader {
    pub fn new(half: ReadHalf, input: Input) -> Self {
        Self { half, input, last_read: 0, was_short: false, opening: None }
    }

    /// Reads once. Returns how much; zero at the end of the stream.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<io::Result<usize>> {
        self.read(size, usize::MAX, |half, buffer, limit| half.poll_read(cx, buffer, limit))
    }

    /// Reads what the kernel has now, even if the runtime has not noticed it yet.
    pub fn read_now(&mut self, size: usize) -> Poll<io::Result<usize>> {
        // Such a read clears its buffer first, so it grows only with the traffic.
        let growth = if self.was_short { 2 } else { 16 };
        let most = (growth * self.last_read).max(SMALLEST_READ).max(self.input.needed).min(CHUNK);
        self.read(size, most, ReadHalf::read_now)
    }

    #[inline]
    fn read(
        &mut self,
        size: usize,
        most: usize,
        read: impl FnOnce(&mut ReadHalf, &mut Vec<u8>, usize) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let Input { buffer, decoder, .. } = &mut self.input;
        let is_quiet = self.last_read < QUIET_READ && buffer.is_empty();
        let limit = if decoder.splits_at_reads() {
            self.input.make_room(size)?
        } else if is_quiet {
            if buffer.capacity() == 0 {
                *buffer = QUIET_BUFFER.try_with(Cell::take).unwrap_or_default();
            }
            buffer.grow_to(QUIET_READ);
            QUIET_READ
        } else {
            self.input.make_room(size)?.min(most)
        };
        let (buffer, limit) = self.input.destination(limit);
        self.last_read = ready!(read(&mut self.half, buffer, limit))?;
        self.was_short = self.last_read < limit;
        Poll::Ready(Ok(self.last_read))
    }

    /// Whether the last read got less than it had room for.
    pub fn was_short(&self) -> bool {
        self.was_short
    }

    /// Whether [`poll_sort`](Self::poll_sort) has to finish before the next read.
    pub fn is_sorting(&self) -> bool {
        self.opening.is_some()
    }

    /// Sorts what has been read. Whatever came before an error is sorted too.
    pub fn poll_sort(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        // A WebSocket gives its verdict again, once what came before that is sorted.
        let _early = self.input.unwrap();
        self.poll_sort_zmtp(cx).map(|sorted| sorted.and_then(|()| self.input.unwrap()))
    }

    #[inline]
    fn poll_sort_zmtp(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        let Input { is_sealed, buffer, needed, .. } = &self.input;
        if *is_sealed && (CIPHER_TURN..=buffer.len()).contains(needed) {
            let stand_in = Input::new(Box::new(Raw), false, Vec::new(), Sorter::default());
            let mut input = mem::replace(&mut self.input, stand_in);
            self.opening = Some(Box::pin(offload(move || {
                let verdict = input.sort();
                (input, verdict)
            })));
        }
        let Some(opening) = &mut self.opening else { return Poll::Ready(self.input.sort()) };
        let (opened, verdict);
        (opened, self.opening) = (ready!(opening.as_mut().poll(cx)), None);
        (self.input, verdict) = opened?;
        Poll::Ready(verdict)
    }
}

impl Input {
    pub fn new(decoder: Box<dyn Decode>, is_sealed: bool, read: Vec<u8>, sorter: Sorter) -> Self {
        let (padding, needed, largest_frame, expecting_large, websocket) = Default::default();
        let buffer = read.into();
        Self {
            buffer,
            padding,
            needed,
            largest_frame,
            expecting_large,
            is_sealed,
            decoder,
            sorter,
            websocket,
        }
    }

    /// Where to read to, and how much, given the room in the buffer.
    #[inline]
    fn destination(&mut self, room: usize) -> (&mut Buffer, usize) {
        let Some(websocket) = &mut self.websocket else { return (&mut self.buffer, room) };
        // Unwrapping adds at most 4 bytes in 260.
        let limit = (room - room / 64).min(CHUNK);
        websocket.wrapped.grow_to(limit.next_power_of_two());
        (&mut websocket.wrapped, limit)
    }

    #[inline]
    fn unwrap(&mut self) -> Result<(), Cause> {
        self.websocket.as_mut().map_or(Ok(()), |it| it.unwrap(&mut self.buffer, &mut self.sorter))
    }

    /// Reads and sorts up to the peer's first command of a session.
    pub async fn read_greeting(&mut self, half: &mut ReadHalf) -> Result<Greeting, Cause> {
        loop {
            // A WebSocket gives its verdict again, once what came before that is sorted.
            let unwrapped = self.unwrap();
            self.sort()?;
            if self.sorter.has_items() || self.needed > SMALLEST_READ {
                return Err(ProtocolError::Unexpected("RESUME").into());
            } else if let Some(greeting) = self.sorter.greeting.take() {
                return Ok(*greeting);
            }
            unwrapped?;
            self.buffer.grow_to(self.buffer.len() + QUIET_READ);
            let (buffer, limit) = self.destination(QUIET_READ);
            if poll_fn(|cx| half.poll_read(cx, buffer, limit)).await? == 0 {
                return Err(Cause::ClosedByPeer);
            }
        }
    }

    /// Whether what was just read shows that the peer lives.
    pub fn shows_life(&mut self) -> bool {
        let before = self.buffer.len();
        self.websocket.as_ref().is_none_or(|it| !it.seals_heartbeats())
            || (self.unwrap().is_ok() && self.buffer.len() > before)
    }

    /// Returns how much to read. Memory follows what has arrived, never what a header claims.
    fn make_room(&mut self, mut size: usize) -> io::Result<usize> {
        if self.is_sealed {
            size = size.min(SEALED_READ);
        } else if self.expecting_large > 0 {
            size = size.min(SMALLEST_READ);
        }
        let have = self.buffer.len();
        let (capacity, limit) = if self.needed < LARGE_FRAME {
            let capacity = size.max(self.needed).max(have + 1).next_power_of_two();
            (capacity.max(SMALLEST_BUFFER), size.max(self.needed.saturating_sub(have)))
        } else {
            let whole = self.needed.saturating_add(LOOKAHEAD);
            let earned = (have + 1).next_power_of_two().max(self.largest_frame + LOOKAHEAD);
            (whole.min(earned.max(CHUNK)), whole - have)
        };
        self.buffer.try_grow_to(capacity)?;
        self.check_headroom()?;
        Ok(limit.min(self.buffer.capacity() - have))
    }

    /// Fails if a huge message leaves too little memory to decode and receive it. Those later
    /// allocations are many, and the failure of any would end the process.
    fn check_headroom(&self) -> io::Result<()> {
        let (frame, earlier) = (self.buffer.capacity(), self.sorter.unfinished());
        let frames = (earlier.wire - earlier.payload).saturating_mul(FRAME_BYTES_PER_HEADER_BYTE);
        if (frame + earlier.wire).saturating_add(frames) <= HEADROOM {
            return Ok(());
        }
        let copies = usize::from(self.is_sealed)
            + usize::from(self.sorter.takes_subscriptions()) * COPIES_OF_A_TOPIC;
        let mut probe = Vec::<u8>::new();
        probe.try_reserve_exact(
            frame.saturating_mul(copies).saturating_add(frames).saturating_add(HEADROOM),
        )?;
        black_box(probe);
        Ok(())
    }

    /// Gives up the buffer while there is nothing to read.
    pub fn rest(&mut self) {
        if let Some(websocket) = &mut self.websocket {
            websocket.wrapped = Buffer::default();
        }
        let used = self.buffer.len();
        if used == 0 && self.buffer.capacity() == QUIET_READ {
            let _ = QUIET_BUFFER.try_with(|spare| spare.set(mem::take(&mut self.buffer)));
        } else if used < SMALL_FRAGMENT && self.buffer.capacity() > QUIET_READ.max(2 * used) {
            self.buffer = Buffer::copy_of(&self.buffer);
        }
    }

    fn sort(&mut self) -> Result<(), Cause> {
        let length = self.buffer.len();
        if length == 0 || length < self.needed {
            return Ok(());
        }
        self.largest_frame = self.largest_frame.max(self.needed).min(MOST_TRUSTED);
        self.expecting_large = match self.padding {
            0 => self.expecting_large.saturating_sub(length),
            _ => AFTER_LARGE_FRAME,
        };
        let is_shared = length >= SLICE_FROM && self.is_worth_sharing();
        let decoder = &mut *self.decoder;
        if is_shared {
            let shared = self.buffer.share();
            let (rest, needed) =
                self.sorter.sort(decoder, &shared[self.padding..], Some(&shared))?;
            self.expect(needed);
            if !rest.is_empty() {
                self.make_room(length.min(CHUNK))?;
                self.buffer.extend_from_slice(&PADDING[..self.padding]);
                self.buffer.extend_from_slice(rest);
            }
        } else {
            let (rest, needed) = self.sorter.sort(decoder, &self.buffer[self.padding..], None)?;
            let used = length - rest.len();
            self.expect(needed);
            if used == length {
                self.buffer.clear();
            } else {
                self.buffer.splice(..used, PADDING[..self.padding].iter().copied());
            }
        }
        Ok(())
    }

    /// Whether messages should refer to the buffer. Each of those in a long inbox may have come in
    /// a read of its own, and would then pin several times its size.
    fn is_worth_sharing(&self) -> bool {
        let (used, capacity) = (self.buffer.len(), self.buffer.capacity());
        let has_slack = used < CHUNK && capacity - used > capacity / 8;
        self.buffer.is_worth_sharing() && !(has_slack && self.sorter.is_behind())
    }

    /// Prepares for a frame of this length at the start of the buffer.
    fn expect(&mut self, length: usize) {
        // A box is opened into a buffer of its own.
        self.padding = if length >= LARGE_FRAME && !self.is_sealed { PADDING.len() } else { 0 };
        self.needed = length.saturating_add(self.padding);
    }
}
