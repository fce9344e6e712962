use std::fmt;

/// The role a socket announces in its handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SocketType {
    /// Talks to exactly one other PAIR.
    Pair,
    /// Sends each message to every matching subscriber.
    Pub,
    /// Receives the topics it subscribed to.
    Sub,
    /// Sends a request, then receives its reply.
    Req,
    /// Receives a request, then sends its reply.
    Rep,
    /// Sends to its peers in turn and receives from all.
    Dealer,
    /// Addresses each peer by its routing id.
    Router,
    /// Receives from its peers in turn.
    Pull,
    /// Sends to its peers in turn.
    Push,
    /// A publisher that receives subscriptions as messages.
    XPub,
    /// A subscriber that sends subscriptions as messages.
    XSub,
}

impl SocketType {
    /// The name used on the wire, such as `"PUSH"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pair => "PAIR",
            Self::Pub => "PUB",
            Self::Sub => "SUB",
            Self::Req => "REQ",
            Self::Rep => "REP",
            Self::Dealer => "DEALER",
            Self::Router => "ROUTER",
            Self::Pull => "PULL",
            Self::Push => "PUSH",
            Self::XPub => "XPUB",
            Self::XSub => "XSUB",
        }
    }

    /// Whether the two types may be connected.
    pub fn accepts(self, peer: Self) -> bool {
        self.peers().contains(&peer)
    }

    pub(crate) fn peers(self) -> &'static [Self] {
        match self {
            Self::Pair => &[Self::Pair],
            Self::Pub | Self::XPub => &[Self::Sub, Self::XSub],
            Self::Sub | Self::XSub => &[Self::Pub, Self::XPub],
            Self::Req => &[Self::Rep, Self::Router],
            Self::Rep => &[Self::Req, Self::Dealer],
            Self::Dealer => &[Self::Rep, Self::Dealer, Self::Router],
            Self::Router => &[Self::Req, Self::Dealer, Self::Router],
            Self::Pull => &[Self::Push],
            Self::Push => &[Self::Pull],
        }
    }
}

impl fmt::Display for SocketType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
