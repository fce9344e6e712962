//! What a publisher and a subscriber tell each other when both are zestmq. `docs/feeds.md` gives
//! these commands.

use super::Message;
use crate::DropReason;
use crate::stats::Gap;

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
        /// `Hwm` or `Expired` if they are lost, and `Conflated` if newer ones follow in their place.
        reason: DropReason,
    },
    /// All that the [cache](crate::Socket::set_last_value_cache) had for this prefix has been sent,
    /// after a subscription or a [refresh](crate::Socket::refresh).
    SnapshotEnd(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(crate) enum FeedCommand<'a> {
    Notice(Notice<'a>),
    Refresh(&'a [u8]),
}

const MISSED: &[u8] = b"\x0bFEED-MISSED";
const END: &[u8] = b"\x08FEED-END";
const REFRESH: &[u8] = b"\x0cFEED-REFRESH";

impl<'a> FeedCommand<'a> {
    /// `None` for any other command, and for a form that a later version may add.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        if let Some((&reason, count)) = body.strip_prefix(MISSED).and_then(<[u8]>::split_first) {
            let reason = *Gap::REASONS.get(usize::from(reason))?;
            let count = u64::from_be_bytes(count.try_into().ok()?);
            return Some(Self::Notice(Notice::Missed { count, reason }));
        }
        let end = body.strip_prefix(END).map(|prefix| Self::Notice(Notice::SnapshotEnd(prefix)));
        end.or_else(|| body.strip_prefix(REFRESH).map(Self::Refresh))
    }

    pub fn body(self) -> Vec<u8> {
        match self {
            Self::Notice(Notice::Missed { count, reason }) => {
                let code = Gap::REASONS.iter().take_while(|&&other| other != reason).count();
                [MISSED, &[code as u8], &count.to_be_bytes()].concat()
            }
            Self::Notice(Notice::SnapshotEnd(prefix)) => [END, prefix].concat(),
            Self::Refresh(prefix) => [REFRESH, prefix].concat(),
        }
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
