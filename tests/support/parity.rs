//! Each scenario runs once on libzmq and once on zestmq, and notes what happens. The other end is
//! a plain connection wherever it can be, so that neither library is on both sides.
//! A [`Subject`] is a socket of either library, which is driven in libzmq's words.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use zestmq::kind::{Dealer, Kind, Pull, Push, Req, Router, Sub, XPub};
use zestmq::{
    AnySocket, Approval, EventKind, Events, Options, PeerId, SendError, Socket, SocketType,
    Verbosity,
};

use crate::events::wait_for;
use crate::libzmq::{self, Libzmq};
use crate::traffic::{parts, show};
use crate::wire::{self, Wire};
use crate::{Frames, Place, frames};

/// Both libraries must give the `expected` notes.
pub async fn alike(scenario: impl AsyncFn(&Library) -> Vec<String>, expected: &[&str]) {
    unlike(scenario, expected, expected).await;
}

/// For the places where zestmq differs on purpose.
pub async fn unlike(
    scenario: impl AsyncFn(&Library) -> Vec<String>,
    on_libzmq: &[&str],
    on_zestmq: &[&str],
) {
    assert_eq!(scenario(&Library::libzmq()).await, on_libzmq, "libzmq");
    assert_eq!(scenario(&Library::Zestmq).await, on_zestmq, "zestmq");
}

/// The library that a scenario is running on.
#[derive(Debug)]
pub enum Library {
    /// The real one.
    Libzmq(Libzmq),
    /// This one.
    Zestmq,
}

/// The socket under test.
#[derive(Debug)]
pub enum Subject {
    /// One of libzmq.
    Theirs(libzmq::Socket),
    /// One of zestmq.
    Ours(Ours),
}

/// A zestmq socket, with the state that libzmq's calls imply.
#[derive(Debug)]
pub struct Ours {
    socket: AnySocket,
    events: tokio::sync::Mutex<Events>,
    /// libzmq's manual approval acts on whoever sent the last message.
    last_sender: Cell<Option<PeerId>>,
    /// libzmq's name for the peer of the next connect.
    next_name: RefCell<Option<String>>,
}

impl Library {
    fn libzmq() -> Self {
        Self::Libzmq(Libzmq::start())
    }

    /// A new socket with these options.
    pub async fn open(&self, socket_type: &str, options: &[(&str, i32)]) -> Subject {
        let subject = match self {
            Self::Libzmq(libzmq) => Subject::Theirs(libzmq.socket(socket_type).await),
            Self::Zestmq => Ours::open(SocketType::from_name(socket_type).unwrap()),
        };
        for &(option, value) in options {
            subject.set(option, value).await;
        }
        subject
    }

    /// The same, bound to `place`.
    pub async fn bound(
        &self,
        socket_type: &str,
        options: &[(&str, i32)],
        place: &Place,
    ) -> Subject {
        let subject = self.open(socket_type, options).await;
        match &subject {
            Subject::Theirs(socket) => drop(socket.bind(place).await),
            Subject::Ours(ours) => drop(ours.socket.bind(place).await.unwrap()),
        }
        subject
    }

    /// The same, connecting to `place`.
    pub async fn dialling(
        &self,
        socket_type: &str,
        options: &[(&str, i32)],
        place: &Place,
    ) -> Subject {
        let subject = self.open(socket_type, options).await;
        subject.connect(place).await;
        subject
    }
}

impl Ours {
    fn open(socket_type: SocketType) -> Subject {
        let socket = AnySocket::new(socket_type, Options::default());
        let (events, last_sender, next_name) =
            (socket.events().into(), Cell::default(), RefCell::default());
        Subject::Ours(Self { socket, events, last_sender, next_name })
    }

    fn is<K: Kind>(&self) -> bool {
        self.socket.socket_type() == K::TYPE
    }

    fn typed<K: Kind>(&self) -> Socket<K> {
        self.socket.typed().expect("not for this socket type")
    }

