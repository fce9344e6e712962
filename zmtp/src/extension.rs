//! The commands of feeds and of groups, which ZMTP 3.1 does not define.

use crate::command::split_short;

/// A command that is sent only to a peer whose type or metadata shows that it knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension<'a> {
    /// A DISH wants this group.
    Join(&'a [u8]),
    /// It no longer does.
    Leave(&'a [u8]),
    /// A publisher says that messages are missing here.
    Missed {
        /// The number of the reason.
        reason: u8,
        /// How many.
        count: u64,
    },
    /// A publisher has sent all that its cache had for this prefix.
    SnapshotEnd(&'a [u8]),
    /// A subscriber asks for that again.
    Refresh(&'a [u8]),
    /// A feed begins anew, and nobody knows what was missed before.
    Anew {
        /// It comes from another socket than before.
        has_restarted: bool,
    },
}

impl<'a> Extension<'a> {
    /// Reads a command's body. `None` for any other command, and for a form that a later version may add.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        Some(match split_short(body)? {
            (b"JOIN", group) => Self::Join(group),
            (b"LEAVE", group) => Self::Leave(group),
            (b"FEED-MISSED", [reason, count @ ..]) => {
                Self::Missed { reason: *reason, count: u64::from_be_bytes(count.try_into().ok()?) }
            }
            (b"FEED-END", prefix) => Self::SnapshotEnd(prefix),
            (b"FEED-REFRESH", prefix) => Self::Refresh(prefix),
            (b"FEED-ANEW", &[flag @ ..2]) => Self::Anew { has_restarted: flag == 1 },
            _ => return None,
        })
    }

    /// The body that [`parse`](Self::parse) reads.
    pub fn body(self) -> Vec<u8> {
        let named = |name: &str, data: &[u8]| [&[name.len() as u8], name.as_bytes(), data].concat();
        match self {
            Self::Join(group) => named("JOIN", group),
            Self::Leave(group) => named("LEAVE", group),
            Self::Missed { reason, count } => {
                named("FEED-MISSED", &[&[reason][..], &count.to_be_bytes()].concat())
            }
            Self::SnapshotEnd(prefix) => named("FEED-END", prefix),
            Self::Refresh(prefix) => named("FEED-REFRESH", prefix),
            Self::Anew { has_restarted } => named("FEED-ANEW", &[has_restarted.into()]),
        }
    }
}
