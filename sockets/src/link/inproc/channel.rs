//! One inproc connection.
//!
//! A channel is to its two pipes what a connection is to one, but it has no task: waking it moves
//! messages there and then, on the waker's thread. It holds one socket's lock at a time. Unlike a flush,
//! a wake-up leaves messages with their sender if the receiver is going to fetch them.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use crate::engine::{Core, State};
use crate::event::Subject;
use crate::link::carrier::{Outcome, Reached};
use crate::link::owner::Owner;
use crate::pipes::{Batch, Demand, Effects, Flush, Flushed, Origin};
use crate::queue::Queue;
use crate::report::load::{Load, Mark};
use crate::report::peer::Profile;
use crate::{Address, Cause, EventKind, PeerId, ProtocolError, lock};

/// A socket, as it binds or connects.
#[derive(Clone)]
pub(super) struct Side {
    pub core: Arc<Core>,
    pub origin: Arc<Origin>,
}

pub(super) struct Channel {
    dialler: End,
    phase: Mutex<Phase>,
}

enum Phase {
    /// Nobody has bound the name. The waker is the dialler's, here and below.
    Pending(Option<Waker>),
    Open(End, Option<Waker>),
    Ended(Option<Outcome>),
}

#[derive(Clone)]
struct End {
    side: Side,
    id: PeerId,
}

impl Side {
    /// What a handshake would have told its peer.
    fn profile(&self) -> Profile {
        let mut metadata = self.core.kind.properties(&self.origin.options, &self.origin.quirks);
        metadata.insert("Socket-Type", self.core.kind.socket_type.name().as_bytes());
        if !self.origin.routing_id.is_empty() {
            metadata.insert("Identity", &self.origin.routing_id);
        }
        Profile::new(Address::Inproc, None, metadata)
    }

    fn check_type(&self, peer: &Self) -> Result<(), Cause> {
        let (ours, theirs) = (self.core.kind.socket_type, peer.core.kind.socket_type);
        if ours.accepts(theirs) || self.origin.quirks.any_type_over_inproc {
            return Ok(());
        }
        Err(ProtocolError::IncompatibleSocket { ours, theirs: theirs.to_string() }.into())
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
        self.side.core.with_deferred(effects, |state| action(state, self.id))
    }

    fn release(&self, effects: &mut Effects) {
        effects.dispose(Owner::new(&self.side.core, self.id, &self.side.origin));
    }
}

/// What is on its way from one pipe to the other.
#[derive(Default)]
struct Transfer {
    messages: Queue,
    has_notices: bool,
}

impl Transfer {
    /// Takes from an outbox as much as the other side has room for. Returns whether more is left.
    fn collect(&mut self, state: &mut State, id: PeerId, demand: Demand) -> bool {
        let (room, is_deferred) = (demand.room, state.pipes.defer(id, demand));
        let has_room = room.messages.min(room.wire) > 0;
        let fits = |load: Load| {
            has_room
                && !is_deferred
                && load.messages <= room.messages
                && (load.wire <= room.wire || load.messages == 1)
        };
        let mut batch = Batch::default();
        if !state.take_output(id, &mut batch, fits) {
            return false;
        }
        let is_left = !is_deferred && state.pipes[id].outbox.has_output();
        let flushed = if is_left && !has_room { Flushed::Stalled } else { Flushed::Everything };
        state.wrote(id, batch.messages.load(), flushed);
        (self.has_notices, self.messages) = (!batch.control.is_empty(), batch.control);
        self.messages.append(&mut batch.messages);
        is_left && has_room
    }

    fn deliver(mut self, state: &mut State, id: PeerId) {
        if !self.messages.is_empty() {
            state.deliver(id, &mut self.messages, self.has_notices);
        }
    }
}

impl Channel {
    pub fn new(owner: &Owner) -> Arc<Self> {
        let side = Side { core: Arc::clone(&owner.core), origin: Arc::clone(&owner.origin) };
        let dialler = End { side, id: owner.id };
        Arc::new(Self { dialler, phase: Mutex::new(Phase::Pending(None)) })
    }

    /// Waits for the connection to come and go.
    pub fn poll_outcome(&self, cx: &Context<'_>) -> Poll<Option<Outcome>> {
        match &mut *lock(&self.phase) {
            Phase::Pending(task) | Phase::Open(_, task) => {
                *task = Some(cx.waker().clone());
                Poll::Pending
            }
            Phase::Ended(outcome) => Poll::Ready(outcome.take()),
        }
    }

    pub fn close(&self) {
        self.with_phase(|phase, effects| self.hang_up(phase, effects));
    }

    /// Runs `action` under the channel's lock, and its effects after: they may wake this very channel.
    fn with_phase(&self, action: impl FnOnce(&mut Phase, &mut Effects)) {
        let mut effects = Effects::default();
        action(&mut lock(&self.phase), &mut effects);
        effects.run();
    }

