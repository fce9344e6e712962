//! A frame whose bytes the host may read and write in place.

use std::cell::UnsafeCell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use zestmq::IntoFrame;

use crate::errno::Result;
use crate::lock;
use crate::message::{self, Label, LentBuffer, Outgoing, label};

/// Its label stands apart, since that may change while another thread sends it.
pub struct Frame(UnsafeCell<message::Frame>, Mutex<Option<Arc<Label>>>);

// SAFETY: once it is made only its bytes change, and the host answers for those as C does.
unsafe impl Sync for Frame {}

impl Default for Frame {
    fn default() -> Self {
        message::Frame::empty().into()
    }
}

impl From<message::Frame> for Frame {
    fn from(mut frame: message::Frame) -> Self {
        let label = frame.label.take();
        Self(frame.into(), label.into())
    }
}

impl Frame {
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut frame = message::Frame::empty();
        frame.fill(bytes).map(|()| frame.into())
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
        message::Frame::lent(buffer).into()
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

    pub fn routing_id(&self) -> u32 {
        self.label().map_or(0, |label| label.routing_id)
    }

    pub fn set_routing_id(&self, routing_id: u32) -> Result<()> {
        label::set_routing_id(&mut lock(&self.1), routing_id)
    }

    pub fn group(&self) -> CString {
        self.label().map(|label| label.group.clone()).unwrap_or_default()
    }

    pub fn set_group(&self, group: &CStr) -> Result<()> {
        label::set_group(&mut lock(&self.1), group)
    }

    pub(super) fn label(&self) -> Option<Arc<Label>> {
        lock(&self.1).clone()
    }

    pub(super) fn get(&self) -> &message::Frame {
        // SAFETY: nothing makes a unique reference.
        unsafe { &*self.0.get() }
    }
}

/// A frame and its label, as they are sent.
#[derive(Clone, Copy)]
pub(super) struct Labelled<'a>(pub &'a message::Frame, pub Option<&'a Label>);

impl AsRef<[u8]> for Labelled<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl IntoFrame for Labelled<'_> {
    fn into_frame(self) -> Bytes {
        self.0.into_frame()
    }
}

impl Outgoing for Labelled<'_> {
    fn is_lent(self) -> bool {
        self.0.is_lent()
    }

    fn label(&self) -> Option<&Label> {
        self.1
    }
}
