//! Sockets whose type and library are chosen at run time, so that one scenario serves them all.

use std::fmt::Display;
use std::time::Duration;

use zestmq::{Events, Message, Options};

use crate::libzmq::{self, Libzmq};
use crate::{Frames, frames, recv, until};

/// Every valid pairing. The first of each pair speaks first.
pub const PAIRINGS: [(&str, &str); 12] = [
    ("PUSH", "PULL"),
    ("PUB", "SUB"),
    ("PUB", "XSUB"),
    ("XPUB", "SUB"),
    ("XPUB", "XSUB"),
    ("REQ", "REP"),
    ("REQ", "ROUTER"),
    ("DEALER", "REP"),
    ("DEALER", "DEALER"),
    ("DEALER", "ROUTER"),
    ("ROUTER", "ROUTER"),
    ("PAIR", "PAIR"),
];

/// The routing id of every ROUTER here, by which another can address it.
const ROUTER_ID: &str = "router";

/// Where sockets come from.
#[derive(Clone, Debug)]
pub enum Library {
    /// This process, with these options.
    Zestmq(Box<Options>),
    /// A child process.
    Libzmq(Libzmq),
}

/// A socket of any type. Subscribers start out subscribed to everything.
#[derive(Debug)]
pub struct AnySocket {
    socket_type: &'static str,
    inner: Inner,
}

macro_rules! inner {
    ($($name:literal $kind:ident),*) => {
        #[derive(Debug)]
        enum Inner {
            Libzmq(libzmq::Socket),
            $($kind(zestmq::$kind),)*
        }

        impl Inner {
            fn zestmq(socket_type: &str, options: Options) -> Self {
                match socket_type {
                    $($name => Self::$kind(zestmq::$kind::with_options(options)),)*
                    _ => panic!("no socket type is called {socket_type}"),
                }
            }
        }
    };
}

inner!(
    "PUSH" Push, "PULL" Pull, "PUB" Pub, "SUB" Sub, "XPUB" XPub, "XSUB" XSub,
    "REQ" Req, "REP" Rep, "DEALER" Dealer, "ROUTER" Router, "PAIR" Pair
);

/// Evaluates `$ours` on the listed zestmq types, or on all of them, and `$theirs` on libzmq.
macro_rules! dispatch {
    ($any:expr, $socket:ident => $ours:expr, $theirs:expr) => {
        dispatch!(
            $any, [Push Pull Pub Sub XPub XSub Req Rep Dealer Router Pair] $socket => $ours, $theirs
        )
    };
    ($any:expr, [$($kind:ident)*] $socket:ident => $ours:expr, $theirs:expr) => {
        match &$any.inner {
            $(Inner::$kind($socket) => $ours,)*
            Inner::Libzmq($socket) => $theirs,
            #[allow(unreachable_patterns)]
            _ => panic!("a {} cannot do that", $any.socket_type),
        }
    };
}

impl Library {
    /// zestmq with these options.
    pub fn zestmq(options: Options) -> Self {
        Self::Zestmq(Box::new(options))
    }

    /// zestmq with its defaults, and a new libzmq process.
    pub fn both() -> [Self; 2] {
        [Self::zestmq(Options::default()), Self::Libzmq(Libzmq::start())]
    }

    /// Opens a socket of a type such as `"PUSH"`.
    pub async fn open(&self, socket_type: &'static str) -> AnySocket {
        let inner = match self {
            Self::Zestmq(options) => Inner::zestmq(socket_type, Options::clone(options)),
            Self::Libzmq(libzmq) => Inner::Libzmq(libzmq.socket(socket_type).await),
        };
        let any = AnySocket { socket_type, inner };
        match socket_type {
            "SUB" => {
                dispatch!(any, [Sub] it => it.subscribe("").unwrap(), it.set("SUBSCRIBE", "").await)
            }
            "XSUB" => any.send([[1]]).await,
            "ROUTER" => dispatch!(
                any, [Router] it => it.set_routing_id(ROUTER_ID).unwrap(), it.set("ROUTING_ID", ROUTER_ID).await
            ),
            _ => {}
        }
        any
    }
}

