//! A socket of either library behind one interface. A zestmq socket's counters are audited.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::sleep;
use zestmq::{AnySocket, Message, Options, PeerId, RequestError, SocketType, Stats, kind};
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

impl Node {
    /// A SUB subscribes to everything.
    pub fn zestmq(socket_type: SocketType, options: Options) -> Self {
        let socket = AnySocket::new(socket_type, options);
        if let Some(sub) = socket.typed::<kind::Sub>() {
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
            Self::Zestmq(it) => drop(it.socket.bind(endpoint).await.unwrap()),
            Self::Libzmq(_, socket) => drop(socket.bind(endpoint).await),
        }
    }

    pub async fn connect(&self, endpoint: &str) {
        match self {
            Self::Zestmq(it) => it.socket.connect(endpoint).unwrap(),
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
        let Self::Zestmq(it) = self else { panic!("only a zestmq REQ makes requests") };
        match it.socket.typed::<kind::Req>().unwrap().request(message).await {
            Ok(reply) => Some(frames(reply.frames())),
            Err(RequestError::Disconnected) => None,
            Err(error) => panic!("{error}"),
        }
    }
}

impl Audited {
    async fn send(&self, message: Message) {
        let delivery = self.socket.send(message).await.unwrap();
        let is_pub = self.socket.socket_type() == SocketType::Pub;
        let copies = if is_pub { delivery.taken() + delivery.missed() } else { 1 };
        self.accepted.update(|count| count + copies as u64);
    }

    async fn recv(&self) -> Message {
        let message = self.socket.recv().await;
        self.read.update(|count| count + 1);
        message.unwrap()
    }

    /// The socket's counters. Panics unless they add up, and agree with the application's.
    pub fn audit(&self) -> Stats {
        let stats = self.socket.stats();
        assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued(), "{stats:?}");
        // Nobody can tell how far a cancelled request got.
        if self.socket.socket_type() == SocketType::Req {
            return stats;
        }
        assert_eq!(stats.accepted().messages(), self.accepted.get(), "{stats:?}");
        // A publisher reads its subscriptions by itself.
        if self.socket.socket_type() != SocketType::Pub {
            let kept_back = (stats.unread() + stats.discarded()).messages();
            assert_eq!(stats.received().messages(), self.read.get() + kept_back, "{stats:?}");
        }
        stats
    }
}
