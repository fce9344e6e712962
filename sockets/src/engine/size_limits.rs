//! The limits on a message that a socket sends.

use super::Core;
use crate::kind::{Ability, Definition};
use crate::message::datagram::LARGEST_DATAGRAM;
use crate::options::or_unlimited;
use crate::pipes::{Refusal, Size};
use crate::{Limit, Message, Options, SendError};

pub(super) struct SizeLimits {
    least_frames: usize,
    most_frames: usize,
    is_multipart: bool,
    most_bytes: usize,
}

impl SizeLimits {
    pub fn new(kind: &Definition, options: &Options) -> Self {
        let least_frames = 1 + usize::from(kind.has(Ability::NeedsAddress));
        let is_multipart = !kind.has(Ability::OneFrame);
        Self {
            least_frames,
            most_frames: if is_multipart { or_unlimited(options.max_frames) } else { least_frames },
            is_multipart,
            most_bytes: or_unlimited(options.max_message_size),
        }
    }

    #[inline(always)]
    pub fn check(&self, size: Size) -> Result<(), Refusal> {
        match size.frames {
            frames if frames < self.least_frames => Err(Refusal::Empty),
            frames @ 2.. if frames > self.most_frames => {
                Err(if self.is_multipart { Refusal::TooManyFrames } else { Refusal::Multipart })
            }
            _ if size.bytes > self.most_bytes => Err(Refusal::TooManyBytes),
            _ => Ok(()),
        }
    }
}

impl Core {
    #[cold]
    pub fn explain(&self, refusal: Refusal, message: Message) -> SendError {
        let limits = || self.with(|it| (it.size_limits.most_frames, it.size_limits.most_bytes));
        match refusal {
            Refusal::Full | Refusal::Writing | Refusal::Stalled => SendError::Full(message),
            Refusal::Unroutable => SendError::Unroutable(message),
            Refusal::OutOfTurn => SendError::OutOfTurn(message),
            Refusal::TooManyFrames => SendError::TooLarge(message, Limit::Frames(limits().0)),
            Refusal::TooManyBytes => {
                SendError::TooLarge(message, Limit::MessageSize(limits().1 as u64))
            }
            Refusal::TooLargeForUdp => {
                SendError::TooLarge(message, Limit::Datagram(LARGEST_DATAGRAM))
            }
            Refusal::Multipart => SendError::Multipart(message),
            Refusal::InvalidGroup => SendError::InvalidGroup(message),
            Refusal::Empty => SendError::Empty(message),
            Refusal::Closed => SendError::Closed(message),
            Refusal::NoRuntime => SendError::NoRuntime(message),
        }
    }
}
