//! A socket of either library behind one interface. A zestmq socket's counters are audited.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::sleep;
use zestmq::{
    Dealer, Message, Options, PeerId, Pub, Pull, Push, Req, RequestError, Router, SocketType,
    Stats, Sub,
};
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::{Frames, frames};

/// A libzmq call cannot be cancelled, so none may take longer than this.
const LIBZMQ_WAIT: Duration = Duration::from_millis(50);

pub enum Node {
    Zestmq(Audited),
    Libzmq(Libzmq, libzmq::Socket),
}

/// A zestmq socket, and what its application has seen it do.
pub struct Audited {
    pub socket: AnySocket,
    accepted: Cell<u64>,
    read: Cell<u64>,
}

pub enum AnySocket {
    Push(Push),
    Pull(Pull),
    Pub(Pub),
    Sub(Sub),
    Req(Req),
    Dealer(Dealer),
    Router(Router),
}

/// Evaluates `$body` on whichever type of socket this is.
macro_rules! on_any {
    ($any:expr, $socket:ident => $body:expr) => {
        match $any {
            AnySocket::Push($socket) => $body,
            AnySocket::Pull($socket) => $body,
            AnySocket::Pub($socket) => $body,
            AnySocket::Sub($socket) => $body,
            AnySocket::Req($socket) => $body,
            AnySocket::Dealer($socket) => $body,
            AnySocket::Router($socket) => $body,
        }
    };
}
pub(crate) use on_any;

impl Node {
    /// A SUB subscribes to everything.
    pub fn zestmq(socket_type: SocketType, options: Options) -> Self {
        let socket = match socket_type {
            SocketType::Push => AnySocket::Push(Push::with_options(options)),
            SocketType::Pull => AnySocket::Pull(Pull::with_options(options)),
            SocketType::Pub => AnySocket::Pub(Pub::with_options(options)),
            SocketType::Sub => AnySocket::Sub(Sub::with_options(options)),
            SocketType::Req => AnySocket::Req(Req::with_options(options)),
            SocketType::Dealer => AnySocket::Dealer(Dealer::with_options(options)),
            SocketType::Router => AnySocket::Router(Router::with_options(options)),
            other => panic!("no node has the type {other}"),
        };
        if let AnySocket::Sub(sub) = &socket {
            sub.subscribe("").unwrap();
        }
        Self::Zestmq(Audited { socket, accepted: Cell::new(0), read: Cell::new(0) })
    }

    /// A SUB subscribes to everything.
    pub async fn libzmq(process: Libzmq, socket_type: SocketType, options: &[(&str, i32)]) -> Self {
        let socket = process.socket(&socket_type.to_string()).await;
        for &(name, value) in options {
            socket.set(name, value).await;
        }
        if socket_type == SocketType::Sub {
            socket.set("SUBSCRIBE", "").await;
        }
        Self::Libzmq(process, socket)
    }

    pub async fn bind(&self, endpoint: &str) {
        match self {
            Self::Zestmq(it) => drop(on_any!(&it.socket, s => s.bind(endpoint).await).unwrap()),
            Self::Libzmq(_, socket) => drop(socket.bind(endpoint).await),
        }
    }

    pub async fn connect(&self, endpoint: &str) {
        match self {
            Self::Zestmq(it) => on_any!(&it.socket, s => s.connect(endpoint)).unwrap(),
            Self::Libzmq(_, socket) => socket.connect(endpoint).await,
        }
    }

    /// Waits until the message is accepted. Only a zestmq node is cancel safe.
    pub async fn send(&self, message: Frames) {
        match self {
            Self::Zestmq(it) => it.send(message.into()).await,
            Self::Libzmq(_, socket) => {
                while let Err(error) = socket.try_send(&message).await {
                    assert_eq!(error, "EAGAIN");
                    sleep(LIBZMQ_WAIT).await;
                }
            }
        }
    }

    /// Waits for a message. Only a zestmq node is cancel safe, and knows the message's peer.
    pub async fn recv(&self) -> (Frames, Option<PeerId>) {
        match self {
            Self::Zestmq(it) => {
                let message = it.recv().await;
                (frames(message.frames()), message.peer())
            }
            Self::Libzmq(_, socket) => loop {
                if let Some(message) = socket.recv_within(LIBZMQ_WAIT).await {
                    return (message, None);
                }
            },
        }
    }

    /// The reply to a zestmq REQ's request, unless the connection ended first.
    pub async fn request(&self, message: Frames) -> Option<Frames> {
        let Self::Zestmq(Audited { socket: AnySocket::Req(req), .. }) = self else {
            panic!("only a zestmq REQ makes requests")
        };
        match req.request(message).await {
            Ok(reply) => Some(frames(reply.frames())),
            Err(RequestError::Disconnected) => None,
            Err(error) => panic!("{error}"),
        }
    }
}

impl Audited {
    async fn send(&self, message: Message) {
        let copies = match &self.socket {
            AnySocket::Push(push) => push.send(message).await.map(|()| 1),
            AnySocket::Dealer(dealer) => dealer.send(message).await.map(|()| 1),
            AnySocket::Router(router) => router.send(message).await.map(|()| 1),
            AnySocket::Pub(it) => it.send(message).await.map(|to| to.taken() + to.missed()),
            _ => panic!("this node does not send"),
        };
        self.accepted.update(|count| count + copies.unwrap() as u64);
    }

    async fn recv(&self) -> Message {
        let message = match &self.socket {
            AnySocket::Pull(pull) => pull.recv().await,
            AnySocket::Sub(sub) => sub.recv().await,
            AnySocket::Dealer(dealer) => dealer.recv().await,
            AnySocket::Router(router) => router.recv().await,
            _ => panic!("this node does not receive"),
        };
        self.read.update(|count| count + 1);
        message.unwrap()
    }

    /// The socket's counters. Panics unless they add up, and agree with the application's.
    pub fn audit(&self) -> Stats {
        let stats = on_any!(&self.socket, s => s.stats());
        assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued(), "{stats:?}");
        // Nobody can tell how far a cancelled request got.
        if matches!(self.socket, AnySocket::Req(_)) {
            return stats;
        }
        assert_eq!(stats.accepted().messages(), self.accepted.get(), "{stats:?}");
        // A publisher reads its subscriptions by itself.
        if !matches!(self.socket, AnySocket::Pub(_)) {
            let kept_back = (stats.unread() + stats.discarded()).messages();
            assert_eq!(stats.received().messages(), self.read.get() + kept_back, "{stats:?}");
        }
        stats
    }
}
