//! Connections inside the process.
//!
//! A line is to its two pipes what a connection is to one, but it has no task: waking it moves
//! messages there and then, on the waker's thread. It holds one socket's lock at a time.

use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};

use super::Owner;
use super::dialler::Outcome;
use crate::engine::{Binding, Core, Effects, Flush, Flushed, Origin, State};
use crate::event::Subject;
use crate::peer::Profile;
use crate::queue::{Load, Queue};
use crate::{Address, AttachError, Cause, Endpoint, EventKind, PeerId, ProtocolError, lock};

const UNLIMITED: Load = Load { messages: usize::MAX, payload: usize::MAX, wire: usize::MAX };

/// A socket, as it binds or connects.
#[derive(Clone)]
pub(super) struct Party {
    pub core: Arc<Core>,
    pub origin: Arc<Origin>,
}

pub(super) struct Line {
    caller: End,
    phase: Mutex<Phase>,
}

enum Phase {
    /// Nobody has bound the name. The waker is the dialler's, here and below.
    Ringing(Option<Waker>),
    Open(End, Option<Waker>),
    Ended(Option<Outcome>),
}

#[derive(Clone)]
struct End {
    party: Party,
    id: PeerId,
}

pub(super) fn bind(core: &Arc<Core>, origin: Origin) -> Result<Endpoint, AttachError> {
    let (endpoint, context) = (origin.endpoint.clone(), origin.options.context.clone());
    let party = Party { core: Arc::clone(core), origin: Arc::new(origin) };
    let stop = {
        let (party, context) = (party.clone(), context.clone());
        Box::new(move || {
            context.free(party.name(), &party);
            party.core.events.emit(&Subject::new(&party.origin.endpoint, None), EventKind::Unbound);
        })
    };
    let binding = Binding { origin: Arc::clone(&party.origin), requested: endpoint.clone(), stop };
    // Claimed under the socket's lock, so that whoever finds the name finds the binding too.
    let waiting = core.with(|state| match context.claim(party.name(), &party) {
        Some(waiting) => Ok((waiting, state.add_binding(binding))),
        None => Err(io::ErrorKind::AddrInUse.into()),
    });
    let (waiting, added) =
        waiting.map_err(|cause| AttachError::Bind { endpoint: endpoint.clone(), cause })?;
    if added.is_ok() {
        core.events.emit(&Subject::new(&endpoint, None), EventKind::Listening);
    }
    waiting.iter().for_each(|line| line.answer(&party));
    added.map(|()| endpoint)
}

/// A dialler's attempt to reach a name. Dropping it ends the connection.
pub(super) struct Call(Arc<Line>);

impl Call {
    /// Returns `None` unless the endpoint is an inproc one.
    pub fn place(owner: &Owner) -> Option<Self> {
        let name = owner.origin.endpoint.inproc_name()?;
        let party = Party { core: Arc::clone(&owner.core), origin: Arc::clone(&owner.origin) };
        let caller = End { party, id: owner.id };
        let line = Arc::new(Line { caller, phase: Mutex::new(Phase::Ringing(None)) });
        if let Some(callee) = owner.origin.options.context.look_up(name, &line) {
            line.answer(&callee);
        }
        Some(Self(line))
    }

    /// Waits for the connection to come and go.
    pub async fn outcome(self, owner: &Owner) -> Outcome {
        let ended = poll_fn(|cx| match &mut *lock(&self.0.phase) {
            Phase::Ringing(waker) | Phase::Open(_, waker) => {
                *waker = Some(cx.waker().clone());
                Poll::Pending
            }
            Phase::Ended(outcome) => Poll::Ready(outcome.take()),
        });
        owner.while_wanted(ended).await.flatten().unwrap_or(Outcome::failed(Cause::Closed))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let party = &self.0.caller.party;
        party.origin.options.context.stop_waiting(party.name(), &self.0);
        self.0.with_phase(|phase, effects| self.0.hang_up(phase, effects));
    }
}

impl Party {
    fn name(&self) -> &str {
        self.origin.endpoint.inproc_name().unwrap_or_default()
    }

    /// What a handshake would have told its peer.
    fn profile(&self) -> Profile {
        let mut metadata = self.origin.options.metadata.clone();
        if let Some(socket_type) = self.core.socket_type {
            metadata.insert("Socket-Type", socket_type.name().as_bytes());
        }
        if !self.origin.routing_id.is_empty() {
            metadata.insert("Identity", &self.origin.routing_id);
        }
        Profile::new(Address::Inproc, None, metadata)
    }

    fn check_type(&self, peer: &Self) -> Result<(), Cause> {
        match (self.core.socket_type, peer.core.socket_type) {
            (Some(ours), Some(theirs))
                if !ours.accepts(theirs) && !self.origin.quirks.any_type_over_inproc =>
            {
                Err(ProtocolError::IncompatibleSocket { ours, theirs: theirs.to_string() }.into())
            }
            _ => Ok(()),
        }
    }

    /// Not deferred like other effects, or the dialler's next event could overtake it.
    fn emit(&self, id: Option<PeerId>, kind: EventKind) {
        let mut subject = Subject::new(&self.origin.endpoint, id);
        subject.address = Some(Address::Inproc);
        self.core.events.emit(&subject, kind);
    }
}

impl End {
    fn with<T>(&self, effects: &mut Effects, action: impl FnOnce(&mut State, PeerId) -> T) -> T {
        self.party.core.with_deferred(effects, |state| action(state, self.id))
    }

    fn release(&self, effects: &mut Effects) {
        let Party { core, origin } = self.party.clone();
        effects.dispose(Owner { core, id: self.id, origin });
    }
}

