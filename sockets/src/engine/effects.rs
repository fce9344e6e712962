//! Work decided under a socket's lock and done after it is released.

use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use crate::Message;
use crate::queue::Queue;

/// A connection's writer, as a caller can borrow it.
pub(crate) trait Flush: Send + Sync {
    /// Writes what the connection can take without waiting, and leaves the rest to its task.
    fn flush(self: Arc<Self>);
}

enum Effect {
    Wake(Waker),
    Flush(Arc<dyn Flush>),
    Run(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
pub(crate) struct Effects(SmallVec<[Effect; 4]>);

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Wakes the waker in `slot`, if there is one.
    #[inline]
    pub fn wake(&mut self, slot: &mut Option<Waker>) {
        if let Some(waker) = slot.take() {
            self.0.push(Effect::Wake(waker));
        }
    }

    pub fn flush(&mut self, writer: &Arc<dyn Flush>) {
        self.0.push(Effect::Flush(Arc::clone(writer)));
    }

    pub fn later(&mut self, action: impl FnOnce() + Send + 'static) {
        self.0.push(Effect::Run(Box::new(action)));
    }

    /// Drops a value whose destructor may close a descriptor or run a caller's code.
    pub fn dispose(&mut self, value: impl Send + 'static) {
        self.later(move || drop(value));
    }

    pub fn dispose_message(&mut self, message: Message) {
        if !message.shared().is_empty() {
            self.dispose(message);
        }
    }

    /// Removes a message's envelope of `frames` frames.
    pub fn strip(&mut self, message: &mut Message, frames: usize) {
        let envelope = message.shared().get(..frames).unwrap_or_default();
        if envelope.iter().any(|frame| !frame.is_empty()) {
            self.dispose(envelope.to_vec());
        }
        message.remove_front(frames);
    }

    pub fn dispose_queue(&mut self, queue: Queue) {
        if queue.has_shared_parts() {
            self.dispose(queue);
        }
    }

    pub fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub fn run(self) {
        for effect in self.0 {
            match effect {
                Effect::Wake(waker) => waker.wake(),
                Effect::Flush(writer) => writer.flush(),
                Effect::Run(action) => action(),
            }
        }
    }
}
