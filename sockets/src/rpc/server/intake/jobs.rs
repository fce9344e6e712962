//! The requests in the application's hand: cancelling them, their streams' credit, and answering them.

use std::task::{Poll, Waker};

use smallvec::SmallVec;
use tokio::time::Instant;
use zestmq_zmtp::calls::{Answer, FromServer, Head, STREAM_WINDOW, item_weight};

use super::untaken::Terms;
use super::{Intake, Phase};
use crate::pattern::Pattern;
use crate::pipes::{Body, Destination, Envelope, Pipes, Refusal, Route, WakeReason, WhenFull};
use crate::rpc::wire::{self, ENVELOPE};
use crate::rpc::{Failure, give_back_memory};
use crate::tuning::SHORTEST_HALVED_BATCH;
use crate::{DropReason, Message, PeerId};

/// What a request is known by, and what its holder may ask without the lock. It fits a message's label.
#[derive(Clone, Copy)]
pub(in crate::rpc) struct Key(pub u32);

impl Key {
    pub(super) fn new(index: usize, is_plain: bool, is_stream: bool) -> Self {
        Self((index as u32) << 2 | u32::from(is_plain) << 1 | u32::from(is_stream))
    }

    fn index(self) -> usize {
        (self.0 >> 2) as usize
    }

    /// Its client lacks the extension.
    pub fn is_plain(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn is_stream(self) -> bool {
        self.0 & 1 != 0
    }
}

pub(super) struct Job {
    /// `None` once that has left: a later peer on its pipe is another client.
    client: Option<PeerId>,
    terms: Terms,
    /// Tells it from later jobs with its key.
    serial: u64,
    is_cancelled: bool,
    /// Its handler has found no credit, and none has come since.
    is_stalled: bool,
    /// The weight that its stream may still send.
    credit: i64,
    /// Credit that has come, and counts once the client's queue has room.
    withheld: u32,
    /// Those who wait for credit, or for it to be cancelled.
    wakers: SmallVec<[Waker; 1]>,
}

impl Job {
    #[inline]
    pub fn new(client: PeerId, terms: Terms, serial: u64) -> Self {
        let (is_cancelled, is_stalled, withheld, wakers) = Default::default();
        let credit = STREAM_WINDOW.into();
        Self {
            client: Some(client),
            terms,
            serial,
            is_cancelled,
            is_stalled,
            credit,
            withheld,
            wakers,
        }
    }

    pub fn lose_client(&mut self) {
        self.client = None;
    }

    pub fn note_credit(&mut self, weight: u32) {
        self.withheld = self.withheld.saturating_add(weight);
    }

    pub fn release_credit(&mut self, pipes: &mut Pipes) {
        let credit = self.credit + i64::from(std::mem::take(&mut self.withheld));
        self.credit = credit.min(STREAM_WINDOW.into());
        self.wake(pipes);
    }

    #[inline]
    fn wake(&mut self, pipes: &mut Pipes) {
        while let Some(waker) = self.wakers.pop() {
            pipes.effects.wake(&mut Some(waker));
        }
    }

    #[inline]
    fn head(&self, answer: Answer) -> Head {
        FromServer::Answer { slot: self.terms.slot, call: self.terms.call, answer }.head()
    }
}

/// How a request leaves the application's hand.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finish {
    Answered,
    Failed,
    Unanswered,
}

// A child made by `fork` has none of its parent's jobs, so a key may find nothing.
impl Intake {
    pub fn deadline(&self, key: Key) -> Option<Instant> {
        self.jobs.get(key.index())?.terms.deadline
    }

    pub fn serial(&self, key: Key) -> Option<u64> {
        self.jobs.get(key.index()).map(|job| job.serial)
    }

    pub fn is_cancelled(&self, key: Key) -> bool {
        let is_late = || self.deadline(key).is_some_and(|deadline| deadline <= Instant::now());
        self.jobs.get(key.index()).is_none_or(|job| job.is_cancelled) || is_late()
    }

    pub(super) fn cancel_job(&mut self, pipes: &mut Pipes, index: usize) {
        self.set_stalled(pipes, index, false);
        self.jobs[index].is_cancelled = true;
        self.jobs[index].wake(pipes);
    }

    /// Moves a stream from the server's count to its client's, or back. Either may let another request in.
    #[inline]
    pub(super) fn set_stalled(&mut self, pipes: &mut Pipes, index: usize, is_stalled: bool) {
        let job = self.jobs.get_mut(index).filter(|job| job.is_stalled != is_stalled);
        let Some((id, job)) = job.and_then(|job| Some((job.client?, job))) else { return };
        job.is_stalled = is_stalled;
        let client = &mut self.clients[id.slot()];
        if is_stalled {
            (self.stalled, client.stalled) = (self.stalled + 1, client.stalled + 1);
            if pipes.has_waiting_receivers() && self.can_recv(pipes) {
                pipes.wake_receivers(1);
            }
        } else {
            (self.stalled, client.stalled) = (self.stalled - 1, client.stalled - 1);
            if client.stalled + 1 == self.max_in_hand {
                self.offer_untaken(pipes, id);
            }
        }
    }

    /// Ready once the job with this serial is cancelled or over.
    pub fn poll_cancelled(
        &mut self,
        pipes: &mut Pipes,
        key: Key,
        serial: Option<u64>,
        waker: &Waker,
    ) -> Poll<()> {
        if self.serial(key) != serial || self.is_cancelled(key) {
            return Poll::Ready(());
        }
        self.watch(pipes, key, waker);
        Poll::Pending
    }