    fn set(&self, option: &str, value: i32) {
        let is_on = value != 0;
        match option {
            "SNDHWM" => self.socket.update_options(|options| options.send_hwm(value as usize)),
            "RCVHWM" => self.socket.update_options(|options| options.recv_hwm(value as usize)),
            "IMMEDIATE" => self.socket.update_options(|options| options.immediate(is_on)),
            "CONFLATE" if self.is::<Push>() => self.typed::<Push>().set_conflate(is_on),
            "CONFLATE" => self.typed::<Pull>().set_conflate(is_on),
            "XPUB_NODROP" => self.typed::<XPub>().set_nodrop(is_on),
            "XPUB_VERBOSE" => self.typed::<XPub>().set_verbosity(Verbosity::Verbose),
            "XPUB_VERBOSER" => self.typed::<XPub>().set_verbosity(Verbosity::Verboser),
            "XPUB_MANUAL" => self.typed::<XPub>().set_approval(Approval::Manual),
            "XPUB_MANUAL_LAST_VALUE" => {
                self.typed::<XPub>().set_approval(Approval::ManualLastValue);
            }
            "INVERT_MATCHING" if self.is::<Sub>() => {
                self.typed::<Sub>().set_invert_filter(is_on);
            }
            "INVERT_MATCHING" => self.typed::<XPub>().set_invert_matching(is_on),
            "REQ_RELAXED" => self.typed::<Req>().set_relaxed(is_on),
            "REQ_CORRELATE" => self.typed::<Req>().set_correlate(is_on),
            "ROUTER_MANDATORY" => self.typed::<Router>().set_mandatory(is_on),
            "ROUTER_HANDOVER" => self.typed::<Router>().set_handover(is_on),
            "PROBE_ROUTER" if self.is::<Req>() => self.typed::<Req>().set_probe(is_on),
            "PROBE_ROUTER" if self.is::<Router>() => self.typed::<Router>().set_probe(is_on),
            "PROBE_ROUTER" => self.typed::<Dealer>().set_probe(is_on),
            _ => panic!("no scenario needs {option}"),
        }
    }

    fn set_text(&self, option: &str, text: &str) {
        let asker = || self.last_sender.get().unwrap();
        match (option, self.is::<XPub>()) {
            ("SUBSCRIBE", true) => self.typed::<XPub>().approve(asker(), text).unwrap(),
            ("UNSUBSCRIBE", true) => self.typed::<XPub>().reject(asker(), text).unwrap(),
            ("SUBSCRIBE", _) => self.typed::<Sub>().subscribe(text).unwrap(),
            ("UNSUBSCRIBE", _) => self.typed::<Sub>().unsubscribe(text).unwrap(),
            ("XPUB_WELCOME_MSG", _) => self.typed::<XPub>().set_welcome(text),
            ("CONNECT_ROUTING_ID", _) => *self.next_name.borrow_mut() = Some(text.to_owned()),
            _ => panic!("no scenario needs {option}"),
        }
    }

    fn note(&self, message: &zestmq::Message) -> Frames {
        self.last_sender.set(message.peer());
        frames(message.frames())
    }
}

impl Subject {
    /// Sets an option that is a number.
    pub async fn set(&self, option: &str, value: i32) {
        match self {
            Self::Theirs(socket) => socket.set(option, value).await,
            Self::Ours(ours) => ours.set(option, value),
        }
    }

    /// Sets an option that is text.
    pub async fn set_text(&self, option: &str, text: &str) {
        match self {
            Self::Theirs(socket) => socket.set(option, text).await,
            Self::Ours(ours) => ours.set_text(option, text),
        }
    }

    /// What `ZMQ_TOPICS_COUNT` reads.
    pub async fn topic_count(&self) -> String {
        match self {
            Self::Theirs(socket) => socket.get("TOPICS_COUNT").await.to_string(),
            Self::Ours(ours) => match ours.socket.typed::<Sub>() {
                Some(subscriber) => subscriber.subscription_count().to_string(),
                None => ours.typed::<XPub>().topic_count().to_string(),
            },
        }
    }

    /// Begins to connect.
    pub async fn connect(&self, place: &Place) {
        match self {
            Self::Theirs(socket) => socket.connect(place).await,
            Self::Ours(ours) => match ours.next_name.take() {
                Some(name) => ours.typed::<Router>().connect_as(place, name).unwrap(),
                None => ours.socket.connect(place).unwrap(),
            },
        }
    }

