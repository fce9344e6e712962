//! A frame whose bytes the host may read and write in place.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_void};

use crate::errno::Result;
use crate::message::{self, LentBuffer};

pub struct Frame(UnsafeCell<message::Frame>);

// SAFETY: once it is made only its bytes change, and the host answers for those as C does.
unsafe impl Sync for Frame {}

impl Default for Frame {
    fn default() -> Self {
        Self(message::Frame::empty().into())
    }
}

impl Frame {
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut frame = Self::default();
        frame.get_mut().fill(bytes).map(|()| frame)
    }

    /// Uses the owner's bytes, and drops it, on any thread, when nothing needs them any more.
    pub fn lent<T: AsRef<[u8]> + Send + 'static>(owner: T) -> Self {
        unsafe extern "C" fn release<T>(_data: *mut c_void, owner: *mut c_void) {
            // SAFETY: it is the box from below, and a loan is released once.
            drop(unsafe { Box::from_raw(owner.cast::<T>()) });
        }

        let owner = Box::leak(Box::new(owner));
        let bytes = T::as_ref(owner);
        let (data, len) = (bytes.as_ptr().cast_mut().cast(), bytes.len());
        let hint = (&raw mut *owner).cast();
        let buffer = LentBuffer { data, len, release: Some(release::<T>), hint };
        Self(message::Frame::lent(buffer).into())
    }

    pub fn bytes(&self) -> &[u8] {
        self.get().bytes()
    }

    pub fn has_more(&self) -> bool {
        self.get().more
    }

    pub fn number(&self, property: c_int) -> Result<c_int> {
        self.get().number(property)
    }

    pub fn property(&self, name: &str) -> Option<&CStr> {
        self.get().property(name)
    }

    pub(super) fn get(&self) -> &message::Frame {
        // SAFETY: only `get_mut` makes a unique reference.
        unsafe { &*self.0.get() }
    }

    pub(super) fn get_mut(&mut self) -> &mut message::Frame {
        self.0.get_mut()
    }
}
