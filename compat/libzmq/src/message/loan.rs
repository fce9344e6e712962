//! A caller's memory, lent for a frame.

use std::ffi::c_void;
use std::slice;
use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;
use zestmq::raw::Process;

/// Gives a lent buffer back to its owner.
#[allow(non_camel_case_types)]
pub type zmq_free_fn = Option<unsafe extern "C" fn(data: *mut c_void, hint: *mut c_void)>;

/// The buffer is given back when the last clone is dropped.
#[derive(Clone)]
pub struct Loan(Arc<Shared>);

struct Shared {
    buffer: Option<LentBuffer>,
    releaser: OnceLock<(Handle, Process)>,
}

pub struct LentBuffer {
    pub data: *mut c_void,
    pub len: usize,
    pub release: zmq_free_fn,
    pub hint: *mut c_void,
}

// SAFETY: zmq.h tells callers that the buffer is read and released on any thread.
unsafe impl Send for LentBuffer {}
// SAFETY: sharing it only reads it.
unsafe impl Sync for LentBuffer {}

impl Loan {
    pub fn new(buffer: LentBuffer) -> Self {
        Self(Arc::new(Shared { buffer: Some(buffer), releaser: OnceLock::new() }))
    }

    /// Leaves the release to a background thread, as libzmq does for what goes to a network. Our
    /// callers' threads write too, and may hold the lock that the release function takes.
    pub fn release_on(&self, runtime: &Handle) {
        self.0.releaser.get_or_init(|| (runtime.clone(), Process::default()));
    }
}

impl AsRef<[u8]> for Loan {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match &self.0.buffer {
            // SAFETY: the caller keeps the buffer valid until it is released.
            Some(buffer) if !buffer.data.is_null() => unsafe {
                slice::from_raw_parts(buffer.data.cast(), buffer.len)
            },
            _ => &[],
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some((runtime, process)) = self.releaser.get()
            && process.is_current()
            && Handle::try_current().ok().is_none_or(|current| current.id() != runtime.id())
        {
            let buffer = self.buffer.take();
            runtime.spawn(async move { drop(buffer) });
        }
    }
}

impl Drop for LentBuffer {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: this is the call that the lender asked for, made once.
            unsafe { release(self.data, self.hint) };
        }
    }
}