impl AnySocket {
    /// Binds.
    pub async fn bind(&self, endpoint: impl Display) {
        dispatch!(self, it => drop(it.bind(endpoint).await.unwrap()), drop(it.bind(endpoint).await));
    }

    /// Starts connecting.
    pub async fn connect(&self, endpoint: impl Display) {
        dispatch!(self, it => it.connect(endpoint).unwrap(), it.connect(endpoint).await);
    }

    /// Sends one message.
    pub async fn send(&self, parts: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.send_owned(frames(parts)).await;
    }

    async fn send_owned(&self, parts: Frames) {
        dispatch!(
            self,
            [Push Pub XPub XSub Req Rep Dealer Router Pair] it => {
                it.send(Message::from(parts)).await.unwrap();
            },
            it.send_all([parts]).await
        );
    }

    /// Waits for one message.
    pub async fn recv(&self) -> Frames {
        dispatch!(self, [Pull Sub XPub XSub Req Rep Dealer Router Pair] it => recv(it).await, it.recv().await)
    }

    /// The events of a zestmq socket.
    pub fn events(&self) -> Events {
        dispatch!(self, it => it.events(), panic!("{it:?} has a monitor instead"))
    }

    /// Closes a zestmq socket, and says how many messages it did not send.
    pub async fn close(&self) -> u64 {
        dispatch!(self, it => it.close().await.unsent(), panic!("{it:?} closes when dropped"))
    }

    /// Waits until a socket that would drop a message, for want of a peer, has one.
    pub async fn wait_for_peer(&self) {
        match (&self.inner, self.socket_type) {
            (_, "XPUB") => while self.recv().await != [[1]] {},
            (Inner::Pub(it), _) => it.wait_for_subscribers("", 1).await.unwrap(),
            (Inner::Router(it), _) => {
                until(|| it.peers().iter().any(|peer| peer.is_connected())).await
            }
            (Inner::Libzmq(it), "PUB") => while it.get("TOPICS_COUNT").await == 0 {},
            (Inner::Libzmq(it), "ROUTER") => {
                // Only a mandatory ROUTER is unwritable while it has no peer.
                it.set("ROUTER_MANDATORY", 1).await;
                assert!(it.poll("POLLOUT", Duration::from_secs(3600)).await);
            }
            _ => {}
        }
    }

    /// Passes `body` to the second socket of a pairing, and back if the pattern allows, checking
    /// the envelopes and the content at both ends.
    pub async fn converse(&self, other: &Self, body: &[Vec<u8>]) {
        let pairing = (self.socket_type, other.socket_type);
        let envelope: &[&str] = match pairing {
            ("ROUTER", _) => &[ROUTER_ID],
            ("DEALER", "REP") => &[""],
            _ => &[],
        };
        let envelope = frames(envelope);
        let sent: Vec<&[u8]> = envelope.iter().chain(body).map(Vec::as_slice).collect();
        self.send(&sent).await;

        let received = other.recv().await;
        let (envelope, content) = received.split_at(received.len().saturating_sub(body.len()));
        let is_anonymous = |id: &[u8]| id.len() == 5 && id[0] == 0;
        let is_right = match (pairing, envelope) {
            (("REQ", "ROUTER"), [id, delimiter]) => is_anonymous(id) && delimiter.is_empty(),
            (("DEALER", "ROUTER"), [id]) => is_anonymous(id),
            (("ROUTER", "ROUTER"), [id]) => id == ROUTER_ID.as_bytes(),
            ((_, receiver), envelope) => receiver != "ROUTER" && envelope.is_empty(),
        };
        // Not `assert_eq`, which would print megabytes.
        let sizes = |message: &[Vec<u8>]| message.iter().map(Vec::len).collect::<Vec<_>>();
        assert!(
            is_right && content == body,
            "{pairing:?}: {:?} for {:?}",
            sizes(&received),
            sizes(body)
        );

        if !matches!(other.socket_type, "PULL" | "SUB" | "XSUB") {
            other.send_owned(received).await;
            let echo = self.recv().await;
            assert!(echo == sent, "{pairing:?}: {:?} back for {:?}", sizes(&echo), sizes(body));
        }
    }
}
