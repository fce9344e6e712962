//! One `connect` and the bind that it reaches: the owners of their pipes, and the connections between them.

use std::sync::Arc;
use std::task::Wake;

use super::end::End;
use super::kernel::Kernel;
use crate::engine::{Binding, Core, State};
use crate::pipes::{Greeting, Origin, Role};
use crate::{Cause, PeerId};

pub struct Line {
    /// The socket that dials, and the other.
    cores: [Arc<Core>; 2],
    origins: [Arc<Origin>; 2],
    has_sessions: bool,
    /// The pipes that have an owner. The bound socket may have several, and each connection that is open.
    dialled: Option<PeerId>,
    accepted: Vec<PeerId>,
    ends: Vec<(usize, End)>,
    /// The connections that wait for the owner of the pipe that they resume.
    visitors: Vec<(usize, End)>,
    connections: usize,
    /// The ends that have closed, to count what they never read.
    closed: Vec<End>,
    /// Nothing is read.
    pub is_stalled: bool,
}

fn open(core: &Arc<Core>, role: Role, port: usize) -> (Arc<Origin>, Option<PeerId>) {
    let endpoint = format!("tcp://simulated:{}", port + 1).parse().unwrap();
    let origin = Arc::new(core.origin(role, endpoint, |options| options).unwrap());
    if role == Role::Connect {
        return (Arc::clone(&origin), Some(core.add_dialled(&origin).unwrap().0));
    }
    let (requested, stop) = (origin.endpoint.clone(), Box::new(|| {}));
    core.with(|it| it.add_binding(Binding { origin: origin.clone(), requested, stop })).unwrap();
    (origin, None)
}

impl Line {
    pub fn new(cores: [&Arc<Core>; 2], port: usize, has_sessions: bool) -> Self {
        let ((dialler, dialled), (binder, _)) =
            (open(cores[0], Role::Connect, port), open(cores[1], Role::Bind, port));
        let (accepted, ends, visitors, connections, closed, is_stalled) = Default::default();
        let (cores, origins) = (cores.map(Arc::clone), [dialler, binder]);
        Self {
            cores,
            origins,
            has_sessions,
            dialled,
            accepted,
            ends,
            visitors,
            connections,
            closed,
            is_stalled,
        }
    }

    /// Puts a new socket in the place of one side's, which does nothing from then on.
    pub fn replace(&mut self, side: usize, core: &Arc<Core>) {
        for (_, end) in self.ends.iter().chain(&self.visitors).filter(|it| it.1.side == side) {
            end.kernel.shut_down(side);
        }
        for ends in [&mut self.ends, &mut self.visitors] {
            ends.retain(|(_, end)| end.side != side);
        }
        let (origin, dialled) = open(core, [Role::Connect, Role::Bind][side], 0);
        (self.cores[side], self.origins[side]) = (Arc::clone(core), origin);
        if side == 0 { self.dialled = dialled } else { self.accepted.clear() }
    }

    fn ends(&self, side: usize) -> impl Iterator<Item = &End> {
        self.ends.iter().map(|(_, end)| end).filter(move |end| end.side == side)
    }

    /// Whether the dialler has a connection.
    pub fn is_up(&self) -> bool {
        self.ends(0).next().is_some()
    }

    /// The pipe of one side's newest connection.
    pub fn id(&self, side: usize) -> Option<PeerId> {
        self.ends(side).filter(|end| end.is_attached()).last().map(|end| end.id)
    }

    pub fn in_flight(&self, side: usize) -> usize {
        self.ends(side).map(End::in_flight).sum()
    }

    pub fn has_timer(&self) -> bool {
        self.ends.iter().any(|(_, end)| end.ack_deadline.is_some())
    }

    /// Makes a connection, unless there is one or none is wanted. It is cut once a side has written its allowance.
    pub fn dial(&mut self, capacity: usize, allowances: [Option<usize>; 2]) {
        let Some(dialled) = self.dialled.filter(|_| !self.is_up()) else { return };
        let accepted = match self.cores[1].with(|state| state.add_accepted(&self.origins[1])) {
            Ok(accepted) => accepted,
            Err(cause) => {
                return self.cores[0].with(|state| state.dial_failed(dialled, &cause, false));
            }
        };
        self.accepted.push(accepted);
        let pipes =
            [0, 1].map(|side| (&self.cores[side], [dialled, accepted][side], &*self.origins[side]));
        self.connections += 1;
        let ends = End::pair(pipes, &Kernel::new(capacity, allowances), self.has_sessions);
        self.ends.extend(ends.map(|end| (self.connections, end)));
    }

