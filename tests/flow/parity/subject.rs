//! One interface, in libzmq's words, to a socket of either library.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::time::Duration;

use zestmq::kind::Kind;
use zestmq::{
    Approval, Dealer, EventKind, Events, Options, PeerId, Pull, Push, Req, Router, SendError,
    Socket, Sub, Verbosity, XPub, kind,
};
use zestmq_tests::events::wait_for;
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{Frames, Place, frames};

use crate::common::show;

pub enum Library {
    Libzmq(Libzmq),
    Zestmq,
}

pub enum Subject {
    Theirs(libzmq::Socket),
    Ours(Ours),
}

pub struct Ours {
    socket: Box<dyn Any>,
    events: tokio::sync::Mutex<Events>,
    /// libzmq's manual approval acts on whoever sent the last message.
    last_sender: Cell<Option<PeerId>>,
    /// libzmq's name for the peer of the next connect.
    next_name: RefCell<Option<String>>,
}

/// Evaluates `$action` on the socket, which must have one of the listed types.
macro_rules! on {
    ($ours:expr, $socket:ident: $($type:ty)|+ => $action:expr) => {
        $(if let Some($socket) = $ours.socket.downcast_ref::<$type>() { $action } else)+ {
            panic!("not for this socket type")
        }
    };
    ($ours:expr, $socket:ident => $action:expr) => {
        on!($ours, $socket: Push | Pull | XPub | Sub | Req | Dealer | Router => $action)
    };
}

impl Library {
    pub fn libzmq() -> Self {
        Self::Libzmq(Libzmq::start())
    }

    pub async fn open(&self, socket_type: &str, options: &[(&str, i32)]) -> Subject {
        let subject = match (self, socket_type) {
            (Self::Libzmq(libzmq), _) => Subject::Theirs(libzmq.socket(socket_type).await),
            (_, "PUSH") => Ours::open::<kind::Push>(),
            (_, "PULL") => Ours::open::<kind::Pull>(),
            (_, "XPUB") => Ours::open::<kind::XPub>(),
            (_, "SUB") => Ours::open::<kind::Sub>(),
            (_, "REQ") => Ours::open::<kind::Req>(),
            (_, "DEALER") => Ours::open::<kind::Dealer>(),
            (_, "ROUTER") => Ours::open::<kind::Router>(),
            _ => panic!("no scenario needs {socket_type}"),
        };
        for &(option, value) in options {
            subject.set(option, value).await;
        }
        subject
    }

    pub async fn bound(
        &self,
        socket_type: &str,
        options: &[(&str, i32)],
        place: &Place,
    ) -> Subject {
        let subject = self.open(socket_type, options).await;
        match &subject {
            Subject::Theirs(socket) => drop(socket.bind(place).await),
            Subject::Ours(ours) => on!(ours, socket => drop(socket.bind(place).await.unwrap())),
        }
        subject
    }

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
    fn open<K: Kind>() -> Subject {
        let socket = Socket::<K>::new();
        let (events, last_sender, next_name) =
            (socket.events().into(), Cell::default(), RefCell::default());
        Subject::Ours(Self { socket: Box::new(socket), events, last_sender, next_name })
    }

    fn change(&self, change: impl FnOnce(Options) -> Options) {
        on!(self, socket => socket.update_options(change));
    }

