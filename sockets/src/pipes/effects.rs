//! Work decided under a socket's lock and done after it is released.

use std::sync::Arc;
use std::task::Waker;

use crate::Message;
use crate::queue::{Entry, Queue};
use crate::runtime::relay;

/// A connection's writer, as a caller can borrow it.
pub(crate) trait Flush: Send + Sync {
    /// Writes what the connection can take without waiting, and leaves the rest to its task.
    fn flush(self: Arc<Self>);

    /// Has another thread [flush](Self::flush) a moment later.
    fn flush_soon(self: Arc<Self>) {
        self.flush();
    }

    /// Follows the write of a lone message, whose caller is probably about to compute.
    fn let_peer_run(&self) {}

    /// The program is ending, and the peer's acknowledgements must not destroy what the system still holds for it.
    fn ignore_input(&self) {}
}

enum Effect {
    Wake(Waker),
    Flush(Arc<dyn Flush>),
    Run(Box<dyn FnOnce() + Send>),
}

impl Effect {
    #[inline]
    fn run(self) {
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Flush(writer) => writer.flush(),
            Self::Run(action) => action(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Effects {
    /// Apart from the others, because there is seldom more than one.
    first: Option<Effect>,
    others: Vec<Effect>,
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    fn push(&mut self, effect: Effect) {
        match self.first {
            None => self.first = Some(effect),
            Some(_) => self.others.push(effect),
        }
    }

    /// Wakes the waker in `slot`, if there is one.
    #[inline]
    pub fn wake(&mut self, slot: &mut Option<Waker>) {
        if let Some(waker) = slot.take() {
            self.push(Effect::Wake(waker));
        }
    }

    pub fn flush(&mut self, writer: &Arc<dyn Flush>) {
        self.push(Effect::Flush(Arc::clone(writer)));
    }

    pub fn later(&mut self, action: impl FnOnce() + Send + 'static) {
        self.push(Effect::Run(Box::new(action)));
    }

    /// Drops a value whose destructor may close a descriptor or run a caller's code.
    pub fn dispose(&mut self, value: impl Send + 'static) {
        self.later(move || drop(value));
    }

    #[inline]
    pub fn dispose_message(&mut self, message: Message) {
        if !message.shared().is_empty() {
            self.dispose(message);
        }
    }

    pub fn dispose_entry(&mut self, entry: Entry) {
        if !entry.message.shared().is_empty() {
            self.dispose(entry);
        }
    }

    /// Removes a message's envelope of `frames` frames.
    pub fn strip(&mut self, message: &mut Message, frames: usize) {
        let envelope = message.shared().iter().take(frames);
        if envelope.clone().any(|frame| !frame.is_empty()) {
            self.dispose(Vec::from_iter(envelope.cloned()));
        }
        message.remove_front(frames);
    }

    pub fn dispose_queue(&mut self, queue: Queue) {
        if queue.has_shared_parts() {
            self.dispose(queue);
        }
    }

    /// Takes over other effects, whose wake-ups are to come from the backstop's thread.
    pub fn relay(&mut self, other: Self) {
        for effect in other.first.into_iter().chain(other.others) {
            match effect {
                Effect::Wake(waker) => self.later(|| relay(waker)),
                effect => self.push(effect),
            }
        }
    }

    pub fn append(&mut self, other: &mut Self) {
        if let Some(first) = other.first.take() {
            self.push(first);
            self.others.append(&mut other.others);
        }
    }

    #[inline]
    pub fn run(self) {
        self.first.into_iter().for_each(Effect::run);
        self.others.into_iter().for_each(Effect::run);
    }
}
