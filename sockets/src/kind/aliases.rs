//! The names of the socket types, which the async and the blocking sockets share.

/// Names each kind of the `Socket` in scope.
macro_rules! aliases {
    () => {
        /// Deals messages to its PULL peers in turn, skipping full ones. Waits when all are full.
        pub type Push = Socket<$crate::kind::Push>;
        /// Receives from its PUSH peers in turn.
        pub type Pull = Socket<$crate::kind::Pull>;
        /// Sends each message to every subscriber of a prefix of its first frame. A full
        /// subscriber misses it, unless nodrop is set.
        pub type Pub = Socket<$crate::kind::Pub>;
        /// Receives what it subscribed to, from its publishers in turn.
        pub type Sub = Socket<$crate::kind::Sub>;
        /// A [`Pub`] that also receives [subscriptions](crate::Subscription) and upstream messages.
        pub type XPub = Socket<$crate::kind::XPub>;
        /// A [`Sub`] that does not filter, and that sends [subscriptions](crate::Subscription) and
        /// other messages to all its publishers. A full publisher misses those others.
        pub type XSub = Socket<$crate::kind::XSub>;
        /// Asks its peers in turn, one request at a time. Waits when it has no peer.
        pub type Req = Socket<$crate::kind::Req>;
        /// Alternates between receiving a request and answering it. Drops the answer if the
        /// requester has left or is full.
        pub type Rep = Socket<$crate::kind::Rep>;
        /// Sends like [`Push`] and receives like [`Pull`], with no envelope of its own.
        pub type Dealer = Socket<$crate::kind::Dealer>;
        /// Prefixes each received message with its sender's routing id, and sends to the peer that
        /// the first frame names. Drops for a full or unknown peer, unless mandatory is set.
        pub type Router = Socket<$crate::kind::Router>;
        /// Talks to one other PAIR, and refuses a second. Waits when its peer is full or absent.
        pub type Pair = Socket<$crate::kind::Pair>;

        /// libzmq's draft CLIENT: a [`Dealer`] for SERVER peers, whose messages have one frame.
        ///
        /// It does not match replies to requests. For calls, use [`rpc::Client`](crate::rpc::Client).
        pub type Client = Socket<$crate::kind::Client>;
        /// Receives from its CLIENTs in turn, and [sends to](Socket::send_to) the one that a message
        /// came from. Messages have one frame. Waits when that peer is full, and fails when it has left.
        ///
        /// This is libzmq's draft SERVER. To answer calls, use [`rpc::Server`](crate::rpc::Server).
        pub type Server = Socket<$crate::kind::Server>;
        /// A [`Pub`] whose messages are a group and one frame, for each DISH that has joined exactly
        /// that group. A `udp://` endpoint gets them all.
        pub type Radio = Socket<$crate::kind::Radio>;
        /// Receives the groups that it has [joined](crate::Socket::join), as a group and one frame.
        pub type Dish = Socket<$crate::kind::Dish>;
        /// A [`Push`] for GATHER peers, whose messages have one frame.
        pub type Scatter = Socket<$crate::kind::Scatter>;
        /// A [`Pull`] for SCATTER peers, whose messages have one frame.
        pub type Gather = Socket<$crate::kind::Gather>;
        /// A PEER: a [`Server`] that talks to its own kind, and [learns the id](crate::Socket::connect_peer)
        /// of a peer that it dials.
        pub type PeerSocket = Socket<$crate::kind::Peer>;
        /// A [`Pair`] for another CHANNEL, whose messages have one frame.
        pub type Channel = Socket<$crate::kind::Channel>;
        /// Binds a `udp://` endpoint, and exchanges plain datagrams with any program. A message is an
        /// address as text, such as `127.0.0.1:5555`, and one frame.
        pub type Dgram = Socket<$crate::kind::Dgram>;
        /// A STREAM: a mandatory [`Router`] whose connections carry plain bytes. A message is a routing id
        /// and what one read gave. An empty frame announces each connection and its end, and sending one
        /// hangs up.
        pub type StreamSocket = Socket<$crate::kind::Stream>;
    };
}
pub(crate) use aliases;
