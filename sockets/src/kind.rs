//! The type parameter of [`Socket`](crate::Socket): what each socket type can do.
//!
//! Only generic code needs this module. Everything else uses aliases such as [`crate::Push`].

use crate::{Delivery, SocketType};

mod sealed {
    pub trait Sealed {}
}

/// A socket type.
pub trait Kind: sealed::Sealed + Send + Sync + Unpin + 'static {
    /// The name by which peers know it.
    const TYPE: SocketType;
}

/// A socket type that sends.
pub trait Sends: Kind {
    /// What a successful send returns: a [`Delivery`] where messages fan out, otherwise `()`.
    type Sent: From<Delivery> + Send;
}

/// A socket type that receives.
pub trait Receives: Kind {}
/// PUB or XPUB.
pub trait Publishes: Sends<Sent = Delivery> {}
/// SUB or XSUB.
pub trait Subscribes: Receives {}
/// A socket type that a ROUTER can address: REQ, DEALER or ROUTER.
pub trait Addressable: Kind {}
/// A socket type whose messages stand alone, so that a newer one can replace an older one.
pub trait Conflates: Kind {}

macro_rules! kinds {
    ($($name:ident $(-> $sent:ty)?: $($ability:ident),*;)*) => {$(
        #[doc = concat!("The kind of [`crate::", stringify!($name), "`].")]
        #[derive(Debug)]
        pub struct $name(());
        impl sealed::Sealed for $name {}
        impl Kind for $name {
            const TYPE: SocketType = SocketType::$name;
        }
        $(impl Sends for $name { type Sent = $sent; })?
        $(impl $ability for $name {})*
    )*};
}

kinds! {
    Push -> (): Conflates;
    Pull: Receives, Conflates;
    Pub -> Delivery: Publishes, Conflates;
    Sub: Receives, Subscribes, Conflates;
    XPub -> Delivery: Receives, Publishes, Conflates;
    XSub -> Delivery: Receives, Subscribes, Conflates;
    Req -> (): Receives, Addressable;
    Rep -> (): Receives;
    Dealer -> (): Receives, Addressable, Conflates;
    Router -> (): Receives, Addressable;
    Pair -> (): Receives, Conflates;
}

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
    };
}
pub(crate) use aliases;
