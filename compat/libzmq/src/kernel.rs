//! Asking the kernel about a connection, and tuning it.

use std::ffi::c_int;

/// Whether the peer's kernel has all that was written, so that a reset can lose none of it.
pub fn is_delivered(descriptor: i64) -> bool {
    let (descriptor, mut domain, mut unacknowledged) = (descriptor as c_int, 0, c_int::MAX);
    let mut size = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: each call writes at most one `int`, and nothing if it fails.
    unsafe {
        libc::getsockopt(
            descriptor,
            libc::SOL_SOCKET,
            libc::SO_DOMAIN,
            (&raw mut domain).cast(),
            &mut size,
        );
        libc::ioctl(descriptor, libc::TIOCOUTQ, &mut unacknowledged);
    }
    // A Unix socket writes straight into its peer's queue. TCP counts its FIN as a byte.
    domain == libc::AF_UNIX || unacknowledged <= 1
}

pub fn set_priority(descriptor: i64, priority: c_int) {
    set_option(descriptor, libc::SO_PRIORITY, priority);
}

pub fn set_busy_poll(descriptor: i64, microseconds: c_int) {
    set_option(descriptor, libc::SO_BUSY_POLL, microseconds);
}

/// There is nobody to tell if the system refuses.
fn set_option(descriptor: i64, option: c_int, value: c_int) {
    let size = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the pointer is to an int.
    unsafe {
        libc::setsockopt(
            descriptor as c_int,
            libc::SOL_SOCKET,
            option,
            (&raw const value).cast(),
            size,
        )
    };
}
