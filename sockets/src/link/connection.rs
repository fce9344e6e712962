//! The task of one connection. Reading and writing never wait for each other.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use std::{io, mem};

use futures_core::future::BoxFuture;
use zestmq_transport::Stream;
use zestmq_zmtp::Beat;

use super::handshake::{Opening, Pings};
use super::hang_up::{Answers, Parting, say_last_words};
use super::output::Output;
use super::pulse::{Pulse, now};
use super::reader::Reader;
use super::websocket::close_frame;
use super::writer::{Lease, Writer};
use super::{Outcome, Owner, Reached};
use crate::engine::{State, yield_to_runtime};
use crate::kind::Ability;
use crate::options::or_unlimited;
use crate::pipes::{Effects, Flushed};
use crate::process::spawn;
use crate::tuning::{CHUNK, SPIN_READ, SPINS};
use crate::{Cause, DiscardReason, EventKind, Limit, Options};

/// More than the kernel can hold of a peer that is gone.
const MOST_SALVAGED: usize = 32 << 20;

/// Why a connection stops.
enum End {
    Now(Cause),
    /// The peer has gone, and the kernel may still have some of what it sent.
    AfterSalvage(Cause),
}

impl<C: Into<Cause>> From<C> for End {
    fn from(cause: C) -> Self {
        Self::Now(cause.into())
    }
}

struct Connection<'a> {
    owner: &'a Owner,
    reader: Reader,
    writer: Lease,
    pulse: Option<Box<Pulse>>,
    pings: Pings,
    descriptor: i64,
    /// A ping or pong waits in the writer.
    has_command: bool,
    answers: Answers,
    /// Ends when the authenticator withdraws the peer's admission.
    revoked: Option<BoxFuture<'static, ()>>,
    busy_until: Option<Instant>,
}

/// Shakes hands on these `terms`, and carries the pipe's messages for as long as the connection lasts.
pub(super) async fn serve(owner: &Owner, stream: Box<Stream>, terms: Arc<Options>) -> Outcome {
    let (events, subject) = (&owner.core.events, owner.subject().over(&stream));
    // The stream, opening and closing are boxed, so that the task does not carry them all its life.
    let mut connection = match Box::pin(Connection::open(owner, stream, terms)).await {
        Ok(connection) => connection,
        Err(cause) => {
            events.emit(&subject, EventKind::HandshakeFailed(cause.clone()));
            return Outcome { reached: Reached::Handshake, cause };
        }
    };
    events.emit(&subject, EventKind::Ready);
    let end = match poll_fn(|cx| connection.poll_absorb(cx)).await {
        Ok(_) => {
            let writer = Arc::clone(&connection.writer.writer);
            // Boxed when first polled, since only a reader that pauses needs its memory.
            let mut hung_up = pin!(async { Box::pin(writer.half.hung_up()).await });
            poll_fn(|cx| connection.poll(cx, hung_up.as_mut())).await
        }
        Err(cause) => End::Now(cause),
    };
    let cause = Box::pin(connection.close(end)).await;
    owner.await_work().await;
    events.emit(&subject, EventKind::Disconnected(cause.clone()));
    Outcome { reached: Reached::Ready, cause }
}

impl<'a> Connection<'a> {
    async fn open(
        owner: &'a Owner,
        mut stream: Box<Stream>,
        terms: Arc<Options>,
    ) -> Result<Box<Self>, Cause> {
        let Owner { core, id, origin } = owner;
        origin.quirks.tune.iter().for_each(|(tune, value)| tune(stream.descriptor, *value));
        let mut opening = Opening::new(core, origin, &terms);
        let agreement = owner.while_wanted(opening.agree(&mut stream)).await;
        let agreement = match agreement.unwrap_or(Err(Cause::Closed)) {
            Err(cause) if opening.is_with_a_page() => {
                let goodbye = close_frame(origin, &cause);
                spawn(&origin.runtime, async move {
                    say_last_words(stream.reader, &stream.writer, goodbye).await
                });
                return Err(cause);
            }
            agreement => agreement?,
        };

        let output = Output::new(agreement.encoder, core.kind);
        let writer = Writer::new(core, *id, stream.writer, output);
        let attached = core.with(|state| {
            // The gate changes only under this lock, and then ends the connections that it finds.
            origin.gate.still_has(&terms).then_some(()).ok_or(Cause::Revoked)?;
            state.attach(*id, agreement.profile, writer.clone())?;
            let stats = &state.pipes[*id].stats;
            Ok(stats.sent.messages + stats.dropped().messages)
        });
        let earlier_messages = match attached {
            Err(cause) if agreement.input.websocket.is_some() => {
                let (reader, goodbye) = (stream.reader, close_frame(origin, &cause));
                spawn(&origin.runtime, async move {
                    say_last_words(reader, &writer.half, goodbye).await
                });
                return Err(cause);
            }
            attached => attached?,
        };

        Ok(Box::new(Self {
            owner,
            reader: Reader::new(stream.reader, agreement.input),
            writer: Lease::new(writer),
            pulse: Pulse::pinging(&origin.options).filter(|_| agreement.pings == Pings::Taken),
            pings: agreement.pings,
            descriptor: stream.descriptor,
            has_command: false,
            answers: Answers::after(earlier_messages),
            revoked: agreement.revocations.first(),
            busy_until: None,
        }))
    }

