//! The type parameter of [`Socket`](crate::Socket): what each socket type can do.
//!
//! Only generic code needs this module. Everything else uses aliases such as [`crate::Push`].

use crate::pattern::{self, Pattern, Publisher, Subscriber};
use crate::peer::FEED_PROPERTY;
use crate::quirks::Quirks;
use crate::{Delivery, Metadata, Options, SocketType};

pub(crate) mod sealed {
    #[allow(private_interfaces, reason = "nothing outside the crate can name it")]
    pub trait Sealed {
        fn definition() -> &'static super::Definition;
    }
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
/// A socket type that gives a message to whichever peer has room: PUSH, DEALER, REQ or PAIR.
pub trait Deals: Sends {}
/// A socket type that chooses peers by a message's first frame: ROUTER, PUB or XPUB.
pub trait Routes: Sends {}

/// How messages are put on a byte stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    /// With a handshake that announces this type.
    Zmtp(SocketType),
    /// Not at all: each read is a message.
    Raw,
}

/// The traits above, for code that learns the type at run time, and two that are not public.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ability {
    Sends,
    Receives,
    Publishes,
    Subscribes,
    Addressable,
    Conflates,
    Deals,
    Routes,
    /// A second `connect` to one endpoint would only duplicate traffic.
    ConnectsOnce,
    /// A message starts with a routing id, so it needs a second frame.
    NeedsAddress,
}

/// One row of the table of socket types.
pub(crate) struct Definition {
    pub framing: Framing,
    pub new_pattern: fn() -> Box<dyn Pattern>,
    pub abilities: &'static [Ability],
}

impl Definition {
    pub const STREAM: Self = Self {
        framing: Framing::Raw,
        new_pattern: || Box::<pattern::Stream>::default(),
        abilities: &[Ability::Sends, Ability::Receives, Ability::Routes, Ability::NeedsAddress],
    };

    pub fn of(socket_type: SocketType) -> &'static Self {
        let row = TABLE.iter().find(|row| row.framing == Framing::Zmtp(socket_type));
        row.expect("every socket type has a row")
    }

    pub fn has(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }

    /// Whether anything that a peer sends matters to it: messages, or at least subscriptions.
    pub fn listens(&self) -> bool {
        self.has(Ability::Receives) || self.has(Ability::Publishes)
    }

    /// What it says of itself in a handshake, besides its type and its routing id.
    pub fn properties(&self, options: &Options, quirks: &Quirks) -> Metadata {
        let mut properties = options.metadata.clone();
        let has_feed = self.has(Ability::Publishes) || self.has(Ability::Subscribes);
        if has_feed && !quirks.omit_feed_property {
            properties.insert(FEED_PROPERTY.0, FEED_PROPERTY.1);
        }
        properties
    }

    pub fn socket_type(&self) -> Option<SocketType> {
        let Framing::Zmtp(socket_type) = self.framing else { return None };
        Some(socket_type)
    }
}

macro_rules! kinds {
    ($(
        $name:ident = $pattern:expr, $($sends:ident -> $sent:ty,)? [$($ability:ident),*]
        $(, $private:ident)?;
    )*) => {
        $(
            #[doc = concat!("The kind of [`crate::", stringify!($name), "`].")]
            #[derive(Debug)]
            pub struct $name(());
            #[allow(private_interfaces)]
            impl sealed::Sealed for $name {
                fn definition() -> &'static Definition {
                    Definition::of(SocketType::$name)
                }
            }
            impl Kind for $name {
                const TYPE: SocketType = SocketType::$name;
            }
            $(impl $sends for $name { type Sent = $sent; })?
            $(impl $ability for $name {})*
        )*
        const TABLE: &[Definition] = &[$(Definition {
            framing: Framing::Zmtp(SocketType::$name),
            new_pattern: || Box::new($pattern),
            abilities: &[$(Ability::$sends,)? $(Ability::$ability,)* $(Ability::$private)?],
        }),*];
    };
}

kinds! {
    Push = pattern::Dealer::default(), Sends -> (), [Deals, Conflates];
    Pull = pattern::Pull, [Receives, Conflates];
    Pub = Publisher::new(false), Sends -> Delivery, [Publishes, Routes, Conflates], ConnectsOnce;
    Sub = Subscriber::new(true), [Receives, Subscribes, Conflates], ConnectsOnce;
    XPub = Publisher::new(true), Sends -> Delivery, [Receives, Publishes, Routes, Conflates];
    XSub = Subscriber::new(false), Sends -> Delivery, [Receives, Subscribes, Conflates];
    Req = pattern::Req::default(), Sends -> (), [Receives, Deals, Addressable], ConnectsOnce;
    Rep = pattern::Rep::default(), Sends -> (), [Receives];
    Dealer = pattern::Dealer::default(), Sends -> (), [Receives, Deals, Addressable, Conflates], ConnectsOnce;
    Router = pattern::Router::default(), Sends -> (), [Receives, Routes, Addressable], NeedsAddress;
    Pair = pattern::Pair::default(), Sends -> (), [Receives, Deals, Conflates];
}

/// Declares a kind that peers know as one of the types above, and that has a pattern and methods of
/// its own.
macro_rules! custom_kind {
    ($(#[$doc:meta])* $name:ident: $type:ident = $pattern:ty, [$($ability:ident),*]) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name(());
        impl $crate::kind::Kind for $name {
            const TYPE: $crate::SocketType = $crate::SocketType::$type;
        }
        #[allow(private_interfaces)]
        impl $crate::kind::sealed::Sealed for $name {
            fn definition() -> &'static $crate::kind::Definition {
                &$crate::kind::Definition {
                    framing: $crate::kind::Framing::Zmtp($crate::SocketType::$type),
                    new_pattern: || Box::<$pattern>::default(),
                    abilities: &[$($crate::kind::Ability::$ability),*],
                }
            }
        }
    };
}
pub(crate) use custom_kind;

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