    /// Sends the frames between the `|`s without waiting. Returns `ok`, or the name of the error.
    pub async fn try_send(&self, text: &str) -> String {
        let outcome = match self {
            Self::Theirs(socket) => socket.try_send(text.split('|')).await,
            Self::Ours(ours) => {
                let message = parts(text);
                ours.socket.try_send(message).map(drop).map_err(|error| match error {
                    SendError::Full(_) => "EAGAIN".to_owned(),
                    SendError::Unroutable(_) => "EHOSTUNREACH".to_owned(),
                    SendError::OutOfTurn(_) => "EFSM".to_owned(),
                    error => error.to_string(),
                })
            }
        };
        outcome.err().unwrap_or("ok".to_owned())
    }

    /// Sends each text as [`Self::try_send`] does, which must succeed.
    pub async fn send_all(&self, texts: &[&str]) {
        for text in texts {
            assert_eq!(self.try_send(text).await, "ok", "{text}");
        }
    }

    /// Sends `text` until that fails, and says how it went.
    pub async fn fill(&self, text: &str) -> String {
        for count in 0..1500 {
            let outcome = self.try_send(text).await;
            if outcome != "ok" {
                return format!("{count} then {outcome}");
            }
        }
        "never full".to_owned()
    }

    /// The next message, with `|` between its frames.
    pub async fn recv(&self) -> String {
        show(match self {
            Self::Theirs(socket) => socket.recv().await,
            Self::Ours(ours) => ours.note(&ours.socket.recv().await.unwrap()),
        })
    }

    /// The messages that are there now, with spaces between them.
    pub async fn waiting(&self) -> String {
        let mut texts = Vec::new();
        match self {
            Self::Theirs(socket) => {
                while let Some(message) = socket.recv_within(Duration::ZERO).await {
                    texts.push(show(message));
                }
            }
            Self::Ours(ours) => {
                while let Ok(message) = ours.socket.try_recv() {
                    texts.push(show(message.frames()));
                }
            }
        }
        texts.join(" ")
    }

    /// Waits until the next handshake is over, and the socket has acted on it.
    pub async fn greeted(&self) {
        match self {
            Self::Theirs(socket) => drop(socket.wait_for("HANDSHAKE_SUCCEEDED").await),
            Self::Ours(ours) => {
                let is_over =
                    |it: &EventKind| matches!(it, EventKind::Ready | EventKind::HandshakeFailed(_));
                wait_for(&mut *ours.events.lock().await, is_over).await;
            }
        }
    }

    /// Waits until the socket knows that nobody listens at `place`. libzmq makes no use of that.
    pub async fn missed(&self, place: &Place) {
        if let Self::Ours(ours) = self {
            let mut events = ours.events.lock().await;
            let is_retry = |it: &EventKind| matches!(it, EventKind::Retrying(_));
            while wait_for(&mut events, is_retry).await.endpoint().to_string() != place.to_string()
            {
            }
        }
    }

    /// Connects a plain peer to where this socket is bound.
    pub async fn visitor(&self, place: &Place, socket_type: &str, identity: &str) -> Wire {
        let properties =
            [("Socket-Type", socket_type.as_bytes()), ("Identity", identity.as_bytes())];
        let ready = wire::command("READY", &wire::properties(&properties));
        let visitor = Wire::connect(place).await.handshake_with([3, 1], &ready).await;
        self.greeted().await;
        visitor
    }
}

/// What a plain peer receives before the message `end`, with spaces between.
pub async fn until_end(peer: &mut Wire) -> String {
    let mut texts = Vec::new();
    loop {
        match show(peer.recv().await) {
            text if text == "end" => return texts.join(" "),
            text => texts.push(text),
        }
    }
}

/// Binds a plain peer late, and takes the connection of the socket that was dialling it.
pub async fn host(place: &Place, socket_type: &str) -> Wire {
    wire::WireListener::bind(place).await.accept().await.handshake(socket_type).await
}
