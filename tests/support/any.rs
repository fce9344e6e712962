//! Sockets whose type and library are chosen at run time, so that one scenario serves them all.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use zestmq::kind::{self, Kind};
use zestmq::{AnySocket, Events, Message, Options, PeerId, Socket, SocketType};

use crate::libzmq::{self, Libzmq};
use crate::{Frames, Place, frames, payload};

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

/// The same for the types whose messages have one frame. A PEER can speak first only if it dials.
pub const DRAFT_PAIRINGS: [(&str, &str); 5] = [
    ("CLIENT", "SERVER"),
    ("RADIO", "DISH"),
    ("SCATTER", "GATHER"),
    ("PEER", "PEER"),
    ("CHANNEL", "CHANNEL"),
];

/// The group of every RADIO's messages here, which every DISH has joined.
const GROUP: &str = "tv";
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

/// A socket of either library. Subscribers start out subscribed to everything.
#[derive(Debug)]
pub struct EitherSocket {
    socket_type: &'static str,
    inner: Inner,
    /// Whom a SERVER or a PEER last heard from or dialled, and so sends to.
    peer: Mutex<Option<PeerId>>,
}

#[derive(Debug)]
enum Inner {
    Zestmq(AnySocket),
    Libzmq(libzmq::Socket),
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
    pub async fn open(&self, socket_type: &'static str) -> EitherSocket {
        let inner = match self {
            Self::Zestmq(options) => {
                let socket_type = SocketType::from_name(socket_type).unwrap();
                Inner::Zestmq(AnySocket::new(socket_type, Options::clone(options)))
            }
            Self::Libzmq(libzmq) => Inner::Libzmq(libzmq.socket(socket_type).await),
        };
        let any = EitherSocket { socket_type, inner, peer: Mutex::default() };
        match (&any.inner, socket_type) {
            (_, "XSUB") => any.send([[1]]).await,
            (Inner::Libzmq(it), "SUB") => it.set("SUBSCRIBE", "").await,
            (Inner::Libzmq(it), "DISH") => it.join(GROUP).await,
            (Inner::Libzmq(it), "ROUTER") => it.set("ROUTING_ID", ROUTER_ID).await,
            (_, "SUB") => any.typed::<kind::Sub>().subscribe("").unwrap(),
            (_, "DISH") => assert!(any.typed::<kind::Dish>().join(GROUP).unwrap()),
            (_, "ROUTER") => any.typed::<kind::Router>().set_routing_id(ROUTER_ID).unwrap(),
            _ => {}
        }
        any
    }
}

impl EitherSocket {
    fn ours(&self) -> &AnySocket {
        match &self.inner {
            Inner::Zestmq(it) => it,
            Inner::Libzmq(it) => panic!("{it:?} is not zestmq's"),
        }
    }

    fn typed<K: Kind>(&self) -> Socket<K> {
        self.ours().typed().unwrap()
    }

    /// Binds.
    pub async fn bind(&self, endpoint: impl Display) {
        match &self.inner {
            Inner::Zestmq(it) => drop(it.bind(endpoint).await.unwrap()),
            Inner::Libzmq(it) => drop(it.bind(endpoint).await),
        }
    }

    /// Starts connecting.
    pub async fn connect(&self, endpoint: impl Display) {
        match &self.inner {
            Inner::Libzmq(it) => it.connect(endpoint).await,
            Inner::Zestmq(it) => match it.typed::<kind::Peer>() {
                Some(it) => *self.peer.lock().unwrap() = Some(it.connect_peer(endpoint).unwrap()),
                None => it.connect(endpoint).unwrap(),
            },
        }
    }

    /// Sends one message.
    pub async fn send(&self, parts: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.send_owned(frames(parts)).await;
    }

    async fn send_owned(&self, mut parts: Frames) {
        parts.splice(..0, (self.socket_type == "RADIO").then(|| GROUP.into()));
        let peer = *self.peer.lock().unwrap();
        match &self.inner {
            Inner::Zestmq(it) => {
                it.send(peer.into_iter().fold(Message::from(parts), Message::with_peer))
                    .await
                    .unwrap();
            }
            Inner::Libzmq(it) => it.send_all([parts]).await,
        }
    }

