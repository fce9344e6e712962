//! A socket whose type is chosen on the command line.

use std::ops::Deref;
use std::pin::pin;
use std::sync::{LazyLock, Once};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tokio::time::timeout;
use zestmq::SocketType::{self, Dgram, Peer, Pub, Radio, Req, Server, Stream, XPub};
use zestmq::{
    AnySocket, ConfirmError, Delivery, DiscardReason, Endpoint, Message, Options, Policy,
    RecvError, Stats, kind,
};

use crate::attach::attach;
use crate::console::{self, counted};
use crate::supervisor::Stop;

/// A wait that is shorter than this is not worth a line.
pub const NOTABLE_WAIT: Duration = Duration::from_millis(500);
/// Events may lag or be lost, so the peers themselves are looked at, this often.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(10);
pub const UNCONFIRMED: &str = "unconfirmed: sent, and perhaps never taken";
pub const UNREAD_BY_PEER: &str = "a peer has not read the last messages, and may lose them";

/// Evaluates `$body` with the typed socket if it is of one of these kinds, and `$otherwise` if not.
macro_rules! if_typed {
    ($any:expr, $($kind:ident)|+, $socket:ident => $body:expr, $otherwise:expr) => {
        $(if let Some($socket) = $any.typed::<kind::$kind>() { $body } else)+ { $otherwise }
    };
}

/// Reads a type's name in lower case, and lists the names in the help.
pub fn type_parser() -> impl TypedValueParser<Value = SocketType> {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| SocketType::ALL.iter().map(|it| it.name().to_lowercase()).collect());
    PossibleValuesParser::new(NAMES.iter().map(String::as_str))
        .try_map(|name| SocketType::from_name(&name).ok_or("no socket type has this name"))
}

/// An [`AnySocket`] that shows a SERVER's or a PEER's peer as a first frame, like a ROUTER, and whose
/// errors speak to the command's user.
#[derive(Clone)]
pub struct Socket(pub AnySocket);

impl Deref for Socket {
    type Target = AnySocket;

    fn deref(&self) -> &AnySocket {
        &self.0
    }
}

impl Socket {
    pub fn new(socket_type: SocketType, options: Options) -> Self {
        Self(AnySocket::new(socket_type, options))
    }

