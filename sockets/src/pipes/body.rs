//! What a send puts in a pipe.

use crate::queue::Queue;
use crate::report::load::Load;
use crate::tuning::SHARE_FROM;
use crate::{Count, Message, PeerId};

/// What is being sent. Small frames are queued without making a message of them.
#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Frame(&'a [u8]),
    Frames(&'a Slices<'a>),
    Message(&'a Message),
}

impl<'a> From<&'a [u8]> for Body<'a> {
    fn from(frame: &'a [u8]) -> Self {
        Self::Frame(frame)
    }
}

/// What the limits on a message look at.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub frames: usize,
    pub bytes: usize,
}

impl Size {
    /// As the peer will see it. An envelope does not make up for a missing body.
    #[inline]
    pub fn behind(self, envelope: Self) -> Self {
        match self.frames {
            0 => self,
            frames => Self { frames: frames + envelope.frames, bytes: self.bytes + envelope.bytes },
        }
    }
}

/// Several frames, and their size together.
pub(crate) struct Slices<'a> {
    frames: &'a [&'a [u8]],
    bytes: usize,
}

impl<'a> Slices<'a> {
    #[inline(always)]
    pub fn new(frames: &'a [&'a [u8]]) -> Self {
        Self { frames, bytes: frames.iter().map(|frame| frame.len()).sum() }
    }

    /// Whether all of them should be copied into a queue.
    #[inline(always)]
    pub fn are_small(&self) -> bool {
        self.bytes < SHARE_FROM
    }
}

impl<'a> From<&'a Slices<'a>> for Body<'a> {
    fn from(frames: &'a Slices<'a>) -> Self {
        Self::Frames(frames)
    }
}

impl<'a> From<&'a Message> for Body<'a> {
    fn from(message: &'a Message) -> Self {
        Self::Message(message)
    }
}

impl<'a> Body<'a> {
    /// `None` if the frame is so large that it should be queued by reference.
    #[inline]
    pub fn small_frame(frame: &'a [u8]) -> Option<Self> {
        (frame.len() < SHARE_FROM).then_some(Self::Frame(frame))
    }

    #[inline]
    pub fn frames(self) -> usize {
        match self {
            Self::Frame(_) => 1,
            Self::Frames(slices) => slices.frames.len(),
            Self::Message(message) => message.len(),
        }
    }

    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Self::Frame(frame) => frame.len(),
            Self::Frames(slices) => slices.bytes,
            Self::Message(message) => message.byte_len(),
        }
    }

    #[inline(always)]
    pub fn size(self) -> Size {
        Size { frames: self.frames(), bytes: self.bytes() }
    }

    #[inline]
    pub fn first_frame(self) -> &'a [u8] {
        match self {
            Self::Frame(frame) => frame,
            Self::Frames(slices) => slices.frames.first().copied().unwrap_or_default(),
            Self::Message(message) => message.get(0).unwrap_or_default(),
        }
    }

    /// The peer that it is addressed to.
    #[inline]
    pub fn peer(self) -> Option<PeerId> {
        if let Self::Message(message) = self { message.peer() } else { None }
    }

    pub fn with_message<T>(self, action: impl FnOnce(&Message) -> T) -> T {
        match self {
            Self::Frame(frame) => action(&frame.into()),
            Self::Frames(slices) => action(&slices.frames.into()),
            Self::Message(message) => action(message),
        }
    }
}

/// How what goes on the wire differs from the body.
#[derive(Clone, Copy)]
pub(crate) enum Envelope<'a> {
    None,
    /// The first frame chose the peer, and is left out.
    RoutingId,
    /// These frames, and an empty one, come first.
    Delimited(&'a Message),
    /// This short frame, and an empty one, come first.
    Tagged(&'a [u8]),
}

impl Envelope<'_> {
    #[inline(always)]
    pub(super) fn write(self, body: Body<'_>, queue: &mut Queue) -> Load {
        let mut load = Load::default();
        match self {
            Self::Delimited(hops) if hops.is_empty() => {}
            Self::Delimited(hops) => load = queue.push_whole(hops, true),
            Self::Tagged(tag) => load = queue.push_envelope(tag),
            Self::None | Self::RoutingId => {}
        }
        if let Self::Delimited(_) = self {
            load += queue.push_frame(&[], true);
        }
        load + match (self, body) {
            (Self::RoutingId, Body::Message(message)) => queue.push_from(message, 1),
            (Self::None, Body::Message(message)) => queue.push(message),
            (_, Body::Message(message)) => queue.push_whole(message, false),
            (_, Body::Frames(Slices { frames, bytes })) => {
                let skip = usize::from(matches!(self, Self::RoutingId));
                queue.push_copies(frames[skip..].iter().copied(), *bytes, false)
            }
            (_, Body::Frame(frame)) => queue.push_frame(frame, false),
        }
    }

    pub(super) fn count(self, body: Body<'_>) -> Count {
        let bytes = match self {
            Self::None => body.bytes(),
            Self::RoutingId => body.bytes() - body.first_frame().len(),
            Self::Delimited(hops) => body.bytes() + hops.byte_len(),
            Self::Tagged(tag) => body.bytes() + tag.len(),
        };
        Count { messages: 1, bytes: bytes as u64 }
    }
}
