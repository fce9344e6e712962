//! An open connection: a state machine that writes what is queued, reads what has come and keeps the
//! heartbeat, one turn at a time. Reading and writing never wait for each other.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use std::{io, mem};

use futures_core::future::BoxFuture;
use zestmq_zmtp::{Beat, Heartbeat};

use super::handshake::Pings;
use super::hang_up::Answers;
use super::pulse::{now, pinging};
use super::reader::Reader;
use super::websocket::close_frame;
use super::writer::Lease;
use crate::kind::Ability;
use crate::pipes::{AckOrders, Effects, Flushed, Origin};
use crate::settings::options::or_unlimited;
use crate::tuning::{CHUNK, SMALLEST_READ};
use crate::{Cause, Limit};

/// Under busy polling: how many reads, of what size, come between two turns of the runtime.
const SPINS: usize = 32;
const SPIN_READ: usize = 1024;

/// Why a connection stops.
pub(super) enum End {
    Now(Cause),
    /// The peer has gone, and the kernel may still have some of what it sent.
    AfterSalvage(Cause),
}

impl<C: Into<Cause>> From<C> for End {
    fn from(cause: C) -> Self {
        Self::Now(cause.into())
    }
}

pub(super) struct Connection {
    pub origin: Arc<Origin>,
    pub reader: Reader,
    pub writer: Lease,
    pub descriptor: i64,
    pub answers: Answers,
    heartbeat: Option<Box<Heartbeat>>,
    pings: Pings,
    /// A ping, a pong or an acknowledgement is to be written.
    has_command: bool,
    /// When the session next decides about an acknowledgement.
    ack_deadline: Option<Instant>,
    has_stopped_sending: bool,
    /// Its inbox has not been full all its life.
    pub has_had_room: bool,
    /// Ends when the authenticator withdraws the peer's admission.
    pub revoked: Option<BoxFuture<'static, ()>>,
    busy_until: Option<Instant>,
}

/// Whose word a turn takes for whether the stream can be read or written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Asking {
    #[default]
    Runtime,
    /// The runtime is busy, and so knows nothing.
    Kernel,
}

/// What one turn has found.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    asking: Asking,
    /// It has read or written.
    pub has_moved: bool,
    /// It has stopped only to let others have a turn.
    pub has_more: bool,
    /// The inbox takes more.
    pub has_room: bool,
    pub is_stalled: bool,
}

impl Connection {
    pub fn new(
        origin: Arc<Origin>,
        reader: Reader,
        writer: Lease,
        descriptor: i64,
        pings: Pings,
    ) -> Self {
        let heartbeat = pinging(&origin.options).filter(|_| pings == Pings::Taken);
        let (answers, has_command, revoked, busy_until) = Default::default();
        Self {
            origin,
            reader,
            writer,
            descriptor,
            answers,
            heartbeat,
            pings,
            has_command,
            ack_deadline: None,
            has_stopped_sending: false,
            has_had_room: false,
            revoked,
            busy_until,
        }
    }

