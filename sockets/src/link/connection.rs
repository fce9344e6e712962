//! An open connection: a state machine that writes what is queued, reads what has come and keeps the
//! heartbeat, one turn at a time. Reading and writing never wait for each other.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{io, mem};

use futures_core::future::BoxFuture;
use zestmq_zmtp::{Beat, Heartbeat};

use super::handshake::Pings;
use super::hang_up::AnswerCount;
use super::pulse::{now, pinging};
use super::reader::Reader;
use super::websocket::close_frame;
use super::writer::TaskWriter;
use crate::kind::Ability;
use crate::pipes::{AckOrders, Effects, Flushed, Origin};
use crate::settings::options::or_unlimited;
use crate::tuning::CHUNK;
use crate::{Cause, Limit};

/// A ring gives its memory back after one or two of these without traffic.
const REST_AFTER: Duration = Duration::from_secs(1);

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
    pub writer: TaskWriter,
    pub descriptor: i64,
    pub answers: AnswerCount,
    pub heartbeat: Option<Box<Heartbeat>>,
    pings: Pings,
    /// A ping, a pong or an acknowledgement is to be written.
    has_command: bool,
    /// When the session next decides about an acknowledgement.
    ack_deadline: Option<Instant>,
    has_stopped_sending: bool,
    /// Its inbox has had room at some time since it was attached.
    pub has_had_room: bool,
    /// Ends when the authenticator withdraws the peer's admission.
    pub revoked: Option<BoxFuture<'static, ()>>,
    rest_deadline: Option<Instant>,
}

/// Who takes a turn.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Party {
    /// Only the task takes the runtime's word for whether the stream can be read or written. The others ask the kernel.
    #[default]
    Task,
    /// The task, while callers have borrowed the link. It reads only when its timer has fired.
    Lender {
        reads: bool,
    },
    Backstop,
    /// A caller that waits. It stops at a short read, since it looks again before it sleeps.
    Caller,
    /// A caller that is about to sleep.
    Sleeper,
}

/// What one turn has found.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    party: Party,
    /// It has read or written.
    pub has_moved: bool,
    /// It has stopped only to let others have a turn.
    pub has_more: bool,
    /// The inbox takes more.
    pub has_room: bool,
    pub is_stalled: bool,
    /// Only its task can do what comes next.
    pub needs_task: bool,
}

impl Turn {
    /// Whether the link was lent during it.
    pub fn is_for_callers(self) -> bool {
        matches!(self.party, Party::Lender { .. })
    }
}

impl Connection {
    pub fn new(
        origin: Arc<Origin>,
        reader: Reader,
        writer: TaskWriter,
        descriptor: i64,
        pings: Pings,
    ) -> Self {
        let heartbeat = pinging(&origin.options).filter(|_| pings == Pings::Taken);
        let (answers, has_command, revoked, rest_deadline) = Default::default();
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
            rest_deadline,
        }
    }

    /// When it needs a turn even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        let heartbeat = self.heartbeat.as_ref().and_then(|it| it.deadline());
        heartbeat.into_iter().chain(self.ack_deadline).chain(self.rest_deadline).min()
    }

    /// Whether another thread works on a large message for it.
    pub fn has_job(&self) -> bool {
        self.reader.is_sorting() || self.writer.has_job()
    }

    pub fn take_turn(&mut self, cx: &mut Context<'_>, party: Party) -> Result<Turn, End> {
        // That future is the application's, and may need the runtime.
        let revoked =
            self.revoked.as_mut().filter(|_| !matches!(party, Party::Caller | Party::Sleeper));
        if revoked.is_some_and(|revoked| revoked.as_mut().poll(cx).is_ready()) {
            return Err(Cause::Revoked.into());
        }
        let orders = self.writer.core.with(|state| {
            let orders = state.orders(self.writer.id, cx.waker());
            let is_borrowed = !matches!(party, Party::Task | Party::Backstop);
            state.pipes.note_party(self.writer.id, party == Party::Backstop, is_borrowed);
            orders
        });
        let orders = orders.filter(|orders| !orders.hang_up).ok_or(Cause::Closed)?;
        let mut turn = Turn { party, ..Turn::default() };
        self.follow(orders.acks);
        self.has_had_room |= orders.read.is_some();
        if orders.stop_sending && !self.has_stopped_sending {
            self.stop_sending();
        }
        if orders.write {
            self.write(cx, &mut turn)?;
        }
        turn.has_room = match orders.read {
            _ if self.reader.is_sorting() && self.poll_absorb(cx)? != Poll::Ready(true) => false,
            Some(_) if party == (Party::Lender { reads: false }) => true,
            Some(size) => self.read(cx, size, &mut turn)?,
            None => false,
        };
        self.reader.input.rest();
        self.beat(!turn.has_room)?;
        let owes_pong = self.reader.input.websocket.as_ref().is_some_and(|it| it.owes_pong());
        if self.reader.input.decoder.needs_write(cx.waker()) || self.has_command || owes_pong {
            self.write(cx, &mut turn)?;
        }
        self.tend_ring(&mut turn);
        turn.needs_task |= turn.is_stalled || orders.is_closing || self.has_job();
        Ok(turn)
    }

    fn tend_ring(&mut self, turn: &mut Turn) {
        let half = &self.writer.half;
        // Either direction may have taken the wake-up that was meant for the other.
        let reads = turn.has_room && turn.party != Party::Lender { reads: false };
        turn.has_more |= reads && half.has_input() == Some(true);
        turn.has_more |=
            turn.is_stalled && self.writer.awaits_room() && half.can_write() == Some(true);
        if turn.party != Party::Caller && self.rest_deadline.take_if(|it| *it <= now()).is_some() {
            half.rest();
        }
        if self.rest_deadline.is_none() && half.holds_memory() {
            self.rest_deadline = Some(now() + REST_AFTER);
        }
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
        while turn.party != Party::Task
            || self.writer.half.poll_writable(cx).map_err(failed)?.is_ready()
        {
            self.has_command = false;
            let mut effects = Effects::default();
            let flushed = self.writer.take_turn(&mut effects);
            effects.run();
            match flushed.map_err(failed)? {
                Flushed::Stalled => match self.writer.poll_encoded(cx)? {
                    Poll::Ready(has_more) if has_more || turn.party == Party::Task => continue,
                    polled => (turn.is_stalled, turn.needs_task) = (polled.is_ready(), true),
                },
                flushed => {
                    (turn.has_moved, turn.is_stalled) = (true, false);
                    turn.has_more |= flushed == Flushed::Partly;
                }
            }
            break;
        }
        Ok(())
    }

    /// Returns whether the inbox has room for more.
    fn read(&mut self, cx: &mut Context<'_>, size: usize, turn: &mut Turn) -> Result<bool, Cause> {
        let mut total = 0;
        while let Poll::Ready(length) = match turn.party {
            Party::Task => self.reader.poll_read(cx, size),
            _ => self.reader.read_now(size),
        } {
            total += Some(length?).filter(|&length| length > 0).ok_or(Cause::ClosedByPeer)?;
            turn.has_moved = true;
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
            } else if turn.party == Party::Caller && self.reader.was_short() {
                turn.has_more |= self.reader.half.reads_ahead();
                break;
            }
        }
        Ok(true)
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
        if let Some(acks) = acks {
            self.follow(acks);
        }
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
}
