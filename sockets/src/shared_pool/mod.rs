//! A socket's shared memory, into which a send moves its large frames while any peer can read it.
//!
//! Such a frame is queued like any other. A connection that shares memory knows it by its address.

#[cfg(all(feature = "shm", target_os = "linux"))]
mod linux;

use bytes::Bytes;
#[cfg(all(feature = "shm", target_os = "linux"))]
pub(crate) use linux::SharedPool;

use crate::queue::Buffer;
use crate::tuning::SHM_FROM;
use crate::{IntoMessage, Message};

/// Memory that is being filled, to become a frame.
pub(crate) trait Writable: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
    fn freeze(self: Box<Self>) -> Bytes;
}

impl Writable for Buffer {
    fn bytes(&self) -> &[u8] {
        self
    }
    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }
    fn freeze(mut self: Box<Self>) -> Bytes {
        self.share()
    }
}

#[cfg(not(all(feature = "shm", target_os = "linux")))]
#[derive(Default)]
pub(crate) struct SharedPool;

#[cfg(not(all(feature = "shm", target_os = "linux")))]
impl SharedPool {
    #[inline]
    pub fn is_in_use(&self) -> bool {
        false
    }
    pub fn set_limit(&self, _: usize) {}
    fn allocate(&self, _: usize) -> Option<Box<dyn Writable>> {
        None
    }
    fn contains(&self, _: &[u8]) -> bool {
        false
    }
}

impl SharedPool {
    /// Shared memory, if a frame of this size should have it and there is room.
    pub fn loan(&self, len: usize) -> Option<Box<dyn Writable>> {
        (len >= SHM_FROM && self.is_in_use()).then(|| self.allocate(len))?
    }

    /// A copy in shared memory, if the frame should have one.
    #[inline]
    pub fn copy_of(&self, frame: &[u8]) -> Option<Bytes> {
        if frame.len() < SHM_FROM || !self.is_in_use() || self.contains(frame) {
            return None;
        }
        let mut copy = self.allocate(frame.len())?;
        copy.bytes_mut().copy_from_slice(frame);
        Some(copy.freeze())
    }

    /// Their old memory may be anybody's, so hold no lock.
    #[inline]
    pub fn take_in(&self, message: &mut Message) {
        message.relocate(|frame| self.copy_of(frame));
    }

    /// Makes the message so that no large frame is copied twice.
    #[inline]
    pub fn message_of(&self, message: impl IntoMessage) -> Message {
        if !self.is_in_use() {
            return message.into();
        }
        message.with_frames(|frames| self.copies_of(frames)).flatten().unwrap_or_else(|| {
            let mut message = message.into();
            self.take_in(&mut message);
            message
        })
    }

    /// `None` if the frames are better taken as they are: one is a loan, or the first finds no room.
    fn copies_of(&self, frames: &[&[u8]]) -> Option<Message> {
        let mut large = frames.iter().filter(|frame| frame.len() >= SHM_FROM);
        if large.clone().any(|frame| self.contains(frame)) {
            return None;
        }
        let mut first = Some(self.copy_of(large.next()?)?);
        let copy = |frame: &&[u8]| match frame.len() {
            ..SHM_FROM => Bytes::copy_from_slice(frame),
            _ => (first.take().or_else(|| self.copy_of(frame)))
                .unwrap_or_else(|| Bytes::copy_from_slice(frame)),
        };
        Some(frames.iter().map(copy).collect())
    }
}
