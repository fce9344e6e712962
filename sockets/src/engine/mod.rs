//! The one engine behind every front end: a pattern and its pipes, under one lock.
//!
//! Nothing that blocks, wakes a task or runs a caller's code happens under that lock. Such work is
//! recorded as [`Effects`] and done after it is released.

mod closing;
mod guards;
mod housekeeping;
mod lifecycle;
mod pace;
mod recv;
mod send;
mod size_limits;
mod timeslice;
mod traffic;
mod wait;

use std::any::Any;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};

use arc_swap::ArcSwap;
use bytes::Bytes;

pub(crate) use lifecycle::Binding;
use pace::Pace;
pub(crate) use send::pending_if_full;
use size_limits::SizeLimits;
pub(crate) use timeslice::yield_to_runtime;
pub(crate) use wait::{Waiter, Waiting};

use crate::event::Hub;
use crate::kind::{Ability, Definition};
use crate::message::group;
use crate::pattern::{Pattern, Subscriber};
use crate::pipes::{Effects, Origin, Pipes, Refusal, Role};
use crate::process::PerProcess;
use crate::quirks::Quirks;
use crate::shared_pool::SharedPool;
use crate::{Closed, IoRuntime, JoinError, Options, Peer, PeerId, Stats, Subscription, lock};

/// What the handles of one socket and its background tasks share.
pub(crate) struct Core {
    /// A child made by `fork` sees one that is empty, and has failed.
    state: PerProcess<Mutex<State>>,
    /// The same as the state's. Here a child can read them, whatever its parent's threads were doing.
    options: ArcSwap<Options>,
    /// Held while a caller's code changes them.
    options_turn: PerProcess<Mutex<()>>,
    pub kind: &'static Definition,
    pub events: Hub,
    pub pool: SharedPool,
    /// Concurrent requests take turns.
    pub request_turn: PerProcess<tokio::sync::Mutex<()>>,
}

pub(crate) struct State {
    pub pattern: Box<dyn Pattern>,
    pub pipes: Pipes,
    pub routing_id: Bytes,
    /// Introduce this socket to each new peer with an empty frame.
    pub probes: bool,
    pub quirks: Quirks,
    listens: bool,
    publishes: bool,
    bindings: Vec<Binding>,
    size_limits: SizeLimits,
    pace: Pace,

    /// What [`IoRuntime::Current`] means for this socket.
    default_runtime: IoRuntime,
    /// Those that run its housekeeping task.
    runtimes: Vec<tokio::runtime::Handle>,
    /// Why it has stopped working, if it has: `Closed` or `NoRuntime`.
    failure: Option<Refusal>,
    /// The runtime whose end was that failure.
    lost_runtime: Option<tokio::runtime::Id>,
    /// How many messages had been dropped when closing began.
    dropped_before_close: u64,
}

