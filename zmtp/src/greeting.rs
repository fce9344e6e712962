//! The 64 bytes that open a connection.

use std::ops::Range;

use crate::Error;
use crate::error::printable;

pub(crate) const LENGTH: usize = 64;
/// The part that ends with the major version, and that all versions since 2.0 share.
pub(crate) const OPENING: usize = MAJOR + 1;
const SIGNATURE_END: usize = 9;
const MAJOR: usize = 10;
const MINOR: usize = 11;
const MECHANISM: Range<usize> = 12..32;
const AS_SERVER: usize = 32;

pub(crate) fn compose(mechanism: &str, as_server: bool) -> [u8; LENGTH] {
    let mut greeting = [0; LENGTH];
    // With a length of 1 in the padding, a ZMTP 1.0 peer reads an empty identity and answers.
    greeting[..MECHANISM.start].copy_from_slice(b"\xff\0\0\0\0\0\0\0\x01\x7f\x03\x01");
    greeting[MECHANISM][..mechanism.len()].copy_from_slice(mechanism.as_bytes());
    greeting[AS_SERVER] = as_server.into();
    greeting
}

/// Checks as much of the peer's greeting as has arrived, because an old or foreign peer never
/// sends all of it. Returns the version once it is whole.
///
/// The as-server field is ignored: libzmq always leaves it zero.
pub(crate) fn parse(input: &[u8], ours: &'static str) -> Result<Option<(u8, u8)>, Error> {
    match (input, input.get(SIGNATURE_END), input.get(MAJOR)) {
        // ZMTP 1.0 opens with an identity frame: a short or long length, then empty flags.
        ([1..=0xfe, 0, ..], ..) | ([0xff, 0, ..], Some(0), _) => return Err(Error::OldVersion(1)),
        ([..=0xfe, _, ..], ..) | (_, Some(..=0x7e | 0x80..), _) => return Err(Error::NotZmtp),
        (.., Some(0)) => return Err(Error::OldVersion(1)),
        (.., Some(1 | 2)) => return Err(Error::OldVersion(2)),
        _ if input.len() < LENGTH => return Ok(None),
        _ => {}
    }
    let padded = &input[MECHANISM];
    let theirs = &padded[..padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    if theirs != ours.as_bytes() {
        return Err(Error::MechanismMismatch { ours, theirs: printable(theirs) });
    }
    Ok(Some((input[MAJOR], input[MINOR])))
}
