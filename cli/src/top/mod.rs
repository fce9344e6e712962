//! `zestmq top`.

mod args;
mod harmless;
mod json;
mod table;
mod terminal;
mod topics;
mod view;

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep_until;

pub use self::args::Args;
use self::topics::{Order, Topics};
use crate::lines::LineWriter;
use crate::recording::Clock;
use crate::socket::Socket;
use crate::supervisor::Stop;

/// How many messages are taken between looks at the clock and the keyboard.
const BURST: u64 = 256;

pub fn run(mut args: Args) -> Result<()> {
    args.link.connect.append(&mut args.endpoints);
    let (socket, topics, supervisor) = (args.socket()?, args.topics()?, args.link.supervisor);
    let job = async move |stop: Stop| {
        terminal::hold_messages();
        args.link.attach(&socket).await?;
        let mut top = Top::new(&args, socket, topics);
        if io::stdout().is_terminal() {
            stop.unless_requested(view::show(&mut top)).await.unwrap_or(Ok(()))
        } else {
            top.print_updates(stop).await
        }
    };
    let outcome = supervisor.run(&[], job, || {});
    // Here rather than in the job, which a second signal leaves behind.
    terminal::give_back();
    outcome
}

struct Top {
    socket: Socket,
    endpoints: String,
    topics: Topics,
    order: Order,
    most_rows: usize,
    clock: Clock,
    interval: Duration,
    interval_start: Instant,
    updates_left: Option<u64>,
}

enum Wake<T> {
    Update,
    Input(T),
}

impl Top {
    fn new(args: &Args, socket: Socket, topics: Topics) -> Self {
        let endpoints = args.link.connect.iter().chain(&args.link.bind);
        Self {
            socket,
            endpoints: endpoints.map(ToString::to_string).collect::<Vec<_>>().join(", "),
            topics,
            order: args.sort,
            most_rows: args.rows.unwrap_or(usize::MAX),
            clock: Clock::start(),
            interval: args.interval,
            interval_start: Instant::now(),
            updates_left: args.count.map(NonZeroU64::get),
        }
    }

    fn is_done(&self) -> bool {
        self.updates_left == Some(0)
    }

    async fn print_updates(&mut self, stop: Stop) -> Result<()> {
        let mut output = LineWriter::open(None)?;
        while !self.is_done() {
            // A signal cuts the interval short, so that the last line has the final totals.
            if let Wake::Input(()) = self.receive_until(stop.requested()).await? {
                self.end_interval();
                self.updates_left = Some(0);
            }
            let update = json::line(self)?;
            output.push(|line| line.extend_from_slice(update.as_bytes()));
            output.flush()?;
        }
        Ok(())
    }

    /// Takes messages until the interval ends or `input` comes.
    async fn receive_until<T>(&mut self, input: impl Future<Output = T>) -> Result<Wake<T>> {
        let mut end = pin!(sleep_until((self.interval_start + self.interval).into()));
        let mut input = pin!(input);
        // Even if showing takes longer than an interval, messages get their turn.
        self.take(self.socket.unread());
        loop {
            tokio::select! {
                biased;
                input = &mut input => return Ok(Wake::Input(input)),
                () = &mut end => break,
                message = self.socket.recv() => {
                    self.topics.add(&message?, Instant::now());
                    self.take(BURST);
                }
            }
        }
        self.end_interval();
        Ok(Wake::Update)
    }

    fn take(&mut self, most: u64) {
        let now = Instant::now();
        for message in (0..most).map_while(|_| self.socket.try_recv()) {
            self.topics.add(&message, now);
        }
    }

    fn end_interval(&mut self) {
        let start = std::mem::replace(&mut self.interval_start, Instant::now());
        self.topics.end_interval(self.interval_start - start);
        self.updates_left = self.updates_left.map(|left| left - 1);
    }
}
