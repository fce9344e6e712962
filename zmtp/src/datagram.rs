//! The datagrams of RADIO and DISH over UDP: the length of a group, the group, and a body.

use crate::command::{append, split_short};

/// Returns the group and the body, or `None` if the datagram is shorter than its group.
pub fn parse(datagram: &[u8]) -> Option<(&[u8], &[u8])> {
    split_short(datagram)
}

/// Appends a datagram, or returns `None` if the group has more than 255 bytes.
pub fn write(group: &[u8], body: &[u8], out: &mut Vec<u8>) -> Option<()> {
    append(&[&[group.len().try_into().ok()?], group, body], out);
    Some(())
}
