//! Sessions, which let a pipe and its peer go on where a connection broke. `docs/delivery.md` has the protocol.
//!
//! The outbox keeps what is not confirmed, and the inbox counts what is taken. This is what passes between the
//! two ends.

mod accounts;
mod acks;
mod ending;
mod goodbye;
mod opening;

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use zestmq_zmtp::{Ack, Resumed, SessionName};

pub(super) use accounts::Account;
pub(crate) use acks::AckOrders;
pub(crate) use opening::Greeting;
pub(super) use opening::History;

use super::{Deadline, Pipe, Pipes, Role};
use crate::{Cause, Limit, PeerId};

/// The most that calls wait for a peer to resume. It outlasts a redial, and hardly delays failing over.
const CALLS_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Session {
    name: SessionName,
    /// The dialler's latest attempt, at the end that was dialled.
    attempt: u64,
    /// The answer that this connection is owed.
    answer: Option<Box<Resumed>>,
    /// A connection that has come to resume, until the pipe's owner takes it.
    resuming: Option<Box<dyn Any + Send>>,
    /// The last acknowledgement in each direction.
    told: Ack,
    heard: Ack,
    timing: acks::Timing,
    /// Someone here waits for confirmations, and the peer is yet to be told.
    wants_to_ask: bool,
    /// How many items this end will ever have taken, once it closes.
    final_count: Option<u64>,
    /// Its runtime has ended, and the application may yet read what is unread, or close.
    is_undecided: bool,
    /// It leaves with no final count, so that its peer sends nothing again.
    withholds_count: bool,
    /// The peer is to be told that this end has finished, once all is written.
    pub is_leaving: bool,
    /// It has waited long enough for its last messages to be taken.
    has_waited: bool,
    /// It held too much while its peer was absent, and is about to end.
    is_evicted: bool,
}

/// What a socket knows of all its sessions.
#[derive(Default)]
pub(super) struct Sessions {
    /// Its number in the names of sessions that peers dial.
    socket: Option<u64>,
    /// The pipes of the sessions that peers have dialled, by session id.
    accepted: HashMap<u128, PeerId>,
    /// The pipes that keep messages for a successor, by its identity.
    kept_for_successors: HashMap<u64, PeerId>,
    /// How many peers have joined.
    lineages: u64,
    /// How many times messages have come back to an outbox, or gone to another.
    moves: u64,

    kept_bytes: usize,
    absent_bytes: usize,
    /// The pipes that make up `absent_bytes`, by how much each holds.
    absent: BTreeSet<(usize, PeerId)>,
    /// How many pipes have a connection whose peer takes messages.
    serving: usize,
    /// How many pipes have asked a plain peer to leave, and still read from it.
    draining: usize,
}

impl Session {
    fn new(name: SessionName) -> Box<Self> {
        Box::new(Self {
            name,
            attempt: 0,
            answer: None,
            resuming: None,
            told: Ack::default(),
            heard: Ack::default(),
            timing: acks::Timing::default(),
            wants_to_ask: false,
            final_count: None,
            is_undecided: false,
            withholds_count: false,
            is_leaving: false,
            has_waited: false,
            is_evicted: false,
        })
    }
}

impl Pipe {
    /// Whether its session held too much while the peer was absent, and is about to end.
    fn is_evicted(&self) -> bool {
        self.session.as_ref().is_some_and(|it| it.is_evicted)
    }

    /// Whether its peer has said that it sends no more, and will not return.
    pub fn has_peer_finished(&self) -> bool {
        self.session.as_ref().is_some_and(|it| it.heard.has_finished)
    }

    /// Whether its peer has said goodbye without having taken anything.
    pub fn has_peer_left_all_untaken(&self) -> bool {
        self.session.as_ref().is_some_and(|it| it.heard.is_final && it.heard.taken == 0)
    }

    /// Whether its session could go on over another connection, and has any reason to.
    pub fn can_resume(&self) -> bool {
        let Some(session) = self.live_session() else {
            return false;
        };
        let can_meet = match self.origin.role {
            Role::Bind => self.origin.is_listening() && !self.is_closed(),
            Role::Connect if self.is_closed() => {
                !session.heard.is_final && (self.outbox.is_in_doubt() || !self.outbox.is_drained())
            }
            Role::Connect => true,
        };
        can_meet && !session.heard.has_finished && !session.is_evicted
    }
}

impl Pipes {
    /// Changes whenever a position in an outbox may have lost its meaning.
    pub fn moves(&self) -> u64 {
        self.sessions.moves
    }

    pub(super) fn note_moves(&mut self) {
        self.sessions.moves += 1;
    }

    /// Gives a peer whose connection has broken its time to resume.
    pub fn await_return(&mut self, id: PeerId) {
        let limit = self.slots[id].origin.options.session_timeout;
        let limit = if self.rules.shape().makes_calls { limit.min(CALLS_TIMEOUT) } else { limit };
        self.set_timeout(id, Deadline::Absence, limit);
        self.expect_connection(id);
    }

    /// Why a pipe's [`Deadline::Absence`] has come.
    pub fn absence_cause(&self, id: PeerId) -> Cause {
        match self.slots[id].is_evicted() {
            true => Cause::Limit(Limit::Absent(self.options().max_absent)),
            false => Cause::SessionTimeout,
        }
    }
}
