//! `zestmq cat`.

mod args;
pub mod notation;
mod script;

use std::cell::Cell;
use std::future::pending;
use std::pin::pin;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use tokio::time::sleep;
use zestmq::{DropReason, Message};

pub use self::args::Args;
use self::script::Script;
use crate::console::{self, counted};
use crate::lines::LineWriter;
use crate::session::Stop;
use crate::socket::{AnySocket, Type};

/// How much of a burst is gathered into one write.
const BURST_SIZE: usize = 64 << 10;

pub fn run(args: Args) -> Result<()> {
    let (socket, session) = (args.socket()?, args.session);
    session.run(async move |stop| Cat::new(args, socket).run(stop).await, || {})
}

struct Cat {
    args: Args,
    socket: AnySocket,
    /// How many messages have counted towards `--count`.
    done: Cell<u64>,
    last_activity: Cell<Instant>,
    /// A message is waiting to be accepted, or a request to be answered.
    is_owing: Cell<bool>,
}

impl Cat {
    fn new(args: Args, socket: AnySocket) -> Self {
        let last_activity = Instant::now().into();
        Self { args, socket, done: 0.into(), last_activity, is_owing: false.into() }
    }

    async fn run(&self, stop: Stop) -> Result<()> {
        let mut script = Script::open(&self.args).await?;
        self.socket.attach(&self.args.bind, &self.args.connect, self.args.verbose).await?;
        let work = async {
            self.converse(&mut script).await?;
            self.socket.flush().await
        };
        let outcome = tokio::select! {
            biased;
            () = stop.requested() => self.after_signal(),
            outcome = work => outcome,
            () = self.idleness() => self.after_timeout(),
        };
        // Whoever pressed Ctrl-C has already given up waiting for a peer.
        if !self.socket.has_peer() {
            self.socket.abandon_queue();
        }
        self.socket.close().await;
        outcome.and_then(|()| self.account())
    }

    async fn converse(&self, script: &mut Script) -> Result<()> {
        let output = &mut LineWriter::open(None)?;
        match &self.socket {
            _ if self.args.echo => self.echo(output).await,
            AnySocket::Push(_) | AnySocket::Pub(_) => self.send_all(script, true).await,
            AnySocket::Pull(_) | AnySocket::Sub(_) => self.print_all(output).await,
            AnySocket::Req(socket) => self.ask(socket, script, output).await,
            AnySocket::Rep(_) => self.answer(script, output).await,
            _ => self.send_and_print(script, output).await,
        }
    }

    async fn send_and_print(&self, script: &mut Script, output: &mut LineWriter) -> Result<()> {
        let mut sending = pin!(self.send_all(script, false));
        tokio::select! {
            biased;
            Err(error) = &mut sending => return Err(error),
            outcome = self.print_all(output) => outcome?,
        }
        // Reaching `--count` must not lose the message in hand.
        if self.is_owing.get() { sending.await } else { Ok(()) }
    }

    async fn send_all(&self, script: &mut Script, counts: bool) -> Result<()> {
        let mut is_first = true;
        while self.wants_more()
            && let Some(message) = script.next().await?
        {
            if std::mem::take(&mut is_first) {
                self.is_owing.set(true);
                self.wait_for_audience(&message).await?;
            }
            self.send(message).await?;
            self.done.update(|done| done + u64::from(counts));
        }
        Ok(())
    }

    /// Some types drop what they cannot deliver at once, and peers take a moment to connect.
    async fn wait_for_audience(&self, first: &Message) -> Result<()> {
        if let Some(count) = self.args.wait_for_subscribers {
            self.socket.wait_for_subscribers(&first[0], count).await?;
        } else if matches!(self.args.socket_type, Type::Router | Type::XSub) {
            self.socket.wait_for_peer().await;
        }
        Ok(())
    }

    async fn print_all(&self, output: &mut LineWriter) -> Result<()> {
        while self.wants_more() {
            self.add_line(&self.socket.recv().await?, output);
            while self.wants_more()
                && output.pending() < BURST_SIZE
                && let Some(message) = self.socket.try_recv()
            {
                self.add_line(&message, output);
            }
            self.show(output)?;
        }
        Ok(())
    }