/// Takes from an outbox as much as the other side has room for. Returns whether more is left.
fn collect(state: &mut State, id: PeerId, room: Load, parcel: &mut Queue) -> bool {
    let fitting = |outbox: &Queue| match room.messages.min(room.wire) {
        0 => Load::default(),
        _ => outbox.measure(|load| {
            load.messages <= room.messages && (load.wire <= room.wire || load.messages == 1)
        }),
    };
    let mut batch = Queue::default();
    if !state.take_output(id, &mut batch, parcel, fitting) {
        return false;
    }
    let is_left = !state.pipes[id].outbox.is_empty();
    let is_stalled = is_left && batch.is_empty();
    state.wrote(id, batch.load(), if is_stalled { Flushed::Stalled } else { Flushed::Everything });
    if !batch.is_empty() {
        state.note_progress(id);
    }
    parcel.append(&mut batch);
    is_left && !is_stalled
}

impl Line {
    /// Runs `action` under the line's lock, and its effects after: they may wake this very line.
    fn with_phase(&self, action: impl FnOnce(&mut Phase, &mut Effects)) {
        let mut effects = Effects::default();
        action(&mut lock(&self.phase), &mut effects);
        effects.run();
    }

    fn answer(self: &Arc<Self>, callee: &Party) {
        self.with_phase(|phase, effects| {
            let Phase::Ringing(dialler) = phase else { return };
            *phase = match self.join(callee, effects) {
                Ok(end) => Phase::Open(end, dialler.take()),
                Err(cause) => {
                    let failure = EventKind::HandshakeFailed(cause.clone());
                    self.caller.party.emit(Some(self.caller.id), failure);
                    effects.wake(dialler);
                    Phase::Ended(Some(Outcome::failed(cause)))
                }
            };
        });
        self.wake_by_ref();
    }

    /// Attaches both pipes, or neither. An error is the caller's view of the failure.
    fn join(self: &Arc<Self>, callee: &Party, effects: &mut Effects) -> Result<End, Cause> {
        let (caller, writer): (_, Arc<dyn Flush>) = (&self.caller, self.clone());
        let refuse = |cause: Cause| {
            callee.emit(None, EventKind::HandshakeFailed(cause));
            caller.party.check_type(callee).err().unwrap_or(Cause::ClosedByPeer)
        };
        let added = (callee.check_type(&caller.party))
            .and_then(|()| callee.core.with(|state| state.add_accepted(&callee.origin)));
        let end = End { party: callee.clone(), id: added.map_err(refuse)? };

        let attach = |to: &End, peer: &End, effects: &mut Effects| {
            to.with(effects, |state, id| state.attach(id, peer.party.profile(), &writer))
        };
        let attached = attach(&end, caller, effects).map_err(refuse).and_then(|()| {
            attach(caller, &end, effects).inspect_err(|_| {
                end.with(effects, |s, id| s.retire(id, Cause::ClosedByPeer, &mut Queue::default()));
            })
        });
        attached.inspect_err(|_| end.release(effects))?;
        for end in [&end, caller] {
            end.party.emit(Some(end.id), EventKind::Ready);
        }
        Ok(end)
    }

    /// Moves what fits in both directions. Returns whether to go on, or `None` to hang up.
    fn exchange(ends: [&End; 2], waker: &Waker, effects: &mut Effects) -> Option<bool> {
        let look = |state: &mut State, id| {
            state.orders(id, waker).filter(|_| !state.pipes[id].finishing)?;
            Some(state.pipes.inbox_room(id))
        };
        let [near, far] = ends;
        let (mut outward, mut inward) = (Queue::default(), Queue::default());
        let far_room = far.with(effects, look)?;
        let (near_room, mut is_left) = near.with(effects, |state, id| {
            Some((look(state, id)?, collect(state, id, far_room, &mut outward)))
        })?;
        far.with(effects, |state, id| {
            if !outward.is_empty() {
                state.deliver(id, &mut outward);
            }
            is_left |= collect(state, id, near_room, &mut inward);
        });
        if !inward.is_empty() {
            near.with(effects, |state, id| state.deliver(id, &mut inward));
        }
        Some(is_left)
    }

    fn hang_up(&self, phase: &mut Phase, effects: &mut Effects) {
        let Phase::Open(callee, dialler) = phase else {
            if let Phase::Ringing(_) = phase {
                *phase = Phase::Ended(None);
            }
            return;
        };
        // As a kernel would, the receiver takes all that a leaving sender had queued.
        for (from, to) in [(&self.caller, &*callee), (callee, &self.caller)] {
            if to.with(effects, |state, id| state.pipes[id].joined) {
                let mut parcel = Queue::default();
                from.with(effects, |state, id| collect(state, id, UNLIMITED, &mut parcel));
                to.with(effects, |state, id| state.deliver(id, &mut parcel));
            }
        }
        let [_, cause] = [&*callee, &self.caller].map(|end| {
            let cause = end.with(effects, |state, id| {
                let is_ours = state.pipes[id].finishing;
                let cause = if is_ours { Cause::Closed } else { Cause::ClosedByPeer };
                state.retire(id, cause, &mut Queue::default())
            });
            end.party.emit(Some(end.id), EventKind::Disconnected(cause.clone()));
            cause
        });
        callee.release(effects);
        effects.wake(dialler);
        *phase = Phase::Ended(Some(Outcome { was_ready: true, cause }));
    }
}

impl Wake for Line {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(Arc::clone(&self));
        self.with_phase(|phase, effects| {
            while let Phase::Open(callee, _) = phase {
                match Self::exchange([&self.caller, callee], &waker, effects) {
                    Some(true) => {}
                    Some(false) => break,
                    None => self.hang_up(phase, effects),
                }
            }
        });
    }
}

impl Flush for Line {
    fn flush(self: Arc<Self>) {
        self.wake();
    }
}