    /// When it needs a turn even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        let heartbeat = self.heartbeat.as_ref().and_then(|it| it.deadline());
        heartbeat.into_iter().chain(self.ack_deadline).min()
    }

    /// Whether another thread works on a large message for it.
    pub fn has_job(&self) -> bool {
        self.reader.is_sorting() || self.writer.has_job()
    }

    pub fn take_turn(&mut self, cx: &mut Context<'_>, asking: Asking) -> Result<Turn, End> {
        if self.revoked.as_mut().is_some_and(|revoked| revoked.as_mut().poll(cx).is_ready()) {
            return Err(Cause::Revoked.into());
        }
        let orders = self.writer.core.with(|state| {
            let orders = state.orders(self.writer.id, cx.waker());
            if asking == Asking::Kernel {
                state.pipes.note_stand_in(self.writer.id);
            }
            orders
        });
        let orders = orders.filter(|orders| !orders.hang_up).ok_or(Cause::Closed)?;
        let mut turn = Turn { asking, ..Turn::default() };
        self.follow(orders.acks);
        self.has_had_room |= orders.read.is_some();
        if orders.stop_sending && !self.has_stopped_sending {
            self.stop_sending();
        }
        if orders.yield_core && asking == Asking::Runtime {
            std::thread::yield_now();
        }
        if orders.write {
            self.write(cx, &mut turn)?;
        }
        turn.has_room = match orders.read {
            _ if self.reader.is_sorting() && self.poll_absorb(cx)? != Poll::Ready(true) => false,
            Some(size) => self.read(cx, size, &mut turn)?,
            None => false,
        };
        self.reader.input.rest();
        self.beat(!turn.has_room)?;
        let owes_pong = self.reader.input.websocket.as_ref().is_some_and(|it| it.owes_pong());
        if self.reader.input.decoder.needs_write(cx.waker()) || self.has_command || owes_pong {
            self.write(cx, &mut turn)?;
        }
        turn.has_more |= asking == Asking::Runtime && self.is_busy();
        Ok(turn)
    }

    fn follow(&mut self, acks: AckOrders) {
        self.has_command |= acks.write;
        self.ack_deadline = acks.deadline.map(|deadline| deadline.into_std());
    }

    /// Has a plain peer end the connection, after which all that it sent can be read.
    fn stop_sending(&mut self) {
        (self.has_stopped_sending, self.heartbeat, self.pings) = (true, None, Pings::Harmful);
        if self.origin.endpoint.websocket_path().is_some() {
            self.writer.mute(&close_frame(&self.origin, &Cause::Closed));
            self.has_command = true;
        } else {
            self.writer.mute(&[]);
            self.writer.half.shutdown();
        }
    }

    fn write(&mut self, cx: &mut Context<'_>, turn: &mut Turn) -> Result<(), End> {
        let failed = |error: io::Error| End::AfterSalvage(error.into());
        turn.is_stalled = true;
        while turn.asking == Asking::Kernel
            || self.writer.half.poll_writable(cx).map_err(failed)?.is_ready()
        {
            self.has_command = false;
            let mut effects = Effects::default();
            let flushed = self.writer.take_turn(&mut effects);
            effects.run();
            match flushed.map_err(failed)? {
                Flushed::Stalled => match self.writer.poll_encoded(cx)? {
                    Poll::Ready(has_more) if has_more || turn.asking == Asking::Runtime => continue,
                    polled => turn.is_stalled = polled.is_ready(),
                },
                flushed => {
                    (turn.has_moved, turn.is_stalled) = (true, false);
                    turn.has_more |= flushed == Flushed::Partly;
                }
            }
            break;
        }
        self.stay_busy();
        Ok(())
    }

    /// Returns whether the inbox has room for more.
    fn read(&mut self, cx: &mut Context<'_>, size: usize, turn: &mut Turn) -> Result<bool, Cause> {
        let mut total = 0;
        while let Poll::Ready(length) = self.poll_read(cx, size, total == 0, turn.asking) {
            total += Some(length?).filter(|&length| length > 0).ok_or(Cause::ClosedByPeer)?;
            turn.has_moved = true;
            self.stay_busy();
            if let Some(heartbeat) = &mut self.heartbeat
                && self.reader.input.shows_life()
            {
                heartbeat.received(now());
            }
            if self.poll_absorb(cx)? != Poll::Ready(true) {
                return Ok(false);
            }
            // The application should get these while they are in cache, and other peers a turn.
            if total >= size.max(CHUNK / 4) / 2 {
                turn.has_more = true;
                break;
            }
        }
        Ok(true)
    }

    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        size: usize,
        is_first: bool,
        asking: Asking,
    ) -> Poll<io::Result<usize>> {
        if asking == Asking::Kernel {
            // Such a read clears its buffer, and mostly there is nothing to read.
            return self.poll_read_now(if is_first { SMALLEST_READ } else { size });
        }
        let polled = self.reader.poll_read(cx, size);
        if polled.is_ready() || !is_first || !self.is_busy() {
            return polled;
        }
        // Under busy polling, it does not wait for the runtime to notice data.
        (0..SPINS).map(|_| self.poll_read_now(SPIN_READ)).find(Poll::is_ready).unwrap_or_else(
            || {
                // The peer may be waiting for this very core.
                std::thread::yield_now();
                Poll::Pending
            },
        )
    }

    fn poll_read_now(&mut self, size: usize) -> Poll<io::Result<usize>> {
        match self.reader.read_now(size) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            outcome => Poll::Ready(outcome),
        }
    }

    /// Acts on what has been read. Returns whether the inbox has room for more.
    pub fn poll_absorb(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Cause>> {
        let sorting = ready!(self.reader.poll_sort(cx));
        let (core, id, sorter) = (&self.writer.core, self.writer.id, &mut self.reader.input.sorter);
        if let Some(ttl) = sorter.ttl.take().filter(|_| self.pings != Pings::Harmful) {
            if self.pings == Pings::Unknown {
                (self.pings, self.heartbeat) = (Pings::Taken, pinging(&self.origin.options));
            }
            if self.heartbeat.is_some() || !ttl.is_zero() {
                let silent = || Box::new(Heartbeat::new(None, None, now()));
                self.heartbeat.get_or_insert_with(silent).received_ping(ttl, now());
            }
            self.writer.queue_pongs(mem::take(&mut sorter.pings));
            self.has_command = true;
        }
        let (mut has_room, mut acks) = (true, None);
        if !sorter.messages.is_empty() || sorter.unwanted.messages > 0 || sorter.ack.is_some() {
            let heard: Result<_, Cause> = core.with(|state| {
                // A publisher receives subscriptions, which answer nothing.
                if !core.kind.has(Ability::Publishes) {
                    self.answers
                        .note(sorter.messages.len(), state.pipes[id].outbox.accepted().messages);
                }
                has_room = sorter.deliver(state, id)?;
                Ok(state.pipes.review_acks(id))
            });
            acks = Some(heard?);
        }
        if let Some(length) = sorter.long_topic.take() {
            let most = core.with(|state| state.pipes.options().max_subscription_bytes);
            if length > or_unlimited(most) {
                return Poll::Ready(Err(Cause::Limit(Limit::SubscriptionBytes(most))));
            }
        }
        acks.into_iter().for_each(|acks| self.follow(acks));
        Poll::Ready(sorting.map(|()| has_room))
    }

    fn beat(&mut self, is_paused: bool) -> Result<(), Cause> {
        let Some(heartbeat) = &mut self.heartbeat else { return Ok(()) };
        heartbeat.set_paused(is_paused, now());
        while let Some(beat) = heartbeat.poll(now()) {
            if !matches!(beat, Beat::Ping) {
                return Err(Cause::HeartbeatTimeout);
            }
            self.writer.queue_ping(self.origin.options.heartbeat_ttl.unwrap_or_default());
            self.has_command = true;
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.busy_until.is_some_and(|until| Instant::now() < until)
    }

    fn stay_busy(&mut self) {
        let time = self.origin.options.busy_poll;
        self.busy_until = time.and_then(|time| Instant::now().checked_add(time));
    }
}
