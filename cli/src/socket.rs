//! A socket whose type is chosen on the command line.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::timeout;
use zestmq::kind::Kind;
use zestmq::{
    AttachError, Cause, Delivery, DiscardReason, Endpoint, Event, EventKind, Events, Message,
    Options, Peer, RecvError, Socket, SocketType, Stats,
};

use crate::console::{self, counted};
use crate::session::Stop;

/// A wait that is shorter than this is not worth a line.
pub const NOTABLE_WAIT: Duration = Duration::from_millis(500);
pub const UNREAD_BY_PEER: &str = "a peer has not read the last messages, and may lose them";

/// How many different connection faults are shown without `-v`.
const MOST_FAULTS: usize = 20;

/// A server cannot read what was sealed for another key, so it leaves without a word.
const WRONG_KEY_HINT: &str = "; the server key may be wrong: check that --curve-server-file \
    (curve_server_file in a route) is this server's certificate";

/// Evaluates `$body` with the typed socket, if it is one of the listed types.
macro_rules! dispatch {
    ($any:expr, $($type:ident)|+, $socket:ident => $body:expr $(, $rest:pat => $otherwise:expr)?) => {
        match $any {
            $(AnySocket::$type($socket) => $body,)+
            $($rest => $otherwise,)?
        }
    };
}

