//! `zestmq copy`: one batch at a time goes from the input to the output, so a slow output holds
//! up the input and nothing piles up between them.

mod custody;
mod file_format;
mod framing;
mod input;
mod json;
#[cfg(feature = "kafka")]
mod kafka;
mod output;
mod postgres;
mod progress;
mod receipts;
mod record;
mod route;
mod tally;

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use self::custody::Custody;
use self::input::{FileInput, Input, SocketInput};
use self::output::Output;
use self::progress::Progress;
use self::record::{Batch, Room};
use self::route::{End, Route};
use self::tally::Tally;
use crate::console::{self, warn_once};
use crate::lines;
use crate::socket::{LOOK_INTERVAL, UNREAD_BY_PEER};
use crate::supervisor::{Stop, Supervisor};

const EXAMPLES: &str = "\
URLs:
  zeromq://tcp://HOST:PORT?FIELD=VALUE&...   also zmq://HOST:PORT and zeromq://ipc://PATH
      socket_type   pull, sub or rep as input; push, pub or req as output
      bind          false or true
      format        raw_framed, raw or json
      topic, request_timeout_ms, nodrop, wait_for_subscribers, send_hwm, recv_hwm, heartbeat_ms,
      resend_unconfirmed, max_message_size, curve_secret_file, curve_server_file, curve_allow,
      tls_cert_file, tls_key_file, tls_ca_file, tls_name, allow_origin
  file:///PATH?format=FORMAT                 normal, text, json or raw; output appends
  postgres://USER:PASSWORD@HOST/DATABASE?table=NAME&...   an output
      auto_create_table, columns=auto, sslmode, sslrootcert; PGPASSWORD is read too
  kafka://HOST:PORT?topic=NAME&...           needs a build with --features kafka
      group_id, partition_key, username, password, tls, consumer_options, producer_options
  -                                          standard input or output, one payload per line

Examples:
  Keep whatever is pushed to us:
    zestmq copy --from 'zmq://127.0.0.1:5555?bind=true' --to file:///tmp/orders.jsonl
  Publish lines, and lose none:
    seq 1000 | zestmq copy --from - \\
        --to 'zmq://127.0.0.1:5556?socket_type=pub&bind=true&wait_for_subscribers=1&nodrop=true'
  Keep a feed in a table:
    zestmq copy --from 'zmq://127.0.0.1:5556?socket_type=sub&topic=orders' \\
        --to 'postgres://me@localhost/app?table=orders&auto_create_table=true'
  Run an mq-bridge route:
    zestmq copy --config route.yaml";

/// Move records between ZeroMQ sockets, files, pipes, Kafka and PostgreSQL, in mq-bridge's formats
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The input
    #[arg(long, value_name = "URL", allow_hyphen_values = true)]
    #[arg(required_unless_present = "config")]
    from: Option<String>,
    /// The output
    #[arg(long, value_name = "URL", allow_hyphen_values = true)]
    #[arg(required_unless_present = "config")]
    to: Option<String>,
    /// Take both from the `input:` and `output:` sections of a YAML file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["from", "to"])]
    config: Option<PathBuf>,
    /// Which of the file's routes to run, if it has several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to"])]
    route: Option<String>,
    /// End after this many records
    #[arg(short = 'n', long)]
    count: Option<u64>,
    /// Print connection events
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    supervisor: Supervisor,
}

struct Copy {
    route: Route,
    count: u64,
    linger: Duration,
    is_verbose: bool,
    tally: Tally,
}

pub fn run(args: Args) -> Result<()> {
    let linger = args.supervisor.linger;
    let route = match &args.config {
        Some(path) => Route::from_file(path, args.route.as_deref(), linger)?,
        None => {
            Route::from_urls(&args.from.unwrap_or_default(), &args.to.unwrap_or_default(), linger)?
        }
    };
    let count = args.count.unwrap_or(u64::MAX);
    let copy =
        Arc::new(Copy { route, count, linger, is_verbose: args.verbose, tally: Tally::default() });

    let (job, mut progress) = (Arc::clone(&copy), Progress::new(&copy.route, &copy.tally));
    let outcome = args.supervisor.run(
        copy.route.input.socket().as_slice(),
        async move |stop| job.run(&stop).await,
        || progress.update(),
    );
    console::clear_status();
    if outcome.as_ref().is_err_and(lines::is_closed_pipe) {
        return outcome;
    }
    copy.tally.report(&copy.route, outcome)
}

impl Copy {
    async fn run(&self, stop: &Stop) -> Result<()> {
        let outcome = self.transfer(stop).await;
        let close_input = async {
            if let Some(socket) = self.route.input.socket() {
                socket.close().await;
                socket.warn_of_missed();
            }
        };
        let close_output = async {
            let Some(socket) = self.route.output.socket() else { return Ok(()) };
            // After an error, what came before it gets only the linger time.
            if outcome.is_ok() {
                socket.await_confirmations().await?;
            }
            if outcome.is_err() || stop.is_requested() {
                socket.close().await;
            } else if !socket.close_when_read(self.linger, stop).await {
                console::warn(UNREAD_BY_PEER);
            }
            Ok(())
        };
        let ((), flushed) = tokio::join!(close_input, close_output);
        outcome.and(flushed)
    }