    /// The type as peers know it, such as `"PUSH"`.
    pub fn name(&self) -> &'static str {
        self.socket_type().name()
    }

    pub fn is_publisher(&self) -> bool {
        matches!(self.socket_type(), Pub | XPub | Radio)
    }

    /// A REQ has its replies instead, and a publisher that may drop waits for nobody.
    pub fn expects_confirmations(&self) -> bool {
        self.socket_type() != Req && !self.may_drop()
    }

    fn may_drop(&self) -> bool {
        if_typed!(self, Pub | XPub | Radio, it => it.policy() != Policy::Wait, false)
    }

    pub async fn attach(
        &self,
        binds: &[Endpoint],
        connects: &[Endpoint],
        is_verbose: bool,
    ) -> Result<()> {
        if_typed!(self, Pub | XPub | Radio, it => it.set_subscription_events(is_verbose), {});
        attach(&self.0, binds, connects, is_verbose, self.expects_confirmations()).await
    }

    /// Waits for room, if the type does.
    pub async fn send(&self, message: Message) -> Result<Delivery> {
        let message = match self.socket_type() {
            Radio | Dgram if message.len() < 2 => {
                bail!("a {} sends two frames: a group or an address, and a body", self.name())
            }
            Server | Peer => self.addressed(message).await?,
            _ => message,
        };
        Ok(self.0.send(message).await?)
    }

    /// Sends back what it received, if this type would otherwise wait or fail because of that one peer.
    /// Returns whether that worked, or else the message.
    pub fn echo_at_once(&self, mut message: Message) -> Result<bool, Message> {
        match self.socket_type() {
            Server | Peer => drop(message.pop_front()),
            // That announces a connection or its end, and to send it would hang up.
            Stream if message[1].is_empty() => return Ok(true),
            Stream | Dgram => {}
            _ => return Err(message),
        }
        Ok(self.try_send(message).is_ok())
    }

    /// A type that does not receive waits for ever.
    pub async fn recv(&self) -> Result<Message, RecvError> {
        match self.0.recv().await {
            Err(RecvError::Unsupported) => std::future::pending().await,
            outcome => outcome.map(|it| self.labelled(it)),
        }
    }

    /// A message that has already arrived, if it is this socket's turn to receive.
    pub fn try_recv(&self) -> Option<Message> {
        self.0.try_recv().ok().map(|it| self.labelled(it))
    }

    fn labelled(&self, mut message: Message) -> Message {
        if let (Server | Peer, Some(peer)) = (self.socket_type(), message.peer()) {
            message.push_front(peer.to_string());
        }
        message
    }

    /// Undoes [`labelled`](Self::labelled). A lone frame is for the only peer, once there is one.
    async fn addressed(&self, mut message: Message) -> Result<Message> {
        let name = (message.len() > 1).then(|| message.pop_front()).flatten();
        self.wait_for_peers(1).await?;
        let mut peers = self.peers().into_iter().map(|peer| peer.id());
        let peer = match name {
            Some(name) => (peers.find(|peer| peer.to_string() == name))
                .with_context(|| format!("no peer has the id {}", name.escape_ascii()))?,
            None => (peers.next().filter(|_| peers.next().is_none())).context(
                "there is not just one peer, so a message must start with an id, such as #1",
            )?,
        };
        Ok(message.with_peer(peer))
    }

    /// From now on a message stays its zestmq sender's until it is [confirmed](AnySocket::confirm).
    pub fn confirm_later(&self) {
        self.update_options(|it| it.confirm_later(true));
    }

    /// Waits until each message is confirmed or known to be lost, however long its peer takes to come.
    /// The losses are in the counters.
    pub async fn await_confirmations(&self) -> Result<()> {
        if !self.expects_confirmations() {
            return Ok(self.flush().await?);
        }
        match self.mentioning_confirmations(self.confirmed()).await {
            Ok(()) | Err(ConfirmError::Lost { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Runs `wait`, and says so if a zestmq peer holds it up.
    pub async fn mentioning_confirmations<T>(&self, wait: impl Future<Output = T>) -> T {
        let mut wait = pin!(wait);
        loop {
            if let Ok(outcome) = timeout(NOTABLE_WAIT, &mut wait).await {
                return outcome;
            } else if self.stats().pending() > 0 {
                static ONCE: Once = Once::new();
                ONCE.call_once(|| console::say("waiting for a peer to confirm the last messages"));
                return wait.await;
            }
        }
    }

    pub fn subscribe(&self, topic: &[u8]) -> Result<()> {
        if let Some(dish) = self.typed::<kind::Dish>() {
            return Ok(dish.join(topic).map(drop)?);
        }
        if_typed!(self, Sub | XSub, socket => Ok(socket.subscribe(topic)?),
            bail!("only SUB, XSUB and DISH subscribe, not {}", self.name()))
    }

    pub fn set_nodrop(&self) -> Result<()> {
        if_typed!(self, Pub | XPub | Radio, socket => socket.set_nodrop(true),
            bail!("nodrop is for PUB, XPUB and RADIO, not {}", self.name()));
        Ok(())
    }

    pub async fn wait_for_subscribers(&self, topic: &[u8], count: usize) -> Result<()> {
        if_typed!(self, Pub | XPub | Radio, socket => Ok(socket.wait_for_subscribers(topic, count).await?),
            bail!("only PUB, XPUB and RADIO have subscribers, not {}", self.name()))
    }

    /// How many distinct topics the peers of a publisher have subscribed to.
    pub fn topic_count(&self) -> usize {
        if_typed!(self, Pub | XPub | Radio, socket => socket.topic_count(), 0)
    }

    pub fn set_routing_id(&self, id: &[u8]) -> Result<()> {
        if_typed!(self, Req | Dealer | Router, socket => Ok(socket.set_routing_id(id)?),
            bail!("only REQ, DEALER and ROUTER have a routing id, not {}", self.name()))
    }

    pub async fn wait_for_peer(&self) {
        _ = self.wait_for_peers(1).await;
    }

    pub fn has_peer(&self) -> bool {
        self.connected_peers() > 0
    }

    pub fn connected_peers(&self) -> u64 {
        self.peers().iter().filter(|peer| peer.is_connected()).count() as u64
    }

    /// How many accepted messages have not reached the kernel.
    pub fn unsent(&self) -> u64 {
        let stats = self.stats();
        stats.dropped().messages() + stats.queued().messages()
    }

    pub fn unconfirmed(&self) -> u64 {
        if self.expects_confirmations() { unconfirmed(&self.stats()) } else { 0 }
    }

    pub fn unread(&self) -> u64 {
        unread(&self.stats())
    }

    /// Makes a later close drop what is still queued rather than wait for it.
    pub fn abandon_queue(&self) {
        self.update_options(|it| it.linger(Duration::ZERO));
    }

    /// Closes a flushed socket, and waits until its peers have read everything, which they may be unable to
    /// do once the process has ended. Returns false if the stop or the end of `patience` came first.
    pub async fn close_when_read(&self, patience: Duration, stop: &Stop) -> bool {
        self.update_options(|it| it.linger(None));
        let mut closed = pin!(async { _ = self.0.close().await });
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

    pub async fn close_within(&self, linger: Duration) {
        self.update_options(|it| it.linger(linger));
        _ = self.0.close().await;
    }

    /// Peers get half the linger time to read what has been written, so that one that never hangs up
    /// does not use up the time in which a stopped command must end.
    pub async fn close(&self) {
        let linger = self.options().get_linger();
        let mut closed = pin!(async { _ = self.0.close().await });
        if timeout(linger.map_or(Duration::MAX, |it| it / 2), &mut closed).await.is_err() {
            self.update_options(|it| it.linger_until_read(false));
            closed.await;
        }
    }
}

/// How many messages a zestmq peer was sent and has not confirmed, so that it may have taken them or not.
pub fn unconfirmed(stats: &Stats) -> u64 {
    stats.unconfirmed() + stats.pending()
}

/// Says so if there are any, as the error unless there is one already.
pub fn fail_if_unconfirmed(count: u64, outcome: Result<()>) -> Result<()> {
    if count == 0 {
        return outcome;
    }
    let line = format!("{} {UNCONFIRMED}", counted(count, "message"));
    outcome.inspect_err(|_| console::warn(&line))?;
    bail!(line)
}

/// How many messages have arrived and were never taken, nor left to their sender.
pub fn unread(stats: &Stats) -> u64 {
    (stats.unread() + stats.discarded_for(DiscardReason::Closed))
        .messages()
        .saturating_sub(stats.returned())
}
