//! From ZMTP's frames to WebSocket's.

use std::hash::{BuildHasher, RandomState};

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::{COMMAND, MORE, apply_mask};
use crate::Header;
use crate::command::{append, total_len};

/// Why a WebSocket is closed, as far as its status code can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// 1000: in good order.
    Normal,
    /// 1002: the peer broke the protocol.
    BrokeProtocol,
    /// 1009: the peer's message was too large.
    TooLarge,
    /// 1008: the peer broke any other rule.
    Refused,
}

/// Writes one end's WebSocket frames. It never fragments a message, since libzmq cannot read that.
#[derive(Clone, Copy, Debug)]
pub struct Wrapper {
    is_client: bool,
}

impl Wrapper {
    /// The client is the end that dialled, and it masks what it sends.
    pub fn new(is_client: bool) -> Self {
        Self { is_client }
    }

    /// Appends one frame of a message.
    #[inline]
    pub fn frame(self, body: &[u8], more: bool, out: &mut Vec<u8>) {
        self.write(OpCode::Data(Data::Binary), &[&[u8::from(more) * MORE], body], out);
    }

    /// Appends the whole frames and commands that a handshake or an encoder has put in `zmtp`.
    pub fn wrap(self, mut zmtp: &[u8], out: &mut Vec<u8>) {
        while let Some((header, start)) = Header::parse(zmtp)
            && let Some((frame, rest)) = zmtp.split_at_checked(header.end(start))
        {
            let flags = (u8::from(header.more) * MORE) | (u8::from(header.command) * COMMAND);
            self.write(OpCode::Data(Data::Binary), &[&[flags], &frame[start..]], out);
            zmtp = rest;
        }
    }

    /// Appends a ping, of at most 125 bytes.
    pub fn ping(self, payload: &[u8], out: &mut Vec<u8>) {
        self.write(OpCode::Control(Control::Ping), &[payload], out);
    }

    /// Appends the answer to a ping.
    pub fn pong(self, payload: &[u8], out: &mut Vec<u8>) {
        self.write(OpCode::Control(Control::Pong), &[payload], out);
    }

    /// Appends the frame that ends the connection, with as much of the `reason` as it can hold.
    pub fn close(self, ending: Ending, reason: &str, out: &mut Vec<u8>) {
        const LONGEST_REASON: usize = 123;
        let status = u16::from(match ending {
            Ending::Normal => CloseCode::Normal,
            Ending::BrokeProtocol => CloseCode::Protocol,
            Ending::TooLarge => CloseCode::Size,
            Ending::Refused => CloseCode::Policy,
        });
        let fitting = (0..=LONGEST_REASON).rev().find_map(|length| reason.get(..length));
        let reason = fitting.unwrap_or_default().as_bytes();
        self.write(OpCode::Control(Control::Close), &[&status.to_be_bytes(), reason], out);
    }

    #[inline]
    fn write(self, opcode: OpCode, parts: &[&[u8]], out: &mut Vec<u8>) {
        // Unlike a generator kept by the thread, this still works in an exit handler.
        let mask = self.is_client.then(|| (RandomState::new().hash_one(()) as u32).to_ne_bytes());
        let header = FrameHeader { opcode, mask, ..FrameHeader::default() };
        let _cannot_fail = header.format(total_len(parts) as u64, out);
        let start = out.len();
        append(parts, out);
        if let Some(mut mask) = mask {
            apply_mask(&mut out[start..], &mut mask);
        }
    }
}
