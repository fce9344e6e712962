//! Keeps a child made by `fork` from what belongs to its parent.
//!
//! The child has copies of the parent's connections, ciphers and locks, and none of its threads.
//! Using a copy would repeat messages and nonces, and a lock may be held for ever.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::{Arc, Barrier, Mutex};
use std::task::{Context, Poll};
use std::time::Instant;
use std::{io, mem, thread};

use futures_core::future::BoxFuture;
use once_cell::race::OnceBox;
use tokio::runtime::{self, Handle};
use tokio::task::JoinHandle;

use crate::lock;

/// The process in which this value was made.
#[derive(Clone, Debug, Default)]
pub struct Process(forkguard::Guard);

impl Process {
    /// False in its children. It makes no system call.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        !self.0.clone().detected_fork()
    }
}

/// A value of which a child gets a new one.
#[derive(Debug, Default)]
pub struct PerProcess<T> {
    maker: Process,
    value: T,
    in_child: OnceBox<Self>,
}

impl<T> PerProcess<T> {
    /// For this process.
    pub fn new(value: T) -> Self {
        Self { maker: Process::default(), value, in_child: OnceBox::new() }
    }

    /// This process's value. A child makes its own with `renew`, which is shown the parent's.
    #[inline(always)]
    pub fn get_or(&self, renew: impl Fn(&T) -> T) -> &T {
        if self.maker.is_current() { &self.value } else { self.get_in_child(renew) }
    }

    #[cold]
    #[inline(never)]
    fn get_in_child(&self, renew: impl Fn(&T) -> T) -> &T {
        self.in_child.get_or_init(|| Box::new(Self::new(renew(&self.value)))).get_or(renew)
    }

    /// Whether another process made it.
    pub fn is_inherited(&self) -> bool {
        !self.maker.is_current()
    }
}

impl<T: Default> PerProcess<T> {
    /// This process's value. A child's starts as the default.
    #[inline]
    pub fn get(&self) -> &T {
        self.get_or(|_| T::default())
    }
}

/// A static of which each process has its own. Unlike `LazyLock`, it never waits for another thread.
pub(crate) struct Global<T>(OnceBox<PerProcess<T>>);

impl<T: Default> Global<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    #[inline]
    pub fn get(&self) -> &T {
        self.0.get_or_init(Box::default).get()
    }
}

/// A task that a child neither polls nor drops, even if it drives or drops its copy of the runtime.
struct Confined<T> {
    maker: Process,
    /// Of no particular type, since tokio's task code is compiled anew for each.
    task: Option<BoxFuture<'static, T>>,
}

impl<T> Future for Confined<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        match self.get_mut() {
            Self { maker, task: Some(task) } if maker.is_current() => task.as_mut().poll(cx),
            _ => Poll::Pending,
        }
    }
}

impl<T> Drop for Confined<T> {
    fn drop(&mut self) {
        if !self.maker.is_current() {
            mem::forget(self.task.take());
        }
    }
}

/// Every task of a socket starts here.
pub(crate) fn spawn<F>(runtime: &Handle, task: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    runtime.spawn(Confined { maker: Process::default(), task: Some(Box::pin(task)) })
}

/// Starts a thread that lasts as long as the process.
pub(super) fn start_thread(
    name: &str,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<thread::Thread> {
    let start = Arc::new(Barrier::new(2));
    let in_thread = Arc::clone(&start);
    let started = thread::Builder::new().name(name.into()).spawn(move || {
        in_thread.wait();
        run();
    })?;
    // A thread holds a lock of the standard library's while it starts, which a `fork` would copy.
    start.wait();
    Ok(started.thread().clone())
}

/// Notes that this process uses `runtime`. Returns false if an ancestor did: registering with its
/// copy would put our addresses into the ancestor's epoll.
pub(crate) fn claim(runtime: &Handle) -> bool {
    type Owners = Mutex<VecDeque<(runtime::Id, Process)>>;
    const REMEMBERED: usize = 256;
    static OWNERS: OnceBox<PerProcess<Owners>> = OnceBox::new();
    let inherit =
        |parents: &Owners| parents.try_lock().map(|it| it.clone()).unwrap_or_default().into();
    let mut owners = lock(OWNERS.get_or_init(Box::default).get_or(inherit));
    if let Some((_, owner)) = owners.iter().find(|(id, _)| *id == runtime.id()) {
        return owner.is_current();
    }
    owners.push_front((runtime.id(), Process::default()));
    owners.truncate(REMEMBERED);
    true
}

/// Not for secrets. Children draw different numbers, which a generator that they copied would not.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), Instant::now()))
}
