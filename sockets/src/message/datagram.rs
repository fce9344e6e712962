//! What may go in a UDP datagram.

use std::net::SocketAddr;

/// libzmq cuts a longer one short, without a word.
pub(crate) const LARGEST_DATAGRAM: usize = 8192;
/// libzmq aborts on receiving a longer one.
pub(crate) const LONGEST_GROUP: usize = 127;

/// Reads the first frame of a DGRAM's message. C programs may end it with a zero.
pub(crate) fn parse_address(frame: &[u8]) -> Option<SocketAddr> {
    str::from_utf8(frame.strip_suffix(b"\0").unwrap_or(frame)).ok()?.parse().ok()
}
