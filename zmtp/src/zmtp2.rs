//! How a ZMTP 2.0 greeting goes on after its opening: a socket type's number, and an identity frame.
//!
//! That is the whole handshake. Frames are as in 3.x, and subscriptions are messages.

use crate::{Error, Header, SocketType, greeting};

/// By number. RFC 15 ends at PUSH, but libzmq and JeroMQ go on.
const TYPES: [SocketType; 11] = {
    use SocketType::*;
    [Pair, Pub, Sub, Req, Rep, Dealer, Router, Pull, Push, XPub, XSub]
};

pub(crate) fn write(socket_type: SocketType, identity: &[u8], out: &mut Vec<u8>) {
    let announced = match socket_type {
        SocketType::XPub => SocketType::Pub,
        SocketType::XSub => SocketType::Sub,
        other => other,
    };
    out.push(TYPES.iter().take_while(|&&other| other != announced).count() as u8);
    write_identity(identity, out);
}

/// Takes the peer's whole greeting from `input`, once it is there. Returns its type and identity.
pub(crate) fn take(input: &mut Vec<u8>) -> Result<Option<(SocketType, Vec<u8>)>, Error> {
    let Some((&number, frame)) = input[greeting::OPENING..].split_first() else { return Ok(None) };
    let socket_type = *TYPES.get(usize::from(number)).ok_or(Error::Malformed("socket type"))?;
    let Some((identity, length)) = parse_identity(frame)? else { return Ok(None) };
    input.drain(..greeting::OPENING + 1 + length);
    Ok(Some((socket_type, identity)))
}

pub(crate) fn write_identity(identity: &[u8], out: &mut Vec<u8>) {
    Header { more: false, command: false, size: identity.len() as u64 }.write(out);
    out.extend_from_slice(identity);
}

/// The identity in the frame that starts `input`, and the length of that frame, once it is there.
pub(crate) fn parse_identity(input: &[u8]) -> Result<Option<(Vec<u8>, usize)>, Error> {
    let Some((header, start)) = Header::parse(input) else { return Ok(None) };
    if header.more || header.command || header.size > 255 {
        return Err(Error::Malformed("identity"));
    }
    let end = header.end(start);
    Ok(input.get(start..end).map(|identity| (identity.to_vec(), end)))
}
