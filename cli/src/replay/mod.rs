//! `zestmq replay`.

mod args;
mod audience;
mod pace;

use std::cell::RefCell;
use std::future::pending;
use std::time::Instant;

use anyhow::{Error, Result};
use zestmq::SocketType::{Channel, Client, Dealer, Dgram, Pair, Req, Router};
use zestmq::{Endpoint, Message, SendError, kind};

pub use self::args::Args;
use self::pace::Pace;
use crate::cat::exchange::{Exchange, supervise};
use crate::console;
use crate::lines::LineWriter;
use crate::recording::{Entry, LONGEST_LINE, Reader};

pub fn run(args: Args) -> Result<()> {
    let (socket, supervisor) = (args.socket()?, args.common.link.supervisor);
    let job = async move |stop, socket| {
        let reader = Reader::standard_input(args.max_line_size.unwrap_or(LONGEST_LINE)).await?;
        // Nobody's groups are heard of over UDP.
        let is_udp = args.common.link.connect.iter().any(Endpoint::is_udp);
        let subscribers = args.publishing.wait_for_subscribers.unwrap_or((!is_udp).into());
        let mut exchange = Exchange::new(args.common, socket);
        exchange.is_lossless = true;
        if subscribers > 0 {
            exchange.unmatched_hint = ", since no subscription matched";
        }
        let replay = Replay {
            exchange,
            subscribers,
            spell: args.format.unwrap_or_default().printer(),
            output: LineWriter::open(None)?.into(),
        };
        replay.exchange.run(stop, replay.play(reader, args.speed), async { Ok(()) }).await
    };
    supervise(supervisor, socket, job)
}

struct Replay<S> {
    exchange: Exchange,
    /// How many a publisher starts with.
    subscribers: usize,
    /// Appends the line for a message that came back.
    spell: S,
    output: RefCell<LineWriter>,
}

impl<S: Fn(&Message, &mut Vec<u8>)> Replay<S> {
    async fn play(&self, reader: Reader, speed: f64) -> Result<()> {
        let sending = async {
            let outcome = self.send_all(reader, speed).await;
            // What came before a bad line still gets as long as its peer needs.
            self.exchange.socket.await_confirmations().await.and(outcome)?;
            if let Dealer | Router | Pair | Client | Channel | Dgram =
                self.exchange.socket.socket_type()
            {
                self.exchange.wait_for_silence().await;
            }
            Ok(())
        };
        tokio::select! {
            outcome = sending => outcome,
            outcome = self.print_what_comes() => outcome,
        }
    }

    async fn send_all(&self, mut reader: Reader, speed: f64) -> Result<()> {
        let (mut pace, mut is_first) = (Pace::new(speed, Instant::now()), true);
        while self.exchange.wants_more() {
            let (time, message) = match reader.next().await? {
                Some(Entry::Message { time, message }) => (time, message),
                Some(Entry::Header) => {
                    pace.begin_recording();
                    continue;
                }
                None if is_first => {
                    console::warn("standard input has no messages");
                    break;
                }
                None => break,
            };
            let delay = pace.delay(time, Instant::now());
            let delivery = async {
                if !delay.is_zero() {
                    self.exchange.pause(delay).await;
                }
                if self.wait_for_audience(is_first).await {
                    pace.restart(Instant::now());
                }
                self.send(message, &mut pace).await
            };
            let blame =
                |error: Error| if error.is::<SendError>() { reader.blame(error) } else { error };
            self.exchange.owing(delivery).await.map_err(blame)?;
            self.exchange.count_one();
            is_first = false;
        }
        Ok(())
    }

    /// Returns whether the pace starts afresh.
    async fn wait_for_audience(&self, is_first: bool) -> bool {
        let socket = &self.exchange.socket;
        match (socket.is_publisher(), is_first) {
            (true, _) if self.subscribers == 0 => return is_first,
            (true, true) => audience::subscribers(&self.exchange, self.subscribers).await,
            (true, false) if socket.topic_count() == 0 => {
                audience::subscribers(&self.exchange, 1).await;
            }
            (false, true) => audience::any_peer(socket).await,
            (_, false) => return false,
        }
        true
    }

    async fn send(&self, mut message: Message, pace: &mut Pace) -> Result<()> {
        let socket = &self.exchange.socket;
        if let Some(req) = socket.typed::<kind::Req>() {
            return self.print(&req.request(message).await?);
        } else if socket.socket_type() != Router {
            return socket.send(message).await.map(drop);
        }
        loop {
            match socket.0.send(message).await {
                Err(SendError::Unroutable(refused)) => message = refused,
                outcome => return Ok(outcome.map(drop)?),
            }
            audience::peer_named(socket, &message[0]).await;
            pace.restart(Instant::now());
        }
    }

    /// A peer whose answers nobody reads would stop reading in turn.
    async fn print_what_comes(&self) -> Result<()> {
        if self.exchange.socket.socket_type() == Req {
            return pending().await;
        }
        loop {
            self.print(&self.exchange.socket.recv().await?)?;
        }
    }

    fn print(&self, message: &Message) -> Result<()> {
        let mut output = self.output.borrow_mut();
        output.push(|line| (self.spell)(message, line));
        self.exchange.note_activity();
        output.flush()
    }
}
