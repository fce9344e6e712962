//! A caller that would wait borrows the socket's links and reads them itself, which saves waking their tasks.
//!
//! Only a socket's sole waiter does. One that leaves keeps the loans for its next wait, unless others wait: they
//! rely on the tasks. A task takes back a loan that nobody renews, so no message depends on the caller's return.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;
use zestmq_transport::{WriteHalf, await_input};

use super::Core;
use crate::runtime::budget::yield_to_runtime;
use crate::runtime::is_clock_paused;
use crate::runtime::spin::{Spin, Spinning};
use crate::{PeerId, lock};

/// With more links than this, looking at each costs more than the wake-up that it saves.
pub(super) const MOST_LINKS: usize = 32;

/// A connection, as a caller sees it. No method blocks.
pub(crate) trait Lendable: Send + Sync {
    fn stream(&self) -> &WriteHalf;
    fn descriptor(&self) -> i64;
    /// Takes or renews the loan. Returns false if the link needs its task at present.
    fn borrow(&self) -> bool;
    fn is_lent(&self) -> bool;
    /// Whether reading would bring anything. `None` if only the kernel knows.
    fn has_input(&self) -> Option<bool>;
    /// Does what its task would do. Returns whether anything has moved.
    fn read(&self) -> bool;
    /// Keeps the loan while the caller sleeps on the descriptor, and wakes the `sleeper` if the loan ends.
    /// Returns false if it has more to read first.
    fn begin_sleep(&self, sleeper: &Waker) -> bool;
    fn end_sleep(&self);
    fn give_back(&self);
}

pub(super) type Links = SmallVec<[Arc<dyn Lendable>; 2]>;

/// Who waits on a socket, and what they can borrow.
#[derive(Default)]
pub(crate) struct Borrowing {
    state: Mutex<State>,
    /// Some link may be lent.
    has_loans: AtomicBool,
}

#[derive(Default)]
struct State {
    links: BTreeMap<PeerId, Arc<dyn Lendable>>,
    waiters: usize,
    spin: Spin,
    spinning: Option<Spinning>,
}

/// What one wait does about the socket's links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum WaitRole {
    #[default]
    None,
    /// It relies on others to read.
    Waits,
    Reads,
}

impl State {
    fn few_links(&self) -> Links {
        let most = if self.links.len() <= MOST_LINKS { MOST_LINKS } else { 0 };
        self.links.values().take(most).cloned().collect()
    }
}

impl Borrowing {
    pub fn add(&self, id: PeerId, link: Arc<dyn Lendable>) {
        let _earlier = lock(&self.state).links.insert(id, link);
    }

    pub fn remove(&self, id: PeerId) {
        let _link = lock(&self.state).links.remove(&id);
    }

    pub fn set_spin_limit(&self, limit: Option<Duration>) {
        lock(&self.state).spin = Spin::new(limit);
    }

    /// Counts a waiter, who must [`leave`](Self::leave). Returns what it should read and whether it should spin,
    /// unless it has company or `can_read` refuses, given how many links there are.
    pub(super) fn enter(
        &self,
        can_read: impl FnOnce(usize) -> bool,
    ) -> Option<(Links, Option<Spinning>)> {
        let mut state = lock(&self.state);
        state.waiters += 1;
        if state.waiters > 1 {
            return None;
        }
        let links = state.few_links();
        if !can_read(links.len()) {
            drop(state);
            self.give_back();
            return None;
        }
        self.has_loans.fetch_or(!links.is_empty(), Relaxed);
        state.spinning = state.spin.begin();
        Some((links, state.spinning))
    }

    pub(super) fn end_spin(&self) {
        let mut state = lock(&self.state);
        if let Some(spinning) = state.spinning.take() {
            state.spin.note_failure(spinning);
        }
    }

