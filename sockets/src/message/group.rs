//! The groups of RADIO and DISH. Patterns know a JOIN or a LEAVE as a subscription.

use zestmq_zmtp::Extension;

use super::Subscription;

/// libzmq keeps a group as terminated text, and aborts on a longer one.
#[inline]
pub(crate) fn is_valid(group: &[u8]) -> bool {
    group.len() <= 255 && !group.contains(&0)
}

/// Reads the body of a command.
pub(crate) fn parse_command(body: &[u8]) -> Option<Subscription<'_>> {
    match Extension::parse(body)? {
        Extension::Join(group) if is_valid(group) => Some(Subscription::Subscribe(group)),
        Extension::Leave(group) if is_valid(group) => Some(Subscription::Cancel(group)),
        _ => None,
    }
}

pub(crate) fn command(change: Subscription<'_>) -> Vec<u8> {
    match change {
        Subscription::Subscribe(group) => Extension::Join(group).body(),
        Subscription::Cancel(group) => Extension::Leave(group).body(),
    }
}
