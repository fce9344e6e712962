//! A connection that its task, callers and the backstop step in turn.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError, Weak};
use std::task::{Context, Waker};
use std::time::Instant;

use zestmq_transport::WriteHalf;

use super::connection::{Connection, End, Party, Turn};
use super::loan::Loan;
use super::pulse::now;
use super::stand_in::{BackstopState, next_check};
use super::writer::Writer;
use crate::engine::Lendable;
use crate::kind::Ability;
use crate::lock;
use crate::pipes::StandIn;
use crate::runtime::{Interest, Visit, Watch, is_clock_paused};

/// The task's hold on its connection, which nobody else can keep from being dropped.
pub(super) struct SharedConnection {
    shared: Arc<Shared>,
    /// `None` if callers never read this connection.
    borrowable: Option<Arc<Borrowable>>,
}

struct Shared {
    /// Taken before the writer's lock. `None` once the task has taken the connection to end it.
    held: Mutex<Option<Held>>,
    watch: Option<Watch>,
    loan: Loan,
    /// There may be more to read than the descriptor shows.
    has_more: AtomicBool,
    /// The last turn has read all there was, so the descriptor shows whatever comes next.
    is_drained: AtomicBool,
}

struct Held {
    connection: Box<Connection>,
    /// What another party has run into, and leaves to the task.
    end: Option<End>,
    task: Waker,
    /// When the task's timer fires.
    task_deadline: Option<Instant>,
    /// The task's last turn stopped early.
    may_have_more: bool,
    backstop: BackstopState,
}

/// The connection as callers have it. A caller that sleeps on it keeps the descriptor open.
struct Borrowable {
    shared: Arc<Shared>,
    writer: Arc<Writer>,
    descriptor: i64,
}

impl SharedConnection {
    pub fn new(connection: Box<Connection>) -> Self {
        let (writer, descriptor) = (Arc::clone(&connection.writer.writer), connection.descriptor);
        let shared = Arc::new_cyclic(|weak: &Weak<Shared>| {
            let watch =
                connection.origin.needs_backstop.then(|| Watch::new(weak.clone())).flatten();
            let (end, task_deadline, backstop, loan, has_more, is_drained) = Default::default();
            let task = Waker::noop().clone();
            let held =
                Held { connection, end, task, task_deadline, may_have_more: false, backstop };
            Shared { held: Mutex::new(Some(held)), watch, loan, has_more, is_drained }
        });
        let (core, id) = (Arc::clone(&writer.core), writer.id);
        if shared.watch.is_some() {
            core.cover(id, Arc::downgrade(&shared) as _);
        }
        // A publisher must see subscriptions at once, whatever its caller does.
        let is_lendable = cfg!(target_os = "linux")
            && core.kind.has(Ability::Receives)
            && !core.kind.has(Ability::Publishes);
        let borrowable = is_lendable
            .then(|| Arc::new(Borrowable { shared: shared.clone(), writer, descriptor }));
        if let Some(borrowable) = &borrowable {
            core.borrowing.get().add(id, borrowable.clone());
        }
        Self { shared, borrowable }
    }

    /// The task's turn. It also returns when the next is due.
    pub fn take_turn(&self, cx: &mut Context<'_>) -> Result<(Turn, Option<Instant>), End> {
        let Shared { held, watch, loan, is_drained, has_more } = &*self.shared;
        let mut held = lock(held);
        let held = held.as_mut().expect("its task has not taken the connection");
        held.end.take().map_or(Ok(()), Err)?;
        held.task.clone_from(cx.waker());
        let mut turn = None;
        if loan.review() {
            let reads = held.may_have_more
                || held.connection.writer.half.has_input() == Some(true)
                || held.task_deadline.is_some_and(|it| it <= now());
            turn = Some(held.connection.take_turn(cx, Party::Lender { reads })?);
            is_drained.fetch_and(!reads, Relaxed);
            has_more.fetch_or(turn.is_some_and(|turn| !turn.has_room), Relaxed);
            if turn.is_some_and(|turn| turn.needs_task) {
                loan.end();
            }
        }
        let (turn, next_check) = match turn.filter(|_| loan.is_running()) {
            Some(turn) => (turn, loan.next_check()),
            None => (held.connection.take_turn(cx, Party::Task)?, None),
        };
        held.may_have_more = turn.has_more;
        loan.offer(turn.has_room && !turn.needs_task);
        if let Some(watch) = watch {
            held.backstop.note_turn(watch, &held.connection, turn);
        }
        held.task_deadline = held.connection.deadline().into_iter().chain(next_check).min();
        Ok((turn, held.task_deadline))
    }

    /// Takes the connection away from the others for good, with any end that the task has not seen.
    pub fn withdraw(mut self) -> (Box<Connection>, Option<End>) {
        let held = self.take().expect("only this takes the connection");
        (held.connection, held.end)
    }

