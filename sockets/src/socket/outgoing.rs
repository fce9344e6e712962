//! What a caller gave to a send.

use std::mem::{self, ManuallyDrop};
use std::task::{Poll, Waker};

use crate::engine::{Core, Waiter, pending_if_full};
use crate::pipes::{Body, Refusal, Slices};
use crate::{Delivery, IntoMessage, Message, SendError};

pub(crate) enum Outgoing<M> {
    /// They are small, and are made a message only to be handed back.
    Frames(M),
    Message(Held),
}

/// A message whose destructor is not inlined. That lets a send future's destructor be.
pub(crate) struct Held(ManuallyDrop<Message>);

impl Held {
    #[inline]
    fn take(&mut self) -> Message {
        mem::take(&mut *self.0)
    }
}

impl Drop for Held {
    #[inline(never)]
    fn drop(&mut self) {
        self.take();
    }
}

impl<M: IntoMessage> Outgoing<M> {
    #[inline(always)]
    pub fn new(core: &Core, message: M) -> Self {
        match message.with_frames(|frames| Slices::new(frames).are_small()) {
            Some(true) => Self::Frames(message),
            _ => Self::Message(Held(ManuallyDrop::new(core.pool.message_of(message)))),
        }
    }

    #[inline(always)]
    pub fn offer<'w>(
        &self,
        core: &Core,
        waiter: &mut Waiter,
        waker: impl Into<Option<&'w Waker>>,
    ) -> Result<Delivery, Refusal> {
        match self {
            Self::Message(message) => core.offer(Body::Message(&message.0), waiter, waker),
            Self::Frames(frames) => match frames.as_lone_frame() {
                Some(frame) => core.offer(Body::Frame(frame), waiter, waker),
                None => (frames
                    .with_frames(|it| core.offer(Body::Frames(&Slices::new(it)), waiter, waker)))
                .unwrap_or(Err(Refusal::Empty)),
            },
        }
    }

    #[inline(always)]
    pub fn poll(
        &self,
        core: &Core,
        waiter: &mut Waiter,
        waker: &Waker,
    ) -> Poll<Result<Delivery, Refusal>> {
        pending_if_full(self.offer(core, waiter, waker))
    }

    #[inline(always)]
    pub fn with_body<T>(&self, mut action: impl FnMut(Body<'_>) -> T) -> T {
        match self {
            Self::Message(message) => action(Body::Message(&message.0)),
            Self::Frames(frames) => match frames.as_lone_frame() {
                Some(frame) => action(Body::Frame(frame)),
                None => (frames.with_frames(|it| action(Body::Frames(&Slices::new(it)))))
                    .unwrap_or_else(|| action(Body::Message(&Message::new()))),
            },
        }
    }

    pub fn take_message(&mut self) -> Message {
        match mem::replace(self, Self::Message(Held(ManuallyDrop::default()))) {
            Self::Frames(frames) => frames.into(),
            Self::Message(mut message) => message.take(),
        }
    }

    #[inline(always)]
    pub fn conclude<T: From<Delivery>>(
        &mut self,
        core: &Core,
        outcome: Result<Delivery, Refusal>,
    ) -> Result<T, SendError> {
        outcome.map(T::from).map_err(|refusal| core.explain(refusal, self.take_message()))
    }
}
