//! What a connection has yet to tell its peer about shared memory. Any thread may add to it.

use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use zestmq_shm::MOST_SEGMENTS;
use zestmq_zmtp::ShmCommand;

use super::MOST_OUTSTANDING;
use crate::runtime::process::PerProcess;
use crate::{ProtocolError, lock};

#[derive(Default)]
pub(super) struct Answers(PerProcess<Mutex<State>>);

#[derive(Default)]
struct State {
    due: Due,
    /// How many of the peer's commands have had no answer written yet.
    owed: usize,
    task: Option<Waker>,
}

#[derive(Default)]
pub(super) struct Due {
    pub answers: Vec<ShmCommand>,
    /// The pool has evicted segments, which the peer may have.
    pub has_evictions: bool,
}

impl Answers {
    /// Counts a command that will be answered. Fails if the peer has more open than it may.
    pub fn owe_one(&self) -> Result<(), ProtocolError> {
        let mut state = lock(self.0.get());
        state.owed += 1;
        if state.owed > MOST_OUTSTANDING + MOST_SEGMENTS {
            Err(ShmCommand::MALFORMED)
        } else {
            Ok(())
        }
    }

    /// Queues the answer to a command that was counted.
    pub fn give(&self, answer: ShmCommand) {
        self.update(|due| due.answers.push(answer));
    }

    /// Has the writer look for evicted segments.
    pub fn note_eviction(&self) {
        self.update(|due| due.has_evictions = true);
    }

    /// Frames outlive their connection, and its task's waker would keep the runtime's descriptors open.
    pub fn release_task(&self) {
        self.update(|_| ());
    }

    fn update(&self, change: impl FnOnce(&mut Due)) {
        let mut state = lock(self.0.get());
        change(&mut state.due);
        let task = state.task.take();
        drop(state);
        if let Some(task) = task {
            task.wake();
        }
    }

    /// Whether there is anything to write. `task` is woken by the next addition.
    pub fn are_due(&self, task: Option<&Waker>) -> bool {
        let mut state = lock(self.0.get());
        if let Some(task) = task {
            state.task = Some(task.clone());
        }
        !state.due.answers.is_empty() || state.due.has_evictions
    }

    pub fn take(&self) -> Due {
        let mut state = lock(self.0.get());
        state.owed -= state.due.answers.len();
        mem::take(&mut state.due)
    }
}

/// The pool tells of an eviction through a waker, since it knows nothing of connections.
impl Wake for Answers {
    fn wake(self: Arc<Self>) {
        self.note_eviction();
    }
}
