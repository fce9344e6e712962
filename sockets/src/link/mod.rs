//! What carries a pipe's messages: listeners, diallers and their connections, or inproc wires.

mod connection;
mod context;
mod dialler;
mod handshake;
mod inproc;
mod listener;
mod pulse;
mod reader;
mod writer;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

pub use context::Context;
pub(crate) use dialler::connect;
pub(crate) use listener::{bind, bind_with};

use crate::engine::{Core, Origin, Topic};
use crate::event::Subject;
use crate::{Cause, EventKind, PeerId};

/// Waits while peers that left hold too much memory, after saying so in a `failure` event.
async fn await_backlog(
    core: &Core,
    subject: impl Fn() -> Subject,
    failure: fn(Cause) -> EventKind,
) {
    if let Err(cause) = core.with(|state| state.check_backlog()) {
        core.events.emit(&subject(), failure(cause));
        core.until(Topic::Changes, |state| state.check_backlog().ok()).await;
    }
}

/// The ownership of a pipe. However its task ends, even with its runtime, the pipe is released.
struct Owner {
    core: Arc<Core>,
    id: PeerId,
    origin: Arc<Origin>,
}

impl Owner {
    fn subject(&self) -> Subject {
        Subject::new(&self.origin.endpoint, Some(self.id))
    }

    /// Runs `work`, or returns `None` as soon as the pipe needs no connection any more.
    async fn while_wanted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let is_done = self.core.with(|state| {
                state.pipes[self.id].owner = Some(cx.waker().clone());
                state.pipes[self.id].is_done()
            });
            if is_done { Poll::Ready(None) } else { work.as_mut().poll(cx).map(Some) }
        })
        .await
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.core.with(|state| state.release(self.id));
        self.core.end_events_if_done();
    }
}