    /// Waits for one message.
    pub async fn recv(&self) -> Frames {
        let mut parts = match &self.inner {
            Inner::Zestmq(it) => {
                let message = it.recv().await.unwrap();
                *self.peer.lock().unwrap() = message.peer();
                frames(message.frames())
            }
            Inner::Libzmq(it) => it.recv().await,
        };
        if self.socket_type == "DISH" {
            assert_eq!(parts.remove(0), GROUP.as_bytes());
        }
        parts
    }

    /// Sets an option of a libzmq socket. A zestmq one has its library's.
    pub async fn set_if_libzmq(&self, option: &str, value: impl Into<libzmq::Setting>) {
        if let Inner::Libzmq(it) = &self.inner {
            it.set(option, value).await;
        }
    }

    /// Like [`wait_for_peer`](Self::wait_for_peer), also for a libzmq that cannot count subscriptions.
    async fn wait_to_reach(&self, other: &Self) {
        if !matches!((&self.inner, self.socket_type), (Inner::Libzmq(_), "PUB" | "RADIO")) {
            return self.wait_for_peer().await;
        }
        let probing = async {
            loop {
                self.send(["probe"]).await;
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::select!(() = probing => {}, _ = other.recv() => {});
        self.send(["reached"]).await;
        while other.recv().await != [b"reached"] {}
    }

    /// The events of a zestmq socket.
    pub fn events(&self) -> Events {
        self.ours().events()
    }

    /// Closes a zestmq socket, and says how many messages it did not send.
    pub async fn close(&self) -> u64 {
        self.ours().close().await.unsent()
    }

    /// Waits until a socket that would drop a message, for want of a peer, has one.
    pub async fn wait_for_peer(&self) {
        match (&self.inner, self.socket_type) {
            (_, "XPUB") => while self.recv().await != [[1]] {},
            (Inner::Zestmq(_), "PUB") => {
                self.typed::<kind::Pub>().wait_for_subscribers("", 1).await.unwrap()
            }
            (Inner::Zestmq(_), "RADIO") => {
                self.typed::<kind::Radio>().wait_for_subscribers(GROUP, 1).await.unwrap()
            }
            (Inner::Zestmq(it), "ROUTER") => it.wait_for_peers(1).await.unwrap(),
            (Inner::Libzmq(it), "PUB") => while it.get("TOPICS_COUNT").await == 0 {},
            (Inner::Libzmq(it), "ROUTER") => {
                // Only a mandatory ROUTER is unwritable while it has no peer.
                it.set("ROUTER_MANDATORY", 1).await;
                assert!(it.poll("POLLOUT", Duration::from_secs(3600)).await);
            }
            _ => {}
        }
    }

    /// Joins it to the second socket of a pairing, and passes every message that their types can carry.
    async fn meet(&self, other: &Self, binds: bool, place: Place) {
        // Around the sizes at which ZMTP's and WebSocket's headers grow.
        let sizes = [0, 1, 124, 125, 255, 256, 65_534, 65_535, 300_000];
        let pairing = (self.socket_type, other.socket_type);
        println!("{pairing:?} at {place}; the first binds: {binds}");
        let (bound, connecting) = if binds { (self, other) } else { (other, self) };
        bound.bind(&place).await;
        connecting.connect(&place).await;
        self.wait_to_reach(other).await;
        for size in sizes {
            self.converse(other, &[payload(size)]).await;
        }
        if !DRAFT_PAIRINGS.contains(&pairing) {
            self.converse(other, &sizes.map(payload)[1..]).await;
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

        if !matches!(other.socket_type, "PULL" | "SUB" | "XSUB" | "DISH" | "GATHER") {
            other.send_owned(received).await;
            let echo = self.recv().await;
            assert!(echo == sent, "{pairing:?}: {:?} back for {:?}", sizes(&echo), sizes(body));
        }
    }
}

/// Has each pairing converse with either end bound, after `prepare` has seen both sockets.
pub async fn converse_in_every_way(
    [first, second]: [&Library; 2],
    pairings: &[(&'static str, &'static str)],
    new_place: impl Fn() -> Place,
    prepare: impl AsyncFn(&EitherSocket),
) {
    for &(first_type, second_type) in pairings {
        for first_binds in [false, true].into_iter().filter(|&binds| !binds || first_type != "PEER")
        {
            let (first, second) = (first.open(first_type).await, second.open(second_type).await);
            prepare(&first).await;
            prepare(&second).await;
            first.meet(&second, first_binds, new_place()).await;
        }
    }
}
