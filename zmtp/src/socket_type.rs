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
    /// Answers each CLIENT by name, one frame at a time.
    Server,
    /// Sends to its SERVERs in turn and receives from all, one frame at a time.
    Client,
    /// Sends each frame to the members of its group.
    Radio,
    /// Receives the groups that it joined.
    Dish,
    /// A PULL for messages of one frame.
    Gather,
    /// A PUSH for messages of one frame.
    Scatter,
    /// Exchanges plain UDP datagrams, with no handshake.
    Dgram,
    /// A SERVER that talks to its own kind.
    Peer,
    /// A PAIR for messages of one frame.
    Channel,
    /// Exchanges plain bytes, with no handshake.
    Stream,
}

impl SocketType {
    /// Every type: the classic ones, and then the drafts.
    pub const ALL: &[Self] = {
        use SocketType::*;
        &[
            Push, Pull, Pub, Sub, XPub, XSub, Req, Rep, Dealer, Router, Pair, Client, Server,
            Radio, Dish, Scatter, Gather, Peer, Channel, Dgram, Stream,
        ]
    };

    /// The type that has this [name](Self::name), in upper or lower case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name().eq_ignore_ascii_case(name))
    }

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
            Self::Server => "SERVER",
            Self::Client => "CLIENT",
            Self::Radio => "RADIO",
            Self::Dish => "DISH",
            Self::Gather => "GATHER",
            Self::Scatter => "SCATTER",
            Self::Dgram => "DGRAM",
            Self::Peer => "PEER",
            Self::Channel => "CHANNEL",
            Self::Stream => "STREAM",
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
            Self::Server => &[Self::Client],
            Self::Client => &[Self::Server],
            Self::Radio => &[Self::Dish],
            Self::Dish => &[Self::Radio],
            Self::Gather => &[Self::Scatter],
            Self::Scatter => &[Self::Gather],
            Self::Peer => &[Self::Peer],
            Self::Channel => &[Self::Channel],
            Self::Dgram | Self::Stream => &[],
        }
    }
}

impl fmt::Display for SocketType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
