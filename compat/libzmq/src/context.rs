//! Contexts: a scope for inproc names, the background threads, and orderly termination.

use std::ffi::{c_int, c_void};
use std::mem;
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use slab::Slab;
use tokio::sync::SetOnce;
use zestmq::SocketType;
use zestmq::raw::{PerProcess, Process, Quirks};

use crate::constants::*;
use crate::errno::{ETERM, Result, boundary, ensure, status};
use crate::foreign::{self, Handle};
use crate::lock;
use crate::options::ContextOptions;
use crate::signal::{CProgram, Deadline, Host, Signal, SignalPool, Watched};
use crate::system::start_networking;
use crate::threads::IoThreads;

pub struct Context {
    pub names: zestmq::Context,
    pub shutdown: SetOnce<()>,
    pub wait_signals: Arc<SignalPool>,
    process: Process,
    /// Apart from the state, so that a child made by `fork` can read them whatever that was doing.
    options: ArcSwap<ContextOptions>,
    state: Mutex<State>,
}

/// What C holds. In a child made by `fork` it leads to a new context with the same options.
pub type ContextHandle = PerProcess<Arc<Context>>;

#[derive(Default)]
struct State {
    /// Raised when the last socket has gone. Made with the first, and closed at termination.
    emptied: Option<Arc<Signal>>,
    /// Started with the first socket, so that options can be set until then.
    threads: Option<(IoThreads, bool)>,
    /// Those of the open and the lingering sockets.
    signals: Slab<Arc<Signal>>,
    open: usize,
    /// How many threads are in the middle of closing a socket.
    closing: usize,
}

impl State {
    fn is_empty(&self) -> bool {
        self.signals.is_empty() && self.closing == 0
    }

    fn raise_if_empty(&self) {
        if let Some(emptied) = self.emptied.as_ref().filter(|_| self.is_empty()) {
            emptied.raise();
        }
    }
}

/// Termination waits until it is dropped, since the thread that closes a socket still has some of
/// its descriptors after the lingering has begun.
pub struct Closing(Arc<Context>);

/// A socket's place in its context. Termination waits until it is dropped.
pub struct Membership {
    pub context: Arc<Context>,
    pub runtime: tokio::runtime::Handle,
    /// False where the program asked for no I/O threads, which rules out all but inproc.
    pub may_use_network: bool,
    signal: Arc<Signal>,
    key: usize,
}

impl Handle for ContextHandle {
    const TAG: u32 = u32::from_be_bytes(*b"\xE5zcx");
    const IMPOSTOR: c_int = libc::EFAULT;
}

impl Context {
    fn new(options: ContextOptions, is_shutting_down: bool) -> Arc<Self> {
        Arc::new(Self {
            names: zestmq::Context::new(),
            shutdown: SetOnce::new_with(is_shutting_down.then_some(())),
            wait_signals: Arc::default(),
            process: Process::default(),
            options: ArcSwap::from_pointee(options),
            state: Mutex::default(),
        })
    }

    /// # Safety
    ///
    /// As for [`Handle::find`]. Unlike a socket, a context may be used by many threads at once.
    pub unsafe fn share(handle: *mut c_void) -> Result<Arc<Self>> {
        Ok(Arc::clone(Self::current(unsafe { &*ContextHandle::find(handle)? })))
    }

    pub fn new_handle(io_threads: c_int) -> Result<ContextHandle> {
        ensure(io_threads >= 0, libc::EINVAL)?;
        start_networking();
        Ok(ContextHandle::new(Self::new(ContextOptions::new(io_threads), false)))
    }

    pub fn current(handle: &ContextHandle) -> &Arc<Self> {
        handle.get_or(|parent| Self::new(parent.options(), parent.is_shutting_down()))
    }

    pub fn options(&self) -> ContextOptions {
        ContextOptions::clone(&self.options.load())
    }

    pub fn set_option(&self, option: c_int, value: c_int) -> Result<()> {
        self.change_options(|options| options.set(option, value))
    }

    fn change_options(&self, change: impl FnOnce(&mut ContextOptions) -> Result<()>) -> Result<()> {
        let (_turn, mut options) = (lock(&self.state), self.options());
        change(&mut options).map(|()| self.options.store(options.into()))
    }

    /// Admits a socket, whose `signal` is raised at shutdown, and closed when it has lingered.
    pub fn join(self: &Arc<Self>, signal: &Arc<Signal>) -> Result<Membership> {
        let (options, state) = (self.options(), &mut *lock(&self.state));
        ensure(!self.is_shutting_down(), ETERM)?;
        ensure(state.open < options.max_sockets as usize, libc::EMFILE)?;
        if state.emptied.is_none() {
            state.emptied = Some(Signal::new()?);
        }
        let count = options.io_threads as usize;
        let (threads, may_use_network) = match &mut state.threads {
            Some(started) => started,
            none => none.insert((IoThreads::start(count, &options.threads)?, count > 0)),
        };
        state.open += 1;
        Ok(Membership {
            context: Arc::clone(self),
            runtime: threads.handle.clone(),
            may_use_network: *may_use_network,
            signal: Arc::clone(signal),
            key: state.signals.insert(Arc::clone(signal)),
        })
    }

    /// Makes room for another socket, while the closed one may still linger.
    pub fn note_close(self: &Arc<Self>) -> Closing {
        let mut state = lock(&self.state);
        state.open -= 1;
        state.closing += 1;
        Closing(Arc::clone(self))
    }

