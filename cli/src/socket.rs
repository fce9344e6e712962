//! A socket whose type is chosen on the command line.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::timeout;
use zestmq::kind::{self, Answers, Kind};
use zestmq::{
    AttachError, Delivery, DiscardReason, Endpoint, Message, Options, Peer, RecvError, Socket,
    SocketType, Stats,
};

use crate::attach::attach;
use crate::console::{self, counted};
use crate::session::Stop;

/// A wait that is shorter than this is not worth a line.
pub const NOTABLE_WAIT: Duration = Duration::from_millis(500);
pub const UNREAD_BY_PEER: &str = "a peer has not read the last messages, and may lose them";

/// Evaluates `$body` with the typed socket, if it is one of the listed types.
macro_rules! dispatch {
    ($any:expr, $($type:ident)|+, $socket:ident => $body:expr $(, $rest:pat => $otherwise:expr)?) => {
        match $any {
            $(AnySocket::$type($socket) => $body,)+
            $($rest => $otherwise,)?
        }
    };
}

macro_rules! receivers {
    ($any:expr, $socket:ident => $body:expr, $otherwise:expr) => {
        dispatch!($any, Pull | Sub | XPub | XSub | Req | Rep | Dealer | Router | Pair | Client | Server
            | Dish | Gather | Peer | Channel | Dgram | Stream, $socket => $body, _ => $otherwise)
    };
}

macro_rules! senders {
    ($any:expr, $socket:ident => $body:expr, $otherwise:expr) => {
        dispatch!($any, Push | Pub | XPub | XSub | Req | Rep | Dealer | Router | Pair | Client | Server
            | Radio | Scatter | Peer | Channel | Dgram | Stream, $socket => $body, _ => $otherwise)
    };
}

macro_rules! any_socket {
    ($($type:ident)+) => {
        #[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
        #[value(rename_all = "lower")]
        pub enum Type {
            $($type,)+
        }

        #[derive(Clone)]
        pub enum AnySocket {
            $($type(Socket<kind::$type>),)+
        }

        impl AnySocket {
            pub fn new(socket_type: Type, options: Options) -> Self {
                match socket_type {
                    $(Type::$type => Self::$type(Socket::with_options(options)),)+
                }
            }
        }

        macro_rules! each {
            ($any:expr, $socket:ident => $body:expr) => {
                dispatch!($any, $($type)|+, $socket => $body)
            };
        }
    };
}

any_socket! {
    Push Pull Pub Sub XPub XSub Req Rep Dealer Router Pair
    Client Server Radio Dish Scatter Gather Peer Channel Dgram Stream
}

