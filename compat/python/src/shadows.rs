//! The contexts and sockets that are open, by the number that `underlying` gives and `shadow` takes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::Python;

/// Only a thread that is attached to the interpreter locks it. Python waits for all those to pause
/// before a `fork`, with a GIL or without, so a child never finds it locked.
pub struct Shadows<T>(Mutex<BTreeMap<usize, Arc<T>>>);

impl<T> Shadows<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn lock(&self, _py: Python<'_>) -> MutexGuard<'_, BTreeMap<usize, Arc<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps `value` until it is removed, as libzmq keeps what nobody closes.
    pub fn add(&self, py: Python<'_>, value: T) -> Arc<T> {
        let value = Arc::new(value);
        self.lock(py).insert(address(&value), Arc::clone(&value));
        value
    }

    pub fn find(&self, py: Python<'_>, address: usize) -> Option<Arc<T>> {
        self.lock(py).get(&address).cloned()
    }

    pub fn remove(&self, py: Python<'_>, value: &Arc<T>) {
        self.lock(py).remove(&address(value));
    }
}

pub fn address<T>(value: &Arc<T>) -> usize {
    Arc::as_ptr(value).addr()
}
