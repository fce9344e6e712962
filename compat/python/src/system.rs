//! What is particular to an operating system.

use std::time::Duration;

use pyo3::prelude::*;

/// How often a wait that no signal can end looks for Ctrl-C.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Whether Ctrl-C ends a sleep. On Windows it runs on a thread of its own.
pub const SIGNALS_END_SLEEP: bool = cfg!(unix);

/// `threading` would not do: gevent patches it, and `fork` leaves it stale.
#[cfg(target_os = "linux")]
pub fn is_main_thread(_: Python<'_>) -> PyResult<bool> {
    // SAFETY: neither call has an argument. glibc has no function for the first before 2.30.
    Ok(unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t == libc::getpid() })
}

#[cfg(target_os = "macos")]
pub fn is_main_thread(_: Python<'_>) -> PyResult<bool> {
    // SAFETY: the call has no argument.
    Ok(unsafe { libc::pthread_main_np() } == 1)
}

#[cfg(windows)]
pub fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    let main = threading.call_method0("main_thread")?.getattr("native_id")?;
    main.eq(threading.call_method0("get_native_id")?)
}