    /// Works until the connection should end, and says why.
    fn poll(&mut self, cx: &mut Context<'_>, hung_up: Pin<&mut impl Future>) -> Poll<End> {
        if self.revoked.as_mut().is_some_and(|revoked| revoked.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(Cause::Revoked.into());
        }
        match self.take_turn(cx) {
            Ok(true) => Poll::Pending,
            // A paused reader would never see the end, and a departed peer would keep its place.
            Ok(false) => hung_up.poll(cx).map(|_| End::AfterSalvage(Cause::ClosedByPeer)),
            Err(end) => Poll::Ready(end),
        }
    }

    /// Returns whether the inbox has room for more.
    fn take_turn(&mut self, cx: &mut Context<'_>) -> Result<bool, End> {
        let Owner { core, id, .. } = self.owner;
        let orders = core.with(|state| state.orders(*id, cx.waker()));
        let orders = orders.filter(|orders| !orders.hang_up).ok_or(Cause::Closed)?;
        if orders.yield_core {
            std::thread::yield_now();
        }
        if orders.write {
            self.write(cx)?;
        }
        let has_room = match orders.read {
            _ if self.reader.is_sorting() && self.poll_absorb(cx)? != Poll::Ready(true) => false,
            Some(size) => self.read(cx, size)?,
            None => false,
        };
        self.reader.input.rest();
        self.beat(cx, !has_room)?;
        let owes_pong = self.reader.input.websocket.as_ref().is_some_and(|it| it.owes_pong());
        if self.reader.input.decoder.needs_write(cx.waker()) || self.has_command || owes_pong {
            self.write(cx)?;
        }
        if self.is_busy() {
            yield_to_runtime(cx.waker());
        }
        Ok(has_room)
    }

    fn write(&mut self, cx: &mut Context<'_>) -> Result<(), End> {
        let failed = |error: io::Error| End::AfterSalvage(error.into());
        while self.writer.half.poll_writable(cx).map_err(failed)?.is_ready() {
            self.has_command = false;
            let mut effects = Effects::default();
            let flushed = self.writer.take_turn(&mut effects);
            effects.run();
            match flushed.map_err(failed)? {
                Flushed::Everything => break,
                Flushed::Partly => {
                    yield_to_runtime(cx.waker());
                    break;
                }
                Flushed::Stalled if self.writer.poll_encoded(cx)?.is_pending() => break,
                Flushed::Stalled => {}
            }
        }
        self.stay_busy();
        Ok(())
    }

    /// Returns whether the inbox has room for more.
    fn read(&mut self, cx: &mut Context<'_>, size: usize) -> Result<bool, Cause> {
        let mut turn = 0;
        while let Poll::Ready(length) = self.poll_read(cx, size, turn == 0) {
            turn += Some(length?).filter(|&length| length > 0).ok_or(Cause::ClosedByPeer)?;
            self.stay_busy();
            if let Some(pulse) = &mut self.pulse
                && self.reader.input.shows_life()
            {
                pulse.heartbeat.received(now());
            }
            if self.poll_absorb(cx)? != Poll::Ready(true) {
                return Ok(false);
            }
            // The application should get these while they are in cache, and other peers a turn.
            if turn >= size.max(CHUNK / 4) / 2 {
                yield_to_runtime(cx.waker());
                break;
            }
        }
        Ok(true)
    }