    pub fn has_open_sockets(&self) -> bool {
        lock(&self.state).open > 0
    }

    #[inline]
    pub fn is_shutting_down(&self) -> bool {
        self.shutdown.initialized()
    }

    /// Whether this is a copy made by `fork`. Its threads are gone, its locks may be held for ever
    /// and its descriptors are the parent's, so the child can only abandon it.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }

    fn shut_down(&self) {
        let state = lock(&self.state);
        let _already = self.shutdown.set(());
        state.signals.iter().for_each(|(_, signal)| signal.raise());
    }

    /// Once it has succeeded the context has no thread and no descriptor, whoever still refers to it.
    pub fn terminate(&self, host: &mut impl Host) -> Result<()> {
        self.shut_down();
        let Some(emptied) = lock(&self.state).emptied.clone() else { return Ok(()) };
        let mut watched = Watched::default();
        watched.add_signal(Arc::clone(&emptied));
        loop {
            emptied.clear();
            if lock(&self.state).is_empty() {
                break;
            }
            host.sleep(&mut Deadline::Never, &mut watched)?;
        }
        let threads = lock(&self.state).threads.take();
        drop(threads);
        self.wait_signals.close();
        emptied.close();
        Ok(())
    }
}

/// A socket of the library's own, which any of the program's may talk to.
pub fn inproc_socket(
    socket_type: SocketType,
    options: zestmq::Options,
    names: &zestmq::Context,
    runtime: &tokio::runtime::Handle,
) -> zestmq::AnySocket {
    let socket =
        zestmq::AnySocket::on_runtime(socket_type, options.context(names.clone()), runtime.clone());
    socket.set_quirks(Quirks { any_type_over_inproc: true, ..Quirks::default() });
    socket
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.signal.close();
        let mut state = lock(&self.context.state);
        state.signals.remove(self.key);
        state.raise_if_empty();
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.closing -= 1;
        state.raise_if_empty();
    }
}

/// Makes a context. Its threads start with its first socket.
#[unsafe(no_mangle)]
pub extern "C" fn zmq_ctx_new() -> *mut c_void {
    zmq_init(ZMQ_IO_THREADS_DFLT)
}

/// Makes a context with so many I/O threads.
#[unsafe(no_mangle)]
pub extern "C" fn zmq_init(io_threads: c_int) -> *mut c_void {
    boundary(|| Context::new_handle(io_threads).map(Handle::into_handle))
}

/// Sets an option of the context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ctx_set(context: *mut c_void, option: c_int, value: c_int) -> c_int {
    status(|| unsafe { Context::share(context) }?.set_option(option, value))
}

/// Reads an option of the context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ctx_get(context: *mut c_void, option: c_int) -> c_int {
    boundary(|| unsafe { Context::share(context) }?.options().get(option))
}

/// Sets an option from a buffer: an `int`, or text for `ZMQ_THREAD_NAME_PREFIX`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ctx_set_ext(
    context: *mut c_void,
    option: c_int,
    value: *const c_void,
    size: usize,
) -> c_int {
    status(|| {
        let (context, value) = unsafe { (Context::share(context)?, foreign::bytes(value, size)?) };
        if let Ok(number) = value.try_into() {
            return context.set_option(option, c_int::from_ne_bytes(number));
        }
        ensure(option == ZMQ_THREAD_NAME_PREFIX && (1..=16).contains(&size), libc::EINVAL)?;
        context.change_options(|options| {
            options.threads.name_prefix =
                String::from_utf8_lossy(foreign::until_zero(value)).into();
            Ok(())
        })
    })
}

/// Reads an option into a buffer, whose size chooses between an `int` and text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ctx_get_ext(
    context: *mut c_void,
    option: c_int,
    value: *mut c_void,
    size: *mut usize,
) -> c_int {
    status(|| unsafe {
        let (options, &size) =
            (Context::share(context)?.options(), size.as_ref().ok_or(libc::EINVAL)?);
        if size == size_of::<c_int>() {
            return foreign::write(value, &options.get(option)?.to_ne_bytes());
        }
        let mut text = options.threads.name_prefix.into_bytes();
        ensure(option == ZMQ_THREAD_NAME_PREFIX && size >= text.len(), libc::EINVAL)?;
        text.extend((size > text.len()).then_some(0));
        foreign::write(value, &text)
    })
}

/// Makes calls on the context's sockets fail with `ETERM`. Does not block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ctx_shutdown(context: *mut c_void) -> c_int {
    status(|| unsafe { Context::share(context) }.map(|context| context.shut_down()))
}

/// Shuts down, blocks until every socket is closed and has lingered, and frees the context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ctx_term(context: *mut c_void) -> c_int {
    status(|| unsafe {
        Context::share(context)?.terminate(&mut CProgram)?;
        let handle = ContextHandle::take(context)?;
        if handle.is_inherited() {
            mem::forget(handle);
        }
        Ok(())
    })
}

/// An older name of [`zmq_ctx_term`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_ctx_destroy(context: *mut c_void) -> c_int {
    unsafe { zmq_ctx_term(context) }
}

/// An older name of [`zmq_ctx_term`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_term(context: *mut c_void) -> c_int {
    unsafe { zmq_ctx_term(context) }
}