    /// A missing input file must not create the output, and no socket may take messages that an
    /// unwritable output would lose.
    async fn open(&self) -> Result<(Input<'_>, Output<'_>)> {
        let Self { route, tally, is_verbose, .. } = self;
        let output = Output::open(&route.output, route.batch.records, tally, *is_verbose);
        Ok(match &route.input {
            End::File(end) => {
                (Input::File(Box::new(FileInput::open(end, tally).await?)), output.await?)
            }
            End::Socket(end) => {
                let output = output.await?;
                (Input::Socket(SocketInput::open(end, *is_verbose).await?), output)
            }
            #[cfg(feature = "kafka")]
            End::Kafka(end) => {
                let (input, output) = (kafka::KafkaInput::open(end, *is_verbose)?, output.await?);
                input.subscribe()?;
                (Input::Kafka(input), output)
            }
            End::Postgres(_) => unreachable!("it is refused as an input"),
        })
    }

    async fn transfer(&self, stop: &Stop) -> Result<()> {
        let Some(ends) = stop.unless_requested(self.open()).await else { return Ok(()) };
        let (mut input, mut output) = ends?;
        let custody = Custody::new(input.source(), output.keeper());
        let outcome = loop {
            let Err(error) = self.copy_and_confirm(&mut input, &mut output, &custody, stop).await
            else {
                break Ok(());
            };
            match custody.rewind(error) {
                Ok(confirmed) => self.tally.rewind(confirmed, &self.route),
                Err(error) => break Err(error),
            }
            console::warn("a subscriber left without confirming its records, so they go out again");
        };
        let finished = input.finish();
        outcome.and(finished)
    }

    async fn copy_and_confirm(
        &self,
        input: &mut Input<'_>,
        output: &mut Output<'_>,
        custody: &Custody<'_>,
        stop: &Stop,
    ) -> Result<()> {
        let (passed, news) = watch::channel(0);
        let mut confirming = pin!(custody.follow(news));
        let mut copying = pin!(self.copy(input, output, custody, passed, stop));
        // After an error, what came before it gets only the linger time.
        tokio::select! {
            biased;
            Err(error) = &mut confirming => {
                if let Some(socket) = self.route.input.socket() {
                    socket.stop_receiving();
                    _ = timeout(self.linger, copying).await;
                }
                Err(error)
            }
            copied = &mut copying => match (copied, self.route.output.socket()) {
                (Ok(()), Some(socket)) => socket.mentioning_confirmations(confirming).await,
                (Ok(()), None) => confirming.await,
                (failed, _) => {
                    _ = timeout(self.linger, confirming).await;
                    failed
                }
            },
        }
    }

    /// Ends if the stop finds the output waiting for subscribers, whose records Kafka keeps.
    async fn until_stopped_without_subscribers(&self, stop: &Stop) {
        stop.requested().await;
        while !self.route.input.is_kafka() || self.tally.awaited_subscribers.get() == 0 {
            sleep(LOOK_INTERVAL).await;
        }
    }

    /// Tells `passed` how many records the output has taken so far.
    async fn copy(
        &self,
        input: &mut Input<'_>,
        output: &mut Output<'_>,
        custody: &Custody<'_>,
        passed: watch::Sender<u64>,
        stop: &Stop,
    ) -> Result<()> {
        let (mut batch, mut replies) = (Batch::default(), Batch::default());
        while let left @ 1.. = self.count.saturating_sub(self.tally.read.get()) {
            let left = usize::try_from(left).unwrap_or(usize::MAX);
            let room = Room { records: left.min(self.route.batch.records), ..self.route.batch };
            if !input.read(&mut batch, room, stop).await? {
                break;
            }
            let requester = input.requester();
            // An answer acknowledges a whole request, so the count never splits one.
            if batch.len() > left && requester.is_none() {
                self.tally.surplus.set(batch.len() - left);
                batch.truncate(left);
            }
            self.tally.read.add(batch.len());
            custody.note_subscribers(self.tally.passed.get());
            let written = tokio::select! {
                biased;
                written = output.write(&batch, &mut replies) => written,
                () = self.until_stopped_without_subscribers(stop) => {
                    self.tally.read.set(self.tally.passed.get() as usize);
                    Ok(())
                }
            };
            if let Some(requester) = requester {
                written?;
                custody.secure(self.tally.passed.get()).await.1?;
                requester.answer(&replies).await?;
            } else {
                passed.send_replace(self.tally.passed.get());
                written?;
                if !replies.is_empty() {
                    warn_once!("replies are discarded, since only a rep input can relay them");
                }
            }
            batch.clear();
            replies.clear();
            // Confirming shares this thread, which the next write may block.
            yield_now().await;
        }
        Ok(())
    }
}
