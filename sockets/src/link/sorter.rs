//! Sorts what a connection reads into whole messages, pings, and what nobody wants.

use std::borrow::Cow;
use std::mem;
use std::time::Duration;

use bytes::Bytes;
use zestmq_zmtp::{Ack, Command, Header, Item, SessionCommand};

use super::framing::Decode;
use crate::engine::State;
use crate::kind::{Ability, Definition};
use crate::message::{FeedCommand, group};
use crate::pipes::Greeting;
use crate::queue::{Buffer, MAX_HEADER, Queue};
use crate::report::load::Load;
use crate::tuning::{LARGE_FRAME, SLICE_FROM};
use crate::{Cause, DiscardReason, PeerId, ProtocolError, Subscription};

/// A peer that pings faster than it reads gets no more answers than this at a time.
pub(super) const MOST_PINGS: usize = 64;
/// Enough of a frame to tell whether it is a subscription.
const PREVIEW: usize = MAX_HEADER + b"\x09SUBSCRIBE".len();
/// An inbox that holds this much has left the cache, so its memory matters more than one copy.
const LONG_INBOX: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Sorter {
    takes_messages: bool,
    takes_subscriptions: bool,
    /// It takes them as JOIN and LEAVE, and in no other form.
    takes_groups: bool,
    takes_notices: bool,
    pub has_session: bool,
    /// The frames of a message that has not ended yet.
    unfinished: Queue,
    /// The rest of the message under way is of no use.
    is_discarding: bool,
    /// The size so far of that message, unless it began with a subscription.
    discarded_bytes: Option<usize>,
    /// How much is still to come of a frame that is being skipped, and its header.
    skipping: Option<(usize, Header)>,
    /// The inbox was long after the last delivery.
    is_behind: bool,

    pub messages: Queue,
    /// Some of those are a publisher's notices.
    pub has_notices: bool,
    /// The whole messages that were not kept.
    pub unwanted: Load,
    /// The length of a long topic that has begun to arrive.
    pub long_topic: Option<usize>,
    /// The latest acknowledgement, which asks if any did.
    pub ack: Option<Ack>,
    /// Sorting stops after this, and goes on once the connection has its pipe.
    pub greeting: Option<Box<Greeting>>,
    is_greeted: bool,
    /// The contexts to echo.
    pub pings: Vec<Vec<u8>>,
    /// From the latest ping.
    pub ttl: Option<Duration>,
}

impl Sorter {
    pub fn new(kind: &Definition) -> Self {
        Self {
            takes_messages: kind.has(Ability::Receives),
            takes_subscriptions: kind.has(Ability::Publishes),
            takes_groups: kind.has(Ability::Publishes) && kind.has(Ability::Groups),
            takes_notices: kind.has(Ability::Subscribes),
            ..Self::default()
        }
    }

    /// What it holds of a message that has not ended.
    pub fn unfinished(&self) -> Load {
        self.unfinished.load()
    }

    pub fn takes_subscriptions(&self) -> bool {
        self.takes_subscriptions
    }