    pub(super) fn leave(&self, role: WaitRole) {
        let mut state = lock(&self.state);
        // A child made by `fork` has not counted the waits that it inherits.
        state.waiters = state.waiters.saturating_sub(1);
        if role == WaitRole::Reads {
            if state.spinning.take().is_some() {
                state.spin.note_success();
            }
            if state.waiters > 0 {
                drop(state);
                self.give_back();
            }
        }
    }

    pub(super) fn has_company(&self) -> bool {
        lock(&self.state).waiters > 1
    }

    pub fn give_back(&self) {
        if self.has_loans.load(Relaxed) && self.has_loans.swap(false, Relaxed) {
            let state = lock(&self.state);
            let links: Links = state.links.values().filter(|it| it.is_lent()).cloned().collect();
            drop(state);
            links.iter().for_each(|link| link.give_back());
        }
    }

    /// Gives the links back to their tasks unless a caller waits on the socket. It is for a wait that reads
    /// nothing itself.
    pub(super) fn give_back_unless_read(&self) {
        if self.has_loans.load(Relaxed) && lock(&self.state).waiters == 0 {
            self.give_back();
        }
    }

    /// Reads the links that are still lent, for a caller that does not wait. Returns whether anything has moved.
    #[inline]
    pub fn glance(&self) -> bool {
        #[inline(never)]
        fn glance(this: &Borrowing) -> bool {
            let state = lock(&this.state);
            let mut links = state.few_links();
            links.retain(|link| link.is_lent());
            if links.is_empty() && state.waiters == 0 {
                this.has_loans.store(false, Relaxed);
            }
            drop(state);
            look(&links)
        }
        self.has_loans.load(Relaxed) && glance(self)
    }
}

/// Reads those of `links` that have input. Returns whether anything has moved.
#[inline]
pub(super) fn look(links: &[Arc<dyn Lendable>]) -> bool {
    let (mut has_moved, mut unknown) = (false, SmallVec::<[&dyn Lendable; 4]>::new());
    for link in links {
        match link.has_input() {
            Some(has_input) => has_moved |= has_input && link.read(),
            None => unknown.push(&**link),
        }
    }
    for links in unknown.chunks(u64::BITS as usize) {
        let ready = await_input(links.iter().map(|link| link.stream()), None, Duration::ZERO);
        for (index, link) in links.iter().enumerate() {
            has_moved |= ready >> index & 1 == 1 && link.read();
        }
    }
    has_moved
}

impl Core {
    /// Call when a task has stored its `waker` to wait for input. Returns whether it should look again at once.
    ///
    /// A task cannot sleep on the links, so it reads them only while it spins. It yields between looks.
    #[inline(never)]
    pub fn spin_in_task(&self, role: &mut WaitRole, waker: &Waker) -> bool {
        let borrowing = self.borrowing.get();
        if *role == WaitRole::None && self.is_cooperative {
            let entered = borrowing.enter(|links| links > 0);
            *role = if entered.is_some() { WaitRole::Reads } else { WaitRole::Waits };
            // A test's clock would not move on while a task yields.
            if entered.is_some_and(|(_, spinning)| spinning.is_some()) && is_clock_paused() {
                borrowing.end_spin();
            }
        }
        if *role != WaitRole::Reads {
            return false;
        }
        let state = lock(&borrowing.state);
        let (mut links, mut spinning) = (state.few_links(), state.spinning);
        drop(state);
        if spinning.as_mut().is_some_and(Spinning::goes_on_in_task) {
            lock(&borrowing.state).spinning = spinning;
            links.retain(|link| link.borrow());
            if look(&links) {
                return true;
            } else if !links.is_empty() {
                yield_to_runtime(waker);
                return false;
            }
        }
        *role = WaitRole::Waits;
        borrowing.end_spin();
        borrowing.give_back();
        false
    }

    #[inline]
    pub fn end_wait(&self, role: &mut WaitRole) {
        if *role != WaitRole::None {
            self.borrowing.get().leave(std::mem::take(role));
        }
    }
}
