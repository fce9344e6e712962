//! Waking a task from the backstop's thread.
//!
//! tokio runs a task on the worker that woke it, after the task that is running there. A task that another
//! thread wakes goes to an idle worker instead.

use std::mem;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Instant;

use super::backstop::{Visit, Watch};
use super::process::Global;
use crate::lock;

#[derive(Default)]
struct Relay(Mutex<State>);

#[derive(Default)]
struct State {
    watch: Option<Arc<Watch>>,
    wakers: Vec<Waker>,
}

impl Visit for Relay {
    fn visit(self: Arc<Self>) {
        let wakers = mem::take(&mut lock(&self.0).wakers);
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// Has the backstop wake a task at once. If there is no backstop, this thread wakes it.
pub(crate) fn relay(waker: Waker) {
    static RELAY: Global<Arc<Relay>> = Global::new();
    let relay = RELAY.get();
    let mut state = lock(&relay.0);
    if state.watch.is_none() {
        state.watch = Watch::new(Arc::downgrade(relay) as _).map(Arc::new);
    }
    let Some(watch) = state.watch.clone() else {
        drop(state);
        return waker.wake();
    };
    state.wakers.push(waker);
    drop(state);
    watch.visit_at(Some(Instant::now()));
}
