//! Messages.

use std::collections::{VecDeque, vec_deque};

use bytes::Bytes;
use thiserror::Error;

/// A message needs a frame, and the list had none.
#[derive(Debug, Error)]
#[error("a message needs at least one frame")]
pub struct ZmqEmptyMessageError;

/// Frames that are delivered all together or not at all.
#[derive(Clone, Debug)]
pub struct ZmqMessage {
    frames: VecDeque<Bytes>,
}

impl ZmqMessage {
    /// The number of frames.
    #[inline]
    pub fn len(&self) -> usize {
        self.frames.len()
    }

    /// Whether it has no frames, as can happen after [`split_off`](Self::split_off).
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The frame at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&Bytes> {
        self.frames.get(index)
    }

    /// The frames in order.
    #[inline]
    pub fn iter(&self) -> vec_deque::Iter<'_, Bytes> {
        self.frames.iter()
    }

    /// Adds a last frame.
    pub fn push_back(&mut self, frame: Bytes) {
        self.frames.push_back(frame);
    }

    /// Adds a first frame.
    pub fn push_front(&mut self, frame: Bytes) {
        self.frames.push_front(frame);
    }

    /// Puts the frames of `envelope` before its own.
    pub fn prepend(&mut self, envelope: &Self) {
        self.frames.extend(envelope.iter().cloned());
        self.frames.rotate_right(envelope.len());
    }

    /// Keeps the first `at` frames and returns the others.
    ///
    /// # Panics
    ///
    /// If it has fewer than `at` frames.
    pub fn split_off(&mut self, at: usize) -> Self {
        Self { frames: self.frames.split_off(at) }
    }

    /// The frames.
    pub fn into_vec(self) -> Vec<Bytes> {
        self.frames.into()
    }

    /// The frames.
    pub fn into_vecdeque(self) -> VecDeque<Bytes> {
        self.frames
    }

    /// Leaves `self` whole, since a refused send hands it back.
    #[inline]
    pub(crate) fn to_engine(&self) -> zestmq::Message {
        self.iter().collect()
    }

    #[inline]
    pub(crate) fn from_engine(message: zestmq::Message) -> Self {
        Self { frames: message.into_frames().into() }
    }
}

impl TryFrom<VecDeque<Bytes>> for ZmqMessage {
    type Error = ZmqEmptyMessageError;

    #[inline]
    fn try_from(frames: VecDeque<Bytes>) -> Result<Self, ZmqEmptyMessageError> {
        Some(Self { frames }).filter(|message| !message.is_empty()).ok_or(ZmqEmptyMessageError)
    }
}

impl TryFrom<Vec<Bytes>> for ZmqMessage {
    type Error = ZmqEmptyMessageError;

    #[inline]
    fn try_from(frames: Vec<Bytes>) -> Result<Self, ZmqEmptyMessageError> {
        VecDeque::from(frames).try_into()
    }
}

macro_rules! from_one_frame {
    ($($frame:ty),*) => {$(
        impl From<$frame> for ZmqMessage {
            #[inline]
            fn from(frame: $frame) -> Self {
                Self { frames: [zestmq::IntoFrame::into_frame(frame)].into() }
            }
        }
    )*};
}
from_one_frame!(Bytes, Vec<u8>, String, &str);

impl TryFrom<ZmqMessage> for Vec<u8> {
    type Error = &'static str;

    fn try_from(message: ZmqMessage) -> Result<Self, &'static str> {
        let only_frame = <[Bytes; 1]>::try_from(message.into_vec());
        only_frame.map(|[frame]| frame.into()).or(Err("the message does not have exactly 1 frame"))
    }
}

impl TryFrom<ZmqMessage> for String {
    type Error = &'static str;

    fn try_from(message: ZmqMessage) -> Result<Self, &'static str> {
        Self::from_utf8(message.try_into()?).or(Err("the message is not UTF-8"))
    }
}
