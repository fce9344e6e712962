//! The type parameter of [`Socket`](crate::Socket): what each socket type can do.
//!
//! Only generic code needs this module. Everything else uses aliases such as [`crate::Push`].

pub(crate) mod aliases;

use crate::pattern::{self, Pattern, Publisher, Subscriber};
use crate::report::peer::{CALLS_PROPERTY, FEED_PROPERTY};
use crate::settings::quirks::Quirks;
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
/// PUB, XPUB or RADIO.
pub trait Publishes: Sends<Sent = Delivery> {}
/// SUB or XSUB.
pub trait Subscribes: Receives {}
/// A socket type that a ROUTER can address: REQ, DEALER or ROUTER.
pub trait Addressable: Kind {}
/// A socket type whose messages stand alone, so that a newer one can replace an older one.
pub trait Conflates: Kind {}
/// A socket type that gives a message to whichever peer has room, such as PUSH or DEALER.
pub trait Deals: Sends {}
/// A socket type that chooses peers by a message's first frame, such as ROUTER or PUB.
pub trait Routes: Sends {}
/// SERVER or PEER, which send to the [peer](crate::Message::peer) that a message names.
pub trait Answers: Sends<Sent = ()> + Receives {}

/// The traits above, for code that learns the type at run time, and some that are not public.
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
    Answers,
    /// A second `connect` to one endpoint would only duplicate traffic.
    ConnectsOnce,
    /// A message starts with a routing id, a group or an address, so it needs a second frame.
    NeedsAddress,
    /// Beside that, a message has one frame.
    OneFrame,
    /// Its subscriptions are groups.
    Groups,
    BindsUdp,
    DialsUdp,
    /// It has no handshake, and puts bare bytes on the wire.
    Unframed,
    /// It is one end of `rpc`.
    Calls,
}

/// One row of the table of socket types.
pub(crate) struct Definition {
    pub socket_type: SocketType,
    pub new_pattern: fn() -> Box<dyn Pattern>,
    pub abilities: &'static [Ability],
}

impl Definition {
    pub fn of(socket_type: SocketType) -> &'static Self {
        let row = TABLE.iter().find(|row| row.socket_type == socket_type);
        row.expect("every socket type has a row")
    }

    pub fn has(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }

    /// Whether anything that a peer sends matters to it: messages, or at least subscriptions.
    pub fn listens(&self) -> bool {
        self.has(Ability::Receives) || self.has(Ability::Publishes)
    }

    /// Whether its pattern takes messages before the application does.
    pub fn takes_on_arrival(&self) -> bool {
        matches!(self.socket_type, SocketType::Req | SocketType::XPub) || self.has(Ability::Calls)
    }

    /// What it says of itself in a handshake, besides its type and its routing id.
    pub fn properties(&self, options: &Options, quirks: &Quirks) -> Metadata {
        let mut properties = options.metadata.clone();
        let has_feed = self.has(Ability::Publishes) || self.has(Ability::Subscribes);
        if has_feed && options.extensions && !quirks.omit_feed_property {
            properties.insert(FEED_PROPERTY.0, FEED_PROPERTY.1);
        } else if self.has(Ability::Calls) && options.extensions {
            properties.insert(CALLS_PROPERTY.0, CALLS_PROPERTY.1);
        }
        properties
    }
}

/// [`Definition::has`], for the compiler to evaluate.
pub(crate) const fn has(socket_type: SocketType, ability: Ability) -> bool {
    let mut row = 0;
    while TABLE[row].socket_type as u8 != socket_type as u8 {
        row += 1;
    }
    let mut abilities = TABLE[row].abilities;
    while let [first, rest @ ..] = abilities {
        if *first as u8 == ability as u8 {
            return true;
        }
        abilities = rest;
    }
    false
}

macro_rules! kinds {
    ($(
        $name:ident = $pattern:expr, $($sends:ident -> $sent:ty,)? [$($ability:ident),*]
        $(, $private:ident)*;
    )*) => {
        $(
            #[doc = concat!("The kind of a [", stringify!($name), "](SocketType::", stringify!($name), ") socket.")]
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
            socket_type: SocketType::$name,
            new_pattern: || Box::new($pattern),
            abilities: &[$(Ability::$sends,)? $(Ability::$ability,)* $(Ability::$private),*],
        }),*];
    };
}

kinds! {
    Push = pattern::Dealer::<true>::default(), Sends -> (), [Deals, Conflates];
    Pull = pattern::Pull::<true>, [Receives, Conflates];
    Pub = Publisher::new(false), Sends -> Delivery, [Publishes, Routes, Conflates], ConnectsOnce;
    Sub = Subscriber::new(true), [Receives, Subscribes, Conflates], ConnectsOnce;
    XPub = Publisher::new(true), Sends -> Delivery, [Receives, Publishes, Routes, Conflates];
    XSub = Subscriber::new(false), Sends -> Delivery, [Receives, Subscribes, Conflates];
    Req = pattern::Req::default(), Sends -> (), [Receives, Deals, Addressable], ConnectsOnce;
    Rep = pattern::Rep::default(), Sends -> (), [Receives];
    Dealer = pattern::Dealer::<true>::default(), Sends -> (), [Receives, Deals, Addressable, Conflates], ConnectsOnce;
    Router = pattern::Router::default(), Sends -> (), [Receives, Routes, Addressable], NeedsAddress;
    Pair = pattern::Pair::<true>::default(), Sends -> (), [Receives, Deals, Conflates];

    Client = pattern::Dealer::<false>::default(), Sends -> (), [Receives, Deals, Conflates], OneFrame;
    Server = pattern::Server::default(), Sends -> (), [Receives, Answers], OneFrame;
    Radio = Publisher::radio(), Sends -> Delivery, [Publishes, Routes, Conflates], NeedsAddress, OneFrame, Groups, DialsUdp;
    Dish = Subscriber::dish(), [Receives], Subscribes, Groups, BindsUdp;
    Scatter = pattern::Dealer::<false>::default(), Sends -> (), [Deals, Conflates], OneFrame;
    Gather = pattern::Pull::<false>, [Receives, Conflates];
    Peer = pattern::Server::default(), Sends -> (), [Receives, Answers], OneFrame;
    Channel = pattern::Pair::<false>::default(), Sends -> (), [Receives, Deals, Conflates], OneFrame;
    Dgram = pattern::Dgram::default(), Sends -> (), [Receives], NeedsAddress, OneFrame, BindsUdp, Unframed;
    Stream = pattern::Stream::default(), Sends -> (), [Receives, Routes], NeedsAddress, Unframed;
}