    /// Whether what is sorted now will wait behind many other messages.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Returns the start of the frame that is not all there, and how much of it to wait for.
    /// `shared` holds the `input`, if that may be kept by reference.
    pub fn sort<'a>(
        &mut self,
        decoder: &mut dyn Decode,
        mut input: &'a [u8],
        shared: Option<&Bytes>,
    ) -> Result<(&'a [u8], usize), Cause> {
        // Only what is a fair part of the buffer may pin it, whatever else the peer filled it with.
        let own = |part: &[u8]| match shared {
            Some(shared) if part.len() >= shared.len() / 4 => shared.slice_ref(part),
            _ => Buffer::copy_of(part).share(),
        };
        while !input.is_empty() {
            if let Some((left, header)) = self.skipping.take() {
                let step = left.min(input.len());
                if step < left {
                    self.skipping = Some((left - step, header));
                } else if !header.command {
                    self.discard(header.size as usize, header.more);
                }
                input = &input[step..];
                continue;
            }
            let (item, used) = decoder.decode(input)?;
            match item {
                Item::Messages { wire, count, payload } => {
                    let load = Load { messages: count, payload, wire: wire.len() };
                    if self.takes_groups {
                        self.unwanted += load;
                    } else if wire.len() < SLICE_FROM {
                        self.messages.push_run(wire, load);
                    } else {
                        self.messages.push_shared_run(own(wire), load);
                    }
                }
                Item::Frame { body, more } => self.sort_frame(body, more, own),
                Item::Command(body) if self.keep_session_command(&body)? => {
                    if self.greeting.is_some() {
                        return Ok((&input[used..], 0));
                    }
                }
                Item::Command(body) => match decoder.obey(&body)? {
                    Some((frame, more)) => {
                        self.sort_frame(frame[..].into(), more, |_| frame.clone())
                    }
                    None => match FeedCommand::parse(&body) {
                        Some(command) => self.keep_command(command, &body),
                        None => self.obey(&body)?,
                    },
                },
                Item::Incomplete { needed } if needed < LARGE_FRAME => return Ok((input, needed)),
                Item::Incomplete { .. } if input.len() < PREVIEW => return Ok((input, PREVIEW)),
                Item::Incomplete { needed } => {
                    self.skipping = self.judge(decoder, input)?.map(|header| (needed, header));
                    if self.skipping.is_none() {
                        return Ok((input, needed));
                    }
                }
            }
            input = &input[used..];
        }
        Ok((input, 0))
    }

    #[inline]
    fn sort_frame(&mut self, body: Cow<'_, [u8]>, more: bool, own: impl Fn(&[u8]) -> Bytes) {
        if self.takes_messages {
            self.keep(body, more, own);
        } else if self.topic_in(false, &body).is_some() {
            self.keep(body, false, own);
            self.is_discarding = more;
        } else {
            self.discard(body.len(), more);
        }
    }

    fn keep(&mut self, body: Cow<'_, [u8]>, more: bool, own: impl Fn(&[u8]) -> Bytes) {
        let is_alone = !more && self.unfinished.is_empty();
        let queue = if is_alone { &mut self.messages } else { &mut self.unfinished };
        match body {
            body if body.len() < SLICE_FROM => queue.push_frame(&body, more),
            Cow::Borrowed(body) => queue.push_shared(own(body), more),
            Cow::Owned(body) => queue.push_shared(body.into(), more),
        };
        if !more {
            self.messages.append(&mut self.unfinished);
        }
    }

    fn discard(&mut self, size: usize, more: bool) {
        if !mem::replace(&mut self.is_discarding, more) {
            self.discarded_bytes = Some(0);
        }
        self.discarded_bytes = self.discarded_bytes.map(|bytes| bytes.saturating_add(size));
        if let Some(payload) = self.discarded_bytes.take_if(|_| !more) {
            self.unwanted += Load { messages: 1, payload, wire: 0 };
        }
    }

    /// The topic in a frame, or in the start of one, if it is a subscription that the socket takes.
    fn topic_in<'a>(&self, is_command: bool, body: &'a [u8]) -> Option<&'a [u8]> {
        let is_first_frame = !self.is_discarding && self.unfinished.is_empty();
        match is_command.then(|| Command::parse(body)) {
            _ if !self.takes_subscriptions || self.takes_groups => None,
            Some(Ok(Command::Subscribe(topic) | Command::Cancel(topic))) => Some(topic),
            None if is_first_frame => Subscription::from_frame(body).map(Subscription::topic),
            _ => None,
        }
    }

    /// Looks at the start of a large frame. Returns its header if it is to be skipped.
    fn judge(
        &mut self,
        decoder: &mut dyn Decode,
        start: &[u8],
    ) -> Result<Option<Header>, ProtocolError> {
        let Some((header, at)) = Header::parse(start) else { return Ok(None) };
        if let Some(topic) = self.topic_in(header.command, &start[at..]) {
            let name = start.len() - at - topic.len();
            self.long_topic = Some((header.size as usize).saturating_sub(name));
        } else if !self.takes_messages {
            return decoder.skip(start);
        }
        Ok(None)
    }

    /// Gives a pipe what has been sorted. Returns whether its inbox has room for more.
    #[inline]
    pub fn deliver(&mut self, state: &mut State, id: PeerId) -> Result<bool, Cause> {
        let has_notices = mem::take(&mut self.has_notices);
        let mut has_room = true;
        if !self.messages.is_empty() {
            has_room = state.deliver(id, &mut self.messages, has_notices);
            self.is_behind = state.pipes[id].inbox.queue().load().wire >= LONG_INBOX;
        }
        if self.unwanted.messages > 0 {
            state.pipes.count_skipped(id, mem::take(&mut self.unwanted), DiscardReason::Unwanted);
        }
        self.ack.take().map_or(Ok(()), |ack| state.apply_ack(id, ack)).map(|()| has_room)
    }

    /// Whether the peer has sent anything but commands of the connection's.
    pub fn has_items(&self) -> bool {
        let is_mid_message =
            !self.unfinished.is_empty() || self.is_discarding || self.skipping.is_some();
        is_mid_message || !self.messages.is_empty() || self.unwanted.messages > 0
    }

    /// Returns false for any other command.
    #[inline]
    fn keep_session_command(&mut self, body: &[u8]) -> Result<bool, ProtocolError> {
        let command = if self.has_session { SessionCommand::parse(body)? } else { None };
        let greeting = match command {
            None => return Ok(false),
            Some(SessionCommand::Ack(ack)) if self.is_greeted => {
                let asks = ack.asks || self.ack.is_some_and(|earlier| earlier.asks);
                self.ack = Some(Ack { asks, ..ack });
                return Ok(true);
            }
            Some(SessionCommand::Ack(_)) => return Err(ProtocolError::Unexpected("RESUME")),
            Some(_) if self.is_greeted => return Err(ProtocolError::Unexpected("ACK")),
            Some(SessionCommand::Resume(request)) => Greeting::Asks(request),
            Some(SessionCommand::Resumed(answer)) => Greeting::Answers(answer),
        };
        (self.greeting, self.is_greeted) = (Some(Box::new(greeting)), true);
        Ok(true)
    }

    fn keep_command(&mut self, command: FeedCommand<'_>, body: &[u8]) {
        let is_notice = matches!(command, FeedCommand::Notice(_));
        let is_taken = if is_notice { self.takes_notices } else { self.takes_subscriptions };
        if is_taken {
            self.messages.push_command(body);
            self.has_notices |= is_notice;
        }
    }

    fn obey(&mut self, command: &[u8]) -> Result<(), ProtocolError> {
        let subscription = match Command::parse(command)? {
            Command::Ping { ttl, context } => {
                self.note_ping(ttl, context);
                None
            }
            _ if self.takes_groups => group::parse_command(command),
            Command::Subscribe(topic) => Some(Subscription::Subscribe(topic)),
            Command::Cancel(topic) => Some(Subscription::Cancel(topic)),
            _ => None,
        };
        // Patterns know subscriptions in one form only: as messages.
        if let Some(subscription) = subscription.filter(|_| self.takes_subscriptions) {
            self.messages.push(&subscription.into());
        }
        Ok(())
    }

    pub fn note_ping(&mut self, ttl: Duration, context: &[u8]) {
        self.ttl = Some(ttl);
        if self.pings.len() < MOST_PINGS {
            self.pings.push(context.to_vec());
        }
    }
}
