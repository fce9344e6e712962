//! `zestmq cat`.

pub mod args;
pub mod exchange;
pub mod notation;
pub mod plain;
pub mod script;

use std::pin::pin;

use anyhow::{Result, bail};
use zestmq::{Message, SocketType, kind};

pub use self::args::Args;
use self::exchange::Exchange;
use self::script::Script;
use crate::lines::LineWriter;

/// How much of a burst is gathered into one write.
const BURST_SIZE: usize = 64 << 10;

pub fn run(Args { format, script, prefixes, publishing, common }: Args) -> Result<()> {
    let (socket, supervisor) = (common.socket(format)?, common.link.supervisor);
    script.check(&socket)?;
    publishing.apply(&socket)?;
    prefixes.apply(&socket, format)?;
    let job = async move |stop| {
        let mut lines = match &script.send[..] {
            [] => Script::standard_input(format).await?,
            given => Script::given(given, format, &socket)?,
        };
        let cat = Cat {
            exchange: Exchange::new(common, socket),
            spell: format.printer(),
            echoes: script.echo,
            wait_for_subscribers: publishing.wait_for_subscribers,
        };
        let output = &mut LineWriter::open(None)?;
        cat.exchange.run(stop, cat.converse(&mut lines, output), || {}).await
    };
    supervisor.run(job, || {})
}

/// Sends and prints in the order that the type of socket calls for.
pub struct Cat<S> {
    pub exchange: Exchange,
    /// Appends the line for a message that was received.
    pub spell: S,
    pub echoes: bool,
    pub wait_for_subscribers: Option<usize>,
}

impl<S: Fn(&Message, &mut Vec<u8>)> Cat<S> {
    pub async fn converse(&self, script: &mut Script, output: &mut LineWriter) -> Result<()> {
        let socket = &self.exchange.socket;
        match socket.typed::<kind::Req>() {
            _ if self.echoes => self.echo(output).await,
            _ if !socket.can_recv() => self.send_all(script, true).await,
            _ if !socket.can_send() => self.print_all(output).await,
            Some(req) => self.ask(&req, script, output).await,
            _ if socket.socket_type() == SocketType::Rep => self.answer(script, output).await,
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

    async fn print_all(&self, output: &mut LineWriter) -> Result<()> {
        while self.exchange.wants_more() {
            self.add_line(&self.exchange.socket.recv().await?, output);
            while self.exchange.wants_more()
                && output.pending() < BURST_SIZE
                && let Some(message) = self.exchange.socket.try_recv()
            {
                self.add_line(&message, output);
            }
            self.show(output)?;
        }
        Ok(())
    }

    async fn echo(&self, output: &mut LineWriter) -> Result<()> {
        while self.exchange.wants_more() {
            let message = self.exchange.socket.recv().await?;
            self.add_line(&message, output);
            self.show(output)?;
            self.exchange.echo(message).await?;
        }
        Ok(())
    }

    async fn ask(
        &self,
        req: &zestmq::Req,
        script: &mut Script,
        output: &mut LineWriter,
    ) -> Result<()> {
        while self.exchange.wants_more()
            && let Some(request) = script.next().await?
        {
            self.exchange.note_activity();
            let reply = self.exchange.owing(async { Ok(req.request(request).await?) }).await?;
            self.add_line(&reply, output);
            self.show(output)?;
        }
        Ok(())
    }

    async fn answer(&self, script: &mut Script, output: &mut LineWriter) -> Result<()> {
        while self.exchange.wants_more() {
            self.add_line(&self.exchange.socket.recv().await?, output);
            self.show(output)?;
            self.exchange.is_owing.set(true);
            let Some(reply) = script.next().await? else {
                bail!("standard input has no answer for this request; see --send and --echo");
            };
            self.exchange.send(reply).await?;
        }
        Ok(())
    }

    fn add_line(&self, message: &Message, output: &mut LineWriter) {
        output.push(|line| (self.spell)(message, line));
        self.exchange.count_one();
    }

    fn show(&self, output: &mut LineWriter) -> Result<()> {
        output.flush()?;
        self.exchange.note_activity();
        Ok(())
    }
}
