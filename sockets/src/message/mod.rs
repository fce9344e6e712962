//! Messages: sequences of frames that arrive whole or not at all.

mod content;
mod convert;
pub(crate) mod datagram;
mod feed;
pub(crate) mod group;
mod packed;
mod subscription;
mod text;

use std::collections::VecDeque;
use std::ops::{Index, Range};
use std::{fmt, mem};

use bytes::Bytes;

pub(crate) use content::Content;
pub use convert::{IntoFrame, IntoMessage};
pub(crate) use feed::FeedCommand;
pub use feed::Notice;
pub(crate) use packed::Packed;
pub use subscription::Subscription;
pub use text::FrameError;
#[cfg(feature = "serde")]
pub use text::json_frame;

use crate::report::peer::{PeerId, Profile};
use crate::report::stats::Count;
use crate::tuning::{ALIGNMENT, SLICE_FROM};

/// A sequence of frames, delivered whole or not at all.
///
/// Messages of up to 2 KiB and 8 frames reuse each other's memory rather than allocate, and cloning a
/// larger one shares its frames. Equality compares only the frames.
///
/// A received frame of 8 KiB or more starts at a multiple of 16, so arrays and serialized structures
/// can be read in place. That needs an allocator which aligns as `malloc` does.
///
/// ```
/// let message = zestmq::Message::from(["orders.eu", "42"]);
/// assert_eq!(message.len(), 2);
/// assert_eq!(&message[1], b"42");
/// ```
pub struct Message(Option<Box<Content>>);

impl Message {
    /// A message with no frames yet.
    #[inline]
    pub const fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub(crate) fn with_content(content: Box<Content>) -> Self {
        Self(Some(content))
    }

    pub(crate) fn into_content(mut self) -> Box<Content> {
        self.0.take().unwrap_or_else(|| Content::obtain(0))
    }

    #[inline]
    pub(crate) fn content(&self) -> &Content {
        self.0.as_deref().unwrap_or(&content::EMPTY)
    }

    #[inline]
    pub(crate) fn content_mut(&mut self) -> &mut Content {
        self.0.get_or_insert_with(|| Content::obtain(0))
    }

    /// The number of frames.
    #[inline]
    pub fn len(&self) -> usize {
        self.content().packed.len() + self.shared().len()
    }

    /// Whether it has no frames. Such a message cannot be sent.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of all frames together.
    #[inline]
    pub fn byte_len(&self) -> usize {
        #[inline(never)]
        fn total(frames: &VecDeque<Bytes>) -> usize {
            frames.iter().map(Bytes::len).sum()
        }
        match self.shared() {
            frames if frames.is_empty() => self.content().packed.byte_len(),
            frames => total(frames),
        }
    }

