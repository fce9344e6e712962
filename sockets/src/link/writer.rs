//! A connection's one writer, which its task or a caller uses in turn.
//!
//! Its lock is taken before the socket's, and is held only for writes that cannot block, and for a brief spin.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{io, mem};

use futures_core::future::BoxFuture;
use zestmq_transport::{WriteHalf, offload};

use super::output::{Job, Output};
use super::sorter::MOST_PINGS;
use crate::engine::Core;
use crate::pipes::{Effects, Flush, Flushed};
use crate::report::load::Load;
use crate::runtime::spin::Spin;
use crate::runtime::spin::offer_processor;
use crate::runtime::{Visit, Watch, next_beat};
use crate::{Cause, PeerId, lock};

/// After this many turns, a caller leaves the rest to the connection's task.
const CALLER_TURNS: usize = 8;
/// A spin for room does not yield to other tasks, so it is never longer than a large write.
const LONGEST_SPIN: Duration = Duration::from_micros(50);
/// About how long the last messages of a stream wait for the backstop, once their caller has stopped.
const TAIL_DELAY: Duration = Duration::from_micros(250);

pub(super) struct Writer {
    pub core: Arc<Core>,
    pub id: PeerId,
    pub half: WriteHalf,
    /// `None` once the pipe has been handed back.
    output: Mutex<Option<Output>>,
    /// For room in a ring.
    spin: Mutex<Spin>,
    /// Its arrangement with the backstop, and whether a visit is due.
    watch: OnceLock<Option<Watch>>,
    is_flush_due: AtomicBool,
}

impl Writer {
    pub fn new(
        core: &Arc<Core>,
        id: PeerId,
        half: WriteHalf,
        output: Output,
        busy_poll: Option<Duration>,
    ) -> Arc<Self> {
        let spin = Spin::new(busy_poll.map(|limit| limit.min(LONGEST_SPIN)));
        let (output, spin) = (Mutex::new(Some(output)), Mutex::new(spin));
        let (watch, is_flush_due) = Default::default();
        Arc::new(Self { core: Arc::clone(core), id, half, output, spin, watch, is_flush_due })
    }

    /// Waits a moment for a reader that is emptying the ring, since what waits in the outbox instead goes cold.
    #[cold]
    fn spin_for_room(&self) {
        let mut spin = lock(&self.spin);
        let Some(mut spinning) = spin.begin() else { return };
        while spinning.goes_on() {
            if self.half.can_write() != Some(false) {
                return spin.note_success();
            }
        }
        spin.note_failure(spinning);
    }

