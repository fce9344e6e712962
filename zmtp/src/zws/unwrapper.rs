//! From WebSocket's frames to ZMTP's.

use std::io::Cursor;
use std::mem;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::{COMMAND, MORE, apply_mask};
use crate::{Error, Header, Limit};

const LONGEST_CONTROL: usize = 125;
/// The longest header and the longest control frame, which is all that has to arrive whole.
const LONGEST_START: usize = 14 + LONGEST_CONTROL;

const BAD_HEADER: Error = Error::Malformed("WebSocket header");
const EMPTY: Error = Error::Malformed("WebSocket message, which lacks its byte of flags");

/// Reads one end's WebSocket frames, however they are split.
///
/// A whole message passes through as it arrives, and a decoder judges its size. Only one that the
/// peer has fragmented is held, since ZMTP states a frame's size first.
#[derive(Debug)]
pub struct Unwrapper {
    is_client: bool,
    limit: Limit,
    most: u64,
    /// The start of a frame, while that is too short to act on.
    start: Vec<u8>,
    payload: Payload,
    fragments: Option<Vec<u8>>,
    is_closed: bool,
    fault: Option<Error>,
}

/// What is still to come of a data frame.
#[derive(Debug, Default)]
struct Payload {
    left: u64,
    mask: Option<[u8; 4]>,
    is_final: bool,
}

impl Unwrapper {
    /// The client is the end that dialled. Fragments are refused until [`hold_up_to`](Self::hold_up_to).
    pub fn new(is_client: bool) -> Self {
        let (start, payload, fragments, is_closed, fault) = Default::default();
        Self {
            is_client,
            limit: Limit::FrameSize(0),
            most: 0,
            start,
            payload,
            fragments,
            is_closed,
            fault,
        }
    }

    /// Sets how many bytes of a fragmented message it holds, and what to report beyond that.
    pub fn hold_up_to(&mut self, bytes: u64, limit: Limit) {
        (self.most, self.limit) = (bytes, limit);
    }

    /// Uses all the `input`, and appends ZMTP's bytes to `out`. Whatever precedes a fault is appended
    /// too, and every later call fails in the same way. `on_ping` gets the payload to echo.
    pub fn feed(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        on_ping: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        if self.fault.is_none() {
            self.fault = self.unwrap(input, out, on_ping).err();
        }
        self.fault.clone().map_or(Ok(()), Err)
    }

    /// Whether the peer has said that it sends nothing more.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn unwrap(
        &mut self,
        mut input: &[u8],
        out: &mut Vec<u8>,
        mut on_ping: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        while !input.is_empty() && !self.is_closed {
            let used = if self.payload.left > 0 {
                self.copy_payload(input, out)?
            } else if !self.start.is_empty() {
                let (had, mut start) = (self.start.len(), mem::take(&mut self.start));
                start.extend_from_slice(&input[..input.len().min(LONGEST_START)]);
                self.begin_frame(&start, out, &mut on_ping)? - had
            } else {
                self.begin_frame(input, out, &mut on_ping)?
            };
            input = &input[used..];
            if self.payload.left == 0 && mem::take(&mut self.payload.is_final) {
                self.end_fragments(out)?;
            }
        }
        Ok(())
    }

    /// Returns how much it used.
    #[inline]
    fn begin_frame(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        on_ping: &mut impl FnMut(&[u8]),
    ) -> Result<usize, Error> {
        let mut cursor = Cursor::new(input);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| BAD_HEADER)?;
        let Some((header, length)) = parsed else { return Ok(self.keep_start(input)) };
        let FrameHeader { is_final, opcode, mut mask, .. } = header;
        let at = cursor.position() as usize;
        if header.rsv1 || header.rsv2 || header.rsv3 || mask.is_some() == self.is_client {
            return Err(BAD_HEADER);
        }
        match (opcode, &self.fragments) {
            (OpCode::Data(Data::Binary), None) if is_final => {
                let size = length.checked_sub(1).ok_or(EMPTY)?;
                let Some(&flags) = input.get(at) else { return Ok(self.keep_start(input)) };
                let mut flags = [flags];
                mask.iter_mut().for_each(|mask| apply_mask(&mut flags, mask));
                header_of(flags[0], size).write(out);
                self.payload = Payload { left: size, mask, is_final: false };
                Ok(at + 1)
            }
            (OpCode::Data(Data::Binary), None) | (OpCode::Data(Data::Continue), Some(_)) => {
                self.fragments.get_or_insert_default();
                self.payload = Payload { left: length, mask, is_final };
                Ok(at)
            }
            (OpCode::Data(Data::Text), _) => {
                Err(Error::Malformed("WebSocket message, of text where binary is due"))
            }
            (OpCode::Control(kind), _) if is_final && length <= LONGEST_CONTROL as u64 => {
                let Some(payload) = input[at..].get(..length as usize) else {
                    return Ok(self.keep_start(input));
                };
                let mut payload = payload.to_vec();
                mask.iter_mut().for_each(|mask| apply_mask(&mut payload, mask));
                self.is_closed = kind == Control::Close;
                if kind == Control::Ping {
                    on_ping(&payload);
                }
                Ok(at + payload.len())
            }
            _ => Err(Error::Malformed("WebSocket fragment or control frame")),
        }
    }

    fn keep_start(&mut self, input: &[u8]) -> usize {
        self.start = input.to_vec();
        input.len()
    }

    #[inline]
    fn copy_payload(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<usize, Error> {
        let (length, to) = (self.payload.left.min(input.len() as u64), self.fragments.as_mut());
        // By what has come, not what is claimed: this may follow a handshake whose limit still holds.
        if to.as_ref().is_some_and(|held| held.len() as u64 + length - 1 > self.most) {
            return Err(self.limit.into());
        }
        let (part, to) = (&input[..length as usize], to.unwrap_or(out));
        to.try_reserve(part.len()).map_err(|_| Error::OutOfMemory)?;
        let start = to.len();
        to.extend_from_slice(part);
        self.payload.mask.iter_mut().for_each(|mask| apply_mask(&mut to[start..], mask));
        self.payload.left -= length;
        Ok(part.len())
    }

    fn end_fragments(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        let message = self.fragments.take().unwrap_or_default();
        let (&flags, body) = message.split_first().ok_or(EMPTY)?;
        header_of(flags, body.len() as u64).write(out);
        out.try_reserve(body.len()).map_err(|_| Error::OutOfMemory)?;
        out.extend_from_slice(body);
        Ok(())
    }
}

#[inline]
fn header_of(flags: u8, size: u64) -> Header {
    Header { more: flags & MORE != 0, command: flags & COMMAND != 0, size }
}
