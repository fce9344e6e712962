//! The signals of calls that wait for thread-safe sockets, whose own signals other threads may clear.

use std::sync::{Arc, Mutex};

use slab::Slab;
use zestmq::raw::Process;

use super::Signal;
use crate::errno::{ETERM, Result, ensure};
use crate::lock;

/// How many idle signals a context keeps, so that a burst of threads does not keep its descriptors.
const SPARES: usize = 32;

/// The signals that a context lends to waits. They are the context's, so that its end closes them.
#[derive(Default)]
pub struct SignalPool {
    maker: Process,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    signals: Slab<Arc<Signal>>,
    /// The keys of those that are not lent.
    idle: Vec<usize>,
}

impl SignalPool {
    fn lend(&self) -> Result<(Arc<Signal>, usize)> {
        ensure(self.maker.is_current(), ETERM)?;
        let mut stock = lock(&self.stock);
        let key = match stock.idle.pop() {
            Some(key) => key,
            None => stock.signals.insert(Signal::new()?),
        };
        Ok((Arc::clone(&stock.signals[key]), key))
    }

    fn take_back(&self, key: usize) {
        if !self.maker.is_current() {
            return;
        }
        let mut stock = lock(&self.stock);
        if stock.idle.len() < SPARES {
            stock.idle.push(key);
        } else {
            stock.signals.remove(key).close();
        }
    }

    /// Closes every signal, lent or not. The context has no socket left that could ask for another.
    pub fn close(&self) {
        lock(&self.stock).signals.iter().for_each(|(_, signal)| signal.close());
    }
}

/// The signal of one call or poller. It borrows one when it first meets a thread-safe socket.
#[derive(Default)]
pub struct Wait {
    signal: Option<Arc<Signal>>,
    lender: Option<(Arc<SignalPool>, usize)>,
}

impl Wait {
    /// One that borrows nothing, and so outlives any context.
    pub fn on(signal: Arc<Signal>) -> Self {
        Self { signal: Some(signal), lender: None }
    }

    pub(super) fn signal(&mut self, pool: &Arc<SignalPool>) -> Result<&Arc<Signal>> {
        let signal = match self.signal.take() {
            Some(signal) => signal,
            None => {
                let (signal, key) = pool.lend()?;
                self.lender = Some((Arc::clone(pool), key));
                signal
            }
        };
        Ok(self.signal.insert(signal))
    }

    /// Comes once before all its sockets are armed.
    pub fn clear(&self) {
        if let Some(signal) = &self.signal {
            signal.clear();
        }
    }
}

impl Drop for Wait {
    #[inline]
    fn drop(&mut self) {
        if let Some((pool, key)) = &self.lender {
            pool.take_back(*key);
        }
    }
}
