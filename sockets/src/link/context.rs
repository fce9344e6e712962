//! The directory of `inproc://` names.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use super::inproc::{Line, Party};
use crate::lock;

/// A scope for `inproc://` names: sockets meet only if their
/// [options](crate::Options::context) have the same context. Clones are the same context.
#[derive(Clone)]
pub struct Context(Arc<Mutex<HashMap<String, Entry>>>);

#[derive(Default)]
struct Entry {
    bound: Option<Party>,
    /// Calls that came before the bind.
    waiting: Vec<Arc<Line>>,
}

impl Context {
    /// A scope that no other socket uses yet.
    #[expect(clippy::new_without_default, reason = "the default context is the shared one")]
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn global() -> Self {
        static GLOBAL: LazyLock<Context> = LazyLock::new(Context::new);
        GLOBAL.clone()
    }

    pub(crate) fn is_bound(&self, name: &str) -> bool {
        lock(&self.0).get(name).is_some_and(|entry| entry.bound.is_some())
    }

    fn update<T>(&self, name: &str, change: impl FnOnce(&mut Entry) -> T) -> T {
        let mut names = lock(&self.0);
        let entry = names.entry(name.to_owned()).or_default();
        let result = change(entry);
        if entry.bound.is_none() && entry.waiting.is_empty() {
            names.remove(name);
        }
        result
    }

    /// Takes a name, and returns the calls that waited for it. `None` means that it is in use.
    pub(super) fn claim(&self, name: &str, party: &Party) -> Option<Vec<Arc<Line>>> {
        self.update(name, |entry| {
            entry.bound.is_none().then(|| {
                entry.bound = Some(party.clone());
                std::mem::take(&mut entry.waiting)
            })
        })
    }

    pub(super) fn free(&self, name: &str, party: &Party) {
        let is_ours = |bound: &mut Party| Arc::ptr_eq(&bound.origin, &party.origin);
        drop(self.update(name, |entry| entry.bound.take_if(is_ours)));
    }

    /// Returns who has the name, or has `line` wait for someone to take it.
    pub(super) fn look_up(&self, name: &str, line: &Arc<Line>) -> Option<Party> {
        self.update(name, |entry| {
            if entry.bound.is_none() {
                entry.waiting.push(Arc::clone(line));
            }
            entry.bound.clone()
        })
    }

    pub(super) fn stop_waiting(&self, name: &str, line: &Arc<Line>) {
        self.update(name, |entry| entry.waiting.retain(|waiting| !Arc::ptr_eq(waiting, line)));
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&Arc::as_ptr(&self.0)).finish()
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Context {}
