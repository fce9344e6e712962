//! Messages: sequences of frames that arrive whole or not at all.

mod convert;
mod inline;
mod subscription;

use std::ops::Index;
use std::sync::Arc;
use std::{fmt, mem, slice};

use bytes::Bytes;

pub use convert::IntoFrame;
use inline::Inline;
pub use subscription::Subscription;

use crate::peer::{PeerId, Profile};

/// A sequence of frames, delivered whole or not at all.
///
/// A message of up to about 90 bytes needs no allocation, and cloning a larger one shares its
/// frames. Equality compares only the frames.
///
/// ```
/// let message = zestmq::Message::from(["orders.eu", "42"]);
/// assert_eq!(message.len(), 2);
/// assert_eq!(&message[1], b"42");
/// ```
#[derive(Clone)]
pub struct Message {
    pub(crate) body: Body,
    pub(crate) peer: Option<PeerId>,
    /// Left out when it would add nothing, since sharing it costs two atomic operations.
    pub(crate) profile: Option<Arc<Profile>>,
}

#[derive(Clone)]
pub(crate) enum Body {
    Inline(Inline),
    One(Bytes),
    Many(Vec<Bytes>),
    /// Frames that are queued by reference however small they are.
    Pinned(Vec<Bytes>),
}

impl Message {
    /// A message with no frames yet.
    #[inline]
    pub const fn new() -> Self {
        Self::with_body(Body::Inline(Inline::EMPTY))
    }

    #[inline]
    pub(crate) const fn with_body(body: Body) -> Self {
        Self { body, peer: None, profile: None }
    }

    /// The number of frames.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.body {
            Body::Inline(inline) => inline.frames(),
            _ => self.shared().len(),
        }
    }

    /// Whether it has no frames. Such a message cannot be sent.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of all frames together.
    #[inline]
    pub fn byte_len(&self) -> usize {
        match &self.body {
            Body::Inline(inline) => inline.load().payload,
            _ => self.shared().iter().map(Bytes::len).sum(),
        }
    }

    /// The frame at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        match &self.body {
            Body::Inline(inline) => inline.get(index),
            _ => self.shared().get(index).map(|frame| &frame[..]),
        }
    }

    /// The frame at `index`, shared if it is large and copied if it is small.
    pub fn get_bytes(&self, index: usize) -> Option<Bytes> {
        self.shared().get(index).cloned().or_else(|| self.get(index).map(Bytes::copy_from_slice))
    }

    /// The frames in order.
    #[inline]
    pub fn frames(&self) -> Frames<'_> {
        match &self.body {
            Body::Inline(inline) => {
                Frames { inline: inline.wire(), shared: [].iter(), left: inline.frames() }
            }
            _ => Frames { inline: &[], shared: self.shared().iter(), left: self.shared().len() },
        }
    }

    /// The frames, shared if they are large and copied if they are small.
    pub fn into_frames(mut self) -> Vec<Bytes> {
        mem::take(self.spill())
    }

    /// Adds a last frame.
    #[inline]
    pub fn push(&mut self, frame: impl IntoFrame) {
        if let Body::Inline(inline) = &mut self.body {
            if inline.push(frame.as_ref()) {
                return;
            }
            if inline.frames() == 0 {
                self.body = Body::One(frame.into_frame());
                return;
            }
        }
        self.spill().push(frame.into_frame());
    }

    /// Adds a first frame.
    pub fn push_front(&mut self, frame: impl IntoFrame) {
        if let Body::Inline(inline) = &mut self.body
            && inline.push_front(frame.as_ref())
        {
            return;
        }
        self.spill().insert(0, frame.into_frame());
    }

    /// Removes the first frame.
    pub fn pop_front(&mut self) -> Option<Bytes> {
        let frame = self.get_bytes(0)?;
        self.remove_front(1);
        Some(frame)
    }

    /// The peer that a received message came from. [`Socket::peer`](crate::Socket::peer) says more
    /// about it.
    #[inline]
    pub fn peer(&self) -> Option<PeerId> {
        self.peer
    }

    /// The user id that the authenticator gave to the sender.
    pub fn user_id(&self) -> Option<&str> {
        self.profile.as_ref()?.user_id.as_deref()
    }

    /// A property that the authenticator gave to the sender, who cannot forge it.
    pub fn granted(&self, name: &str) -> Option<&[u8]> {
        self.profile.as_ref()?.granted.get(name)
    }

    /// An application property, such as `X-Version`, that the sender announced about itself.
    pub fn property(&self, name: &str) -> Option<&[u8]> {
        self.profile.as_ref().filter(|_| !Profile::is_standard(name))?.metadata.get(name)
    }

    /// Removes the first `count` frames, which must exist.
    pub(crate) fn remove_front(&mut self, count: usize) {
        match &mut self.body {
            Body::Inline(inline) => inline.remove_front(count),
            _ => drop(self.spill().drain(..count)),
        }
    }

    /// The frames, unless they are inline.
    #[inline]
    pub(crate) fn shared(&self) -> &[Bytes] {
        match &self.body {
            Body::Inline(_) => &[],
            Body::One(frame) => slice::from_ref(frame),
            Body::Many(frames) | Body::Pinned(frames) => frames,
        }
    }

    /// Changes to the form that can hold any frames.
    fn spill(&mut self) -> &mut Vec<Bytes> {
        if let Body::Inline(_) | Body::One(_) = self.body {
            let mut frames = Vec::with_capacity(self.len() + 2);
            match &mut self.body {
                Body::One(frame) => frames.push(mem::take(frame)),
                _ => frames.extend(self.frames().map(Bytes::copy_from_slice)),
            }
            self.body = Body::Many(frames);
        }
        match &mut self.body {
            Body::Many(frames) | Body::Pinned(frames) => frames,
            Body::Inline(_) | Body::One(_) => unreachable!("converted above"),
        }
    }
}

impl Default for Message {
    fn default() -> Self {
        Self::new()
    }
}

impl Index<usize> for Message {
    type Output = [u8];

    #[inline]
    #[track_caller]
    fn index(&self, index: usize) -> &[u8] {
        match self.get(index) {
            Some(frame) => frame,
            None => panic!("no frame {index} in a message of {} frames", self.len()),
        }
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.frames().eq(other.frames())
    }
}

impl Eq for Message {}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 64;
        let show = |frame: &[u8], f: &mut fmt::Formatter<'_>| match frame.get(..SHOWN) {
            Some(start) if frame.len() > SHOWN => {
                write!(f, "b\"{}\".. ({} bytes)", start.escape_ascii(), frame.len())
            }
            _ => write!(f, "b\"{}\"", frame.escape_ascii()),
        };
        f.debug_list()
            .entries(self.frames().map(|frame| fmt::from_fn(move |f| show(frame, f))))
            .finish()
    }
}

/// The frames of a [`Message`].
#[derive(Clone, Debug)]
pub struct Frames<'a> {
    inline: &'a [u8],
    shared: slice::Iter<'a, Bytes>,
    left: usize,
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        let Some((frame, rest)) = Inline::split_first(self.inline) else {
            return self.shared.next().map(|frame| &frame[..]);
        };
        self.inline = rest;
        Some(frame)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Frames<'_> {}