macro_rules! any_socket {
    ($($type:ident)|+) => {
        #[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
        #[value(rename_all = "lower")]
        pub enum Type {
            $($type,)+
        }

        #[derive(Clone)]
        pub enum AnySocket {
            $($type(zestmq::$type),)+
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

any_socket!(Push | Pull | Pub | Sub | XPub | XSub | Req | Rep | Dealer | Router | Pair);

impl AnySocket {
    /// The type as peers know it, such as `"PUSH"`.
    pub fn name(&self) -> &'static str {
        fn type_of<K: Kind>(_: &Socket<K>) -> SocketType {
            K::TYPE
        }
        each!(self, socket => type_of(socket).name())
    }

    pub fn is_publisher(&self) -> bool {
        matches!(self, Self::Pub(_) | Self::XPub(_))
    }

    pub async fn attach(
        &self,
        binds: &[Endpoint],
        connects: &[Endpoint],
        is_verbose: bool,
    ) -> Result<()> {
        dispatch!(self, Pub | XPub, socket => socket.set_subscription_events(is_verbose), _ => ());
        each!(self, socket => attach(socket, binds, connects, is_verbose).await)
    }

    /// Waits for room, if the type does. Only publishers have a `Delivery` to tell of.
    pub async fn send(&self, message: Message) -> Result<Option<Delivery>> {
        match self {
            Self::Pub(socket) => return Ok(Some(socket.send(message).await?)),
            Self::XPub(socket) => return Ok(Some(socket.send(message).await?)),
            Self::XSub(socket) => _ = socket.send(message).await?,
            _ => dispatch!(self, Push | Req | Rep | Dealer | Router | Pair,
                socket => socket.send(message).await?,
                _ => bail!("a {} socket cannot send", self.name())),
        }
        Ok(None)
    }

    pub async fn recv(&self) -> Result<Message, RecvError> {
        dispatch!(self, Pull | Sub | XPub | XSub | Req | Rep | Dealer | Router | Pair,
            socket => socket.recv().await, _ => std::future::pending().await)
    }

    /// A message that has already arrived, if it is this socket's turn to receive.
    pub fn try_recv(&self) -> Option<Message> {
        dispatch!(self, Pull | Sub | XPub | XSub | Req | Rep | Dealer | Router | Pair,
            socket => socket.try_recv().ok(), _ => None)
    }

    /// At most so many such messages, so that a peer that goes on sending cannot prolong it.
    pub fn take_arrived(&self, most: u64) -> impl Iterator<Item = Message> {
        (0..most).map_while(|_| self.try_recv())
    }

    /// Waits until what is queued has reached the kernel, however long its peer takes to come.
    pub async fn flush(&self) -> Result<()> {
        Ok(dispatch!(self, Push | Pub | XPub | XSub | Req | Rep | Dealer | Router | Pair,
            socket => socket.flush().await, _ => Ok(()))?)
    }

    pub fn subscribe(&self, topic: &[u8]) -> Result<()> {
        dispatch!(self, Sub | XSub, socket => Ok(socket.subscribe(topic)?),
            _ => bail!("only SUB and XSUB subscribe, not {}", self.name()))
    }

    pub fn set_nodrop(&self) -> Result<()> {
        dispatch!(self, Pub | XPub, socket => socket.set_nodrop(true),
            _ => bail!("nodrop is for PUB and XPUB, not {}", self.name()));
        Ok(())
    }

    pub async fn wait_for_subscribers(&self, topic: &[u8], count: usize) -> Result<()> {
        dispatch!(self, Pub | XPub, socket => Ok(socket.wait_for_subscribers(topic, count).await?),
            _ => bail!("only PUB and XPUB have subscribers, not {}", self.name()))
    }

    /// How many distinct topics the peers of a publisher have subscribed to.
    pub fn topic_count(&self) -> usize {
        dispatch!(self, Pub | XPub, socket => socket.topic_count(), _ => 0)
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

    /// How many messages have arrived and were never taken.
    pub fn unread(&self) -> u64 {
        let stats = self.stats();
        (stats.unread() + stats.discarded_for(DiscardReason::Closed)).messages()
    }

    /// Makes a later close drop what is still queued rather than wait for it.
    pub fn abandon_queue(&self) {
        each!(self, socket => socket.update_options(|it| it.linger(Duration::ZERO)));
    }

    /// Closes a flushed socket, and waits until its peers have read everything, which they may be unable to
    /// do once the process has ended. Returns false if the stop or the end of `patience` came first.
    pub async fn close_when_read(&self, patience: Duration, stop: &Stop) -> bool {
        each!(self, socket => socket.update_options(|it| it.linger(None).linger_until_read(true)));
        let mut closed = pin!(self.close());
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

    pub async fn close(&self) {
        each!(self, socket => _ = socket.close().await);
    }
}

/// Binds and connects. From then on it prints every connection event if `is_verbose`, and
/// otherwise only the faults that will not pass by themselves.
pub async fn attach(
    socket: &Socket<impl Kind>,
    binds: &[Endpoint],
    connects: &[Endpoint],
    is_verbose: bool,
) -> Result<()> {
    let options = socket.options();
    let security = options.get_security();
    let is_curve_client = security.mechanism_name() == "CURVE" && !security.is_server();
    tokio::spawn(print_events(socket.events(), is_verbose, is_curve_client));
    if let Some(local) =
        binds.iter().chain(connects).find(|it| it.to_string().starts_with("inproc:"))
    {
        bail!("{local} cannot reach another process: use tcp://, ipc:// or shm://");
    }
    for endpoint in binds {
        let bound = socket.bind(endpoint).await?;
        if bound != *endpoint && !is_verbose {
            console::say(format_args!("{bound}: listening"));
        }
    }
    for endpoint in connects {
        socket.connect(endpoint)?;
    }
    Ok(())
}

async fn print_events(mut events: Events, is_verbose: bool, is_curve_client: bool) {
    let mut faults_shown = HashSet::new();
    while let Some(event) = events.recv().await {
        let hint = if is_curve_client && is_hang_up(&event) { WRONG_KEY_HINT } else { "" };
        // A peer's reason for refusing us must not pass for further lines of ours.
        let line = || event.to_string().replace('\n', "\\n") + hint;
        if is_verbose {
            console::say(line());
        } else if is_fault(&event)
            && faults_shown.len() < MOST_FAULTS
            && faults_shown.insert(event.kind().to_string())
        {
            console::warn(line());
        }
    }
}

fn is_hang_up(event: &Event) -> bool {
    matches!(event.kind(), EventKind::HandshakeFailed(Cause::ClosedByPeer | Cause::Io(_)))
}

fn is_fault(event: &Event) -> bool {
    match (event.kind(), event.cause()) {
        (_, None | Some(Cause::Closed | Cause::RequestAbandoned)) => false,
        (EventKind::Disconnected(_), Some(Cause::ClosedByPeer | Cause::Io(_))) => false,
        (EventKind::ConnectFailed(_), Some(Cause::Io(error))) => {
            use std::io::ErrorKind::{ConnectionRefused, NotFound};
            !matches!(error.kind(), ConnectionRefused | NotFound)
        }
        _ => true,
    }
}
