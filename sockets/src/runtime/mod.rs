//! Where a socket's work runs, and how it shares threads with the application.

mod backstop;
pub(crate) mod budget;
pub(crate) mod process;
#[cfg_attr(not(unix), path = "no_readiness.rs")]
mod readiness;
mod relay;
pub(crate) mod spin;

use std::future::pending;
use std::sync::Mutex;

use tokio::runtime::{Builder, Handle, RuntimeFlavor};

use crate::lock;
pub(crate) use backstop::{Interest, Visit, Watch, next_beat};
use process::{Global, claim, start_thread};
pub(crate) use relay::relay;
pub(crate) use zestmq_transport::is_clock_paused;

/// Where a socket [dials, accepts, reads, writes and answers pings](crate::Options::io_runtime).
///
/// ```
/// use zestmq::{IoRuntime, Options, Push};
///
/// // It dials, accepts and shakes hands while the task that uses it blocks.
/// let push = Push::with_options(Options::default().io_runtime(IoRuntime::Background));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum IoRuntime {
    /// The tokio runtime that is current at the socket's first bind or connect. That is the
    /// fastest. While that runtime is kept busy, one thread of the library's writes, reads and answers pings
    /// on the connections that exist. For a [blocking](crate::blocking) socket it means `Background`.
    #[default]
    Current,
    /// One thread that all such sockets share. It starts on first use and ends with the process.
    /// The socket's futures then work on any executor.
    Background,
    /// This runtime, which needs its I/O and time drivers, and a thread that drives it. A socket
    /// whose endpoints are on several runtimes stops working when any of them shuts down.
    Named(Handle),
}

impl From<Handle> for IoRuntime {
    fn from(handle: Handle) -> Self {
        claim(&handle);
        Self::Named(handle)
    }
}

impl IoRuntime {
    pub(crate) fn handle(&self) -> Option<Handle> {
        match self {
            Self::Current => Handle::try_current().ok().filter(claim),
            Self::Background => background(),
            Self::Named(handle) => Some(handle.clone()).filter(claim),
        }
    }
}

/// Whether a task that this thread wakes would have to run on another.
pub(crate) fn is_outside_tasks() -> bool {
    Handle::try_current().ok().is_none_or(|runtime| {
        runtime.runtime_flavor() == RuntimeFlavor::MultiThread && tokio::task::try_id().is_none()
    })
}

fn background() -> Option<Handle> {
    static RUNTIME: Global<Mutex<Option<Handle>>> = Global::new();
    let mut shared = lock(RUNTIME.get());
    if shared.is_none() {
        let started = Builder::new_current_thread().enable_all().build().and_then(|runtime| {
            let handle = runtime.handle().clone();
            start_thread("zestmq", move || runtime.block_on(pending())).map(|_| handle)
        });
        *shared = started.inspect_err(|error| tracing::error!("cannot start: {error}")).ok();
    }
    shared.clone()
}
