//! The one engine behind every front end: a pattern and its pipes, under one lock.
//!
//! Nothing that blocks, wakes a task or runs a caller's code happens under that lock. Such work is
//! recorded as [`Effects`] and done after it is released.

mod borrowing;
mod closing;
mod confirming;
mod exit;
mod guards;
mod housekeeping;
mod lifecycle;
mod lookout;
mod recv;
mod send;
mod sessions;
mod traffic;
mod wait;

use std::any::Any;
use std::hash::RandomState;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use arc_swap::ArcSwap;
use bytes::Bytes;

pub(crate) use borrowing::Lendable;
pub(crate) use lifecycle::Binding;
pub use lookout::Lookout;
pub(crate) use send::pending_if_full;
pub(crate) use wait::{Waiter, Waiting};

use crate::event::{Hub, Reporter};
use crate::kind::{Ability, Definition};
use crate::message::group;
use crate::pattern::{Pattern, Subscriber};
use crate::pipes::{Effects, Origin, Pipes, Refusal, Role, Rules, Shape};
use crate::runtime::process::PerProcess;
use crate::settings::quirks::Quirks;
use crate::shared_pool::SharedPool;
use crate::{Closed, IoRuntime, JoinError, Options, Peer, Stats, Subscription, lock};

/// What the handles of one socket and its background tasks share.
pub(crate) struct Core {
    /// A child made by `fork` sees one that is empty, and has failed.
    state: PerProcess<Mutex<State>>,
    /// A copy of the state's options. A child can read this one, whatever its parent's threads were doing.
    options: ArcSwap<Options>,
    /// Held while a caller's code changes the options.
    options_turn: PerProcess<Mutex<()>>,
    pub kind: &'static Definition,
    /// Its callers are tasks, which share their threads. Others never yield.
    is_cooperative: bool,
    pub borrowing: PerProcess<borrowing::Borrowing>,
    pub events: Hub,
    pub pool: SharedPool,
    /// The key of its peers' identities.
    pub identities: RandomState,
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

    /// What [`IoRuntime::Current`] means for this socket.
    default_runtime: IoRuntime,
    /// A drop-in, which names its runtime, has its own rules for the end of that and of the program.
    is_drop_in: bool,
    /// The runtimes that run its housekeeping task.
    runtimes: Vec<tokio::runtime::Handle>,
    /// Why it has stopped working, if it has: `Closed` or `NoRuntime`.
    failure: Option<Refusal>,
    /// The runtime whose end was that failure.
    lost_runtime: Option<tokio::runtime::Id>,
    /// How many messages had been dropped when closing began.
    dropped_before_close: u64,
    /// The losses that a wait for confirmations has already reported.
    reported_losses: confirming::Losses,
}

