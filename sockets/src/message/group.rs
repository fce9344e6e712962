//! The groups of RADIO and DISH. Patterns know a JOIN or a LEAVE as a subscription.

use super::Subscription;

const JOIN: &[u8] = b"\x04JOIN";
const LEAVE: &[u8] = b"\x05LEAVE";

/// libzmq keeps a group as terminated text, and aborts on a longer one.
#[inline]
pub(crate) fn is_valid(group: &[u8]) -> bool {
    group.len() <= 255 && !group.contains(&0)
}

/// Reads the body of a command.
pub(crate) fn parse_command(body: &[u8]) -> Option<Subscription<'_>> {
    let change = (body.strip_prefix(JOIN).map(Subscription::Subscribe))
        .or_else(|| body.strip_prefix(LEAVE).map(Subscription::Cancel));
    change.filter(|change| is_valid(change.topic()))
}

pub(crate) fn command(change: Subscription<'_>) -> Vec<u8> {
    match change {
        Subscription::Subscribe(group) => [JOIN, group].concat(),
        Subscription::Cancel(group) => [LEAVE, group].concat(),
    }
}
