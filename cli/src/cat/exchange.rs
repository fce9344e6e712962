//! The life of the one socket of `cat`, `record` or `replay`: when it ends, and what was left undone.

use std::cell::Cell;
use std::future::pending;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::time::sleep;
use zestmq::{DropReason, Message, SocketType};

use super::args::Common;
use crate::console::{self, counted};
use crate::lines;
use crate::socket::{Socket, UNCONFIRMED, UNREAD_BY_PEER};
use crate::supervisor::{Stop, Supervisor};

/// As good as for ever, and short enough to add to any clock.
const LONGEST_PAUSE: Duration = Duration::from_secs(1 << 30);

pub struct Exchange {
    flags: Common,
    pub socket: Socket,
    /// How many messages have counted towards `--count`.
    done: Cell<u64>,
    /// During a [pause](Self::pause), this is its end.
    last_activity: Cell<Instant>,
    /// A message is waiting to be accepted, or a request to be answered.
    pub is_owing: Cell<bool>,
    /// Follows the warning that messages were published to nobody.
    pub unmatched_hint: &'static str,
    /// Only `--timeout` limits the wait for peers to read the last messages, and to give up is a failure.
    pub is_lossless: bool,
    /// All is sent, so silence is the natural end.
    awaits_silence: Cell<bool>,
    unechoed: Cell<u64>,
}

impl Exchange {
    pub fn new(flags: Common, socket: Socket) -> Self {
        Self {
            flags,
            socket,
            done: 0.into(),
            last_activity: Instant::now().into(),
            is_owing: false.into(),
            unmatched_hint: "; see --wait-for-subscribers",
            is_lossless: false,
            awaits_silence: false.into(),
            unechoed: 0.into(),
        }
    }

    /// Attaches the socket, and closes it once `work`, a signal or `--timeout` has ended the
    /// exchange. A signal cancels `work`, and is followed by `on_stop`.
    pub async fn run(
        &self,
        stop: Stop,
        work: impl Future<Output = Result<()>>,
        on_stop: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.flags.link.attach(&self.socket).await?;
        let work = async {
            work.await?;
            self.socket.await_confirmations().await
        };
        let (outcome, is_flushed) = tokio::select! {
            biased;
            () = stop.requested() => (self.after_signal(on_stop).await, false),
            outcome = work => (outcome, self.socket.stats().queued().messages() == 0),
            peers = self.idleness() => match self.awaits_silence.get() {
                true => (Ok(()), true),
                false => (self.after_timeout(peers), false),
            },
        };
        let closed = self.close(is_flushed, &stop).await;
        self.socket.warn_of_missed();
        outcome.and(closed).map(|()| self.warn_of_leftovers())
    }

    async fn close(&self, is_flushed: bool, stop: &Stop) -> Result<()> {
        if !is_flushed {
            if !self.socket.has_peer() {
                self.socket.abandon_queue();
            }
            self.socket.close().await;
            return Ok(());
        }
        let longest =
            if self.is_lossless { LONGEST_PAUSE } else { self.flags.link.supervisor.linger };
        let patience = self.flags.timeout.map_or(longest, |timeout| timeout.min(longest));
        if !self.socket.close_when_read(patience, stop).await {
            ensure!(!self.is_lossless, UNREAD_BY_PEER);
            console::warn(UNREAD_BY_PEER);
        }
        Ok(())
    }

    /// With `--timeout`, this lets that end the exchange, as a success.
    pub async fn wait_for_silence(&self) {
        if self.flags.timeout.is_some() {
            self.awaits_silence.set(true);
            pending().await
        }
    }

    pub async fn send(&self, message: Message) -> Result<()> {
        self.owing(self.socket.send(message)).await.map(drop)
    }

    pub async fn echo(&self, message: Message) -> Result<()> {
        match self.socket.echo_at_once(message) {
            Ok(is_sent) => self.unechoed.update(|count| count + u64::from(!is_sent)),
            Err(message) => self.send(message).await?,
        }
        Ok(())
    }

    /// Waits for `delivery`. To be stopped or timed out meanwhile is a failure.
    pub async fn owing<T>(&self, delivery: impl Future<Output = Result<T>>) -> Result<T> {
        self.is_owing.set(true);
        let delivered = delivery.await?;
        self.is_owing.set(false);
        self.note_activity();
        Ok(delivered)
    }

