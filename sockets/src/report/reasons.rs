//! Why messages were lost: on the way out, on the way in, and as a subscriber learns of it.

use std::ops::AddAssign;

/// Declares an enum of reasons, each with its stable name.
macro_rules! reasons {
    ($(#[$doc:meta])* $type:ident { $($(#[$line:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$line])* $variant,)*
        }

        impl $type {
            /// Every reason. Later releases may add some.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in metrics and in serialized form, which never changes.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

reasons! {
    /// Why a message that a send accepted never reached the kernel.
    DropReason {
        /// The peer's queue was at its high-water mark.
        Hwm = "hwm",
        /// A ROUTER had no peer with that routing id, or the system refused a datagram.
        Unroutable = "unroutable",
        /// The connection ended, or the request was abandoned.
        Disconnect = "disconnect",
        /// The linger time ran out after a close, unbind or disconnect.
        Linger = "linger",
        /// A newer message replaced it.
        Conflated = "conflated",
        /// It waited in its queue for longer than [allowed](crate::Options::send_expiry).
        Expired = "expired",
    }
}

reasons! {
    /// Why a message that arrived never reached the application.
    DiscardReason {
        /// It matched no subscription, answered no request, or lacked its envelope.
        Unwanted = "unwanted",
        /// The socket or the endpoint was closed first.
        Closed = "closed",
        /// A newer message replaced it.
        Conflated = "conflated",
        /// It was a datagram shorter than its group or over `max_message_size`, or had more or fewer frames
        /// than the socket's type allows.
        Malformed = "malformed",
    }
}

/// How many messages a subscriber did not get, for each of [`Self::REASONS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Gap([u64; 4]);

impl Gap {
    /// The wire knows each by its position here.
    pub const REASONS: [DropReason; 4] =
        [DropReason::Hwm, DropReason::Conflated, DropReason::Expired, DropReason::Disconnect];

    pub fn new(reason: DropReason, count: u64) -> Self {
        Self(Self::REASONS.map(|each| if each == reason { count } else { 0 }))
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn parts(self) -> impl Iterator<Item = (DropReason, u64)> {
        Self::REASONS.into_iter().zip(self.0)
    }
}

impl AddAssign for Gap {
    /// A peer chooses the numbers, so they saturate.
    fn add_assign(&mut self, other: Self) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(total, part)| *total = total.saturating_add(part));
    }
}
