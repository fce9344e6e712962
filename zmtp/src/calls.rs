//! What an `rpc` client and server tell each other, once both have announced [`PROPERTY`].
//!
//! All of it travels as messages, so a session keeps it in order through a cut. A message starts with a [`Head`].
//! One that has a body goes on with an empty frame, and then that.

use std::time::Duration;

use crate::Error;

/// The name and the value that each end announces in its handshake.
pub const PROPERTY: (&str, &[u8]) = ("X-Zestmq-Calls", b"1");

/// One byte for the kind, a number of 4 bytes and one of 7, both big-endian.
pub type Head = [u8; 12];

/// The largest number that 7 bytes hold.
pub const LARGEST_NUMBER: u64 = (1 << 56) - 1;
/// The room that a client has before the server has given it any: so many requests, and so much [`weight`].
pub const FIRST_ROOM: [i64; 2] = [64, 256 << 10];
/// The [`item_weight`] that a server may send on a stream before it needs [credit](FromClient::Credit).
pub const STREAM_WINDOW: u32 = 512 << 10;

const MALFORMED: Error = Error::Malformed("rpc message");

/// What a body counts for in flow control. Frames weigh something even when they are empty.
#[inline]
pub fn weight(frames: usize, bytes: usize) -> i64 {
    bytes as i64 + 32 * frames as i64
}

/// The [`weight`] of one of a stream's replies. It is at most the window, so that any reply can be sent.
#[inline]
pub fn item_weight(frames: usize, bytes: usize) -> u32 {
    weight(frames, bytes).min(STREAM_WINDOW.into()) as u32
}

/// What a client says. Both ends number its requests from 1, and `call` is that number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FromClient {
    /// The body is a request.
    Request {
        /// The client's own key for it, which each answer repeats.
        slot: u32,
        /// It may have many replies.
        is_stream: bool,
        /// How long its caller will wait, rounded up to microseconds.
        time_left: Option<Duration>,
    },
    /// Nobody waits for this call any more. It still gets its last answer.
    Cancel {
        /// The request's number.
        call: u64,
    },
    /// The caller has taken some of a stream's replies.
    Credit {
        /// The request's number.
        call: u64,
        /// Their [`item_weight`].
        weight: u32,
    },
}

/// What a server says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FromServer {
    /// It is about one request.
    Answer {
        /// From the request.
        slot: u32,
        /// The request's number.
        call: u64,
        /// What has become of it.
        answer: Answer,
    },
    /// The client may send so much more. It sends a request only while it has some of both.
    Room {
        /// How many requests.
        requests: u32,
        /// Their [`weight`].
        weight: u64,
    },
    /// The server takes no more requests.
    Leaving {
        /// The last one that may have been taken. Later ones have not run, and get no answer.
        taken: u64,
    },
}

/// What has become of a request. All but `Item` end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The body is its reply, or a stream's last.
    Reply = 16,
    /// The body is one of a stream's replies.
    Item,
    /// The stream is complete.
    End,
    /// It was cancelled or had expired before it was taken, and has not run.
    Skipped,
    /// The body is a [`Failure`].
    Failure,
}

// Both work in whole words, because reading bytes that were just written one by one stalls the CPU.
#[inline]
fn join(kind: u8, short: u32, long: u64) -> Head {
    let number =
        u128::from(kind) << 88 | u128::from(short) << 56 | u128::from(long.min(LARGEST_NUMBER));
    let [head @ .., _, _, _, _] = (number << 32).to_be_bytes();
    head
}

#[inline]
fn split([first @ .., a, b, c, d]: Head) -> (u8, u32, u64) {
    let (first, last) = (u64::from_be_bytes(first), u64::from(u32::from_be_bytes([a, b, c, d])));
    ((first >> 56) as u8, (first >> 24) as u32, (first << 32 | last) & LARGEST_NUMBER)
}

