//! How failure crosses the C boundary.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, ptr};

use once_cell::race::OnceBox;

use crate::constants::ZMQ_HAUSNUMERO;
use crate::system;

/// A REQ or REP was used out of turn.
pub const EFSM: c_int = ZMQ_HAUSNUMERO + 51;
/// The transport does not suit the socket type.
pub const ENOCOMPATPROTO: c_int = ZMQ_HAUSNUMERO + 52;
/// The context is shutting down.
pub const ETERM: c_int = ZMQ_HAUSNUMERO + 53;
/// The context has no I/O thread.
pub const EMTHREAD: c_int = ZMQ_HAUSNUMERO + 54;

/// A value, or what `errno` must become.
pub type Result<T> = std::result::Result<T, c_int>;

thread_local! {
    /// The reason for a failure that is on its way out of the library.
    static REASON: Cell<Option<&'static CStr>> = const { Cell::new(None) };
    /// The reason for this thread's latest failure of a C function, if it had one.
    static LATEST_REASON: Cell<Option<&'static CStr>> = const { Cell::new(None) };
}

/// `EINVAL`, with a reason that `zmq_strerror` and Python's exception will give. Each different reason
/// is kept for good, so it must quote nothing of the program's.
pub fn invalid(reason: impl Display) -> c_int {
    REASON.set(CString::new(format!("Invalid argument: {reason}")).ok().map(keep));
    libc::EINVAL
}

/// The text for the failure that a call has just returned on this thread, if it has a reason.
pub fn take_reason() -> Option<&'static CStr> {
    REASON.take()
}

/// Programs take the texts of `zmq_strerror` to be static. The list has no lock for a `fork` to copy.
fn keep(text: CString) -> &'static CStr {
    struct Kept(CString, OnceBox<Kept>);
    static FIRST: OnceBox<Kept> = OnceBox::new();
    let mut place = &FIRST;
    loop {
        let Kept(kept, next) = place.get_or_init(|| Box::new(Kept(text.clone(), OnceBox::new())));
        if *kept == text {
            return kept;
        }
        place = next;
    }
}

/// What a C function of this return type gives when it fails.
pub trait Failure {
    const FAILED: Self;
}

impl Failure for i32 {
    const FAILED: Self = -1;
}

impl Failure for i64 {
    const FAILED: Self = -1;
}

impl<T> Failure for *mut T {
    const FAILED: Self = ptr::null_mut();
}

impl<T> Failure for *const T {
    const FAILED: Self = ptr::null();
}

/// Runs the body of a C function. A panic must not end the host, so it becomes `EFAULT`.
#[inline(always)]
pub fn boundary<T: Failure>(body: impl FnOnce() -> Result<T>) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(libc::EFAULT)).unwrap_or_else(|code| {
        LATEST_REASON.set(take_reason());
        // SAFETY: libc keeps this location valid for the life of the thread.
        unsafe { *system::errno_location() = code };
        T::FAILED
    })
}

/// Like [`boundary`], for the functions that return 0 on success.
#[inline(always)]
pub fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    boundary(|| body().map(|()| 0))
}

pub fn ensure(condition: bool, otherwise: c_int) -> Result<()> {
    if condition { Ok(()) } else { Err(otherwise) }
}

pub fn code_of(error: &io::Error) -> c_int {
    system::errno_of(error).unwrap_or(match error.kind() {
        io::ErrorKind::AddrInUse => libc::EADDRINUSE,
        io::ErrorKind::NotFound => libc::ENODEV,
        io::ErrorKind::TimedOut => libc::ETIMEDOUT,
        _ => libc::EINVAL,
    })
}

/// The calling thread's `errno`.
#[unsafe(no_mangle)]
pub extern "C" fn zmq_errno() -> c_int {
    // SAFETY: as in `boundary`.
    unsafe { *system::errno_location() }
}

/// Describes an error code. After an `EINVAL` that has a reason, it adds that until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn zmq_strerror(code: c_int) -> *const c_char {
    if let (libc::EINVAL, Some(reason)) = (code, LATEST_REASON.get()) {
        return reason.as_ptr();
    }
    // Programs match on these texts, so they are libzmq's to the letter.
    match code {
        EFSM => c"Operation cannot be accomplished in current state".as_ptr(),
        ENOCOMPATPROTO => c"The protocol is not compatible with the socket type".as_ptr(),
        ETERM => c"Context was terminated".as_ptr(),
        EMTHREAD => c"No thread available".as_ptr(),
        libc::EHOSTUNREACH => c"Host unreachable".as_ptr(),
        // SAFETY: any number is a valid argument.
        _ => system::own_words(code)
            .map_or_else(|| unsafe { libc::strerror(code) }.cast_const(), CStr::as_ptr),
    }
}
