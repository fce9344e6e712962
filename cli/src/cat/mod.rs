//! `zestmq cat`.

pub mod args;
pub mod exchange;
pub mod notation;
pub mod plain;
pub mod script;

use std::cell::RefCell;
use std::pin::pin;

use anyhow::{Result, bail};
use zestmq::SocketType::{self, Rep, Req, XPub};
use zestmq::{Message, kind};

pub use self::args::Args;
use self::exchange::{Exchange, supervise};
use self::script::Script;
use crate::lines::LineWriter;
use crate::remainder::Remainder;
use crate::socket::Socket;
use crate::supervisor::Stop;

/// How much of a burst is gathered into one write.
const BURST_SIZE: usize = 64 << 10;

pub fn run(Args { format, script, prefixes, publishing, common }: Args) -> Result<()> {
    let (socket, supervisor) = (common.socket(format)?, common.link.supervisor);
    script.check(&socket)?;
    publishing.apply(&socket)?;
    prefixes.apply(&socket, format)?;
    let job = async move |stop, socket: Socket| {
        let mut lines = match &script.send[..] {
            [] => Script::standard_input(format).await?,
            given => Script::given(given, format, &socket)?,
        };
        let cat = Cat {
            exchange: Exchange::new(common, socket),
            spell: format.printer(),
            echoes: script.echo,
            wait_for_subscribers: publishing.wait_for_subscribers,
            output: LineWriter::open(None)?.into(),
        };
        cat.run(stop, &mut lines, |_| Ok(())).await
    };
    supervise(supervisor, socket, job)
}

/// Sends and prints in the order that the type of socket calls for.
pub struct Cat<S> {
    pub exchange: Exchange,
    /// Appends the line for a message that was received.
    pub spell: S,
    pub echoes: bool,
    pub wait_for_subscribers: Option<usize>,
    pub output: RefCell<LineWriter>,
}

impl<S: Fn(&Message, &mut Vec<u8>)> Cat<S> {
    /// A message is confirmed once it is printed. After a signal, so are those that their senders cannot take back.
    /// `begin` is called once the socket is attached.
    pub async fn run(
        &self,
        stop: Stop,
        script: &mut Script,
        begin: impl FnOnce(&mut LineWriter) -> Result<()>,
    ) -> Result<()> {
        let socket = &self.exchange.socket;
        // The others receive only in turn, or only subscriptions.
        let collects = socket.can_recv() && !matches!(socket.socket_type(), Req | Rep | XPub);
        if collects {
            socket.confirm_later();
        }
        let print_the_rest = async {
            let mut remainder = collects.then(|| Remainder::of(socket));
            while self.exchange.wants_more()
                && let Some(remainder) = &mut remainder
                && let Some(message) = remainder.next().await
            {
                self.print_burst(&message, || remainder.try_next())?;
            }
            Ok(())
        };
        let work = async {
            begin(&mut self.output.borrow_mut())?;
            self.converse(script).await
        };
        self.exchange.run(stop, work, print_the_rest).await
    }

    async fn converse(&self, script: &mut Script) -> Result<()> {
        let socket = &self.exchange.socket;
        match socket.typed::<kind::Req>() {
            _ if self.echoes => self.echo().await,
            _ if !socket.can_recv() => self.send_all(script, true).await,
            _ if !socket.can_send() => self.print_all().await,
            Some(req) => self.ask(&req, script).await,
            _ if socket.socket_type() == Rep => self.answer(script).await,
            _ => self.send_and_print(script).await,
        }
    }

    async fn send_and_print(&self, script: &mut Script) -> Result<()> {
        let mut sending = pin!(self.send_all(script, false));
        tokio::select! {
            biased;
            Err(error) = &mut sending => return Err(error),
            outcome = self.print_all() => outcome?,
        }
        // Reaching `--count` must not lose the message in hand.
        if self.exchange.is_owing.get() { sending.await } else { Ok(()) }
    }

    async fn send_all(&self, script: &mut Script, counts: bool) -> Result<()> {
        let mut is_first = true;
        while self.exchange.wants_more()
            && let Some(message) = script.next().await?
        {
            if std::mem::take(&mut is_first) {
                self.exchange.is_owing.set(true);
                self.wait_for_audience(&message).await?;
            }
            self.exchange.send(message).await?;
            if counts {
                self.exchange.count_one();
            }
        }
        Ok(())
    }

    /// Some types drop what they cannot deliver at once, and peers take a moment to connect.
    async fn wait_for_audience(&self, first: &Message) -> Result<()> {
        if let Some(count) = self.wait_for_subscribers {
            self.exchange.socket.wait_for_subscribers(&first[0], count).await?;
        } else if matches!(
            self.exchange.socket.socket_type(),
            SocketType::Router | SocketType::XSub
        ) {
            self.exchange.socket.wait_for_peer().await;
        }
        Ok(())
    }

    async fn print_all(&self) -> Result<()> {
        while self.exchange.wants_more() {
            let socket = &self.exchange.socket;
            self.print_burst(&socket.recv().await?, || socket.try_recv())?;
        }
        Ok(())
    }

    fn print_burst(
        &self,
        first: &Message,
        mut next: impl FnMut() -> Option<Message>,
    ) -> Result<()> {
        self.add_line(first);
        while self.exchange.wants_more()
            && self.output.borrow().pending() < BURST_SIZE
            && let Some(message) = next()
        {
            self.add_line(&message);
        }
        self.show()
    }

    async fn echo(&self) -> Result<()> {
        while self.exchange.wants_more() {
            let message = self.exchange.socket.recv().await?;
            self.add_line(&message);
            self.show()?;
            self.exchange.echo(message).await?;
        }
        Ok(())
    }

    async fn ask(&self, req: &zestmq::Req, script: &mut Script) -> Result<()> {
        while self.exchange.wants_more()
            && let Some(request) = script.next().await?
        {
            self.exchange.note_activity();
            let reply = self.exchange.owing(async { Ok(req.request(request).await?) }).await?;
            self.add_line(&reply);
            self.show()?;
        }
        Ok(())
    }

    async fn answer(&self, script: &mut Script) -> Result<()> {
        while self.exchange.wants_more() {
            self.add_line(&self.exchange.socket.recv().await?);
            self.show()?;
            self.exchange.is_owing.set(true);
            let Some(reply) = script.next().await? else {
                bail!("standard input has no answer for this request; see --send and --echo");
            };
            self.exchange.send(reply).await?;
        }
        Ok(())
    }

    fn add_line(&self, message: &Message) {
        self.output.borrow_mut().push(|line| (self.spell)(message, line));
        self.exchange.count_one();
    }

    fn show(&self) -> Result<()> {
        let mut output = self.output.borrow_mut();
        let (before, outcome) = (output.lines_written(), output.flush());
        self.exchange.socket.confirm((output.lines_written() - before) as usize);
        outcome?;
        self.exchange.note_activity();
        Ok(())
    }
}
