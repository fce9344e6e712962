//! What Linux and macOS share.

use std::ffi::{CStr, c_int};
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem, ptr};

pub use libc::{POLLIN, POLLOUT, POLLPRI, iovec, pollfd as PollFd, sigset_t as SignalMask};

use crate::errno::{Result, zmq_errno};

/// `zmq_fd_t`.
pub type Descriptor = c_int;

/// Turns the result of a system call into ours.
pub(super) fn checked(result: c_int) -> Result<c_int> {
    if result < 0 { Err(zmq_errno()) } else { Ok(result) }
}

pub fn start_networking() {}

pub fn errno_of(error: &io::Error) -> Option<c_int> {
    error.raw_os_error()
}

/// libzmq's words for an error, where they are not the C library's.
pub fn own_words(_: c_int) -> Option<&'static CStr> {
    None
}

/// # Safety
///
/// It is open, and nobody else will close it meanwhile.
pub unsafe fn own(descriptor: Descriptor) -> OwnedFd {
    unsafe { OwnedFd::from_raw_fd(descriptor) }
}

pub(super) fn set_option(descriptor: i64, level: c_int, option: c_int, value: c_int) {
    let (size, value) = (size_of::<c_int>() as libc::socklen_t, (&raw const value).cast());
    // SAFETY: the pointer is to an int.
    unsafe { libc::setsockopt(descriptor as c_int, level, option, value, size) };
}

pub(super) fn timespec(time: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: time.as_secs().try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: time.subsec_nanos() as _,
    }
}

/// A signal ends it early.
pub fn sleep(seconds: u32) {
    // SAFETY: any number is a valid argument.
    unsafe { libc::sleep(seconds) };
}

/// Whether the system's group database puts the user in the group.
pub fn is_member(user: u32, group: u32) -> bool {
    use nix::unistd::{Group, User};
    let (user, group) = (User::from_uid(user.into()), Group::from_gid(group.into()));
    matches!((user, group), (Ok(Some(user)), Ok(Some(group))) if group.mem.contains(&user.name))
}

/// Threads inherit their creator's mask, so those started in `start` never take a signal that the
/// program meant for its own.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    holding_signals(|_| start())
}

/// Whether any signal that comes from outside has a handler.
pub fn handles_signals() -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let faults = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];
    (1..32).filter(|signal| !faults.contains(signal)).any(|signal| {
        // SAFETY: the action is plain data that the call fills in, and it changes nothing.
        let handler = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction
        };
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&handler)
    })
}

/// Keeps this thread's signals pending during `action`, which is shown the mask that it had.
pub fn holding_signals<T>(action: impl FnOnce(Option<&SignalMask>) -> T) -> T {
    struct Restore(SignalMask);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set came from the same call.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    // SAFETY: both sets are plain data that the calls fill in.
    let restore = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        Restore(before)
    };
    action(Some(&restore.0))
}