impl Core {
    /// `runtime` is the default. Any other than the current one is for front ends whose callers
    /// have threads to themselves, and so never yield.
    pub fn new(kind: &'static Definition, options: Options, runtime: IoRuntime) -> Arc<Self> {
        let is_cooperative = matches!(runtime, IoRuntime::Current);
        let (options_turn, events, pool, request_turn): (_, _, SharedPool, _) = Default::default();
        pool.set_limit(options.max_shared_memory);
        Arc::new_cyclic(|core: &Weak<Self>| {
            let core = core.clone();
            let reporter: Reporter = Arc::new(move |subject, kind| {
                if let Some(core) = core.upgrade() {
                    core.events.emit(subject, kind);
                }
            });
            let state = State::new(kind, options.clone(), runtime, Some(reporter));
            Self {
                state: PerProcess::new(Mutex::new(state)),
                options: ArcSwap::from_pointee(options),
                options_turn,
                kind,
                is_cooperative,
                borrowing: PerProcess::default(),
                events,
                pool,
                identities: RandomState::new(),
                request_turn,
            }
        })
    }

    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(self.state.get_or(|_| {
            let state = State::new(self.kind, Options::default(), IoRuntime::Current, None);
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

    /// Like [`with`](Self::with), after the messages that wait to be fetched over inproc have moved. It is for
    /// whatever counts messages, changes a queue's rules or ends a connection.
    pub fn after_fetching<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        self.with(|state| state.pipes.fetch_all());
        self.with(action)
    }

    /// Like [`with`](Self::with), for a look at what can be received. It looks again if it may have
    /// discarded its way to the end of an inbox, which an inproc peer then refills.
    pub fn look<T>(&self, mut look: impl FnMut(&mut State) -> T) -> T {
        let (seen, is_final) = self.with(|state| (look(state), state.pipes.effects.is_empty()));
        if is_final { seen } else { self.with(look) }
    }

    pub fn stats(&self) -> Stats {
        self.after_fetching(|state| state.pipes.stats())
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.after_fetching(|state| state.pipes.iter().filter_map(|pipe| pipe.describe()).collect())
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
        self.after_fetching(|_| {});
        let mut effects = Effects::default();
        let turn = lock(self.options_turn.get());
        // The old ones may hold the last reference to an authenticator, so they outlive the locks.
        let old = self.options();
        let new = change(&old);
        self.with_deferred(&mut effects, |it| {
            it.change_rules(|rules| rules.set_options(new.clone()))
        });
        self.pool.set_limit(new.max_shared_memory);
        self.options.store(new.clone().into());
        drop(turn);
        effects.run();
        [old, new]
    }

    pub fn set_conflate(&self, conflate: bool) {
        self.change_rules(|rules| rules.conflates = conflate);
    }

    pub fn set_latest_per_topic(&self, keep: bool) {
        self.change_rules(|rules| rules.keeps_latest = keep);
    }

    pub fn set_notices(&self, show: bool) {
        self.change_rules(|rules| rules.keeps_notices = show);
    }

    fn change_rules(&self, change: impl FnOnce(&mut Rules)) {
        self.after_fetching(|state| state.change_rules(change));
    }

    /// Changes a setting of the pattern, which may let waiting operations go on.
    pub fn configure<P: Pattern>(&self, change: impl FnOnce(&mut P)) {
        self.with_pattern(|pattern, pipes| {
            change(pattern);
            pipes.wake_everyone();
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

/// Releases the lock, and runs the effects.
#[inline]
fn unlock(state: MutexGuard<'_, State>) {
    #[inline(never)]
    fn run_effects(mut state: MutexGuard<'_, State>) {
        let effects = mem::take(&mut state.pipes.effects);
        drop(state);
        effects.run();
    }
    if !state.pipes.effects.is_empty() {
        run_effects(state);
    }
}

impl State {
    fn new(
        kind: &Definition,
        options: Options,
        runtime: IoRuntime,
        reporter: Option<Reporter>,
    ) -> Self {
        let shape = Shape {
            needs_address: kind.has(Ability::NeedsAddress),
            is_multipart: !kind.has(Ability::OneFrame),
            publishes: kind.has(Ability::Publishes),
            subscribes: kind.has(Ability::Subscribes),
            deals: kind.has(Ability::Deals),
            makes_calls: kind.has(Ability::Calls),
        };
        Self {
            pattern: (kind.new_pattern)(),
            routing_id: Bytes::new(),
            probes: false,
            quirks: Quirks::default(),
            listens: kind.listens(),
            publishes: kind.has(Ability::Publishes),
            bindings: Vec::new(),
            pipes: Pipes::new(shape, options, reporter),
            is_drop_in: matches!(runtime, IoRuntime::Named(_)),
            default_runtime: runtime,
            runtimes: Vec::new(),
            failure: None,
            lost_runtime: None,
            dropped_before_close: 0,
            reported_losses: Default::default(),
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

    /// Changes how the pipes queue, and applies that to what is there.
    fn change_rules(&mut self, change: impl FnOnce(&mut Rules)) {
        self.pipes.change_rules(change);
        for id in self.pipes.ids(|_| true) {
            self.pattern.offer_room(&mut self.pipes, id);
            if self.pipes.get(id).is_some_and(|it| it.is_joined() && !it.inbox.is_empty()) {
                self.pattern.readable(&mut self.pipes, id, 0);
            }
        }
        self.pipes.wake_watchers();
    }
}
