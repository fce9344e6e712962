//! One socket's end of a connection, with the real framing. Its task runs only when the simulation says, and
//! only if it has been woken, so a lost wake-up shows as work that is never done.

use std::hash::BuildHasher;
use std::io::IoSlice;
use std::iter;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use tokio::time::Instant;
use zestmq_zmtp::{Config, Decoder, Handshake, Limits, Mechanism, Progress, Session};

use super::kernel::Kernel;
use crate::engine::Core;
use crate::link::{Output, Sorter};
use crate::pipes::{AckOrders, Effects, Flush, Flushed, Greeting, Origin};
use crate::report::load::Load;
use crate::report::peer::Profile;
use crate::{Address, Cause, PeerId, lock};

struct Writer {
    core: Arc<Core>,
    id: PeerId,
    side: usize,
    kernel: Arc<Kernel>,
    output: Mutex<Option<Output>>,
}

impl Writer {
    fn write(&self, effects: &mut Effects) -> Flushed {
        let mut output = lock(&self.output);
        let Some(output) = output.as_mut() else { return Flushed::Everything };
        if !self
            .core
            .with_deferred(effects, |it| it.take_output(self.id, &mut output.batch, |_| true))
        {
            return Flushed::Everything;
        }
        let mut written = Load::default();
        let flushed =
            output.write(|it: &[IoSlice<'_>]| self.kernel.write(self.side, it), &mut written);
        let flushed = flushed.unwrap_or(Flushed::Stalled);
        self.core.with_deferred(effects, |state| state.wrote(self.id, written, flushed))
    }
}

impl Flush for Writer {
    fn flush(self: Arc<Self>) {
        let mut effects = Effects::default();
        let mut turns = iter::repeat_with(|| self.write(&mut effects)).take(8);
        if turns.find(|&it| it != Flushed::Partly) != Some(Flushed::Everything) {
            self.core.with_deferred(&mut effects, |state| state.pipes.wake_link(self.id));
        }
        effects.run();
    }
}

pub struct End {
    pub core: Arc<Core>,
    /// Its pipe, which for a connection that resumes is not the one that it was accepted with.
    pub id: PeerId,
    pub side: usize,
    pub kernel: Arc<Kernel>,
    pub greeting: Option<Greeting>,
    /// These go to the pipe when it is attached.
    opening: Option<(Output, Profile)>,
    writer: Option<Arc<Writer>>,
    decoder: Decoder,
    sorter: Sorter,
    input: Vec<u8>,
    pub ack_deadline: Option<Instant>,
    /// It has hung up, and reads to the end.
    is_parting: bool,
}

fn shake_hands(configs: [Config; 2]) -> [Box<Session>; 2] {
    let mut outputs = [Vec::new(), Vec::new()];
    let mut handshakes =
        [0, 1].map(|side| Handshake::new(configs[side].clone(), &mut outputs[side]));
    let mut advance = |side: usize| {
        let [ours, theirs] = outputs.get_disjoint_mut([side, 1 - side]).unwrap();
        handshakes[side].advance(theirs, ours).unwrap()
    };
    advance(0);
    let [Progress::Done(second), Progress::Done(first)] = [advance(1), advance(0)] else {
        unreachable!()
    };
    [first, second]
}

impl End {
    /// The dialler's end and the other, after their handshake.
    pub fn pair(
        pipes: [(&Arc<Core>, PeerId, &Origin); 2],
        kernel: &Arc<Kernel>,
        has_session: bool,
    ) -> [Self; 2] {
        let configs = pipes.map(|(core, _, origin)| Config {
            socket_type: core.kind.socket_type,
            routing_id: origin.routing_id.to_vec(),
            metadata: core.kind.properties(&origin.options, &origin.quirks),
            mechanism: Mechanism::Null,
            authenticate: false,
            limits: Limits::default(),
        });
        let mut sides = 0..;
        shake_hands(configs).map(|codec| {
            let (side, Session { mut encoder, decoder, metadata, .. }) =
                (sides.next().unwrap(), *codec);
            let (core, id) = (Arc::clone(pipes[side].0), pipes[side].1);
            if has_session && side == 0 {
                let mut request = Vec::new();
                encoder
                    .extension(&core.with(|it| it.pipes.propose(id)).unwrap().body(), &mut request);
                kernel.write(0, &[IoSlice::new(&request)]).unwrap();
            }
            let mut profile = Profile::new(Address::Inproc, None, metadata);
            profile.identity = core.identities.hash_one(&profile.routing_id);
            let mut sorter = Sorter::new(core.kind);
            sorter.has_session = has_session;
            Self {
                opening: Some((Output::new(Box::new(encoder), core.kind), profile)),
                core,
                id,
                side,
                kernel: Arc::clone(kernel),
                greeting: None,
                writer: None,
                decoder,
                sorter,
                input: Vec::new(),
                ack_deadline: None,
                is_parting: false,
            }
        })
    }

    pub fn is_attached(&self) -> bool {
        self.writer.is_some()
    }

    pub fn identity(&self) -> u64 {
        self.opening.as_ref().map_or(0, |(_, profile)| profile.identity)
    }

    /// How many messages its writer holds.
    pub fn in_flight(&self) -> usize {
        let held = |writer: &Arc<Writer>| Some(lock(&writer.output).as_ref()?.batch.messages.len());
        self.writer.as_ref().and_then(held).unwrap_or(0)
    }

    /// Returns whether the kernel has more.
    fn read(&mut self, most: usize) -> bool {
        let has_more = self.kernel.read(self.side, most, &mut self.input);
        let (rest, _) = self.sorter.sort(&mut self.decoder, &self.input, None).unwrap();
        self.input = rest.to_vec();
        has_more
    }

    /// Returns whether the peer has said all that comes before [`attach`](Self::attach).
    pub fn read_greeting(&mut self) -> Result<bool, Cause> {
        if self.sorter.has_session && self.greeting.is_none() {
            self.read(usize::MAX);
            self.greeting = self.sorter.greeting.take().map(|greeting| *greeting);
        }
        match self.sorter.has_session && self.greeting.is_none() {
            true if self.kernel.has_ended_for(self.side) => Err(Cause::ClosedByPeer),
            is_awaited => Ok(!is_awaited),
        }
    }

    pub fn attach(&mut self) -> Result<(), Cause> {
        let (output, profile) = self.opening.take().unwrap();
        let (core, kernel) = (Arc::clone(&self.core), Arc::clone(&self.kernel));
        let output = Mutex::new(Some(output));
        let writer = Arc::new(Writer { core, id: self.id, side: self.side, kernel, output });
        self.core.with(|state| state.attach(self.id, profile, writer.clone(), self.greeting))?;
        self.writer = Some(writer);
        self.kernel.signals[self.side].wake_by_ref();
        self.absorb(0).map(drop)
    }

    /// Returns whether it could read more at once.
    fn absorb(&mut self, most: usize) -> Result<bool, Cause> {
        let has_more = self.read(most);
        let (has_room, acks) = self.core.with(|state| {
            let has_room = self.sorter.deliver(state, self.id);
            (has_room, state.pipes.review_acks(self.id))
        });
        self.follow(acks);
        Ok(has_room? && has_more)
    }

    fn follow(&mut self, acks: AckOrders) {
        self.ack_deadline = acks.deadline;
        if acks.write && !self.is_parting {
            self.write();
        }
    }

    fn write(&self) {
        let mut effects = Effects::default();
        if self.writer.as_ref().unwrap().write(&mut effects) == Flushed::Partly {
            self.kernel.signals[self.side].wake_by_ref();
        }
        effects.run();
    }

    /// Runs its task if that is due, reading at most `most` bytes. Returns whether it ran, or why it has ended.
    pub fn run(&mut self, most: usize) -> Result<bool, Cause> {
        let signal = Arc::clone(&self.kernel.signals[self.side]);
        if !signal.take() && self.ack_deadline.is_none_or(|it| it > Instant::now()) {
            return Ok(false);
        }
        let waker = Waker::from(signal);
        let orders = self.core.with(|state| state.orders(self.id, &waker)).ok_or(Cause::Closed)?;
        if orders.hang_up && !self.sorter.has_session {
            return Err(Cause::Closed);
        } else if orders.hang_up && !std::mem::replace(&mut self.is_parting, true) {
            self.kernel.shut_down(self.side);
        }
        self.follow(orders.acks);
        if orders.write && !self.is_parting {
            self.write();
        }
        if self.kernel.has_ended_for(self.side) {
            return Err(self.salvage());
        } else if orders.read.is_some() && most > 0 && self.absorb(most)? {
            waker.wake();
        }
        Ok(true)
    }

    fn salvage(&mut self) -> Cause {
        if let Err(cause) = self.absorb(usize::MAX) {
            return cause;
        }
        let (is_awaited, is_in_doubt) = self.core.with(|state| {
            let pipe = &state.pipes[self.id];
            (pipe.has_peer_finished(), pipe.outbox.is_in_doubt())
        });
        if is_awaited && !self.is_parting {
            self.core.with(|state| state.pipes.urge_ack(self.id));
            Arc::clone(self.writer.as_ref().unwrap()).flush();
        }
        if self.is_parting && !is_in_doubt { Cause::Closed } else { Cause::ClosedByPeer }
    }

    /// Closes it, and hands its pipe back if it has one.
    pub fn close(&mut self, cause: Cause) {
        self.kernel.shut_down(self.side);
        if let Some(writer) = self.writer.take() {
            let mut unwritten = lock(&writer.output).take().unwrap().into_unwritten();
            self.core.with(|state| state.detach(self.id, cause, &mut unwritten));
        }
    }

    /// How many whole messages were written to it that it never read.
    pub fn count_lost(mut self) -> u64 {
        self.input.extend(self.kernel.unread(1 - self.side));
        self.sorter.sort(&mut self.decoder, &self.input, None).unwrap();
        (self.sorter.messages.len() - self.sorter.messages.measure_commands().messages) as u64
    }
}

/// Its pipe holds its writer, which holds the socket. So an end that was left open would never be freed.
impl Drop for End {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.close(Cause::Closed);
        }
    }
}