    /// A client that is cut off cancels nothing, so the deadline has an alarm here too.
    fn watch(&mut self, pipes: &mut Pipes, key: Key, waker: &Waker) {
        let job = &mut self.jobs[key.index()];
        if !job.wakers.iter().any(|known| known.will_wake(waker)) {
            job.wakers.push(waker.clone());
        }
        if let Some(deadline) = job.terms.deadline {
            self.deadlines.insert((deadline, key.index()));
            pipes.set_alarm(deadline);
        }
    }

    /// Queues one of a stream's replies once there is credit. Returns false if the job is cancelled.
    #[inline]
    pub fn poll_send(
        &mut self,
        pipes: &mut Pipes,
        key: Key,
        body: Body<'_>,
        waker: &Waker,
    ) -> Poll<bool> {
        let job = self.jobs.get_mut(key.index()).filter(|job| !job.is_cancelled);
        let Some((id, job)) = job.and_then(|job| Some((job.client?, job))) else {
            return Poll::Ready(false);
        };
        if job.credit <= 0 {
            self.set_stalled(pipes, key.index(), true);
            self.watch(pipes, key, waker);
            return Poll::Pending;
        }
        job.credit -= i64::from(item_weight(body.frames(), body.bytes()));
        wire::send(pipes, id, job.head(Answer::Item), body, job.credit <= 0);
        Poll::Ready(true)
    }

    /// Returns whether the client is still there. The job stays in hand if this fails.
    ///
    /// A full client is given no more to wait for, so only the replies to its jobs in hand pass its HWM.
    #[inline]
    pub fn reply(
        &mut self,
        pipes: &mut Pipes,
        key: Key,
        peer: PeerId,
        hops: &Message,
        body: Body<'_>,
    ) -> Result<bool, Refusal> {
        let Some((id, head)) = self.address(key, Answer::Reply) else {
            let to = Destination::Dropped(Some(peer), DropReason::Disconnect);
            pipes.send(Route::new(to, WhenFull::Drop), body, false)?;
            self.finish(pipes, key, Finish::Unanswered);
            return Ok(false);
        };
        // A batch is answered in halves, or the two ends would take turns to work and to sleep.
        let done = pipes[id].outbox.waiting().messages;
        let left = pipes[id].inbox.len() + self.clients[id.slot()].owed();
        let is_urgent = done >= left && left >= SHORTEST_HALVED_BATCH / 2;
        let envelope =
            if key.is_plain() { Envelope::Delimited(hops) } else { Envelope::Tagged(&head) };
        pipes.send(wire::route(id, envelope, is_urgent), body, false)?;
        self.finish(pipes, key, Finish::Answered);
        Ok(true)
    }

    /// Ends a stream. Returns whether the client is still there.
    pub fn end(&mut self, pipes: &mut Pipes, key: Key) -> bool {
        let address = self.address(key, Answer::End);
        if let Some((id, head)) = address {
            wire::send_head(pipes, id, head, false);
        }
        self.finish(pipes, key, address.map_or(Finish::Unanswered, |_| Finish::Answered));
        address.is_some()
    }

    /// Returns whether the client is told. If the failure `is_chosen`, the application has made it.
    pub fn fail(
        &mut self,
        pipes: &mut Pipes,
        key: Key,
        failure: &Failure,
        is_chosen: bool,
    ) -> bool {
        let address = self.address(key, Answer::Failure).filter(|_| !key.is_plain());
        if let Some((id, head)) = address {
            let frame = failure.frame(pipes.rules().largest().bytes.saturating_sub(ENVELOPE.bytes));
            wire::send(pipes, id, head, Body::Frame(&frame), false);
        }
        self.finish(pipes, key, if is_chosen { Finish::Failed } else { Finish::Unanswered });
        address.is_some()
    }

    #[inline]
    fn address(&self, key: Key, answer: Answer) -> Option<(PeerId, Head)> {
        let job = self.jobs.get(key.index())?;
        Some((job.client?, job.head(answer)))
    }

    #[inline]
    fn finish(&mut self, pipes: &mut Pipes, key: Key, how: Finish) {
        self.set_stalled(pipes, key.index(), false);
        let Some(mut job) = self.jobs.try_remove(key.index()) else { return };
        give_back_memory(&mut self.jobs);
        self.stats.answered += u64::from(how == Finish::Answered);
        self.stats.unanswered += u64::from(how != Finish::Answered);
        self.stats.failed += u64::from(how == Finish::Failed);
        job.wake(pipes);
        if let Some(deadline) = job.terms.deadline {
            self.deadlines.remove(&(deadline, key.index()));
        }
        if let Some(id) = job.client {
            let client = &mut self.clients[id.slot()];
            if let Some(position) = client.position(job.terms.call) {
                client.in_hand.remove(position);
            }
            client.streams -= usize::from(key.is_stream());
            if self.phase != Phase::Serving && client.in_hand.is_empty() {
                self.close_by_own_deadline(pipes, id);
            }
        }
        if self.phase != Phase::Serving {
            pipes.wake(WakeReason::Changed);
        } else if pipes.has_waiting_receivers() && self.can_recv(pipes) {
            pipes.wake_receivers(1);
        }
    }
}