    fn take(&mut self) -> Option<Held> {
        let mut held = lock(&self.shared.held).take()?;
        self.shared.loan.end();
        if let Some(Borrowable { writer, .. }) = self.borrowable.take().as_deref() {
            writer.core.borrowing.get().remove(writer.id);
        }
        if let Some(watch) = &self.shared.watch {
            held.backstop.wait_for(watch, &held.connection, Interest::default());
        }
        Some(held)
    }
}

impl Drop for SharedConnection {
    fn drop(&mut self) {
        self.take();
    }
}

impl Shared {
    /// `None` while another party has it, who may be running the application's code.
    #[inline]
    fn try_hold(&self) -> Option<MutexGuard<'_, Option<Held>>> {
        match self.held.try_lock() {
            Ok(held) => Some(held),
            Err(TryLockError::Poisoned(held)) => Some(held.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn step_if(&self, is_due: impl FnOnce(&BackstopState) -> bool) {
        let Some(watch) = &self.watch else { return };
        let Some(mut held) = self.try_hold() else { return watch.visit_at(Some(next_check())) };
        let Some(Held { connection, end: end @ None, task, backstop, .. }) = &mut *held else {
            return;
        };
        let runtime = connection.origin.runtime.clone();
        let _entered = runtime.enter();
        if is_clock_paused() || !is_due(backstop) {
            return backstop.check_later(watch, connection);
        }
        self.has_more.store(true, Relaxed);
        *end = backstop.step(watch, connection, task).err();
        if end.is_some() {
            task.wake_by_ref();
        }
    }
}

impl Visit for Shared {
    fn visit(self: Arc<Self>) {
        self.step_if(BackstopState::is_overdue);
    }
}

impl StandIn for Shared {
    fn stand_in(self: Arc<Self>) {
        self.step_if(|_| true);
    }
}

impl Borrowable {
    /// A caller's turn. Returns `None` if the loan has ended, another party has the connection, or it has failed.
    fn take_turn(&self, party: Party) -> Option<Turn> {
        let Shared { watch, loan, has_more, is_drained, .. } = &*self.shared;
        let mut guard = self.shared.try_hold()?;
        let held = guard.as_mut().filter(|held| held.end.is_none() && loan.is_running())?;
        let turn = held.connection.take_turn(&mut Context::from_waker(&held.task), party);
        let turn = turn.map_err(|end| held.end = Some(end)).ok();
        has_more.store(turn.is_some_and(|turn| turn.has_more || !turn.has_room), Relaxed);
        is_drained.store(party == Party::Sleeper, Relaxed);
        if let Some(watch) = watch {
            held.backstop.note_run(watch);
        }
        let deadline = held.connection.deadline();
        let is_sooner = deadline.is_some_and(|new| held.task_deadline.is_none_or(|old| new < old));
        if is_sooner {
            held.task_deadline = deadline;
        }
        drop(guard);
        // With a full inbox this wait is for something that reading cannot bring.
        if turn.is_none_or(|turn| turn.needs_task || !(turn.has_room || turn.has_moved)) {
            self.give_back();
        } else if is_sooner {
            self.wake_task();
        }
        turn
    }

    fn wake_task(&self) {
        self.writer.core.with(|state| state.pipes.wake_link(self.writer.id));
    }

    #[cold]
    fn begin_loan(&self) -> Option<()> {
        let Shared { loan, has_more, .. } = &*self.shared;
        let held = loan.is_available().then(|| self.shared.try_hold())??;
        held.as_ref().filter(|_| loan.is_available())?;
        self.writer.half.withdraw();
        has_more.store(true, Relaxed);
        loan.begin();
        drop(held);
        self.wake_task();
        Some(())
    }
}

impl Lendable for Borrowable {
    fn stream(&self) -> &WriteHalf {
        &self.writer.half
    }

    fn descriptor(&self) -> i64 {
        self.descriptor
    }

    fn borrow(&self) -> bool {
        self.shared.loan.renew() || self.begin_loan().is_some()
    }

    fn is_lent(&self) -> bool {
        self.shared.loan.is_running()
    }

    fn has_input(&self) -> Option<bool> {
        if self.shared.has_more.load(Relaxed) { Some(true) } else { self.writer.half.has_input() }
    }

    fn read(&self) -> bool {
        self.take_turn(Party::Caller).is_some_and(|turn| turn.has_moved)
    }

    fn begin_sleep(&self, sleeper: &Waker) -> bool {
        let needs_turn = match self.has_input() {
            // Only a read that finds a ring empty asks for a wake-up.
            Some(has_input) => has_input || !self.shared.is_drained.load(Relaxed),
            None => false,
        };
        let is_ready = !needs_turn || self.take_turn(Party::Sleeper).is_some_and(|it| !it.has_more);
        self.shared.loan.begin_sleep(sleeper) && is_ready
    }

    fn end_sleep(&self) {
        if self.shared.loan.end_sleep() {
            self.wake_task();
        }
    }

    fn give_back(&self) {
        if self.shared.loan.end() {
            self.wake_task();
        }
    }
}
