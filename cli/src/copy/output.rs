//! Where records go.

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};
use zestmq::{Message, Req, RequestError, kind};

use super::custody::Keeper;
use super::file_format::FileFormat;
use super::framing::{Framer, Framing};
#[cfg(feature = "kafka")]
use super::kafka::KafkaOutput;
use super::postgres::PostgresOutput;
use super::record::Batch;
use super::route::{End, SocketEnd};
use super::tally::Tally;
use crate::console;
use crate::lines::LineWriter;
use crate::socket::LOOK_INTERVAL;

/// How many times a request may reach a peer and go unanswered.
const ATTEMPTS: u32 = 3;

pub enum Output<'a> {
    File(LineWriter, FileFormat, &'a Tally),
    Socket(SocketOutput<'a>),
    Postgres(PostgresOutput<'a>),
    #[cfg(feature = "kafka")]
    Kafka(KafkaOutput<'a>),
}

impl<'a> Output<'a> {
    pub async fn open(
        end: &'a End,
        batch_size: usize,
        tally: &'a Tally,
        is_verbose: bool,
    ) -> Result<Self> {
        Ok(match end {
            End::File(end) => Self::File(LineWriter::open(end.path.as_deref())?, end.format, tally),
            End::Socket(end) => {
                end.attach(is_verbose).await?;
                let framer = Framer {
                    framing: end.framing,
                    topic: end.topic.clone(),
                    array_records: batch_size,
                    array_bytes: end.max_message_size,
                };
                Self::Socket(SocketOutput { end, framer, tally })
            }
            End::Postgres(end) => Self::Postgres(PostgresOutput::open(end, tally).await?),
            #[cfg(feature = "kafka")]
            End::Kafka(end) => Self::Kafka(KafkaOutput::open(end, tally).await?),
        })
    }

    /// Writes or queues the batch, and adds what a REQ's peer answers to `replies`.
    pub async fn write(&mut self, batch: &Batch, replies: &mut Batch) -> Result<()> {
        match self {
            Self::File(lines, format, tally) => {
                batch.records().for_each(|record| lines.push(|line| format.write(record, line)));
                let before = lines.lines_written();
                let outcome = lines.flush();
                tally.accept((lines.lines_written() - before) as usize);
                outcome
            }
            Self::Socket(socket) => socket.write(batch, replies).await,
            Self::Postgres(table) => table.write(batch).await,
            #[cfg(feature = "kafka")]
            Self::Kafka(topic) => topic.write(batch).await,
        }
    }

    pub fn keeper(&self) -> Keeper<'a> {
        match self {
            Self::Socket(it) if it.end.socket.expects_confirmations() => {
                Keeper::Peers(&it.end.socket)
            }
            Self::File(..) | Self::Socket(_) => Keeper::Nobody,
            Self::Postgres(table) => Keeper::Database(table.commits()),
            #[cfg(feature = "kafka")]
            Self::Kafka(topic) => Keeper::Brokers(topic.deliveries()),
        }
    }
}

pub struct SocketOutput<'a> {
    end: &'a SocketEnd,
    framer: Framer,
    tally: &'a Tally,
}

impl SocketOutput<'_> {
    async fn write(&self, batch: &Batch, replies: &mut Batch) -> Result<()> {
        let (socket, tally) = (&self.end.socket, self.tally);
        let req = socket.typed::<kind::Req>();
        for (message, records) in self.framer.messages(batch) {
            tally.largest_message.raise_to(records);
            let fate = match &req {
                Some(req) => self.request(req, message, replies).await,
                _ if socket.is_publisher() => self.publish(message).await,
                _ => socket.send(message).await.map(|_| Fate::Accepted),
            };
            match fate.with_context(|| format!("cannot send to {}", self.end.endpoint))? {
                Fate::Accepted => tally.accepted.add(records),
                Fate::Unwanted => tally.unwanted.add(records),
                Fate::Missed => {}
            }
            tally.passed.add(records);
        }
        Ok(())
    }

    async fn publish(&self, message: Message) -> Result<Fate> {
        let (subscribers, must_want_it) = self.end.audience();
        if subscribers > 0 && self.tally.passed.get() == 0 && must_want_it {
            self.wait_for_subscribers(Some(&message[0])).await?;
        }
        loop {
            let delivery = self.end.socket.send(message.clone()).await?;
            match (delivery.taken(), delivery.missed()) {
                (0, 0) if subscribers > 0 && self.framer.topic.is_some() => {
                    self.wait_for_subscribers(Some(&message[0])).await?;
                }
                (0, 0)
                    if subscribers > 0
                        && self.end.waits_for_subscribers
                        && self.end.socket.topic_count() == 0 =>
                {
                    self.wait_for_subscribers(None).await?;
                }
                (0, 0) => return Ok(Fate::Unwanted),
                (0, _) => return Ok(Fate::Missed),
                _ => return Ok(Fate::Accepted),
            }
        }
    }

    /// Waits for those of a topic, or else for one of any.
    async fn wait_for_subscribers(&self, topic: Option<&[u8]>) -> Result<()> {
        let (socket, (count, _)) = (&self.end.socket, self.end.audience());
        self.tally.awaited_subscribers.set(count);
        match topic {
            Some(topic) => socket.wait_for_subscribers(topic, count).await?,
            None => {
                while socket.topic_count() == 0 {
                    sleep(LOOK_INTERVAL).await;
                }
            }
        }
        self.tally.awaited_subscribers.set(0);
        Ok(())
    }

    /// Time without a peer costs no attempt, so the request outlasts a restart of any length.
    async fn request(&self, req: &Req, message: Message, replies: &mut Batch) -> Result<Fate> {
        let limit = self.end.request_timeout;
        let mut attempt = 1;
        loop {
            let sent_before = req.stats().sent();
            let failure = match timeout(limit, req.request(message.clone())).await {
                Ok(Ok(reply)) => {
                    Framing::Json.read(&reply, None, replies);
                    return Ok(Fate::Accepted);
                }
                Ok(Err(error @ RequestError::Disconnected)) => error.to_string(),
                Ok(Err(error)) => return Err(error.into()),
                Err(_) if req.stats().sent() == sent_before && !self.end.socket.has_peer() => {
                    self.end.socket.wait_for_peer().await;
                    continue;
                }
                Err(_) => format!("no reply within request_timeout_ms, {} ms", limit.as_millis()),
            };
            if attempt == ATTEMPTS {
                bail!("{failure}, on the last of {ATTEMPTS} attempts");
            }
            attempt += 1;
            let endpoint = &self.end.endpoint;
            console::warn(format_args!(
                "{endpoint}: {failure}; asking again, so it may arrive twice"
            ));
        }
    }
}

enum Fate {
    Accepted,
    /// No subscriber wanted it.
    Unwanted,
    /// Every subscriber that wanted it was full.
    Missed,
}
