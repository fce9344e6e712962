//! The one engine behind every front end: a pattern and its pipes, under one lock.
//!
//! Nothing that blocks, wakes a task or runs a caller's code happens under that lock. Such work is
//! recorded as [`Effects`] and done after it is released.

mod closing;
mod credit;
mod effects;
mod lifecycle;
mod operations;
mod origin;
mod pipe;
mod pipes;
mod quick;
mod traffic;
mod waiting;

use std::any::Any;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use bytes::Bytes;
use tokio::runtime::Handle;

use credit::Credit;
pub(crate) use credit::yield_to_runtime;
pub(crate) use effects::{Effects, Flush};
pub use operations::Refusal;
pub(crate) use origin::{Binding, Origin, Role};
pub(crate) use pipe::{Flushed, Pipe};
pub(crate) use pipes::{Lanes, Pipes};
pub(crate) use waiting::{Topic, Wait};

use crate::event::Hub;
use crate::pattern::{self, Pattern, Publisher};
use crate::quirks::Quirks;
use crate::{AttachError, Options, SocketType, lock};

/// Finds the runtime for a socket's background work.
pub(crate) type FindRuntime = fn() -> Option<Handle>;

/// What the handles of one socket and its background tasks share.
pub(crate) struct Core {
    state: Mutex<State>,
    /// `None` for unframed connections, which speak no ZMTP.
    pub socket_type: Option<SocketType>,
    pub events: Hub,
    /// Concurrent requests take turns.
    pub request_turn: tokio::sync::Mutex<()>,
    pub runtime: OnceLock<Handle>,
    find_runtime: FindRuntime,
}

pub(crate) struct State {
    pub pattern: Box<dyn Pattern>,
    pub pipes: Pipes,
    pub routing_id: Bytes,
    /// Introduce this socket to each new peer with an empty frame.
    pub probes: bool,
    pub quirks: Quirks,
    pub bindings: Vec<Binding>,
    /// How many messages had been dropped when closing began, once it has.
    dropped_before_close: Option<u64>,
    /// Spent for good once it is closed, so that the usual case has one thing to check.
    credit: Credit,
    /// How many more sends and receives the pattern decides before it is asked for lanes.
    until_lanes: u8,
    /// False for callers that have a thread to themselves.
    pub cooperative: bool,
}

impl Core {
    pub fn new(
        socket_type: Option<SocketType>,
        options: Options,
        find_runtime: FindRuntime,
    ) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State {
                pattern: pattern::for_type(socket_type),
                pipes: Pipes::new(options),
                routing_id: Bytes::new(),
                probes: false,
                quirks: Quirks::default(),
                bindings: Vec::new(),
                dropped_before_close: None,
                credit: Credit::for_peers(0),
                until_lanes: quick::STREAK,
                cooperative: true,
            }),
            socket_type,
            events: Hub::default(),
            request_turn: tokio::sync::Mutex::new(()),
            runtime: OnceLock::new(),
            find_runtime,
        })
    }

    /// Runs `action` under the lock, and then its effects.
    #[inline(always)]
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        Self::act(lock(&self.state), action)
    }

    #[inline(always)]
    fn act<T>(mut state: MutexGuard<'_, State>, action: impl FnOnce(&mut State) -> T) -> T {
        state.close_lanes();
        let result = action(&mut state);
        if !state.pipes.effects.is_empty() {
            Self::unlock_and_run(state);
        }
        result
    }

    #[inline(never)]
    fn unlock_and_run(mut state: MutexGuard<'_, State>) {
        let effects = mem::take(&mut state.pipes.effects);
        drop(state);
        effects.run();
    }

    /// Like [`with`](Self::with), for callers who must release a lock of their own first.
    pub fn with_deferred<T>(&self, later: &mut Effects, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        state.close_lanes();
        let result = action(&mut state);
        later.append(&mut state.pipes.effects);
        result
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

    pub fn set_options(&self, options: Options) {
        // The old ones may hold the last reference to an authenticator.
        let _replaced = self.with(|state| {
            let replaced = state.pipes.replace_options(options);
            state.reconsider();
            replaced
        });
    }

    pub fn set_conflate(&self, conflate: bool) {
        self.with(|state| {
            state.pipes.conflate_outbound = conflate;
            // A publisher receives subscriptions, and none of those replaces another.
            state.pipes.conflate_inbound = conflate && state.pattern_as::<Publisher>().is_none();
            state.reconsider();
        });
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

    /// The runtime that was current at the first bind or connect.
    pub fn choose_runtime(&self) -> Result<&Handle, AttachError> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let found = (self.find_runtime)().ok_or(AttachError::NoRuntime)?;
        Ok(self.runtime.get_or_init(|| found))
    }

    /// Starts background work for a pipe or a listener. Having either implies having a runtime.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(runtime) = self.runtime.get() {
            runtime.spawn(task);
        }
    }
}

impl State {
    pub fn pattern_as<P: Pattern>(&mut self) -> Option<(&mut P, &mut Pipes)> {
        let pattern: &mut dyn Any = &mut *self.pattern;
        Some((pattern.downcast_mut()?, &mut self.pipes))
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.dropped_before_close.is_some()
    }

    /// Applies new queue sizes to what is already there.
    fn reconsider(&mut self) {
        for id in self.pipes.ids(|_| true) {
            self.pattern.writable(&mut self.pipes, id);
            self.pipes.reconsider_pause(id);
            if self.pipes.get(id).is_some_and(|pipe| pipe.joined && !pipe.inbox.is_empty()) {
                self.pattern.readable(&mut self.pipes, id);
            }
        }
        self.pipes.wake_everyone();
    }
}
