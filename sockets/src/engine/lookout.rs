//! One wait of a caller that has a thread to itself. It spins, and then sleeps on the descriptors of the links
//! that it has [borrowed](super::borrowing).

use std::hint::spin_loop;
use std::mem;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use zestmq_transport::{Alarm, await_input};

use super::Core;
use super::borrowing::{Lendable, Links, MOST_LINKS, WaitRole, look};
use crate::runtime::spin::Spinning;

/// How many looks come between two readings of the clock.
const LOOKS: usize = 8;
/// After this long, a spin returns so that its caller can see to signals. A count of looks would not do, since on a
/// busy machine each yield between them takes a time slice.
const TURN: Duration = Duration::from_millis(1);

/// How long a spin for another thread lasts at least. A stream then comes in batches, where its two threads would
/// contend for each message.
const GATHERING: Duration = Duration::from_micros(3);

/// One wait for some sockets. Its owner stores a waker with each of them before it spins or sleeps.
#[derive(Default)]
#[allow(missing_debug_implementations, reason = "it is for the drop-in layers alone")]
pub struct Lookout {
    sockets: SmallVec<[(Arc<Core>, WaitRole); 2]>,
    links: Links,
    spinning: Option<Spinning>,
    suspended_sockets: SmallVec<[(Weak<Core>, WaitRole); 2]>,
    suspended_links: SmallVec<[Weak<dyn Lendable>; 2]>,
}

impl Lookout {
    /// Waits for this socket too. If it `reads`, the wait is for input.
    pub(crate) fn add(&mut self, core: &Arc<Core>, reads: bool) {
        if self
            .sockets
            .iter()
            .any(|(other, role)| Arc::ptr_eq(other, core) && *role == WaitRole::Reads)
        {
            return;
        }
        let has_room = |links| reads && self.links.len() + links <= 2 * MOST_LINKS;
        let role = match core.borrowing.get().enter(has_room) {
            Some((mut links, spinning)) => {
                self.links.append(&mut links);
                self.spinning = self.spinning.or(spinning);
                WaitRole::Reads
            }
            None => WaitRole::Waits,
        };
        self.sockets.push((Arc::clone(core), role));
    }

    /// Whether other threads wait for any of its sockets.
    pub fn has_company(&self) -> bool {
        self.sockets.iter().any(|(core, _)| core.borrowing.get().has_company())
    }

    /// Whether a spin is likely to pay.
    pub fn may_spin(&self) -> bool {
        self.spinning.is_some()
    }

    /// Reads until it `is_woken`, or its time to spin or the `deadline` has passed. It may return early.
    pub fn spin(&mut self, deadline: Option<Instant>, is_woken: impl Fn() -> bool) {
        let mut turn_end = None;
        while let Some(spinning) = &mut self.spinning {
            self.links.retain(|link| link.borrow());
            for _ in 0..LOOKS {
                look(&self.links);
                if is_woken() && (!self.links.is_empty() || spinning.has_lasted(GATHERING)) {
                    return;
                }
                spin_loop();
            }
            let (goes_on, now) = (spinning.goes_on(), spinning.last_round());
            if !goes_on || deadline.is_some_and(|deadline| deadline <= now) {
                self.sockets.iter().for_each(|(core, _)| core.borrowing.get().end_spin());
                self.spinning = None;
            } else if *turn_end.get_or_insert(now + TURN) <= now {
                return;
            }
        }
    }

    /// Returns the descriptors to sleep on, which become readable. It may read, and so wake the `sleeper`, at once.
    /// [`end_sleep`](Self::end_sleep) must follow.
    pub fn begin_sleep(&mut self, sleeper: &Waker) -> impl Iterator<Item = i64> {
        self.links.retain(|link| link.borrow());
        for link in &self.links {
            if !link.begin_sleep(sleeper) {
                sleeper.wake_by_ref();
            }
        }
        self.links.iter().map(|link| link.descriptor())
    }

    /// Reads the links for whose descriptors, by position, `is_ready` holds.
    pub fn end_sleep(&mut self, is_ready: impl Fn(usize) -> bool) {
        for (index, link) in self.links.iter().enumerate() {
            if is_ready(index) {
                link.read();
            }
            link.end_sleep();
        }
    }

    /// Whether it has any to sleep on.
    pub fn has_links(&self) -> bool {
        !self.links.is_empty()
    }

    /// Sleeps on those descriptors. Returns a bit for each that is ready.
    pub(crate) fn sleep(&self, alarm: &Alarm, limit: Duration) -> u64 {
        await_input(self.links.iter().map(|link| link.stream()), Some(alarm), limit)
    }

    /// Leaves the links to their tasks.
    pub(crate) fn give_back(&mut self) {
        mem::take(&mut self.links).iter().for_each(|link| link.give_back());
    }

    /// Keeps no socket or link open until [`resume`](Self::resume), for while its thread runs other code.
    pub fn suspend(&mut self) {
        let weakened = self.sockets.drain(..).map(|(core, role)| (Arc::downgrade(&core), role));
        self.suspended_sockets.extend(weakened);
        self.suspended_links.extend(self.links.drain(..).map(|link| Arc::downgrade(&link)));
    }

    /// Goes on with those that still exist.
    pub fn resume(&mut self) {
        let sockets = self.suspended_sockets.drain(..);
        self.sockets.extend(sockets.filter_map(|(core, role)| Some((core.upgrade()?, role))));
        self.links.extend(self.suspended_links.drain(..).filter_map(|link| link.upgrade()));
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        if !self.suspended_sockets.is_empty() {
            self.resume();
        }
        self.sockets.iter_mut().for_each(|(core, role)| core.end_wait(role));
    }
}
