//! A context's background threads.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::thread::{self, JoinHandle};
use std::{io, mem, ptr};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::errno::{Result, code_of};

/// The context options that shape threads.
#[derive(Clone, Default)]
pub struct ThreadOptions {
    pub name_prefix: Option<c_int>,
    pub policy: Option<c_int>,
    pub priority: Option<c_int>,
    pub cpus: BTreeSet<c_int>,
}

impl ThreadOptions {
    /// Applies them to the calling thread. There is nobody to tell if the system refuses.
    fn apply(&self) {
        // SAFETY: the structures are plain data, and the CPUs are within the set's size.
        unsafe {
            if !self.cpus.is_empty() {
                let mut set: libc::cpu_set_t = mem::zeroed();
                for &cpu in self.cpus.range(..libc::CPU_SETSIZE) {
                    libc::CPU_SET(cpu as usize, &mut set);
                }
                libc::sched_setaffinity(0, size_of_val(&set), &set);
            }
            if self.policy.is_some() || self.priority.is_some() {
                let (mut policy, mut parameters) = (0, mem::zeroed());
                libc::pthread_getschedparam(libc::pthread_self(), &mut policy, &mut parameters);
                policy = self.policy.unwrap_or(policy);
                let real_time = matches!(policy, libc::SCHED_FIFO | libc::SCHED_RR);
                parameters.sched_priority = match self.priority {
                    _ if !real_time => 0,
                    priority => priority.unwrap_or(parameters.sched_priority),
                };
                libc::pthread_setschedparam(libc::pthread_self(), policy, &parameters);
                // Other policies have no priorities, so libzmq takes one to mean "least nice".
                if !real_time && self.priority.is_some_and(|priority| priority > 0) {
                    libc::setpriority(libc::PRIO_PROCESS, 0, -20);
                }
            }
        }
    }
}

/// A tokio runtime that lives on a thread of its own, so that it can be ended from anywhere,
/// another runtime included. Dropping it waits for that thread.
pub struct IoThreads {
    pub handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl IoThreads {
    pub fn start(count: usize, options: &ThreadOptions) -> Result<Self> {
        without_signals(|| Self::spawn(count, options.clone())).map_err(|error| code_of(&error))
    }

    fn spawn(count: usize, options: ThreadOptions) -> io::Result<Self> {
        /// tokio panics rather than fails when it cannot start a worker.
        const MOST: usize = 256;
        let prefix = options.name_prefix.map(|prefix| format!("{prefix}/")).unwrap_or_default();
        let name = format!("{prefix}ZMQbg/IO");
        let mut builder =
            if count > 1 { Builder::new_multi_thread() } else { Builder::new_current_thread() };
        let for_workers = options.clone();
        builder.worker_threads(count.clamp(1, MOST)).thread_name(&name).enable_all();
        let runtime = builder.on_thread_start(move || for_workers.apply()).build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name(name).spawn(move || {
            options.apply();
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { handle, running: Some((stop, thread)) })
    }
}

impl Drop for IoThreads {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Threads inherit their creator's mask, so those started in `start` never take a signal that the
/// program meant for its own.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set came from the same call.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    // SAFETY: both sets are plain data that the calls fill in.
    let _restore = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        Restore(before)
    };
    start()
}
