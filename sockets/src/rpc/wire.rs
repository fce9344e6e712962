//! Putting the messages of calls into pipes, and taking them out.

use zestmq_zmtp::calls::Head;

use crate::pipes::{Body, Destination, Envelope, Pipe, Pipes, Route, Size, WhenFull};
use crate::{Message, PeerId};

/// What precedes a body.
pub(super) const ENVELOPE: Size = Size { frames: 2, bytes: size_of::<Head>() };

/// What followed a message's head.
pub(super) enum Rest {
    Nothing,
    /// An empty frame, and a body that is still in the inbox.
    Unread,
    Body(Message),
}

impl Rest {
    #[inline]
    pub fn is_body(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    /// It must be called before the inbox is used again. With no body, the message has no frames.
    #[inline]
    pub fn take(self, pipes: &mut Pipes, id: PeerId) -> Message {
        match self {
            Self::Nothing => Message::new(),
            Self::Unread => pipes.pop(id).unwrap_or_default(),
            Self::Body(body) => body,
        }
    }
}

/// Begins to take the next message from an inbox. One of any other shape is the error.
#[inline]
pub(super) fn pop_head(pipes: &mut Pipes, id: PeerId) -> Option<Result<(Head, Rest), Message>> {
    if let Some(head) = pipes.pop_tag(id) {
        return Some(Ok((head, Rest::Unread)));
    }
    let mut message = pipes.pop(id)?;
    Some(match (Head::try_from(&message[0]), message.len()) {
        (Ok(head), 1) => {
            pipes.effects.dispose_message(message);
            Ok((head, Rest::Nothing))
        }
        (Ok(head), 3..) if message[1].is_empty() => {
            pipes.effects.strip(&mut message, 2);
            Ok((head, Rest::Body(message)))
        }
        _ => Err(message),
    })
}

/// Calls have limits of their own, so none of their messages waits or is dropped for room.
#[inline]
pub(super) fn route(id: PeerId, envelope: Envelope<'_>, is_urgent: bool) -> Route<'_> {
    Route { to: Destination::Peer(id), envelope, when_full: WhenFull::Exceed, is_urgent }
}

#[inline(always)]
pub(super) fn send(pipes: &mut Pipes, id: PeerId, head: Head, body: Body<'_>, is_urgent: bool) {
    let _is_never_refused = pipes.send(route(id, Envelope::Tagged(&head), is_urgent), body, false);
}

pub(super) fn send_head(pipes: &mut Pipes, id: PeerId, head: Head, is_urgent: bool) {
    let _is_never_refused =
        pipes.send(route(id, Envelope::None, is_urgent), Body::Frame(&head), false);
}

/// Present for a peer with the extension, which cannot go on once one of its messages is missing.
#[derive(Clone, Copy)]
pub(super) struct Continuity {
    unconfirmed: u64,
}

impl Continuity {
    /// For a pipe whose peer has just joined.
    pub fn of(pipe: &Pipe) -> Option<Self> {
        let is_extended = pipe.origin.extends_calls(pipe.profile()?);
        is_extended.then(|| Self { unconfirmed: pipe.outbox.unconfirmed() })
    }

    /// Whether a session has resumed without some messages, whose copies were over the limit.
    pub fn is_broken(self, pipe: &Pipe) -> bool {
        pipe.outbox.unconfirmed() != self.unconfirmed
    }
}
