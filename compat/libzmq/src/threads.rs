//! A context's background threads.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use crate::errno::{Result, code_of};
use crate::system::{shape_this_thread, without_signals};

/// The context options that shape threads.
#[derive(Clone, Default)]
pub struct ThreadOptions {
    pub name_prefix: String,
    pub policy: Option<c_int>,
    pub priority: Option<c_int>,
    pub cpus: BTreeSet<c_int>,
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
                shape_this_thread(&options);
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
    // Older releases of tokio panic when they cannot start a worker.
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
