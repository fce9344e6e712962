//! The limits on a message that a socket sends.

use super::Core;
use crate::kind::{Ability, Definition};
use crate::options::or_unlimited;
use crate::pipes::{Refusal, Size};
use crate::{Limit, Message, Options, SendError};

pub(super) struct SizeLimits {
    least_frames: usize,
    most_frames: usize,
    most_bytes: usize,
}

impl SizeLimits {
    pub fn new(kind: &Definition, options: &Options) -> Self {
        Self {
            least_frames: 1 + usize::from(kind.has(Ability::NeedsAddress)),
            most_frames: or_unlimited(options.max_frames),
            most_bytes: or_unlimited(options.max_message_size),
        }
    }

    #[inline(always)]
    pub fn check(&self, size: Size) -> Result<(), Refusal> {
        match size.frames {
            frames if frames < self.least_frames => Err(Refusal::Empty),
            frames @ 2.. if frames > self.most_frames => Err(Refusal::TooManyFrames),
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
            Refusal::Empty => SendError::Empty(message),
            Refusal::Closed => SendError::Closed(message),
            Refusal::NoRuntime => SendError::NoRuntime(message),
        }
    }
}
