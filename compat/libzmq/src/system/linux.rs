//! Linux.

use std::ffi::c_int;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{mem, ptr};

pub use libc::__errno_location as errno_location;
use libc::{IPPROTO_TCP, SO_BUSY_POLL, SO_PRIORITY, SOL_SOCKET, TCP_USER_TIMEOUT};

use super::unix::{checked, set_option, timespec};
use super::{Descriptor, PollFd, SignalMask, Tuner, own};
use crate::constants::{ZMQ_BUSY_POLL, ZMQ_PRIORITY, ZMQ_TCP_MAXRT};
use crate::errno::Result;
use crate::threads::ThreadOptions;

pub const TUNERS: &[Tuner] = &[
    (ZMQ_PRIORITY, |socket, value| set_option(socket, SOL_SOCKET, SO_PRIORITY, value)),
    (ZMQ_BUSY_POLL, |socket, value| set_option(socket, SOL_SOCKET, SO_BUSY_POLL, value)),
    (ZMQ_TCP_MAXRT, |socket, value| set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, value)),
];

/// A descriptor that is readable from a `write` until a `read`. The two take turns.
pub struct Notifier(File);

impl Notifier {
    pub fn new() -> Result<Self> {
        let flags = libc::EFD_CLOEXEC | libc::EFD_NONBLOCK;
        // SAFETY: the descriptor is new, so it has no other owner.
        Ok(Self(unsafe { own(checked(libc::eventfd(0, flags))?) }.into()))
    }

    pub fn write(&self) {
        // The counter stays small, so this cannot fail.
        let _ = (&self.0).write(&1_u64.to_ne_bytes());
    }

    /// Returns whether there had been a write.
    pub fn read(&self) -> bool {
        (&self.0).read(&mut [0; 8]).is_ok()
    }

    pub fn descriptor(&self) -> Descriptor {
        self.0.as_raw_fd()
    }
}

/// Returns how many are ready.
pub fn poll(
    descriptors: &mut [PollFd],
    timeout: Option<Duration>,
    mask: Option<&SignalMask>,
) -> Result<c_int> {
    let timeout = timeout.map(timespec);
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let mask = mask.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the pointer and the count come from one slice.
    checked(unsafe { libc::ppoll(descriptors.as_mut_ptr(), descriptors.len() as _, timeout, mask) })
}

/// The bytes that a TCP peer has not acknowledged, or that a Unix socket's peer has not read.
pub fn unread_by_peer(descriptor: i64) -> usize {
    let mut unread: c_int = 0;
    // SAFETY: the call writes one int, or nothing if it fails.
    unsafe { libc::ioctl(descriptor as c_int, libc::TIOCOUTQ, &mut unread) };
    unread as usize
}

pub fn shape_this_thread(options: &ThreadOptions) {
    if !options.cpus.is_empty() {
        // SAFETY: the set is plain data, and the CPUs are within its size.
        unsafe {
            let mut set: libc::cpu_set_t = mem::zeroed();
            for &cpu in options.cpus.range(..libc::CPU_SETSIZE) {
                libc::CPU_SET(cpu as usize, &mut set);
            }
            libc::sched_setaffinity(0, size_of_val(&set), &set);
        }
    }
    set_scheduling(options);
}

fn set_scheduling(options: &ThreadOptions) {
    if options.policy.is_none() && options.priority.is_none() {
        return;
    }
    // SAFETY: the parameters are plain data.
    unsafe {
        let (mut policy, mut parameters) = (0, mem::zeroed());
        libc::pthread_getschedparam(libc::pthread_self(), &mut policy, &mut parameters);
        policy = options.policy.unwrap_or(policy);
        let real_time = matches!(policy, libc::SCHED_FIFO | libc::SCHED_RR);
        parameters.sched_priority = match options.priority {
            _ if !real_time => 0,
            priority => priority.unwrap_or(parameters.sched_priority),
        };
        libc::pthread_setschedparam(libc::pthread_self(), policy, &parameters);
        // Other policies have no priorities, so libzmq takes one to mean "least nice".
        if !real_time && options.priority.is_some_and(|priority| priority > 0) {
            libc::setpriority(libc::PRIO_PROCESS, 0, -20);
        }
    }
}