    /// Under busy polling, asks the kernel itself rather than wait for the runtime to notice data.
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        size: usize,
        may_spin: bool,
    ) -> Poll<io::Result<usize>> {
        let polled = self.reader.poll_read(cx, size);
        if polled.is_ready() || !may_spin || !self.is_busy() {
            return polled;
        }
        for _ in 0..SPINS {
            match self.reader.read_now(SPIN_READ) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
        // The peer may be waiting for this very core.
        std::thread::yield_now();
        Poll::Pending
    }

    /// Acts on what has been read. Returns whether the inbox has room for more.
    fn poll_absorb(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Cause>> {
        let sorting = ready!(self.reader.poll_sort(cx));
        let (Owner { core, id, origin }, sorter) = (self.owner, &mut self.reader.input.sorter);
        if let Some(ttl) = sorter.ttl.take().filter(|_| self.pings != Pings::Harmful) {
            if self.pings == Pings::Unknown {
                (self.pings, self.pulse) = (Pings::Taken, Pulse::pinging(&origin.options));
            }
            if self.pulse.is_some() || !ttl.is_zero() {
                let pulse = self.pulse.get_or_insert_with(|| Pulse::new(None, None));
                pulse.heartbeat.received_ping(ttl, now());
            }
            self.writer.queue_pongs(mem::take(&mut sorter.pings));
            self.has_command = true;
        }
        let mut has_room = true;
        if !sorter.messages.is_empty() {
            let has_notices = mem::take(&mut sorter.has_notices);
            has_room = core.with(|state| {
                // A publisher receives subscriptions, which answer nothing.
                if !core.kind.has(Ability::Publishes) {
                    self.answers
                        .note(sorter.messages.len(), state.pipes[*id].stats.accepted.messages);
                }
                state.deliver(*id, &mut sorter.messages, has_notices)
            });
        }
        if sorter.unwanted.messages > 0 {
            let unwanted = mem::take(&mut sorter.unwanted);
            core.with(|state| state.pipes.count_skipped(*id, unwanted, DiscardReason::Unwanted));
        }
        if let Some(length) = sorter.long_topic.take() {
            let most = core.with(|state| state.pipes.options().max_subscription_bytes);
            if length > or_unlimited(most) {
                return Poll::Ready(Err(Cause::Limit(Limit::SubscriptionBytes(most))));
            }
        }
        Poll::Ready(sorting.map(|()| has_room))
    }

    /// Reads what a peer sent before it went, past the HWM, since nothing can wait any more.
    /// Returns a better explanation than the failed write, if there is one.
    async fn salvage(&mut self) -> Option<Cause> {
        let mut total = 0;
        loop {
            if let Err(cause) = poll_fn(|cx| self.poll_absorb(cx)).await {
                return Some(cause);
            } else if total >= MOST_SALVAGED {
                return None;
            } else if total >= CHUNK {
                tokio::task::yield_now().await;
            }
            match self.reader.read_now(CHUNK).ok()? {
                0 => return Some(Cause::ClosedByPeer),
                length => total += length,
            }
        }
    }

    fn beat(&mut self, cx: &mut Context<'_>, is_paused: bool) -> Result<(), Cause> {
        let Some(pulse) = &mut self.pulse else { return Ok(()) };
        pulse.heartbeat.set_paused(is_paused, now());
        while let Some(beat) = pulse.poll(cx) {
            if !matches!(beat, Beat::Ping) {
                return Err(Cause::HeartbeatTimeout);
            }
            self.writer.queue_ping(self.owner.origin.options.heartbeat_ttl.unwrap_or_default());
            self.has_command = true;
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.busy_until.is_some_and(|until| Instant::now() < until)
    }

    fn stay_busy(&mut self) {
        let time = self.owner.origin.options.busy_poll;
        self.busy_until = time.and_then(|time| Instant::now().checked_add(time));
    }

    /// Hands the pipe back, and returns why the connection really ended.
    async fn close(mut self: Box<Self>, end: End) -> Cause {
        let cause = match end {
            End::Now(cause) => cause,
            End::AfterSalvage(cause) => {
                let Owner { core, id, origin } = self.owner;
                core.with(|State { pattern, pipes, .. }| {
                    let pipe = &pipes[*id];
                    if origin.quirks.salvage_once && pipe.has_leftovers() && !pipe.wants_input() {
                        // What is read from now on is discarded, and counted.
                        pattern.disconnect(pipes, *id, cause.clone());
                    }
                });
                self.salvage().await.unwrap_or(cause)
            }
        };
        // The thread that opens a large box has the WebSocket meanwhile.
        if self.reader.is_sorting() && self.owner.origin.endpoint.websocket_path().is_some() {
            let _discarded = poll_fn(|cx| self.reader.poll_sort(cx)).await;
        }
        let Self { owner, reader, writer, answers, descriptor, .. } = *self;
        let (cause, has_tail, is_answered) = owner.core.with(|state| {
            let pipe = &state.pipes[owner.id];
            let cause = pipe.disconnect_cause.as_deref().cloned().unwrap_or(cause);
            let is_closed = pipe.is_closed() && matches!(cause, Cause::Closed);
            let has_tail = is_closed && pipe.stats.sent.messages > 0;
            (cause, has_tail, answers.cover(pipe.stats.accepted.messages))
        });
        let Reader { half: reader, mut input, .. } = reader;
        let websocket = input.websocket.take().and_then(|websocket| {
            let goodbye = [writer.unfinished_commands()?, close_frame(&owner.origin, &cause)];
            Some((websocket, goodbye.concat()))
        });
        let shared = Arc::clone(&writer.writer);
        match websocket {
            // If the link came back, the kernel's old bytes would race those of a new connection.
            _ if matches!(cause, Cause::HeartbeatTimeout) => writer.half.reset_on_close(),
            websocket if has_tail => {
                let parting = Parting { reader, writer: shared, descriptor, websocket };
                parting.hang_up(owner, !is_answered).await;
            }
            Some((_, goodbye)) => {
                let saying = async move { say_last_words(reader, &shared.half, goodbye).await };
                spawn(&owner.origin.runtime, saying);
            }
            None => {}
        }
        let cause = writer.detach(cause);
        input.release_shared_memory(&owner.core, owner.id).await;
        cause
    }
}