    pub fn open(self: &Arc<Self>, binder: &Side) {
        self.with_phase(|phase, effects| {
            let Phase::Pending(task) = phase else { return };
            *phase = match self.join(binder, effects) {
                Ok(end) => Phase::Open(end, task.take()),
                Err(cause) => {
                    let failure = EventKind::HandshakeFailed(cause.clone());
                    self.dialler.side.emit(Some(self.dialler.id), failure);
                    effects.wake(task);
                    Phase::Ended(Some(Outcome { reached: Reached::Handshake, cause }))
                }
            };
        });
        self.wake_by_ref();
    }

    /// Attaches both pipes, or neither. An error is the dialler's view of the failure.
    fn join(self: &Arc<Self>, binder: &Side, effects: &mut Effects) -> Result<End, Cause> {
        let (dialler, writer): (_, Arc<dyn Flush>) = (&self.dialler, self.clone());
        let refuse = |cause: Cause| {
            binder.emit(None, EventKind::HandshakeFailed(cause));
            dialler.side.check_type(binder).err().unwrap_or(Cause::ClosedByPeer)
        };
        let added = (binder.check_type(&dialler.side))
            .and_then(|()| binder.core.with(|state| state.add_accepted(&binder.origin)));
        let end = End { side: binder.clone(), id: added.map_err(refuse)? };

        let attach = |to: &End, peer: &End, effects: &mut Effects| {
            to.with(effects, |state, id| {
                state.attach(id, peer.side.profile(), Arc::clone(&writer), None).map(drop)
            })
        };
        let attached = attach(&end, dialler, effects).map_err(refuse).and_then(|()| {
            attach(dialler, &end, effects).inspect_err(|_| {
                end.with(effects, |s, id| s.detach(id, Cause::ClosedByPeer, &mut Queue::default()));
            })
        });
        attached.inspect_err(|_| end.release(effects))?;
        for end in [&end, dialler] {
            end.side.emit(Some(end.id), EventKind::Ready);
        }
        Ok(end)
    }

    /// Moves what fits in both directions. Returns whether to go on, or `None` to hang up.
    fn exchange(
        ends: [&End; 2],
        may_defer: bool,
        waker: &Waker,
        effects: &mut Effects,
    ) -> Option<bool> {
        let look = |state: &mut State, id| {
            state.orders(id, waker).filter(|_| !state.pipes[id].is_closed())?;
            Some(state.pipes.demand(id, may_defer))
        };
        let [near, far] = ends;
        let (mut outward, mut inward) = (Transfer::default(), Transfer::default());
        let far_demand = far.with(effects, look)?;
        let (near_demand, mut is_left) = near.with(effects, |state, id| {
            Some((look(state, id)?, outward.collect(state, id, far_demand)))
        })?;
        far.with(effects, |state, id| {
            outward.deliver(state, id);
            is_left |= inward.collect(state, id, near_demand);
        });
        if !inward.messages.is_empty() {
            near.with(effects, |state, id| inward.deliver(state, id));
        }
        Some(is_left)
    }

    fn hang_up(&self, phase: &mut Phase, effects: &mut Effects) {
        let Phase::Open(binder, task) = phase else {
            if let Phase::Pending(_) = phase {
                *phase = Phase::Ended(None);
            }
            return;
        };
        // As a kernel would, the receiver takes all that a leaving sender had queued.
        for (from, to) in [(&self.dialler, &*binder), (binder, &self.dialler)] {
            let mut is_left = to.with(effects, |state, id| state.pipes[id].is_connected());
            while is_left {
                let (mut transfer, all) =
                    (Transfer::default(), Demand { room: Mark::UNLIMITED, will_fetch: false });
                is_left = from.with(effects, |state, id| transfer.collect(state, id, all));
                to.with(effects, |state, id| transfer.deliver(state, id));
            }
        }
        let [_, cause] = [&*binder, &self.dialler].map(|end| {
            let cause = end.with(effects, |state, id| {
                let is_ours = state.pipes[id].is_closed();
                let cause = if is_ours { Cause::Closed } else { Cause::ClosedByPeer };
                state.detach(id, cause, &mut Queue::default())
            });
            end.side.emit(Some(end.id), EventKind::Disconnected(cause.clone()));
            cause
        });
        binder.release(effects);
        effects.wake(task);
        *phase = Phase::Ended(Some(Outcome { reached: Reached::Ready, cause }));
    }

    fn move_messages(self: Arc<Self>, may_defer: bool) {
        let waker = Waker::from(Arc::clone(&self));
        self.with_phase(|phase, effects| {
            while let Phase::Open(binder, _) = phase {
                match Self::exchange([&self.dialler, binder], may_defer, &waker, effects) {
                    Some(true) => {}
                    Some(false) => break,
                    None => self.hang_up(phase, effects),
                }
            }
        });
    }
}

impl Flush for Channel {
    fn flush(self: Arc<Self>) {
        self.move_messages(false);
    }
}

impl Wake for Channel {
    fn wake(self: Arc<Self>) {
        self.move_messages(true);
    }
}