impl AnySocket {
    /// The type as peers know it, such as `"PUSH"`.
    pub fn name(&self) -> &'static str {
        fn type_of<K: Kind>(_: &Socket<K>) -> SocketType {
            K::TYPE
        }
        each!(self, socket => type_of(socket).name())
    }

    pub fn is_publisher(&self) -> bool {
        matches!(self, Self::Pub(_) | Self::XPub(_) | Self::Radio(_))
    }

    pub fn sends(&self) -> bool {
        senders!(self, _socket => true, false)
    }

    pub fn receives(&self) -> bool {
        receivers!(self, _socket => true, false)
    }

    pub async fn attach(
        &self,
        binds: &[Endpoint],
        connects: &[Endpoint],
        is_verbose: bool,
    ) -> Result<()> {
        dispatch!(self, Pub | XPub | Radio, socket => socket.set_subscription_events(is_verbose), _ => ());
        each!(self, socket => attach(socket, binds, connects, is_verbose).await)
    }

    /// Waits for room, if the type does. Only publishers have a `Delivery` to tell of.
    pub async fn send(&self, message: Message) -> Result<Option<Delivery>> {
        match self {
            Self::Pub(socket) => return Ok(Some(socket.send(message).await?)),
            Self::XPub(socket) => return Ok(Some(socket.send(message).await?)),
            Self::Radio(_) | Self::Dgram(_) if message.len() < 2 => {
                bail!("a {} sends two frames: a group or an address, and a body", self.name())
            }
            Self::Radio(socket) => return Ok(Some(socket.send(message).await?)),
            Self::Server(socket) => socket.send(addressed(socket, message).await?).await?,
            Self::Peer(socket) => socket.send(addressed(socket, message).await?).await?,
            Self::XSub(socket) => _ = socket.send(message).await?,
            _ => {
                dispatch!(self, Push | Req | Rep | Dealer | Router | Pair | Client | Scatter | Channel | Dgram | Stream,
                socket => socket.send(message).await?,
                _ => bail!("a {} socket cannot send", self.name()))
            }
        }
        Ok(None)
    }

    /// Sends back what it received, if this type would otherwise wait or fail because of that one peer.
    /// Returns whether that worked, or else the message.
    pub fn echo_at_once(&self, mut message: Message) -> Result<bool, Message> {
        if matches!(self, Self::Server(_) | Self::Peer(_)) {
            message.pop_front();
        } else if matches!(self, Self::Stream(_)) && message[1].is_empty() {
            // That announces a connection or its end, and to send it would hang up.
            return Ok(true);
        }
        dispatch!(self, Server | Peer | Stream | Dgram, socket => Ok(socket.try_send(message).is_ok()), _ => Err(message))
    }

    pub async fn recv(&self) -> Result<Message, RecvError> {
        receivers!(self, socket => socket.recv().await, std::future::pending().await)
            .map(|it| self.labelled(it))
    }

    /// A message that has already arrived, if it is this socket's turn to receive.
    pub fn try_recv(&self) -> Option<Message> {
        receivers!(self, socket => socket.try_recv().ok(), None).map(|it| self.labelled(it))
    }

    /// A SERVER or a PEER shows its peer's id as a first frame, like a ROUTER.
    fn labelled(&self, mut message: Message) -> Message {
        if let (Self::Server(_) | Self::Peer(_), Some(peer)) = (self, message.peer()) {
            message.push_front(peer.to_string());
        }
        message
    }

    /// At most so many such messages, so that a peer that goes on sending cannot prolong it.
    pub fn take_arrived(&self, most: u64) -> impl Iterator<Item = Message> {
        (0..most).map_while(|_| self.try_recv())
    }

    /// Waits until what is queued has reached the kernel, however long its peer takes to come.
    pub async fn flush(&self) -> Result<()> {
        Ok(senders!(self, socket => socket.flush().await, Ok(()))?)
    }

    pub fn subscribe(&self, topic: &[u8]) -> Result<()> {
        if let Self::Dish(dish) = self {
            return Ok(dish.join(topic).map(drop)?);
        }
        dispatch!(self, Sub | XSub, socket => Ok(socket.subscribe(topic)?),
            _ => bail!("only SUB, XSUB and DISH subscribe, not {}", self.name()))
    }

    pub fn set_nodrop(&self) -> Result<()> {
        dispatch!(self, Pub | XPub | Radio, socket => socket.set_nodrop(true),
            _ => bail!("nodrop is for PUB, XPUB and RADIO, not {}", self.name()));
        Ok(())
    }

    pub async fn wait_for_subscribers(&self, topic: &[u8], count: usize) -> Result<()> {
        dispatch!(self, Pub | XPub | Radio, socket => Ok(socket.wait_for_subscribers(topic, count).await?),
            _ => bail!("only PUB, XPUB and RADIO have subscribers, not {}", self.name()))
    }

    /// How many distinct topics the peers of a publisher have subscribed to.
    pub fn topic_count(&self) -> usize {
        dispatch!(self, Pub | XPub | Radio, socket => socket.topic_count(), _ => 0)
    }

    pub fn set_routing_id(&self, id: &[u8]) -> Result<()> {
        dispatch!(self, Req | Dealer | Router, socket => Ok(socket.set_routing_id(id)?),
            _ => bail!("only REQ, DEALER and ROUTER have a routing id, not {}", self.name()))
    }

    pub async fn wait_for_peer(&self) {
        each!(self, socket => _ = socket.wait_for_peers(1).await);
    }

    pub fn has_peer(&self) -> bool {
        self.connected_peers() > 0
    }

    pub fn connected_peers(&self) -> u64 {
        self.peers().iter().filter(|peer| peer.is_connected()).count() as u64
    }

    pub fn peers(&self) -> Vec<Peer> {
        each!(self, socket => socket.peers())
    }

    pub fn export_metrics(&self, name: &str) -> Result<(), AttachError> {
        each!(self, socket => socket.export_metrics(name))
    }

    pub fn stats(&self) -> Stats {
        each!(self, socket => socket.stats())
    }

    /// How many accepted messages have not reached the kernel.
    pub fn unsent(&self) -> u64 {
        let stats = self.stats();
        stats.dropped().messages() + stats.queued().messages()
    }

    pub fn unread(&self) -> u64 {
        unread(&self.stats())
    }

    /// Makes a later close drop what is still queued rather than wait for it.
    pub fn abandon_queue(&self) {
        each!(self, socket => socket.update_options(|it| it.linger(Duration::ZERO)));
    }

    /// Closes a flushed socket, and waits until its peers have read everything, which they may be unable to
    /// do once the process has ended. Returns false if the stop or the end of `patience` came first.
    pub async fn close_when_read(&self, patience: Duration, stop: &Stop) -> bool {
        each!(self, socket => socket.update_options(|it| it.linger(None)));
        let mut closed = pin!(async { each!(self, socket => _ = socket.close().await) });
        let wait = async {
            if timeout(NOTABLE_WAIT, &mut closed).await.is_err() {
                console::say("waiting for a peer to read the last messages");
                closed.await;
            }
        };
        // However little patience there is, a peer that keeps up gets the time to hang up.
        let wait = timeout(patience.max(NOTABLE_WAIT / 2), wait);
        stop.unless_requested(wait).await.is_some_and(|waited| waited.is_ok())
    }

    /// Says how many messages a zestmq publisher has dropped for this subscriber, if any.
    pub fn warn_of_missed(&self) {
        if let missed @ 1.. = self.stats().missed() {
            let messages = counted(missed, "message");
            console::warn(format_args!(
                "missed {messages}, which a publisher could not queue for us"
            ));
        }
    }

    /// Peers get half the linger time to read what has been written, so that one that never hangs up
    /// does not use up the time in which a stopped command must end.
    pub async fn close(&self) {
        let linger = each!(self, socket => socket.options().get_linger());
        let mut closed = pin!(async { each!(self, socket => _ = socket.close().await) });
        if timeout(linger.map_or(Duration::MAX, |it| it / 2), &mut closed).await.is_err() {
            each!(self, socket => socket.update_options(|it| it.linger_until_read(false)));
            closed.await;
        }
    }
}

/// How many messages have arrived and were never taken.
pub fn unread(stats: &Stats) -> u64 {
    (stats.unread() + stats.discarded_for(DiscardReason::Closed)).messages()
}

/// Undoes [`AnySocket::labelled`]. A lone frame is for the only peer, once there is one.
async fn addressed(socket: &Socket<impl Answers>, mut message: Message) -> Result<Message> {
    let name = (message.len() > 1).then(|| message.pop_front()).flatten();
    socket.wait_for_peers(1).await?;
    let mut peers = socket.peers().into_iter().map(|peer| peer.id());
    let peer = match name {
        Some(name) => (peers.find(|peer| peer.to_string() == name))
            .with_context(|| format!("no peer has the id {}", name.escape_ascii()))?,
        None => (peers.next().filter(|_| peers.next().is_none())).context(
            "there is not just one peer, so a message must start with an id, such as #1",
        )?,
    };
    Ok(message.with_peer(peer))
}
