//! A connection that its task and the backstop step in turn.
//!
//! The backstop leaves a connection to its task for as long as that runs, and checks at intervals. Once the
//! task has missed one, because it is idle or its runtime is blocked, the backstop takes a turn itself, and then
//! sleeps until the descriptor is ready or a heartbeat is due.

use std::sync::{Arc, Mutex, TryLockError, Weak};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use super::connection::{Asking, Connection, End, Turn};
use super::pulse;
use crate::lock;
use crate::pipes::StandIn;
use crate::runtime::{Interest, Visit, Watch, is_clock_paused, next_beat};

/// How often the backstop checks that a busy connection's task still runs.
const CHECK_INTERVAL: Duration = Duration::from_millis(if cfg!(unix) { 25 } else { 100 });

/// The task's hold on its connection, which the backstop cannot keep from being dropped.
pub(super) struct Seat(Arc<Shared>);

struct Shared {
    /// Taken before the writer's lock. `None` once the task has taken the connection to end it.
    held: Mutex<Option<Held>>,
    watch: Option<Watch>,
}

struct Held {
    connection: Box<Connection>,
    /// What the backstop has run into, and leaves to the task.
    end: Option<End>,
    /// The backstop's turns leave the task's waker wherever one is needed.
    task: Waker,
    care: Care,
    /// The task knows that it has to wait for room.
    is_stalled: bool,
    /// What the backstop waits for, of the descriptor and of the heartbeat.
    interest: Interest,
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Care {
    /// A check is due.
    Checking { has_run: bool },
    /// Nothing has happened for a while. If something does, the task gets its chance first.
    Resting,
    /// The task has been woken and has not run.
    StandingIn,
}

fn next_check() -> Instant {
    next_beat(Instant::now(), CHECK_INTERVAL)
}

fn interest(turn: Turn) -> Interest {
    Interest { read: turn.has_room, write: turn.is_stalled }
}

impl Seat {
    pub fn new(connection: Box<Connection>) -> Self {
        let (core, id) = (Arc::clone(&connection.writer.core), connection.writer.id);
        let shared = Arc::new_cyclic(|weak: &Weak<Shared>| {
            let watch =
                connection.origin.needs_backstop.then(|| Watch::new(weak.clone())).flatten();
            let (task, (end, is_stalled, interest, deadline)) =
                (Waker::noop().clone(), Default::default());
            let held = Held {
                connection,
                end,
                task,
                care: Care::StandingIn,
                is_stalled,
                interest,
                deadline,
            };
            Shared { held: Mutex::new(Some(held)), watch }
        });
        if shared.watch.is_some() {
            core.cover(id, Arc::downgrade(&shared) as _);
        }
        Self(shared)
    }

    /// The task's turn. It also returns when the next is due.
    pub fn take_turn(&self, cx: &mut Context<'_>) -> Result<(Turn, Option<Instant>), End> {
        let mut held = lock(&self.0.held);
        let held = held.as_mut().expect("its task has not taken the connection");
        let turn =
            held.end.take().map_or_else(|| held.connection.take_turn(cx, Asking::Runtime), Err)?;
        let deadline = held.connection.deadline();
        if let Some(watch) = &self.0.watch {
            held.task.clone_from(cx.waker());
            held.is_stalled = turn.is_stalled;
            let is_watched = turn.has_room
                && interest(turn) == held.interest
                && !(turn.has_more || held.connection.has_job())
                && deadline.is_none_or(|new| held.deadline.is_some_and(|old| old <= new));
            match held.care {
                Care::Resting if is_watched => return Ok((turn, deadline)),
                Care::Checking { .. } => {}
                _ => watch.visit_at(Some(next_check())),
            }
            held.care = Care::Checking { has_run: true };
        }
        Ok((turn, deadline))
    }

    /// Takes the connection away from the backstop for good, with any end that the task has not seen.
    pub fn withdraw(self) -> (Box<Connection>, Option<End>) {
        let held = self.0.take().expect("only this takes the connection");
        (held.connection, held.end)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.take();
    }
}

impl Shared {
    fn take(&self) -> Option<Held> {
        let mut held = lock(&self.held).take()?;
        self.watch.iter().for_each(|watch| _ = held.wait_for(watch, Interest::default()));
        Some(held)
    }

    fn with_held(&self, action: impl FnOnce(&mut Held, &Watch)) {
        let Some(watch) = &self.watch else { return };
        let mut held = match self.held.try_lock() {
            Ok(held) => held,
            Err(TryLockError::Poisoned(held)) => held.into_inner(),
            // Its task has it, and may be running the application's code.
            Err(TryLockError::WouldBlock) => return watch.visit_at(Some(next_check())),
        };
        if let Some(held) = held.as_mut().filter(|held| held.end.is_none()) {
            let runtime = held.connection.origin.runtime.clone();
            let _entered = runtime.enter();
            if is_clock_paused() {
                return held.check_later(watch);
            }
            action(held, watch);
        }
    }
}

impl Held {
    /// Returns false if the system will not tell.
    fn wait_for(&mut self, watch: &Watch, interest: Interest) -> bool {
        let is_watched = watch.visit_when(self.connection.descriptor, self.interest, interest);
        if is_watched {
            self.interest = interest;
        }
        is_watched
    }

    fn check_later(&mut self, watch: &Watch) {
        self.care = Care::Checking { has_run: false };
        self.wait_for(watch, Interest::default());
        watch.visit_at(Some(next_check()));
    }

    fn step(&mut self, watch: &Watch) {
        let turn =
            match self.connection.take_turn(&mut Context::from_waker(&self.task), Asking::Kernel) {
                Ok(turn) => turn,
                Err(end) => {
                    self.end = Some(end);
                    self.wait_for(watch, Interest::default());
                    return self.task.wake_by_ref();
                }
            };
        if turn.has_moved || (turn.is_stalled && !self.is_stalled) {
            // So that it sets its timer anew, and waits for room itself.
            self.task.wake_by_ref();
        }
        self.care = if turn.has_moved || self.care == Care::StandingIn {
            Care::StandingIn
        } else {
            Care::Resting
        };
        self.deadline = self.connection.deadline();
        let now = Instant::now();
        watch.visit_at(if turn.has_more {
            Some(now)
        } else if self.wait_for(watch, interest(turn)) && !self.connection.has_job() {
            self.deadline.and_then(|deadline| {
                now.checked_add(deadline.saturating_duration_since(pulse::now()))
            })
        } else {
            Some(next_check())
        });
    }
}

impl Visit for Shared {
    fn visit(self: Arc<Self>) {
        self.with_held(|held, watch| match held.care {
            Care::Checking { has_run: true } | Care::Resting => held.check_later(watch),
            Care::Checking { has_run: false } | Care::StandingIn => held.step(watch),
        });
    }
}

impl StandIn for Shared {
    fn stand_in(self: Arc<Self>) {
        self.with_held(Held::step);
    }
}