impl Core {
    /// `runtime` is the default. Any other than the current one is for front ends whose callers
    /// have threads to themselves, and so never yield.
    pub fn new(kind: &'static Definition, options: Options, runtime: IoRuntime) -> Arc<Self> {
        let state = PerProcess::new(Mutex::new(State::new(kind, options.clone(), runtime)));
        let (options_turn, events, pool, request_turn): (_, _, SharedPool, _) = Default::default();
        pool.set_limit(options.max_shared_memory);
        let options = ArcSwap::from_pointee(options);
        Arc::new(Self { state, options, options_turn, kind, events, pool, request_turn })
    }

    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(self.state.get_or(|_| {
            let state = State::new(self.kind, Options::default(), IoRuntime::Current);
            Mutex::new(State { failure: Some(Refusal::NoRuntime), ..state })
        }))
    }

    /// Whether this is a child's copy of its parent's socket.
    pub fn is_inherited(&self) -> bool {
        self.state.is_inherited()
    }

    /// Runs `action` under the lock, and then its effects.
    #[inline]
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        state.pipes.close_lanes();
        let result = action(&mut state);
        unlock(state);
        result
    }

    /// Like [`with`](Self::with), for callers who must release a lock of their own first.
    pub fn with_deferred<T>(&self, later: &mut Effects, action: impl FnOnce(&mut State) -> T) -> T {
        self.with(|state| {
            let result = action(state);
            later.append(&mut state.pipes.effects);
            result
        })
    }

    /// Has the chosen inproc pipes move the messages that wait to be fetched.
    pub fn settle(&self, choose: impl FnOnce(&Pipes) -> Vec<PeerId>) -> &Self {
        self.with(|State { pipes, .. }| choose(pipes).into_iter().for_each(|id| pipes.settle(id)));
        self
    }

    /// Like [`with`](Self::with), for a look at what can be received. It looks again if it may have
    /// discarded its way to the end of an inbox, which an inproc peer then refills.
    pub fn look<T>(&self, mut look: impl FnMut(&mut State) -> T) -> T {
        let (seen, is_final) = self.with(|state| (look(state), state.pipes.effects.is_empty()));
        if is_final { seen } else { self.with(look) }
    }

    pub fn stats(&self) -> Stats {
        self.settle(Pipes::unsettled).with(|state| state.pipes.stats())
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.settle(Pipes::unsettled)
            .with(|state| state.pipes.iter().filter_map(|pipe| pipe.describe()).collect())
    }

    /// Runs `action` on the pattern, if it is a `P`.
    pub fn try_with_pattern<P: Pattern, T>(
        &self,
        action: impl FnOnce(&mut P, &mut Pipes) -> T,
    ) -> Option<T> {
        self.with(|state| state.pattern_as().map(|(pattern, pipes)| action(pattern, pipes)))
    }

    /// Runs `action` on the pattern, which the socket's type guarantees to be a `P`.
    pub fn with_pattern<P: Pattern, T>(&self, action: impl FnOnce(&mut P, &mut Pipes) -> T) -> T {
        self.try_with_pattern(action).expect("a socket's kind decides its pattern")
    }

    pub fn options(&self) -> Options {
        Options::clone(&self.options.load())
    }

    /// Replaces the options with what `change` makes of them. Returns the old ones and the new.
    pub fn update_options(&self, change: impl FnOnce(&Options) -> Options) -> [Options; 2] {
        self.settle(Pipes::unsettled);
        let mut effects = Effects::default();
        let turn = lock(self.options_turn.get());
        // The old ones may hold the last reference to an authenticator, so they outlive the locks.
        let old = self.options();
        let new = change(&old);
        self.with_deferred(&mut effects, |state| {
            state.size_limits = SizeLimits::new(self.kind, &new);
            state.pipes.set_options(new.clone());
            state.reconsider();
        });
        self.pool.set_limit(new.max_shared_memory);
        self.options.store(new.clone().into());
        drop(turn);
        effects.run();
        [old, new]
    }

    pub fn set_conflate(&self, conflate: bool) {
        self.configure_pipes(|pipes| pipes.set_conflate(conflate));
    }

    pub fn set_latest_per_topic(&self, keep: bool) {
        self.configure_pipes(|pipes| pipes.keep_latest_unread(keep));
    }

    pub fn set_notices(&self, show: bool) {
        self.with_pattern(|subscriber: &mut Subscriber, pipes| {
            subscriber.may_have_notices |= show;
            pipes.keeps_notices = show;
        });
    }

    /// Changes how the pipes queue, and applies that to what is there.
    pub fn configure_pipes(&self, change: impl FnOnce(&mut Pipes)) {
        self.settle(Pipes::unsettled).with(|state| {
            change(&mut state.pipes);
            state.reconsider();
        });
    }

    /// Changes a setting of the pattern, which may let waiting operations go on.
    pub fn configure<P: Pattern>(&self, change: impl FnOnce(&mut P)) {
        self.with_pattern(|pattern, pipes| {
            change(pattern);
            pipes.wake_for_change();
            pipes.wake_receivers(usize::MAX);
        });
    }

    pub fn setting<P: Pattern, T>(&self, read: impl FnOnce(&P) -> T) -> T {
        self.with_pattern(|pattern: &mut P, _| read(pattern))
    }

    pub fn change_subscription(&self, change: Subscription<'_>) -> Result<(), Closed> {
        let message = change.into();
        self.with(|state| {
            state.check_open()?;
            let (subscriber, pipes) = state.pattern_as::<Subscriber>().ok_or(Closed)?;
            subscriber.apply(pipes, change, &message);
            Ok(())
        })
    }

    /// A DISH's groups are a set. Returns whether that changed.
    pub fn change_group(&self, change: Subscription<'_>) -> Result<bool, JoinError> {
        if !group::is_valid(change.topic()) {
            return Err(JoinError::InvalidGroup);
        }
        self.with(|state| {
            state.check_open().map_err(|Closed| JoinError::Closed)?;
            let (dish, pipes) = state.pattern_as::<Subscriber>().ok_or(JoinError::Closed)?;
            let is_change =
                dish.has_topic(change.topic()) == matches!(change, Subscription::Cancel(_));
            if is_change {
                dish.apply(pipes, change, &change.into());
            }
            Ok(is_change)
        })
    }
}

