//! Beginning and resuming a session. The end that dials proposes, and the other decides.
//!
//! A proposal stays the same until an answer has used it. So if an answer is lost, the next attempt finds the
//! session that it began, and nothing that was written there is lost.

use std::any::Any;
use std::io;
use std::sync::Arc;

use zestmq_zmtp::{Ack, Resume, Resumed, SessionName};

use super::Session;
use crate::pipes::{Origin, Pipe, Pipes};
use crate::report::peer::Profile;
use crate::{Cause, Notice, PeerId};

/// What the peer said first, after a handshake in which both ends announced sessions.
#[derive(Clone, Copy)]
pub(crate) enum Greeting {
    Asks(Resume),
    Answers(Resumed),
}

/// What a dialler remembers from one connection to the next.
#[derive(Default)]
pub(in crate::pipes) struct History {
    attempt: u64,
    proposal: Option<u128>,
    previous: Option<SessionName>,
    /// The last attempt that got an answer.
    answered: u64,
    /// It has proposed, and the connection that may bring the answer is open.
    awaits_answer: bool,
}

impl History {
    /// Whether its peer completes handshakes and then refuses it, as a ROUTER does for a routing id in use.
    pub fn is_turned_away(&self) -> bool {
        self.attempt > self.answered + 1
    }
}

impl Pipe {
    /// Whether its peer may have begun a session, and be sending into it. Only a goodbye can then tell that peer
    /// that nothing was taken.
    pub(in crate::pipes) fn awaits_answer(&self) -> bool {
        self.history.as_ref().is_some_and(|history| history.awaits_answer)
    }
}

fn random<const N: usize>() -> Result<[u8; N], Cause> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

impl Pipes {
    /// What a `connect` says first on its next connection.
    pub fn propose(&mut self, id: PeerId) -> Result<Resume, Cause> {
        let pipe = &mut self.slots[id];
        let received = pipe.has_session().then(|| pipe.inbox.counts().0);
        let history = pipe.history.get_or_insert_default();
        let proposal = history.proposal.map_or_else(|| random().map(u128::from_ne_bytes), Ok)?;
        (history.attempt, history.proposal) = (history.attempt + 1, Some(proposal));
        history.awaits_answer = true;
        let request =
            Resume { attempt: history.attempt, proposal, previous: history.previous, received };
        self.limit_wait_for_answer(id);
        Ok(request)
    }

    /// Lets a closing pipe end although its proposal has had no answer.
    pub fn stop_awaiting_answer(&mut self, id: PeerId) {
        if let Some(history) = self.slots[id].history.as_mut().filter(|it| it.awaits_answer) {
            history.awaits_answer = false;
            self.wake_owner(id);
        }
    }

    /// Whether a connection that got this greeting goes on with the pipe's session.
    pub fn is_resumed_by(&self, id: PeerId, greeting: Option<Greeting>) -> bool {
        match (self.slots[id].live_session(), greeting) {
            (Some(session), Some(Greeting::Answers(answer))) => session.name == answer.name,
            (session, greeting) => session.is_some() && greeting.is_some(),
        }
    }

    /// Whether any connection to a bind could be one that resumes.
    pub fn has_accepted_sessions(&self) -> bool {
        !self.sessions.accepted.is_empty()
    }

    /// The pipe of the session with this id, if that is this peer's to resume.
    fn find(&self, session: u128, origin: &Arc<Origin>, identity: u64) -> Option<PeerId> {
        let pipe = &self.slots[*self.sessions.accepted.get(&session)?];
        let is_same = pipe.peer.as_ref().is_some_and(|peer| peer.identity == identity);
        (is_same && Arc::ptr_eq(&pipe.origin, origin)).then_some(pipe.id)
    }

    /// The pipes of the sessions that a dialler has ended, and that it wants to go on with.
    pub fn look_up_sessions(
        &mut self,
        origin: &Arc<Origin>,
        identity: u64,
        request: &Resume,
    ) -> Result<[Option<PeerId>; 2], Cause> {
        let previous = request.previous.filter(|name| Some(name.socket) == self.sessions.socket);
        let previous = previous.and_then(|name| self.find(name.id, origin, identity));
        let (ended, resumed) = match request.received {
            Some(_) => (None, previous),
            None => (previous, None),
        };
        let resumed = resumed.or_else(|| self.find(request.proposal, origin, identity));
        if let Some(session) = resumed.and_then(|id| self.slots[id].session.as_mut()) {
            if request.attempt <= session.attempt {
                return Err(Cause::Superseded);
            }
            session.attempt = request.attempt;
        }
        Ok([ended, resumed])
    }

