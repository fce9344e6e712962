use std::time::Duration;

use crate::{Error, Header};

/// The most context that a PING carries and a PONG echoes.
const MAX_CONTEXT: usize = 16;

/// A command that may follow the handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    /// Asks for messages that start with this topic.
    Subscribe(&'a [u8]),
    /// Undoes the subscription to this topic.
    Cancel(&'a [u8]),
    /// Asks for a [`Pong`](Self::Pong).
    Ping {
        /// How long the sender may stay silent before it counts as dead; zero for no limit.
        ttl: Duration,
        /// Up to 16 bytes to echo.
        context: &'a [u8],
    },
    /// Answers a [`Ping`](Self::Ping) with its context.
    Pong(&'a [u8]),
    /// Any other command, which is to be ignored.
    Other,
}

impl<'a> Command<'a> {
    /// Reads the body of a command frame.
    pub fn parse(body: &'a [u8]) -> Result<Self, Error> {
        let (name, data) = split_short(body).ok_or(Error::Malformed("command"))?;
        Ok(match name {
            b"SUBSCRIBE" => Self::Subscribe(data),
            b"CANCEL" => Self::Cancel(data),
            b"PING" => {
                let (tenths, context) = data.split_first_chunk().ok_or(Error::Malformed("PING"))?;
                let ttl = Duration::from_millis(100 * u64::from(u16::from_be_bytes(*tenths)));
                Self::Ping { ttl, context: clip_context(context) }
            }
            b"PONG" => Self::Pong(clip_context(data)),
            _ => Self::Other,
        })
    }
}

pub(crate) fn clip_context(context: &[u8]) -> &[u8] {
    &context[..context.len().min(MAX_CONTEXT)]
}

/// Splits a length-prefixed string of up to 255 bytes from what follows it.
pub(crate) fn split_short(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&length, rest) = input.split_first()?;
    rest.split_at_checked(length.into())
}

pub(crate) fn write_short(text: &[u8], out: &mut Vec<u8>) {
    out.push(text.len().try_into().expect("short strings are checked where they are made"));
    out.extend_from_slice(text);
}

/// Appends an unsealed command frame whose data is `parts`, joined.
pub(crate) fn write_command(name: &str, parts: &[&[u8]], out: &mut Vec<u8>) {
    let size = 1 + name.len() + total_len(parts);
    Header { more: false, command: true, size: size as u64 }.write(out);
    write_short(name.as_bytes(), out);
    append(parts, out);
}

#[inline]
pub(crate) fn total_len(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

#[inline]
pub(crate) fn append(parts: &[&[u8]], out: &mut Vec<u8>) {
    for part in parts {
        out.extend_from_slice(part);
    }
}
