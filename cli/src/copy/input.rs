//! Where records come from.

use std::iter;
use std::rc::Rc;

use anyhow::{Error, Result};
use zestmq::{Message, SocketType};

use super::custody::Source;
use super::file_format::FileFormat;
use super::framing::Framing;
use super::json;
#[cfg(feature = "kafka")]
use super::kafka::KafkaInput;
use super::receipts::Receipts;
use super::record::{Batch, Room};
use super::route::{FileEnd, SocketEnd};
use super::tally::Tally;
use crate::console;
use crate::lines::LineReader;
use crate::remainder::Remainder;
use crate::socket::Socket;
use crate::supervisor::Stop;

pub struct FileInput<'a> {
    lines: LineReader,
    format: FileFormat,
    tally: &'a Tally,
    /// Held back until the records before it have been copied.
    fault: Option<Error>,
}

impl<'a> FileInput<'a> {
    pub async fn open(end: &FileEnd, tally: &'a Tally) -> Result<Self> {
        let lines = LineReader::open(end.path.as_deref(), end.longest_line).await?;
        Ok(Self { lines, format: end.format, tally, fault: None })
    }

    /// Waits for records and adds those that there is room for. Returns false when there will be no more.
    pub async fn read(&mut self, batch: &mut Batch, room: Room, stop: &Stop) -> Result<bool> {
        // What was read ahead from a pipe exists nowhere else, so only a file may be left at once.
        while !(self.lines.is_file() && stop.is_requested()) {
            if self.fault.is_none() {
                self.fault = self.read_buffered(batch, room).err();
            }
            if !self.lines.is_file() {
                self.tally.lines_ahead.set(self.lines.lines_ahead());
            }
            if !batch.is_empty() {
                return Ok(true);
            } else if let Some(fault) = self.fault.take() {
                return Err(fault);
            } else if stop.is_requested() {
                break;
            } else if let Some(false) =
                stop.unless_requested(self.lines.fill()).await.transpose()?
            {
                return Ok(false);
            }
        }
        if !self.lines.is_file() && self.lines.has_remainder() {
            console::warn("the stop came in the middle of a line, which is not copied");
        }
        Ok(false)
    }

    fn read_buffered(&mut self, batch: &mut Batch, room: Room) -> Result<()> {
        while batch.is_below(room)
            && let Some(line) = self.lines.buffered_line()?
        {
            self.format.read(line, batch).map_err(|error| self.lines.blame(error))?;
        }
        Ok(())
    }
}

pub struct SocketInput<'a> {
    socket: &'a Socket,
    framing: Framing,
    subscription: Option<&'a [u8]>,
    receipts: Rc<Receipts<'a>>,
    /// `None` until the stop.
    remainder: Option<Remainder<'a>>,
}

impl<'a> SocketInput<'a> {
    pub async fn open(end: &'a SocketEnd, is_verbose: bool) -> Result<Self> {
        let (socket, subscription) = (&end.socket, end.topic.as_deref());
        let receipts = Receipts::new(socket).into();
        let input = Self { socket, framing: end.framing, subscription, receipts, remainder: None };
        if let Some(topic) = subscription {
            socket.subscribe(topic)?;
        }
        if !input.awaits_answers() {
            socket.confirm_later();
        }
        end.attach(is_verbose).await?;
        Ok(input)
    }

    /// Waits for messages, and adds their records until there is no room or no more have arrived.
    /// A REP takes one request. Returns false when there will be no more.
    pub async fn read(&mut self, batch: &mut Batch, room: Room, stop: &Stop) -> Result<bool> {
        let Some(first) = self.next(stop).await else { return Ok(false) };
        let is_request = self.awaits_answers();
        let others = iter::from_fn(|| match &mut self.remainder {
            Some(remainder) => remainder.try_next(),
            None => self.socket.try_recv(),
        });
        // Counted in messages too, since some hold no record.
        let mut messages = iter::once(first).chain(others).take(room.records);
        while batch.is_below(room)
            && let Some(message) = messages.next()
        {
            let before = batch.len();
            self.framing.read(&message, self.subscription, batch);
            if !is_request {
                self.receipts.note_message(batch.len() - before);
            }
        }
        Ok(true)
    }

    async fn next(&mut self, stop: &Stop) -> Option<Message> {
        if !stop.is_requested()
            && let Some(received) = stop.unless_requested(self.socket.recv()).await
        {
            return received.ok();
        } else if self.awaits_answers() {
            // An unread request has not been answered, so its sender still has it.
            return None;
        }
        self.remainder.get_or_insert_with(|| Remainder::of(self.socket)).next().await
    }

    /// Whether each read must be followed by an [answer](Self::answer).
    pub fn awaits_answers(&self) -> bool {
        self.socket.socket_type() == SocketType::Rep
    }

    pub async fn answer(&self, replies: &Batch) -> Result<()> {
        self.socket.send(json::write_array(replies.records()).into()).await.map(drop)
    }
}

pub enum Input<'a> {
    File(Box<FileInput<'a>>),
    Socket(SocketInput<'a>),
    #[cfg(feature = "kafka")]
    Kafka(KafkaInput<'a>),
}

impl<'a> Input<'a> {
    pub async fn read(&mut self, batch: &mut Batch, room: Room, stop: &Stop) -> Result<bool> {
        match self {
            Self::File(file) => file.read(batch, room, stop).await,
            Self::Socket(socket) => socket.read(batch, room, stop).await,
            #[cfg(feature = "kafka")]
            Self::Kafka(topics) => topics.read(batch, room, stop).await,
        }
    }

    pub fn source(&self) -> Source<'a> {
        match self {
            Self::Socket(socket) if !socket.awaits_answers() => {
                Source::Peers(socket.receipts.clone())
            }
            #[cfg(feature = "kafka")]
            Self::Kafka(topics) => Source::Brokers(topics.offsets()),
            _ => Source::Nobody,
        }
    }

    /// Blocks until Kafka has the last confirmations.
    pub fn finish(self) -> Result<()> {
        match self {
            #[cfg(feature = "kafka")]
            Self::Kafka(topics) => topics.commit(),
            _ => Ok(()),
        }
    }

    /// The input, if it is a REP.
    pub fn requester(&self) -> Option<&SocketInput<'a>> {
        match self {
            Self::Socket(socket) if socket.awaits_answers() => Some(socket),
            _ => None,
        }
    }
}