    #[inline]
    fn try_write(&self, slices: &[io::IoSlice<'_>]) -> io::Result<usize> {
        if self.half.can_write() == Some(false) {
            self.spin_for_room();
        }
        self.half.try_write(slices)
    }

    fn with_output<T>(&self, action: impl FnOnce(&mut Output) -> T) -> Option<T> {
        lock(&self.output).as_mut().map(action)
    }

    pub fn queue_ping(&self, ttl: Duration) {
        self.with_output(|output| output.ping = Some(ttl));
    }

    pub fn queue_pongs(&self, contexts: Vec<Vec<u8>>) {
        self.with_output(|output| {
            output.pongs.extend(contexts);
            output.pongs.truncate(MOST_PINGS);
        });
    }

    /// Whether a write that stalled has met a full stream, rather than waits for something else.
    pub fn awaits_room(&self) -> bool {
        self.with_output(|output| !output.awaits_peer() && output.is_able()) == Some(true)
    }

    pub fn mute(&self, last_words: &[u8]) {
        self.with_output(|output| output.mute(last_words));
    }

    /// What must be written before anything else can be. `None` if that is part of a message.
    pub fn unfinished_commands(&self) -> Option<Vec<u8>> {
        self.with_output(Output::take_unfinished_commands)?
    }

    /// Takes what the pipe has, writes for one turn, and tells the pipe how far it got. Its
    /// `effects` must be run afterwards.
    pub fn take_turn(&self, effects: &mut Effects) -> io::Result<Flushed> {
        self.with_output(|output| self.write(output, effects)).unwrap_or(Ok(Flushed::Everything))
    }

    fn write(&self, output: &mut Output, effects: &mut Effects) -> io::Result<Flushed> {
        if mem::take(&mut output.is_unflushed) {
            return self.report(output, output.last_write, Ok(Flushed::Partly), effects);
        }
        let (fits, is_new_batch) = (output.batch_limit(), output.batch.messages.is_empty());
        let may_wait = self.core.with_deferred(effects, |state| {
            let (id, peers) = (self.id, state.pipes.len());
            let has_pipe = state.take_output(id, &mut output.batch, |load| fits(load, peers));
            let pipes = &state.pipes;
            // A paused reader would not see the peer's answer, and a closing pipe has no time for it.
            has_pipe.then(|| pipes[id].wants_input() && !pipes[id].is_closed())
        });
        let Some(may_wait) = may_wait else { return Ok(Flushed::Everything) };
        output.plan_batch(is_new_batch, may_wait);
        let mut written = Load::default();
        let result =
            output.write(|slices: &[io::IoSlice<'_>]| self.try_write(slices), &mut written);
        if !output.spent.is_empty() {
            effects.dispose(mem::take(&mut output.spent));
        }
        self.report(output, written, result, effects)
    }

    /// Messages count as sent only once the system has them.
    #[inline]
    fn report(
        &self,
        output: &mut Output,
        mut written: Load,
        mut result: io::Result<Flushed>,
        effects: &mut Effects,
    ) -> io::Result<Flushed> {
        if let Err(error) = self.half.try_flush() {
            written -= output.last_write;
            (output.is_unflushed, result) = (true, Err(error));
        }
        let flushed = self.core.with_deferred(effects, |state| {
            state.wrote(self.id, written, *result.as_ref().unwrap_or(&Flushed::Stalled))
        });
        match result {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(flushed),
        }
    }
}

impl Flush for Writer {
    fn flush(self: Arc<Self>) {
        let mut effects = Effects::default();
        let last_turn = (0..CALLER_TURNS)
            .map(|_| self.take_turn(&mut effects).ok())
            .find(|&flushed| flushed != Some(Flushed::Partly));
        // The task goes on, waits for room, or meets the same error.
        if last_turn != Some(Some(Flushed::Everything)) {
            self.core.with_deferred(&mut effects, |state| state.pipes.wake_link(self.id));
        }
        effects.run();
    }

    fn flush_soon(self: Arc<Self>) {
        match self.watch.get_or_init(|| Watch::new(Arc::downgrade(&self) as _)) {
            Some(_) if self.is_flush_due.swap(true, AcqRel) => {}
            Some(watch) => {
                watch.visit_at(Some(next_beat(Instant::now() + TAIL_DELAY / 2, TAIL_DELAY)))
            }
            None => self.core.with(|state| state.pipes.wake_link(self.id)),
        }
    }

    fn let_peer_run(&self) {
        offer_processor();
        // Otherwise the peer's turn would make each message of a stream look like a lone one.
        self.core.with(|state| state.pipes.restart_pause());
    }

    fn ignore_input(&self) {
        self.half.ignore_input();
    }
}

impl Visit for Writer {
    fn visit(self: Arc<Self>) {
        self.is_flush_due.swap(false, AcqRel);
        self.flush();
    }
}

/// The task's hold on a writer whose connection has a pipe. Dropping it hands the pipe back.
pub(super) struct TaskWriter {
    pub writer: Arc<Writer>,
    job: Option<BoxFuture<'static, io::Result<Job>>>,
}

impl TaskWriter {
    pub fn new(writer: Arc<Writer>) -> Self {
        Self { writer, job: None }
    }

    pub fn has_job(&self) -> bool {
        self.job.is_some()
    }

    /// Has another thread encode the next message, if that is too large for a turn, and says whether it
    /// was. It is also pending while the batch waits for the peer's answer, which wakes the task through its reader.
    pub fn poll_encoded(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        if self.with_output(|output| output.awaits_peer()) == Some(true) {
            return Poll::Pending;
        } else if self.job.is_none() {
            let job = self.with_output(Output::take_job).flatten();
            self.job = job.map(|job| Box::pin(offload(|| job.run())) as _);
        }
        let Some(job) = &mut self.job else { return Poll::Ready(Ok(false)) };
        let done = ready!(job.as_mut().poll(cx));
        self.job = None;
        Poll::Ready(done.map(|job| self.with_output(|output| output.finish_job(job)).is_some()))
    }

    /// Hands the pipe back, with every message of which nothing was written. Returns why the
    /// connection really ended.
    pub fn detach(&self, cause: Cause) -> Cause {
        let Some(output) = lock(&self.output).take() else { return cause };
        let flushed =
            (output.is_unflushed && self.half.stop_flushing()).then_some(output.last_write);
        let mut unwritten = output.into_unwritten();
        self.core.with(|state| {
            if let Some(written) = flushed {
                state.wrote(self.id, written, Flushed::Stalled);
            }
            state.detach(self.id, cause, &mut unwritten)
        })
    }
}

impl Deref for TaskWriter {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.writer
    }
}

impl Drop for TaskWriter {
    fn drop(&mut self) {
        self.detach(Cause::Closed);
    }
}
