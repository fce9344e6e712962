//! Sleeping until something happens, in a way that signals interrupt and event loops can join.

mod sleep;
mod wait;
mod watched;

use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};
use std::task::Wake;

use zestmq::raw::Process;

use crate::errno::Result;
use crate::lock;
use crate::system::{Descriptor, Notifier, POLLIN, PollFd};
pub use sleep::{CProgram, Deadline, Host, Masked};
pub use wait::{SignalPool, Wait};
pub use watched::Watched;

const UNATTENDED: u8 = 0;
/// A call that waits for it is awake, and needs no system call to learn of a raise.
const ATTENDED: u8 = 1;
const NOTED: u8 = 2;

/// A descriptor that is readable from when it is raised until it is cleared.
///
/// Clear it, then check the condition, then sleep.
pub struct Signal {
    /// Read-locked for each system call on it, and `None` once it is closed.
    notifier: RwLock<Option<Notifier>>,
    descriptor: Descriptor,
    /// Saves the system calls that would change nothing.
    raised: AtomicBool,
    attention: AtomicU8,
    /// The program has the descriptor, and so must see every raise there.
    is_exposed: AtomicBool,
    /// A child made by `fork` must leave the descriptor alone. It shares it with its parent, or has
    /// closed it and given the number to a file.
    maker: Process,
    /// Those to raise with it, once. Only a thread-safe socket has any.
    followers: Option<Mutex<Vec<Weak<Signal>>>>,
}

impl Signal {
    pub fn new() -> Result<Arc<Self>> {
        Self::with_followers(false)
    }

    pub fn with_followers(has_followers: bool) -> Result<Arc<Self>> {
        let notifier = Notifier::new()?;
        Ok(Arc::new(Self {
            descriptor: notifier.descriptor(),
            notifier: RwLock::new(Some(notifier)),
            raised: AtomicBool::new(false),
            attention: AtomicU8::new(UNATTENDED),
            is_exposed: AtomicBool::new(false),
            maker: Process::default(),
            followers: has_followers.then(Mutex::default),
        }))
    }

    pub fn raise(&self) {
        if !self.maker.is_current() {
            return;
        } else if let Some(followers) = &self.followers {
            let followers = mem::take(&mut *lock(followers));
            followers.iter().filter_map(Weak::upgrade).for_each(|follower| follower.raise());
        }
        let note = |attention| (attention != UNATTENDED).then_some(NOTED);
        let is_noted =
            self.attention.fetch_update(Ordering::AcqRel, Ordering::Acquire, note).is_ok();
        if !is_noted && !self.raised.swap(true, Ordering::AcqRel) {
            self.with_notifier(Notifier::write);
        }
    }

    /// Has raises only noted, until [`leave`](Self::leave).
    fn attend(&self) {
        if !self.is_exposed() {
            self.attention.fetch_max(ATTENDED, Ordering::AcqRel);
        }
    }

    fn has_news(&self) -> bool {
        self.attention.load(Ordering::Acquire) == NOTED || self.raised.load(Ordering::Acquire)
    }

    /// Returns whether a raise was noted.
    fn leave(&self) -> bool {
        self.attention.swap(UNATTENDED, Ordering::AcqRel) == NOTED
    }

    /// Returns the descriptor for the program's own use.
    pub fn expose(&self) -> Descriptor {
        self.is_exposed.store(true, Ordering::Relaxed);
        self.descriptor
    }

    pub fn is_exposed(&self) -> bool {
        self.is_exposed.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        // The read fails if the raiser has yet to write. The signal then stays raised.
        if self.raised.load(Ordering::Acquire) && self.with_notifier(Notifier::read) == Some(true) {
            self.raised.swap(false, Ordering::AcqRel);
        }
    }

    /// Wakes whoever sleeps on it, and closes the descriptor as soon as they have woken.
    ///
    /// Wakers and waiting threads may keep the signal for longer. By then the program may have
    /// closed every descriptor and opened files with the same numbers.
    pub fn close(&self) {
        if self.maker.is_current() {
            self.raise();
            // A raise on another thread may have yet to write, and would find the lock taken.
            self.with_notifier(Notifier::write);
            *self.notifier.write().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }

    /// `None` if it is closed, closing or inherited. It never blocks, so a thread may hold it twice.
    fn hold_open(&self) -> Option<RwLockReadGuard<'_, Option<Notifier>>> {
        if !self.maker.is_current() {
            return None;
        }
        self.notifier.try_read().ok().filter(|notifier| notifier.is_some())
    }

    fn with_notifier<T>(&self, call: impl FnOnce(&Notifier) -> T) -> Option<T> {
        self.hold_open()?.as_ref().map(call)
    }

    /// The signal that a call should sleep on: this one, unless other threads may clear that.
    pub fn for_wait<'a>(
        self: &'a Arc<Self>,
        wait: &'a mut Wait,
        pool: &Arc<SignalPool>,
    ) -> Result<&'a Arc<Self>> {
        if self.followers.is_some() { wait.signal(pool) } else { Ok(self) }
    }

    /// Has that signal raised from now on only when this one is. The caller has cleared the `wait`.
    pub fn arm(&self, wait: &mut Wait, pool: &Arc<SignalPool>) -> Result<()> {
        let Some(followers) = self.followers.as_ref().filter(|_| self.maker.is_current()) else {
            self.clear();
            return Ok(());
        };
        let (follower, mut followers) = (Arc::downgrade(wait.signal(pool)?), lock(followers));
        followers.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&follower));
        followers.push(follower);
        Ok(())
    }

    pub fn pollfd(&self) -> PollFd {
        PollFd { fd: self.descriptor, events: POLLIN, revents: 0 }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        if !self.maker.is_current() {
            mem::forget(mem::take(&mut self.notifier));
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.raise();
    }
}
