use std::borrow::Cow;

#[cfg(feature = "curve")]
use crate::curve::Sequence;
use crate::{Error, Header, Limit, Limits};

/// What [`Decoder::decode`] found at the front of its input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// The longest run of whole plain messages, with no command inside.
    Messages {
        /// The messages with their frame headers, which [`Header::parse`] walks.
        wire: &'a [u8],
        /// How many messages there are; at least one.
        count: usize,
        /// The bytes in all their frames' bodies.
        payload: usize,
    },
    /// One whole frame of a message that is not all here, is interrupted by a command, or was
    /// sealed. The rest of that message also comes frame by frame.
    Frame {
        /// The frame's content; owned if it was sealed.
        body: Cow<'a, [u8]>,
        /// Whether another frame of this message follows.
        more: bool,
    },
    /// The body of a command, for [`Command::parse`](crate::Command::parse).
    Command(Cow<'a, [u8]>),
    /// The frame at the front is not all here, and nothing was used.
    Incomplete {
        /// The frame's whole length, or a lower bound while its header is incomplete. It is within
        /// the limits, but only a claim: grow buffers as bytes arrive.
        needed: usize,
    },
}

/// Splits the bytes that one connection receives into messages and commands.
///
/// It never buffers and never allocates a claimed size, and its work is linear however the input
/// is split.
#[derive(Debug)]
pub struct Decoder {
    pub(crate) limits: Limits,
    /// The frames already returned of a message that has not ended.
    pub(crate) partial: Tally,
    #[cfg(feature = "curve")]
    pub(crate) sealed: Option<Box<Sequence>>,
}

impl Decoder {
    /// Returns the item at the front of `input` and the number of bytes it used.
    ///
    /// Limits are checked as soon as a header is visible. Whatever precedes a fault is returned
    /// first. After an error the connection must be closed.
    pub fn decode<'a>(&mut self, input: &'a [u8]) -> Result<(Item<'a>, usize), Error> {
        #[cfg(feature = "curve")]
        if let Some(sequence) = &mut self.sealed {
            return sealed_frame(sequence, &mut self.partial, &self.limits, input);
        }
        if self.partial.frames == 0
            && let Some(run) = whole_messages(&self.limits, input)
        {
            return Ok(run);
        }
        let Some((header, start)) = Header::parse(input) else { return Ok(short_header(input)) };
        let after = self.partial.after(header, &self.limits)?;
        let end = header.end(start);
        let Some(body) = input.get(start..end) else {
            return Ok((Item::Incomplete { needed: end }, 0));
        };
        self.partial = after;
        Ok((single(header, Cow::Borrowed(body)), end))
    }

    /// After [`Item::Incomplete`], gives up the frame at the front of `input`: the caller must
    /// then discard the bytes that were needed, and the rest of its message comes frame by frame.
    ///
    /// Returns the frame's header, or `None` and changes nothing if that is incomplete or sealed.
    pub fn skip(&mut self, input: &[u8]) -> Result<Option<Header>, Error> {
        #[cfg(feature = "curve")]
        if self.sealed.is_some() {
            return Ok(None);
        }
        let Some((header, _)) = Header::parse(input) else { return Ok(None) };
        self.partial = self.partial.after(header, &self.limits)?;
        Ok(Some(header))
    }
}

/// How much of one message has been seen.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    frames: usize,
    size: u64,
}

impl Tally {
    /// The tally once the frame with this header is taken, if it is allowed.
    fn after(self, header: Header, limits: &Limits) -> Result<Self, Error> {
        if header.size > limits.frame_size {
            return Err(Limit::FrameSize(limits.frame_size).into());
        }
        let too_large = Limit::MessageSize(limits.message_size);
        if header.command {
            if header.more {
                return Err(Error::Malformed("command"));
            }
            // A tiny message limit must not shut out pings and subscriptions.
            let allowed = limits.message_size.max(limits.handshake_size as u64);
            return if header.size > allowed { Err(too_large.into()) } else { Ok(self) };
        }
        if header.size > limits.message_size - self.size {
            return Err(too_large.into());
        }
        let frames = self.frames + 1;
        if frames + usize::from(header.more) > limits.frames {
            return Err(Limit::Frames(limits.frames).into());
        }
        Ok(if header.more {
            Self { frames, size: self.size + header.size }
        } else {
            Self::default()
        })
    }
}

/// The hot path. It stops at anything unusual and leaves that to the frame-by-frame path.
#[inline]
fn whole_messages<'a>(limits: &Limits, input: &'a [u8]) -> Option<(Item<'a>, usize)> {
    let (mut used, mut count, mut payload) = (0, 0, 0);
    let (mut frames, mut size) = (0, 0);
    let mut rest = input;
    // The commonest case by far needs no limit checked: short messages of one frame.
    if limits.frames > 0 && limits.frame_size.min(limits.message_size) >= u8::MAX.into() {
        while let [0, size, after @ ..] = rest
            && let Some(next) = after.get(usize::from(*size)..)
        {
            (rest, count) = (next, count + 1);
        }
        used = input.len() - rest.len();
        payload = used - 2 * count;
    }
    while let Some((header, start)) = Header::parse(rest) {
        let body = &rest[start..];
        if header.command || header.size > limits.frame_size || header.size > body.len() as u64 {
            break;
        }
        rest = &body[header.size as usize..];
        frames += 1;
        size += header.size as usize;
        if frames > limits.frames || size as u64 > limits.message_size {
            break;
        }
        if !header.more {
            used = input.len() - rest.len();
            count += 1;
            payload += size;
            (frames, size) = (0, 0);
        }
    }
    (count > 0).then(|| (Item::Messages { wire: &input[..used], count, payload }, used))
}

#[cfg(feature = "curve")]
fn sealed_frame<'a>(
    sequence: &mut Sequence,
    partial: &mut Tally,
    limits: &Limits,
    input: &'a [u8],
) -> Result<(Item<'a>, usize), Error> {
    // The outer flags are not authenticated, so only those inside the box count.
    let Some((outer, start)) = Header::parse(input) else { return Ok(short_header(input)) };
    let size = outer.size.checked_sub(Sequence::OVERHEAD).ok_or(Error::Unexpected("MESSAGE"))?;
    // Until the box is open it may hold either kind of frame, but only a small one is given the
    // benefit of the doubt, so that a partial message and a box never add up to twice the limit.
    let command = size <= limits.handshake_size as u64;
    partial.after(Header { more: false, command, size }, limits)?;
    let end = outer.end(start);
    let Some(sealed) = input.get(start..end) else {
        return Ok((Item::Incomplete { needed: end }, 0));
    };
    let (header, body) = sequence.open(sealed)?;
    // Such a peer means one message, and going by the box would split it.
    if outer.more && !header.more {
        return Err(Error::Malformed("MESSAGE, with MORE set only outside its box"));
    }
    *partial = partial.after(header, limits)?;
    Ok((single(header, Cow::Owned(body)), end))
}

fn short_header(input: &[u8]) -> (Item<'static>, usize) {
    (Item::Incomplete { needed: if input.len() < 2 { 2 } else { 9 } }, 0)
}

fn single(header: Header, body: Cow<'_, [u8]>) -> Item<'_> {
    if header.command { Item::Command(body) } else { Item::Frame { body, more: header.more } }
}