/// Releases the lock, and runs the effects. Returns whether that may have woken a task.
#[inline]
fn unlock(state: MutexGuard<'_, State>) -> bool {
    #[inline(never)]
    fn run_effects(mut state: MutexGuard<'_, State>) -> bool {
        let effects = mem::take(&mut state.pipes.effects);
        drop(state);
        effects.run()
    }
    !state.pipes.effects.is_empty() && run_effects(state)
}

impl State {
    fn new(kind: &Definition, options: Options, runtime: IoRuntime) -> Self {
        Self {
            pattern: (kind.new_pattern)(),
            routing_id: Bytes::new(),
            probes: false,
            quirks: Quirks::default(),
            listens: kind.listens(),
            publishes: kind.has(Ability::Publishes),
            bindings: Vec::new(),
            size_limits: SizeLimits::new(kind, &options),
            // A publisher receives subscriptions, and none of those replaces another.
            pipes: Pipes::new(options, !kind.has(Ability::Publishes)),
            pace: Pace::new(matches!(runtime, IoRuntime::Current)),
            default_runtime: runtime,
            runtimes: Vec::new(),
            failure: None,
            lost_runtime: None,
            dropped_before_close: 0,
        }
    }

    /// The binds and connects that are in force.
    fn origins(&self) -> impl Iterator<Item = &Arc<Origin>> {
        let dialled =
            self.pipes.iter().filter(|it| it.origin.role == Role::Connect && !it.is_closed());
        self.bindings.iter().map(|binding| &binding.origin).chain(dialled.map(|pipe| &pipe.origin))
    }

    pub fn pattern_as<P: Pattern>(&mut self) -> Option<(&mut P, &mut Pipes)> {
        let pattern: &mut dyn Any = &mut *self.pattern;
        Some((pattern.downcast_mut()?, &mut self.pipes))
    }

    pub fn check_open(&self) -> Result<(), Closed> {
        self.failure.map_or(Ok(()), |_| Err(Closed))
    }

    /// Applies new queue sizes to what is already there.
    fn reconsider(&mut self) {
        for id in self.pipes.ids(|_| true) {
            self.pattern.offer_room(&mut self.pipes, id);
            self.pipes.reconsider_pause(id);
            self.pipes.wake_link(id);
            if self.pipes.get(id).is_some_and(|pipe| pipe.is_connected() && !pipe.inbox.is_empty())
            {
                self.pattern.readable(&mut self.pipes, id, 0);
            }
        }
        self.pipes.wake_for_change();
    }
}