    /// The frame at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        match self.shared() {
            frames if frames.is_empty() => self.content().packed.get(index),
            frames => frames.get(index).map(|frame| &frame[..]),
        }
    }

    /// The frame at `index`, shared if it is large and copied if it is small.
    pub fn get_bytes(&self, index: usize) -> Option<Bytes> {
        self.shared().get(index).cloned().or_else(|| self.get(index).map(Bytes::copy_from_slice))
    }

    /// The frames in order.
    #[inline]
    pub fn frames(&self) -> Frames<'_> {
        Frames { message: self, indices: 0..self.len() }
    }

    /// The frames, shared if they are large and copied if they are small.
    pub fn into_frames(mut self) -> Vec<Bytes> {
        mem::take(self.spill()).into()
    }

    /// Adds a last frame.
    #[inline]
    pub fn push(&mut self, frame: impl IntoFrame) {
        let content = self.content_mut();
        if content.make_room(frame.as_ref()) {
            content.packed.push(frame.as_ref());
        } else {
            self.spill().push_back(frame.into_frame());
        }
    }

    /// Adds a first frame.
    #[inline]
    pub fn push_front(&mut self, frame: impl IntoFrame) {
        let content = self.content_mut();
        if content.make_room(frame.as_ref()) {
            content.packed.push_front(frame.as_ref());
        } else {
            self.spill().push_front(frame.into_frame());
        }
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
        self.content().peer
    }

    /// Addresses it to a peer, for a [`Server`](crate::Server) or a [`PeerSocket`](crate::PeerSocket) to send.
    /// A message that one of those received is already addressed to its sender.
    #[must_use]
    pub fn with_peer(mut self, peer: PeerId) -> Self {
        self.content_mut().peer = Some(peer);
        self
    }

    /// The user id that the authenticator gave to the sender.
    pub fn user_id(&self) -> Option<&str> {
        self.content().profile.as_ref()?.user_id.as_deref()
    }

    /// A property that the authenticator gave to the sender, who cannot forge it.
    pub fn granted(&self, name: &str) -> Option<&[u8]> {
        self.content().profile.as_ref()?.granted.get(name)
    }

    /// An application property, such as `X-Version`, that the sender announced about itself.
    pub fn property(&self, name: &str) -> Option<&[u8]> {
        self.content().profile.as_ref().filter(|_| !Profile::is_standard(name))?.metadata.get(name)
    }

    /// Removes the first `count` frames, which must exist.
    pub(crate) fn remove_front(&mut self, count: usize) {
        let content = self.content_mut();
        if content.shared.is_empty() {
            content.packed.remove_front(count);
        } else {
            content.shared.drain(..count);
        }
    }

    /// Moves any large frame that is not aligned. Its old memory may be anybody's, so hold no lock.
    #[inline]
    pub(crate) fn align(&mut self) {
        self.relocate(|frame| {
            let is_misplaced =
                frame.len() >= SLICE_FROM && !frame.as_ptr().addr().is_multiple_of(ALIGNMENT);
            is_misplaced.then(|| Bytes::copy_from_slice(frame))
        });
    }

    #[inline]
    pub(crate) fn aligned(mut self) -> Self {
        self.align();
        self
    }

    /// Puts an equal frame in place of each shared one for which `moved` gives one.
    #[inline]
    pub(crate) fn relocate(&mut self, moved: impl Fn(&[u8]) -> Option<Bytes>) {
        #[inline(never)]
        fn relocate(frames: &mut VecDeque<Bytes>, moved: impl Fn(&[u8]) -> Option<Bytes>) {
            for frame in frames {
                if let Some(equal) = moved(frame) {
                    *frame = equal;
                }
            }
        }
        if !self.shared().is_empty() {
            relocate(&mut self.content_mut().shared, moved);
        }
    }

    /// One whose frames are queued by reference, however small they are.
    pub(crate) fn by_reference(frames: impl IntoIterator<Item = Bytes>) -> Self {
        let mut content = Content::obtain(0);
        content.shared.extend(frames);
        content.is_pinned = true;
        Self::with_content(content)
    }

    /// The frames, unless they are packed.
    #[inline]
    pub(crate) fn shared(&self) -> &VecDeque<Bytes> {
        &self.content().shared
    }

    pub(crate) fn count(&self) -> Count {
        Count { messages: 1, bytes: self.byte_len() as u64 }
    }

    /// The most memory that it may keep alive, roughly.
    pub(crate) fn footprint(&self) -> usize {
        let shared = self.shared().iter().map(|frame| size_of::<Bytes>() + frame.len());
        let profile = self.content().profile.as_ref().map_or(0, |profile| profile.size);
        size_of::<Content>() + self.content().packed.capacity() + profile + shared.sum::<usize>()
    }

    /// Changes to the form that can hold any frames.
    fn spill(&mut self) -> &mut VecDeque<Bytes> {
        let Content { packed, shared, .. } = self.content_mut();
        shared.extend(
            (0..packed.len()).filter_map(|index| packed.get(index)).map(Bytes::copy_from_slice),
        );
        packed.clear();
        shared
    }
}

impl Drop for Message {
    #[inline]
    fn drop(&mut self) {
        if let Some(content) = self.0.take() {
            content.recycle();
        }
    }
}

impl Clone for Message {
    fn clone(&self) -> Self {
        let from = self.content();
        let mut to = Content::obtain(from.packed.class());
        to.packed.copy_from(&from.packed);
        (to.is_pinned, to.is_command, to.peer) = (from.is_pinned, from.is_command, from.peer);
        to.shared.clone_from(&from.shared);
        to.profile.clone_from(&from.profile);
        Self::with_content(to)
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
        let mut list = f.debug_list();
        for frame in self.frames() {
            let start = frame[..frame.len().min(SHOWN)].escape_ascii();
            match frame.len() {
                0..=SHOWN => list.entry(&format_args!("b\"{start}\"")),
                length => list.entry(&format_args!("b\"{start}\".. ({length} bytes)")),
            };
        }
        list.finish()
    }
}

/// The frames of a [`Message`].
#[derive(Clone, Debug)]
pub struct Frames<'a> {
    message: &'a Message,
    indices: Range<usize>,
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.message.get(self.indices.next()?)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl ExactSizeIterator for Frames<'_> {}
