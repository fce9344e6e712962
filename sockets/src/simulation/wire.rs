//! A connection whose kernel is a short queue, and whose tasks run only when the simulation says.
//!
//! A task runs only if it has been woken, so a lost wake-up shows as work that is never done.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use crate::engine::Core;
use crate::pipes::{Batch, Effects, Flush, Flushed};
use crate::queue::Queue;
use crate::report::load::Load;
use crate::report::peer::Profile;
use crate::settings::quirks::Quirks;
use crate::{Address, Cause, Message, PeerId, lock};

#[derive(Default)]
struct Signal(AtomicBool);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// One socket's end.
struct End {
    core: Arc<Core>,
    id: PeerId,
    capacity: usize,
    /// Wake this end's task and the other's.
    signals: [Arc<Signal>; 2],
    output: Mutex<Output>,
}

#[derive(Default)]
struct Output {
    batch: Batch,
    /// What has been written, and the other end has not read.
    kernel: VecDeque<Message>,
}

pub struct Wire {
    ends: [Arc<End>; 2],
    pub is_stalled: bool,
}

impl End {
    fn write(&self, effects: &mut Effects) -> Flushed {
        let Output { batch, kernel } = &mut *lock(&self.output);
        let has_pipe =
            self.core.with_deferred(effects, |it| it.take_output(self.id, batch, |_| true));
        let Batch { messages: batch, control } = batch;
        if !has_pipe {
            return Flushed::Everything;
        }
        let (mut written, before) = (Load::default(), kernel.len());
        kernel.extend(std::iter::from_fn(|| control.pop_marked()));
        while kernel.len() < self.capacity && !batch.is_empty() {
            written += batch.measure_first(1);
            kernel.extend(batch.pop());
        }
        self.signals[1].0.fetch_or(kernel.len() > before, Relaxed);
        let flushed = if batch.is_empty() { Flushed::Everything } else { Flushed::Stalled };
        self.core.with_deferred(effects, |state| state.wrote(self.id, written, flushed))
    }

    /// Returns whether the inbox has room for more.
    fn read(&self, other: &Self, most: usize) -> bool {
        let (mut arrivals, mut has_commands) = (Queue::default(), false);
        let mut output = lock(&other.output);
        let count = most.min(output.kernel.len());
        for message in output.kernel.drain(..count) {
            has_commands |= message.notice().is_some();
            arrivals.push_marked(&message);
        }
        self.signals[1].0.fetch_or(count > 0 && !output.batch.messages.is_empty(), Relaxed);
        drop(output);
        count == 0 || self.core.with(|state| state.deliver(self.id, &mut arrivals, has_commands))
    }

    fn profile(&self, routing_id: &[u8]) -> Profile {
        let mut metadata = self.core.kind.properties(&self.core.options(), &Quirks::default());
        metadata.insert("Identity", routing_id);
        Profile::new(Address::Inproc, None, metadata)
    }
}

impl Flush for End {
    fn flush(self: Arc<Self>) {
        let mut effects = Effects::default();
        if self.write(&mut effects) != Flushed::Everything {
            self.core.with_deferred(&mut effects, |state| state.pipes.wake_link(self.id));
        }
        effects.run();
    }
}

impl Wire {
    /// Joins a pipe of the hub's to one of a peer's, which goes by this routing id.
    pub fn join(pipes: [(&Arc<Core>, PeerId); 2], routing_id: &[u8], capacity: usize) -> Self {
        let signals = [(); 2].map(|()| Arc::new(Signal(true.into())));
        let ends = [0, 1].map(|side| {
            let (core, id) = (Arc::clone(pipes[side].0), pipes[side].1);
            let signals = [side, 1 - side].map(|side| Arc::clone(&signals[side]));
            Arc::new(End { core, id, capacity, signals, output: Mutex::default() })
        });
        for (end, other) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
            let profile = other.profile(routing_id);
            end.core.with(|state| state.attach(end.id, profile, end.clone())).unwrap();
        }
        Self { ends, is_stalled: false }
    }

    pub fn ids(&self) -> [PeerId; 2] {
        self.ends.each_ref().map(|end| end.id)
    }

    /// How many messages the hub's writer holds.
    pub fn in_flight(&self) -> usize {
        lock(&self.ends[0].output).batch.messages.len()
    }

    pub fn resume(&mut self) {
        self.is_stalled = false;
        self.ends.iter().for_each(|end| end.signals[0].wake_by_ref());
    }

    /// Runs one end's task if it has been woken, reading at most `most` messages. Returns whether it
    /// ran, or `None` if that end hangs up.
    pub fn run(&self, side: usize, most: usize) -> Option<bool> {
        let (end, other) = (&self.ends[side], &self.ends[1 - side]);
        if !end.signals[0].0.swap(false, Relaxed) {
            return Some(false);
        }
        let waker = Waker::from(Arc::clone(&end.signals[0]));
        let orders =
            end.core.with(|state| state.orders(end.id, &waker)).filter(|it| !it.hang_up)?;
        let mut effects = Effects::default();
        let has_more_to_write = orders.write && end.write(&mut effects) == Flushed::Partly;
        effects.run();
        let may_read = orders.read.is_some() && !self.is_stalled;
        let has_more_to_read =
            may_read && end.read(other, most) && !lock(&other.output).kernel.is_empty();
        if has_more_to_write || has_more_to_read {
            waker.wake();
        }
        Some(true)
    }

    /// Ends the connection, after the peer has read `salvaged` more messages. If the hub's next message
    /// `is_torn`, it was partly written. Returns how many of the hub's were lost in the kernel.
    pub fn cut(self, salvaged: usize, is_torn: bool) -> u64 {
        self.ends[1].read(&self.ends[0], salvaged);
        let [lost, _] = self.ends.each_ref().map(|end| {
            let Output { batch: Batch { messages: mut batch, .. }, kernel } =
                std::mem::take(&mut *lock(&end.output));
            if is_torn {
                batch.pop();
            }
            end.core.with(|state| state.detach(end.id, Cause::ClosedByPeer, &mut batch));
            kernel.iter().filter(|message| message.notice().is_none()).count() as u64
        });
        lost
    }
}
