//! Waiting for a socket's state to change. A condition is checked and its waker stored under the
//! same lock, so no wake-up is lost.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use super::{Core, Effects, Pipes, State};

/// What a waiter wants to hear about.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Topic {
    /// A receive may now succeed.
    Messages,
    /// A send may now succeed.
    Room,
    /// The socket may have begun to close.
    Closing,
    /// Anything else: peers, subscriptions, the progress of writes.
    Changes,
}

/// One waiter's place in line. Whoever holds it must [`cancel`](Self::cancel) it, or wakers of
/// abandoned operations would pile up on an idle socket.
#[derive(Debug)]
pub(crate) struct Wait {
    topic: Topic,
    ticket: Option<u64>,
}

#[derive(Default)]
pub(super) struct Waiters {
    /// In order of ticket.
    line: Vec<(u64, Waker)>,
    issued: u64,
}

impl Waiters {
    fn position(&self, ticket: Option<u64>) -> Option<usize> {
        self.line.binary_search_by_key(&ticket?, |(ticket, _)| *ticket).ok()
    }

    #[inline(always)]
    pub fn wake_all(&mut self, effects: &mut Effects) {
        #[inline(never)]
        fn wake(line: &mut Vec<(u64, Waker)>, effects: &mut Effects) {
            match line.len() {
                1 => effects.wake(&mut line.pop().map(|(_, waker)| waker)),
                _ => line.drain(..).for_each(|(_, waker)| effects.wake(&mut Some(waker))),
            }
        }
        if !self.line.is_empty() {
            wake(&mut self.line, effects);
        }
    }
}

impl Wait {
    pub const fn new(topic: Topic) -> Self {
        Self { topic, ticket: None }
    }

    pub fn register(&mut self, pipes: &mut Pipes, waker: &Waker) {
        let waiters = &mut pipes.waiters[self.topic as usize];
        if let Some(index) = waiters.position(self.ticket) {
            return waiters.line[index].1.clone_from(waker);
        }
        waiters.issued += 1;
        waiters.line.push((waiters.issued, waker.clone()));
        self.ticket = Some(waiters.issued);
    }

    #[inline]
    pub fn leave(&mut self, pipes: &mut Pipes) {
        if self.ticket.is_some() {
            self.hand_in_ticket(pipes);
        }
    }

    #[cold]
    fn hand_in_ticket(&mut self, pipes: &mut Pipes) {
        let waiters = &mut pipes.waiters[self.topic as usize];
        if let Some(index) = waiters.position(self.ticket.take()) {
            waiters.line.remove(index);
        }
    }

    #[inline]
    pub fn cancel(&mut self, core: &Core) {
        #[cold]
        #[inline(never)]
        fn withdraw(wait: &mut Wait, core: &Core) {
            core.with(|state| wait.hand_in_ticket(&mut state.pipes));
        }
        if self.ticket.is_some() {
            withdraw(self, core);
        }
    }
}

/// A [`Wait`] that cancels itself.
pub(crate) struct Waiting<'a> {
    core: &'a Core,
    wait: Wait,
}

impl Waiting<'_> {
    #[inline]
    pub fn wait(&mut self) -> &mut Wait {
        &mut self.wait
    }
}

impl Drop for Waiting<'_> {
    #[inline]
    fn drop(&mut self) {
        self.wait.cancel(self.core);
    }
}

impl Core {
    #[inline]
    pub fn waiting(&self, topic: Topic) -> Waiting<'_> {
        Waiting { core: self, wait: Wait::new(topic) }
    }

    pub fn poll_until<T>(
        &self,
        cx: &Context<'_>,
        wait: &mut Wait,
        condition: impl FnOnce(&mut State) -> Option<T>,
    ) -> Poll<T> {
        self.with(|state| {
            let outcome = condition(state);
            match outcome {
                Some(_) => wait.leave(&mut state.pipes),
                None => wait.register(&mut state.pipes, cx.waker()),
            }
            outcome.map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Waits until `condition` gives a value.
    pub async fn until<T>(
        &self,
        topic: Topic,
        mut condition: impl FnMut(&mut State) -> Option<T>,
    ) -> T {
        let mut waiting = self.waiting(topic);
        poll_fn(|cx| self.poll_until(cx, waiting.wait(), &mut condition)).await
    }
}
