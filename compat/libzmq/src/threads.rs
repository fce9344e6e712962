//! A context's background threads.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::{mem, ptr};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use crate::errno::{Result, code_of};

/// The context options that shape threads.
#[derive(Clone, Default)]
pub struct ThreadOptions {
    pub name_prefix: String,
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
        let prefix = &options.name_prefix;
        let name = format!("{prefix}{}ZMQbg/IO", if prefix.is_empty() { "" } else { "/" });
        let (stop, stopped) = oneshot::channel();
        let started = Arc::new(OnceLock::new());
        let body = {
            let (options, name, started) = (options.clone(), name.clone(), Arc::clone(&started));
            move || {
                // Workers inherit them.
                options.apply();
                let runtime = build_runtime(count, name);
                started.get_or_init(|| {
                    runtime.as_ref().map(|it| it.handle().clone()).map_err(|code| *code)
                });
                let _ = runtime.map(|runtime| runtime.block_on(stopped));
            }
        };
        let thread = without_signals(|| thread::Builder::new().name(name).spawn(body));
        let running = Some((stop, thread.map_err(|error| code_of(&error))?));
        Ok(Self { handle: started.wait().clone()?, running })
    }
}

fn build_runtime(workers: usize, name: String) -> Result<Runtime> {
    let mut builder =
        if workers > 1 { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    builder.worker_threads(workers.max(1)).thread_name(name).enable_all();
    // tokio panics when it cannot start a worker.
    let built = catch_unwind(AssertUnwindSafe(|| builder.build())).map_err(|_| libc::EAGAIN)?;
    built.map_err(|error| code_of(&error))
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