    /// Sleeps on purpose, so the time does not count towards `--timeout`.
    pub async fn pause(&self, length: Duration) {
        let length = length.min(LONGEST_PAUSE);
        self.last_activity.set(Instant::now() + length);
        sleep(length).await;
    }

    pub fn note_activity(&self) {
        self.last_activity.update(|last| last.max(Instant::now()));
    }

    pub fn count_one(&self) {
        self.done.update(|done| done + 1);
    }

    pub fn wants_more(&self) -> bool {
        self.flags.count.is_none_or(|count| self.done.get() < count)
    }

    /// Returns how many peers are connected then. Later a REQ has none, since giving up a request ends its connection.
    async fn idleness(&self) -> u64 {
        let Some(limit) = self.flags.timeout else { return pending().await };
        while let Some(left) = limit.checked_sub(self.last_activity.get().elapsed()) {
            sleep(left).await;
        }
        self.socket.connected_peers()
    }

    async fn after_signal(&self, on_stop: impl Future<Output = Result<()>>) -> Result<()> {
        on_stop.await?;
        // Whoever pressed Ctrl-C has already given up waiting for a peer.
        if self.socket.has_peer() {
            self.socket.await_confirmations().await?;
        }
        ensure!(!self.is_owing.get(), "stopped with a message unsent or unanswered");
        Ok(())
    }

    /// Silence is a failure only if something particular was expected.
    fn after_timeout(&self, peers: u64) -> Result<()> {
        self.socket.abandon_queue();
        let peers = match peers {
            0 => "no peer connected (-v shows why)".to_owned(),
            peers => format!("{} connected", counted(peers, "peer")),
        };
        if self.is_owing.get() || self.socket.stats().queued().messages() > 0 {
            bail!("timed out with a message unsent or unanswered, and {peers}");
        } else if let Some(count) = self.flags.count {
            bail!(
                "timed out after {} of {}, with {peers}",
                self.done.get(),
                counted(count, "message")
            );
        } else if self.done.get() == 0 {
            console::say(format_args!("timed out with no message, and {peers}"));
        }
        Ok(())
    }

    fn warn_of_leftovers(&self) {
        let stats = self.socket.stats();
        if let unmatched @ 1.. = stats.unmatched().messages() {
            let unmatched = counted(unmatched, "message");
            console::warn(format_args!("{unmatched} published to nobody{}", self.unmatched_hint));
        }
        if let unechoed @ 1.. = self.unechoed.get() {
            let unechoed = counted(unechoed, "message");
            console::warn(format_args!(
                "{unechoed} not echoed: too large, or for a full or departed peer"
            ));
        }
        // Unlike a subscriber's, these went to nobody else.
        if let (SocketType::Pull | SocketType::Gather, unread @ 1..) =
            (self.flags.socket_type, self.socket.unread())
        {
            console::warn(format_args!("{} received and not printed", counted(unread, "message")));
        }
    }
}

/// Runs the job of an [`Exchange`] on `socket`, and fails if anything is unsent or unconfirmed, even if the job is left behind.
pub fn supervise<F: Future<Output = Result<()>>>(
    supervisor: Supervisor,
    socket: Socket,
    job: impl FnOnce(Stop, Socket) -> F + Send + 'static,
) -> Result<()> {
    let own = socket.clone();
    let outcome = supervisor.run(&[&socket], move |stop| job(stop, own), || {});
    let stats = socket.stats();
    let because = |reason| stats.dropped_for(reason).messages() > 0;
    let unsent = if because(DropReason::Unroutable) {
        "not sent: no peer has the routing id in the first frame"
    } else if because(DropReason::Hwm) {
        "not sent: a peer was too slow; see --send-hwm and --nodrop"
    } else {
        "not sent"
    };
    let losses = [(socket.unsent(), unsent), (socket.unconfirmed(), UNCONFIRMED)].into_iter();
    let losses = losses.filter(|(count, _)| *count > 0);
    let losses: Vec<_> =
        losses.map(|(count, fate)| format!("{} {fate}", counted(count, "message"))).collect();
    if losses.is_empty() || outcome.as_ref().is_err_and(lines::is_closed_pipe) {
        return outcome;
    }
    outcome.inspect_err(|_| console::warn(losses.join("; ")))?;
    bail!(losses.join("; "))
}