    /// Leaves a connection for the owner of the pipe that it resumes, in place of any earlier one.
    pub fn pass_resuming_connection(&mut self, id: PeerId, resuming: Box<dyn Any + Send>) {
        let earlier = match &mut self.slots[id].session {
            Some(session) => session.resuming.replace(resuming),
            None => Some(resuming),
        };
        self.effects.dispose(earlier);
        self.wake_owner(id);
    }

    pub fn take_resuming_connection(&mut self, id: PeerId) -> Option<Box<dyn Any + Send>> {
        self.slots[id].session.as_mut()?.resuming.take()
    }

    /// Has the pipe's session go on, with what the peer lacks. It must end if this fails.
    pub fn resume_session(&mut self, id: PeerId, greeting: Greeting) -> Result<(), Cause> {
        let pipe = &mut self.slots[id];
        let (before, (received, _)) = (pipe.outbox.unconfirmed(), pipe.inbox.counts());
        let session = pipe.session.as_mut().ok_or(Cause::SessionUnknown)?;
        let theirs = match greeting {
            Greeting::Answers(answer) => answer.received,
            Greeting::Asks(request) => {
                session.answer = Some(Box::new(Resumed { name: session.name, received }));
                request.received.filter(|_| request.previous == Some(session.name)).unwrap_or(0)
            }
        };
        // The last acknowledgement may have been lost.
        (session.told, session.has_waited) = (Ack::default(), session.is_undecided);
        session.timing.urge();
        self.note_moves();
        self.change_outbox(id, |outbox, effects| outbox.resume(theirs, effects))?;
        self.report_unconfirmed(id, before, !self.rules.shape().publishes);
        Ok(())
    }

    /// The name of the session that this greeting begins.
    pub fn name_session(&mut self, id: PeerId, greeting: Greeting) -> Result<SessionName, Cause> {
        match greeting {
            Greeting::Asks(request) if self.sessions.accepted.contains_key(&request.proposal) => {
                Err(Cause::SessionUnknown)
            }
            Greeting::Asks(request) => {
                let socket =
                    self.sessions.socket.map_or_else(|| random().map(u64::from_ne_bytes), Ok)?;
                self.sessions.socket = Some(socket);
                Ok(SessionName { id: request.proposal, socket })
            }
            Greeting::Answers(Resumed { name, received }) => {
                let proposal = self.slots[id].history.as_ref().and_then(|it| it.proposal);
                match received {
                    _ if proposal != Some(name.id) => Err(Cause::SessionUnknown),
                    0 => Ok(name),
                    _ => Err(Cause::FalseCount),
                }
            }
        }
    }

    pub fn begin_session(&mut self, id: PeerId, name: SessionName, greeting: Greeting) {
        let (pipe, mut session) = (&mut self.slots[id], Session::new(name));
        let mut previous = None;
        match (greeting, &mut pipe.history) {
            (Greeting::Answers(_), Some(history)) => {
                (previous, history.proposal) = (history.previous.replace(name), None);
            }
            (Greeting::Asks(request), _) => {
                session.attempt = request.attempt;
                session.answer = Some(Box::new(Resumed { name, received: 0 }));
                self.sessions.accepted.insert(name.id, id);
            }
            (Greeting::Answers(_), None) => {}
        }
        pipe.session = Some(session);
        pipe.outbox.begin_session();
        pipe.inbox.begin_session();
        let has_feed = self.rules.shape().subscribes && !pipe.is_closed();
        self.note_moves();
        if let Some(previous) = previous.filter(|_| has_feed) {
            let is_same = previous.socket == name.socket;
            self.announce_notice(id, if is_same { Notice::Interrupted } else { Notice::Restarted });
        }
    }

    /// Gives a connection's profile what it shares with the session's earlier ones, or else a lineage of its own.
    pub fn trace_lineage(&mut self, id: PeerId, profile: &mut Profile) {
        if let Some(history) = &mut self.slots[id].history {
            (history.answered, history.awaits_answer) = (history.attempt, false);
        }
        if let Some(earlier) = &self.slots[id].peer {
            (profile.routing_id, profile.lineage) = (earlier.routing_id.clone(), earlier.lineage);
        } else {
            self.sessions.lineages += 1;
            profile.lineage = self.sessions.lineages;
        }
    }
}