    /// Cuts the dialler's connection, after so many more bytes from each side.
    pub fn cut(&mut self, spared: [usize; 2], is_half_open: bool) {
        self.ends(0).for_each(|end| end.kernel.cut(spared));
        if !is_half_open {
            self.reveal_cuts();
        }
    }

    /// Has the bound socket notice every connection that is cut.
    pub fn reveal_cuts(&self) {
        self.ends(1).filter(|end| end.kernel.is_cut()).for_each(|end| end.kernel.tell(1));
    }

    pub fn resume(&mut self) {
        self.is_stalled = false;
        self.ends.iter().for_each(|(_, end)| end.kernel.signals[end.side].wake_by_ref());
    }

    /// Gives each task a turn, beginning with one side's. Returns whether any had work.
    pub fn run(&mut self, first: usize, most: usize) -> bool {
        let (mut is_busy, most) = (false, if self.is_stalled { 0 } else { most });
        for side in [first, 1 - first] {
            for (number, mut end) in
                Vec::from_iter(self.ends.extract_if(.., |it| it.1.side == side))
            {
                let outcome =
                    if end.is_attached() { end.run(most) } else { self.open(number, &mut end) };
                is_busy |= !matches!(outcome, Ok(false));
                match outcome {
                    Ok(_) if !self.accepted.contains(&end.id) && side == 1 => {
                        self.visitors.push((number, end))
                    }
                    Ok(_) => self.ends.push((number, end)),
                    Err(cause) => self.close(end, cause),
                }
            }
        }
        self.run_owners() || is_busy
    }

    fn open(&mut self, number: usize, end: &mut End) -> Result<bool, Cause> {
        let (core, id) = (Arc::clone(&end.core), end.id);
        if core.with(|state| state.pipes.is_done(id)) {
            return Err(Cause::Closed);
        } else if !end.read_greeting()? {
            return Ok(false);
        }
        if let Some(Greeting::Asks(request)) = end.greeting
            && let Some(resumed) =
                core.with(|state| state.claim_session(id, end.identity(), &request))?
        {
            core.with(|state| state.pipes.pass_resuming_connection(resumed, Box::new(number)));
            self.accepted.retain(|&other| other != id);
            core.with(|state| state.release(id));
            return Ok(true);
        }
        let is_ready = core.with(|state| {
            state.end_unresumed_session(id, end.greeting);
            !state.pipes[id].has_pending_work()
        });
        if is_ready { end.attach().map(|()| true) } else { Ok(false) }
    }

    fn close(&mut self, mut end: End, cause: Cause) {
        if end.side == 0 && !end.is_attached() {
            end.core.with(|state| state.dial_failed(end.id, &cause, true));
        }
        end.close(cause);
        self.closed.push(end);
    }

    /// Has the owners of pipes with no connection take one that resumes, or give the pipe up.
    fn run_owners(&mut self) -> bool {
        let before = (self.dialled, self.accepted.len(), self.visitors.len());
        if let Some(id) = self.dialled.filter(|_| !self.is_up())
            && self.cores[0]
                .with(|state| state.pipes.is_done(id).then(|| state.release(id)))
                .is_some()
        {
            self.dialled = None;
        }
        let core = Arc::clone(&self.cores[1]);
        let idle = self.accepted.iter().filter(|&&id| self.ends(1).all(|end| end.id != id));
        for id in Vec::from_iter(idle.copied()) {
            let is_awaited =
                |State { pipes, .. }: &mut State| pipes[id].has_session() && !pipes.is_done(id);
            if let Some(number) = core.with(|state| state.pipes.take_resuming_connection(id)) {
                let number = *number.downcast::<usize>().unwrap();
                let (_, mut end) =
                    self.visitors.extract_if(.., |it| it.0 == number).last().unwrap();
                end.id = id;
                match end.attach() {
                    Ok(()) => self.ends.push((number, end)),
                    Err(cause) => self.close(end, cause),
                }
            } else if !core.with(is_awaited) {
                core.with(|state| state.release(id));
                self.accepted.retain(|&other| other != id);
            }
        }
        // Those that a pipe has dropped.
        if self.accepted.iter().all(|&id| self.ends(1).all(|end| end.id != id)) {
            self.visitors.drain(..).for_each(|(_, end)| end.kernel.shut_down(1));
        }
        before != (self.dialled, self.accepted.len(), self.visitors.len())
    }

    /// How many messages were written to this side on connections that have ended, and never read.
    pub fn take_lost(&mut self, side: usize) -> u64 {
        self.closed.drain(..).filter(|end| end.side == side).map(End::count_lost).sum()
    }
}
