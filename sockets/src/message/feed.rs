//! What a publisher and a subscriber tell each other when both are zestmq. `docs/feeds.md` gives
//! these commands.

use zestmq_zmtp::Extension;

use super::Message;
use crate::DropReason;
use crate::report::reasons::Gap;

/// What a publisher says about its stream, to a subscriber that has asked for
/// [notices](crate::Socket::set_notices).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// Messages for this subscriber are missing here.
    #[non_exhaustive]
    Missed {
        /// How many.
        count: u64,
        /// `Hwm`, `Expired` or `Disconnect` if they are lost, and `Conflated` if newer ones follow in their place.
        reason: DropReason,
    },
    /// All that the [cache](crate::Socket::set_last_value_cache) had for this prefix has been sent,
    /// after a subscription or a [refresh](crate::Socket::refresh).
    SnapshotEnd(&'a [u8]),
    /// What follows comes from a new publisher at the endpoint that was connected. Nobody knows what was
    /// missed in between.
    Restarted,
    /// The publisher is the same, but the link was down for [too long](crate::Options::session_timeout)
    /// for it to know what was missed.
    Interrupted,
}

#[derive(Clone, Copy)]
pub(crate) enum FeedCommand<'a> {
    Notice(Notice<'a>),
    Refresh(&'a [u8]),
}

impl<'a> FeedCommand<'a> {
    /// `None` for any other command, and for a reason that a later version may add.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        Some(match Extension::parse(body)? {
            Extension::Missed { reason, count } => Self::Notice(Notice::Missed {
                count,
                reason: *Gap::REASONS.get(usize::from(reason))?,
            }),
            Extension::SnapshotEnd(prefix) => Self::Notice(Notice::SnapshotEnd(prefix)),
            Extension::Anew { has_restarted: true } => Self::Notice(Notice::Restarted),
            Extension::Anew { has_restarted: false } => Self::Notice(Notice::Interrupted),
            Extension::Refresh(prefix) => Self::Refresh(prefix),
            Extension::Join(_) | Extension::Leave(_) => return None,
        })
    }

    pub fn body(self) -> Vec<u8> {
        Extension::body(match self {
            Self::Notice(Notice::Missed { count, reason }) => {
                let reason =
                    Gap::REASONS.iter().take_while(|&&other| other != reason).count() as u8;
                Extension::Missed { reason, count }
            }
            Self::Notice(Notice::SnapshotEnd(prefix)) => Extension::SnapshotEnd(prefix),
            Self::Notice(Notice::Restarted) => Extension::Anew { has_restarted: true },
            Self::Notice(Notice::Interrupted) => Extension::Anew { has_restarted: false },
            Self::Refresh(prefix) => Extension::Refresh(prefix),
        })
    }
}

impl Message {
    /// What it says, if it is a [notice](crate::Socket::set_notices) rather than something published.
    #[inline]
    pub fn notice(&self) -> Option<Notice<'_>> {
        match self.command()? {
            FeedCommand::Notice(notice) => Some(notice),
            FeedCommand::Refresh(_) => None,
        }
    }

    #[inline]
    pub(crate) fn command(&self) -> Option<FeedCommand<'_>> {
        self.content().is_command.then(|| FeedCommand::parse(self.get(0)?))?
    }
}