impl FromClient {
    /// Reads the head of a message, which must have a body just if its kind does.
    #[inline]
    pub fn parse(head: Head, has_body: bool) -> Result<Self, Error> {
        Ok(match (split(head), has_body) {
            ((kind @ (1 | 2), slot, micros), true) => {
                let time_left = (micros > 0).then(|| Duration::from_micros(micros));
                Self::Request { slot, is_stream: kind == 2, time_left }
            }
            ((3, 0, call), false) => Self::Cancel { call },
            ((4, weight, call), false) => Self::Credit { call, weight },
            _ => return Err(MALFORMED),
        })
    }

    /// What [`parse`](Self::parse) reads.
    #[inline]
    pub fn head(self) -> Head {
        match self {
            Self::Request { slot, is_stream, time_left } => {
                let micros = time_left.map_or(0, |time| time.as_nanos().div_ceil(1000).max(1));
                join(1 + u8::from(is_stream), slot, micros.try_into().unwrap_or(u64::MAX))
            }
            Self::Cancel { call } => join(3, 0, call),
            Self::Credit { call, weight } => join(4, weight, call),
        }
    }
}

impl FromServer {
    /// Reads the head of a message, which must have a body just if its kind does.
    #[inline]
    pub fn parse(head: Head, has_body: bool) -> Result<Self, Error> {
        let (kind, short, long) = split(head);
        let answer = match (kind, has_body) {
            (16, true) => Answer::Reply,
            (17, true) => Answer::Item,
            (18, false) => Answer::End,
            (19, false) => Answer::Skipped,
            (20, true) => Answer::Failure,
            (21, false) => return Ok(Self::Room { requests: short, weight: long }),
            (22, false) if short == 0 => return Ok(Self::Leaving { taken: long }),
            _ => return Err(MALFORMED),
        };
        Ok(Self::Answer { slot: short, call: long, answer })
    }

    /// What [`parse`](Self::parse) reads.
    #[inline]
    pub fn head(self) -> Head {
        match self {
            Self::Answer { slot, call, answer } => join(answer as u8, slot, call),
            Self::Room { requests, weight } => join(21, requests, weight),
            Self::Leaving { taken } => join(22, 0, taken),
        }
    }
}

/// How a call came to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its handler ran, and said that it failed.
    Failed = 1,
    /// The server did not run it.
    Declined,
    /// Its handler ended without an answer.
    Dropped,
    /// A proxy passed it on, and does not know whether it ran.
    GivenUp,
}

/// The one frame of an [`Answer::Failure`]: the verdict's byte, the code in 4 bytes, and the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure<'a> {
    /// How it came about.
    pub verdict: Verdict,
    /// The application's.
    pub code: u32,
    /// The application's.
    pub text: &'a str,
}

impl<'a> Failure<'a> {
    /// The most bytes in the text.
    pub const LONGEST_TEXT: usize = 16 << 10;

    /// Reads the frame.
    pub fn parse(frame: &'a [u8]) -> Result<Self, Error> {
        let (&[verdict, code @ ..], text) = frame.split_first_chunk::<5>().ok_or(MALFORMED)?;
        let verdicts = [Verdict::Failed, Verdict::Declined, Verdict::Dropped, Verdict::GivenUp];
        let verdict = verdicts.into_iter().find(|&it| it as u8 == verdict).ok_or(MALFORMED)?;
        let text = (text.len() <= Self::LONGEST_TEXT).then(|| str::from_utf8(text).ok()).flatten();
        Ok(Self { verdict, code: u32::from_be_bytes(code), text: text.ok_or(MALFORMED)? })
    }

    /// The frame, with its text cut between two characters so that it takes at most `most` bytes.
    pub fn frame(self, most: usize) -> Vec<u8> {
        let longest = most.saturating_sub(5).min(Self::LONGEST_TEXT);
        let text = (0..=longest.min(self.text.len())).rev().find_map(|end| self.text.get(..end));
        let (verdict, code) = ([self.verdict as u8], self.code.to_be_bytes());
        [&verdict[..], &code, text.unwrap_or_default().as_bytes()].concat()
    }
}
