//! The task of one connection. Reading and writing never wait for each other.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use std::{io, mem};

use zestmq_transport::Stream;
use zestmq_zmtp::Beat;

use super::handshake::{self, Pings};
use super::hang_up::hang_up;
use super::output::Output;
use super::pulse::{Pulse, now};
use super::reader::Reader;
use super::writer::{Lease, Writer};
use super::{Outcome, Owner, Reached};
use crate::engine::{State, yield_to_runtime};
use crate::kind::Ability;
use crate::options::or_unlimited;
use crate::pipes::{Effects, Flushed};
use crate::tuning::{CHUNK, SPIN_READ, SPINS};
use crate::{Cause, DiscardReason, EventKind, Limit};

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
    /// The peer has sent messages or pings, so it may send more at any time.
    is_talkative: bool,
    busy_until: Option<Instant>,
}

/// Shakes hands, and carries the pipe's messages for as long as the connection lasts.
pub(super) async fn serve(owner: &Owner, stream: Box<Stream>) -> Outcome {
    let (events, subject) = (&owner.core.events, owner.subject().over(&stream));
    // The stream, opening and closing are boxed, so that the task does not carry them all its life.
    let mut connection = match Box::pin(Connection::open(owner, stream)).await {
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
    async fn open(owner: &'a Owner, mut stream: Box<Stream>) -> Result<Box<Self>, Cause> {
        let Owner { core, id, origin } = owner;
        origin.quirks.tune.iter().for_each(|(tune, value)| tune(stream.descriptor, *value));
        let agreement = handshake::agree(core, origin, &mut stream);
        let agreement = owner.while_wanted(agreement).await.ok_or(Cause::Closed)??;

        let output = Output::new(agreement.encoder, core.kind);
        let writer = Writer::new(core, *id, stream.writer, output);
        core.with(|state| state.attach(*id, agreement.profile, writer.clone()))?;

        Ok(Box::new(Self {
            owner,
            reader: Reader::new(stream.reader, agreement.input),
            writer: Lease::new(writer),
            pulse: Pulse::pinging(&origin.options).filter(|_| agreement.pings == Pings::Taken),
            pings: agreement.pings,
            descriptor: stream.descriptor,
            has_command: false,
            is_talkative: false,
            busy_until: None,
        }))
    }

    /// Works until the connection should end, and says why.
    fn poll(&mut self, cx: &mut Context<'_>, hung_up: Pin<&mut impl Future>) -> Poll<End> {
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
        if self.reader.input.decoder.needs_write(cx.waker()) || self.has_command {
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
            if let Some(pulse) = &mut self.pulse {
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
            (self.has_command, self.is_talkative) = (true, true);
        }
        let mut has_room = true;
        if !sorter.messages.is_empty() {
            let has_notices = mem::take(&mut sorter.has_notices);
            has_room = core.with(|state| state.deliver(*id, &mut sorter.messages, has_notices));
            self.is_talkative |=
                core.kind.has(Ability::Receives) || !core.kind.has(Ability::Publishes);
        }
        if sorter.unwanted.messages > 0 {
            let unwanted = mem::take(&mut sorter.unwanted);
            core.with(|state| state.pipes.count_skipped(*id, unwanted, DiscardReason::Unwanted));
            self.is_talkative = true;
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
        let Self { owner, reader, writer, is_talkative, descriptor, .. } = *self;
        if matches!(cause, Cause::HeartbeatTimeout) {
            // If the link came back, the kernel's old bytes would race those of a new connection.
            writer.half.reset_on_close();
        }
        let has_tail = owner.core.with(|state| {
            let pipe = &state.pipes[owner.id];
            pipe.is_closed() && pipe.stats.sent.messages > 0
        });
        if matches!(cause, Cause::Closed | Cause::ClosedByPeer) {
            writer.say_goodbye();
        }
        if has_tail && matches!(cause, Cause::Closed) {
            writer.half.shutdown();
            hang_up(owner, reader.half, descriptor, is_talkative).await;
        }
        let cause = writer.detach(cause);
        reader.input.release_shared_memory(&owner.core, owner.id).await;
        cause
    }
}
