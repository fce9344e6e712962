//! What a socket's type and settings mean for its queues, and for the size of what it sends.

use super::inbox::Keep;
use super::{Refusal, Size};
use crate::Options;
use crate::report::load::Mark;
use crate::settings::options::or_unlimited;
use crate::settings::quirks::Quirks;

/// What the socket's type decides.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    /// A message starts with a frame that says where it goes.
    pub needs_address: bool,
    pub is_multipart: bool,
    /// It receives subscriptions, and none of those replaces another.
    pub publishes: bool,
    pub subscribes: bool,
    /// Any peer may have any message.
    pub deals: bool,
    /// It has its own ways to fail over, which a peer that is awaited would delay.
    pub makes_calls: bool,
}

#[derive(Default)]
pub(crate) struct Rules {
    shape: Shape,
    options: Options,
    fewest_frames: usize,
    largest: Size,
    pub conflates: bool,
    /// An inbox keeps only the newest message of each topic.
    pub keeps_latest: bool,
    /// The notices that publishers send are kept for the application.
    pub keeps_notices: bool,
    /// A caller sends from its own buffers, and expects them back once they are written.
    pub has_caller_buffers: bool,
}

fn mark(messages: usize, bytes: usize) -> Mark {
    Mark { messages: or_unlimited(messages), wire: or_unlimited(bytes) }
}

impl Rules {
    pub(super) fn new(shape: Shape, options: Options) -> Self {
        let fewest_frames = 1 + usize::from(shape.needs_address);
        let mut rules = Self { shape, fewest_frames, ..Self::default() };
        rules.set_options(options);
        rules
    }

    #[inline]
    pub(super) fn options(&self) -> &Options {
        &self.options
    }

    #[inline]
    pub(super) fn shape(&self) -> Shape {
        self.shape
    }

    pub fn set_options(&mut self, options: Options) {
        let frames = match self.shape.is_multipart {
            true => or_unlimited(options.max_frames),
            false => self.fewest_frames,
        };
        self.largest = Size { frames, bytes: or_unlimited(options.max_message_size) };
        self.options = options;
    }

    /// An outbox's HWM, and whether it conflates.
    pub(super) fn for_outbox(&self, quirks: &Quirks) -> (Mark, bool) {
        let hwm = mark(self.options.send_hwm, self.options.send_hwm_bytes);
        (hwm, self.conflates || quirks.conflate)
    }

    pub(super) fn for_inbox(&self, quirks: &Quirks) -> (Mark, Keep) {
        let keep = match self.conflates || quirks.conflate {
            true if !self.shape.publishes => Keep::Newest,
            _ if self.keeps_latest => Keep::NewestOfEachTopic,
            _ => Keep::All,
        };
        (self.recv_hwm(), keep)
    }

    pub(super) fn recv_hwm(&self) -> Mark {
        mark(self.options.recv_hwm, self.options.recv_hwm_bytes)
    }

    /// The most that a message may have when it is sent.
    pub fn largest(&self) -> Size {
        self.largest
    }

    #[inline]
    pub fn check_size(&self, size: Size) -> Result<(), Refusal> {
        match size.frames {
            frames if frames < self.fewest_frames => Err(Refusal::Empty),
            frames @ 2.. if frames > self.largest.frames => match self.shape.is_multipart {
                true => Err(Refusal::TooManyFrames),
                false => Err(Refusal::Multipart),
            },
            _ if size.bytes > self.largest.bytes => Err(Refusal::TooManyBytes),
            _ => Ok(()),
        }
    }
}