    async fn echo(&self, output: &mut LineWriter) -> Result<()> {
        while self.wants_more() {
            let message = self.socket.recv().await?;
            self.add_line(&message, output);
            self.show(output)?;
            self.send(message).await?;
        }
        Ok(())
    }

    async fn ask(
        &self,
        req: &zestmq::Req,
        script: &mut Script,
        output: &mut LineWriter,
    ) -> Result<()> {
        while self.wants_more()
            && let Some(request) = script.next().await?
        {
            self.is_owing.set(true);
            self.last_activity.set(Instant::now());
            self.add_line(&req.request(request).await?, output);
            self.is_owing.set(false);
            self.show(output)?;
        }
        Ok(())
    }

    async fn answer(&self, script: &mut Script, output: &mut LineWriter) -> Result<()> {
        while self.wants_more() {
            self.add_line(&self.socket.recv().await?, output);
            self.show(output)?;
            self.is_owing.set(true);
            let Some(reply) = script.next().await? else {
                bail!("standard input has no answer for this request; see --send and --echo");
            };
            self.send(reply).await?;
        }
        Ok(())
    }

    async fn send(&self, message: Message) -> Result<()> {
        self.is_owing.set(true);
        self.socket.send(message).await?;
        self.is_owing.set(false);
        self.last_activity.set(Instant::now());
        Ok(())
    }

    fn add_line(&self, message: &Message, output: &mut LineWriter) {
        output.push(|line| self.args.format.printer()(message, line));
        self.done.update(|done| done + 1);
    }

    fn show(&self, output: &mut LineWriter) -> Result<()> {
        output.flush()?;
        self.last_activity.set(Instant::now());
        Ok(())
    }

    fn wants_more(&self) -> bool {
        self.args.count.is_none_or(|count| self.done.get() < count)
    }

    async fn idleness(&self) {
        let Some(limit) = self.args.timeout else { return pending().await };
        while let Some(left) = limit.checked_sub(self.last_activity.get().elapsed()) {
            sleep(left).await;
        }
    }

    fn after_signal(&self) -> Result<()> {
        ensure!(!self.is_owing.get(), "stopped with a message unsent or unanswered");
        Ok(())
    }

    /// Silence is a failure only if something particular was expected.
    fn after_timeout(&self) -> Result<()> {
        self.socket.abandon_queue();
        let peers = self.socket.peers().iter().filter(|peer| peer.is_connected()).count() as u64;
        let peers = match peers {
            0 => "no peer connected (-v shows why)".to_owned(),
            _ => format!("{} connected", counted(peers, "peer")),
        };
        if self.is_owing.get() || self.socket.stats().queued().messages() > 0 {
            bail!("timed out with a message unsent or unanswered, and {peers}");
        } else if let Some(count) = self.args.count {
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

    fn account(&self) -> Result<()> {
        let stats = self.socket.stats();
        if let unmatched @ 1.. = stats.unmatched().messages() {
            let unmatched = counted(unmatched, "message");
            console::warn(format_args!(
                "{unmatched} published to nobody; see --wait-for-subscribers"
            ));
        }
        // Unlike a subscriber's, these went to nobody else.
        if let (Type::Pull, unread @ 1..) = (self.args.socket_type, self.socket.unread()) {
            console::warn(format_args!("{} received and not printed", counted(unread, "message")));
        }
        let because = |reason| stats.dropped_for(reason).messages() > 0;
        let hint = if because(DropReason::Unroutable) {
            ": no peer has the routing id in the first frame"
        } else if because(DropReason::Hwm) {
            ": a peer was too slow; see --send-hwm and --nodrop"
        } else {
            ""
        };
        match self.socket.unsent() {
            0 => Ok(()),
            unsent => bail!("{} not sent{hint}", counted(unsent, "message")),
        }
    }
}
