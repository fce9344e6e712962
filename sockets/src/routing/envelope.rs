//! The frames before a request's first empty one, which say how its reply gets back.

use crate::Message;
use crate::pipes::Inbox;

/// Whether the next message has an empty frame, and something after it.
#[inline]
pub(crate) fn has_envelope(inbox: &Inbox) -> bool {
    inbox.queue().starts_with_envelope()
        || inbox.queue().frames().take_while(|frame| frame.more).any(|frame| frame.body.is_empty())
}

/// The peer chooses their size, so large ones are not copied.
#[inline]
pub(crate) fn hops_of(request: &Message) -> Message {
    if !request.shared().is_empty() {
        return request.shared().iter().take_while(|frame| !frame.is_empty()).collect();
    }
    let mut hops = request.frames().take_while(|frame| !frame.is_empty());
    let Some(mut message) = hops.next().map(Message::from) else { return Message::new() };
    message.extend(hops);
    message
}