    fn set(&self, option: &str, value: i32) {
        let is_on = value != 0;
        match option {
            "SNDHWM" => self.change(|options| options.send_hwm(value as usize)),
            "RCVHWM" => self.change(|options| options.recv_hwm(value as usize)),
            "IMMEDIATE" => self.change(|options| options.immediate(is_on)),
            "CONFLATE" => on!(self, it: Push | Pull => it.set_conflate(is_on)),
            "XPUB_NODROP" => on!(self, it: XPub => it.set_nodrop(is_on)),
            "XPUB_VERBOSE" => on!(self, it: XPub => it.set_verbosity(Verbosity::Verbose)),
            "XPUB_VERBOSER" => on!(self, it: XPub => it.set_verbosity(Verbosity::Verboser)),
            "XPUB_MANUAL" => on!(self, it: XPub => it.set_approval(Approval::Manual)),
            "XPUB_MANUAL_LAST_VALUE" => {
                on!(self, it: XPub => it.set_approval(Approval::ManualLastValue));
            }
            "INVERT_MATCHING" if self.socket.is::<Sub>() => {
                on!(self, it: Sub => it.set_invert_filter(is_on));
            }
            "INVERT_MATCHING" => on!(self, it: XPub => it.set_invert_matching(is_on)),
            "REQ_RELAXED" => on!(self, it: Req => it.set_relaxed(is_on)),
            "REQ_CORRELATE" => on!(self, it: Req => it.set_correlate(is_on)),
            "ROUTER_MANDATORY" => on!(self, it: Router => it.set_mandatory(is_on)),
            "ROUTER_HANDOVER" => on!(self, it: Router => it.set_handover(is_on)),
            "PROBE_ROUTER" => on!(self, it: Req | Dealer | Router => it.set_probe(is_on)),
            _ => panic!("no scenario needs {option}"),
        }
    }

    fn set_text(&self, option: &str, text: &str) {
        let asker = || self.last_sender.get().unwrap();
        match (option, self.socket.is::<XPub>()) {
            ("SUBSCRIBE", true) => on!(self, it: XPub => it.approve(asker(), text).unwrap()),
            ("UNSUBSCRIBE", true) => on!(self, it: XPub => it.reject(asker(), text).unwrap()),
            ("SUBSCRIBE", _) => on!(self, it: Sub => it.subscribe(text).unwrap()),
            ("UNSUBSCRIBE", _) => on!(self, it: Sub => it.unsubscribe(text).unwrap()),
            ("XPUB_WELCOME_MSG", _) => on!(self, it: XPub => it.set_welcome(text)),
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
    pub async fn set(&self, option: &str, value: i32) {
        match self {
            Self::Theirs(socket) => socket.set(option, value).await,
            Self::Ours(ours) => ours.set(option, value),
        }
    }

    pub async fn set_text(&self, option: &str, text: &str) {
        match self {
            Self::Theirs(socket) => socket.set(option, text).await,
            Self::Ours(ours) => ours.set_text(option, text),
        }
    }

    pub async fn topic_count(&self) -> String {
        match self {
            Self::Theirs(socket) => socket.get("TOPICS_COUNT").await.to_string(),
            Self::Ours(ours) => match ours.socket.downcast_ref::<Sub>() {
                Some(subscriber) => subscriber.subscription_count().to_string(),
                None => on!(ours, it: XPub => it.topic_count().to_string()),
            },
        }
    }

    pub async fn connect(&self, place: &Place) {
        match self {
            Self::Theirs(socket) => socket.connect(place).await,
            Self::Ours(ours) => match ours.next_name.take() {
                Some(name) => on!(ours, it: Router => it.connect_as(place, name).unwrap()),
                None => on!(ours, socket => socket.connect(place).unwrap()),
            },
        }
    }

    /// Sends the frames between the `|`s without waiting. Returns `ok`, or the name of the error.
    pub async fn try_send(&self, text: &str) -> String {
        let outcome = match self {
            Self::Theirs(socket) => socket.try_send(text.split('|')).await,
            Self::Ours(ours) => {
                let message = crate::common::parts(text);
                on!(ours, it: Push | XPub | Req | Dealer | Router => it.try_send(message).map(drop))
                    .map_err(|error| match error {
                        SendError::Full(_) => "EAGAIN".to_owned(),
                        SendError::Unroutable(_) => "EHOSTUNREACH".to_owned(),
                        SendError::OutOfTurn(_) => "EFSM".to_owned(),
                        error => error.to_string(),
                    })
            }
        };
        outcome.err().unwrap_or("ok".to_owned())
    }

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

    pub async fn recv(&self) -> String {
        show(match self {
            Self::Theirs(socket) => socket.recv().await,
            Self::Ours(ours) => ours.note(
                &on!(ours, it: Pull | XPub | Sub | Req | Dealer | Router => it.recv().await)
                    .unwrap(),
            ),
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
                texts = on!(ours, it: Pull | XPub | Sub | Dealer => crate::common::waiting(it));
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
