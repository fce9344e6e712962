//! Where records go.

use anyhow::{Context, Result, bail};
use tokio::time::timeout;
use zestmq::{Message, Req, RequestError, kind};

use super::file_format::FileFormat;
use super::framing::{Framer, Framing};
use super::record::Batch;
use super::route::{End, SocketEnd};
use super::tally::Tally;
use crate::console;
use crate::lines::LineWriter;

/// How many times a request may reach a peer and go unanswered.
const ATTEMPTS: u32 = 3;

pub enum Output<'a> {
    File(LineWriter, FileFormat, &'a Tally),
    Socket(SocketOutput<'a>),
}

impl<'a> Output<'a> {
    pub async fn open(
        end: &'a End,
        batch_size: usize,
        tally: &'a Tally,
        is_verbose: bool,
    ) -> Result<Self> {
        let end = match end {
            End::File(end) => {
                return Ok(Self::File(LineWriter::open(end.path.as_deref())?, end.format, tally));
            }
            End::Socket(end) => end,
        };
        end.attach(is_verbose).await?;
        let framer = Framer {
            framing: end.framing,
            topic: end.topic.clone(),
            array_records: batch_size,
            array_bytes: end.max_message_size,
        };
        Ok(Self::Socket(SocketOutput { end, framer, tally }))
    }

    /// Writes or queues the batch, and adds what a REQ's peer answers to `replies`. With `confirm`,
    /// it returns only when the records have left this process.
    pub async fn write(&mut self, batch: &Batch, confirm: bool, replies: &mut Batch) -> Result<()> {
        match self {
            Self::File(lines, format, tally) => {
                batch.records().for_each(|record| lines.push(|line| format.write(record, line)));
                let before = lines.lines_written();
                let outcome = lines.flush();
                tally.accepted.add((lines.lines_written() - before) as usize);
                outcome
            }
            Self::Socket(socket) => socket.write(batch, confirm, replies).await,
        }
    }
}

pub struct SocketOutput<'a> {
    end: &'a SocketEnd,
    framer: Framer,
    tally: &'a Tally,
}

impl SocketOutput<'_> {
    async fn write(&self, batch: &Batch, confirm: bool, replies: &mut Batch) -> Result<()> {
        let (socket, tally) = (&self.end.socket, self.tally);
        let req = socket.typed::<kind::Req>();
        for (message, records) in self.framer.messages(batch) {
            tally.largest_message.raise_to(records);
            let fate = match &req {
                Some(req) => self.request(req, message, replies).await,
                _ if socket.is_publisher() => self.publish(message).await,
                _ if confirm => self.push_until_written(message).await,
                _ => socket.send(message).await.map(|_| Fate::Accepted),
            };
            match fate.with_context(|| format!("cannot send to {}", self.end.endpoint))? {
                Fate::Accepted => tally.accepted.add(records),
                Fate::Unwanted => tally.unwanted.add(records),
                Fate::Missed => {}
            }
        }
        // Without nodrop, no subscriber may hold up the others.
        if confirm && self.end.nodrop {
            socket.flush().await?;
        }
        Ok(())
    }

    async fn push_until_written(&self, message: Message) -> Result<Fate> {
        let socket = &self.end.socket;
        loop {
            let sent_before = socket.stats().sent();
            socket.send(message.clone()).await?;
            socket.flush().await?;
            if socket.stats().sent() != sent_before {
                return Ok(Fate::Accepted);
            }
            self.tally.repeated.add(1);
        }
    }

    async fn publish(&self, message: Message) -> Result<Fate> {
        let is_first = self.tally.accepted.get() == 0 && self.tally.unwanted.get() == 0;
        let waits = self.end.wait_for_subscribers > 0;
        if waits && is_first {
            self.wait_for_subscribers(&message[0]).await?;
        }
        loop {
            let delivery = self.end.socket.send(message.clone()).await?;
            match (delivery.taken(), delivery.missed()) {
                // Without a topic frame, subscribers may simply not want this payload.
                (0, 0) if waits && self.framer.topic.is_some() => {
                    self.wait_for_subscribers(&message[0]).await?;
                }
                (0, 0) => return Ok(Fate::Unwanted),
                (0, _) => return Ok(Fate::Missed),
                _ => return Ok(Fate::Accepted),
            }
        }
    }

    async fn wait_for_subscribers(&self, topic: &[u8]) -> Result<()> {
        self.tally.awaited_subscribers.set(self.end.wait_for_subscribers);
        self.end.socket.wait_for_subscribers(topic, self.end.wait_for_subscribers).await?;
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
