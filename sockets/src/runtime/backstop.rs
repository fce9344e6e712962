//! One thread for the process, which sleeps until some work is overdue.
//!
//! It knows nothing of sockets. It visits whoever holds a [`Watch`], at a time or when a descriptor is ready.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use once_cell::race::OnceBox;
use slab::Slab;

use super::process::{Global, Process, start_thread};
use super::readiness::{self, Poller, Registry};
use crate::lock;

/// The system waits for descriptors only in whole milliseconds, so a shorter sleep ignores them.
const SHORTEST_POLL: Duration = Duration::from_millis(5);

pub(crate) trait Visit: Send + Sync {
    /// Runs on the backstop's thread, so it must not wait. A visit may come when none is due.
    fn visit(self: Arc<Self>);
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Interest {
    pub read: bool,
    pub write: bool,
}

/// A standing arrangement with the backstop, which ends when this is dropped.
pub(crate) struct Watch {
    backstop: Arc<Backstop>,
    key: usize,
}

struct Backstop {
    maker: Process,
    /// `None` if the system cannot watch descriptors for it.
    registry: Option<Registry>,
    diary: Mutex<Diary>,
}

#[derive(Default)]
struct Diary {
    watches: Slab<Entry>,
    appointments: BTreeSet<(Instant, usize)>,
    /// While the thread sleeps: until when, and in what way.
    sleep: Option<(Option<Instant>, Sleep)>,
}

struct Entry {
    holder: Weak<dyn Visit>,
    time: Option<Instant>,
}

enum Sleep {
    Parked(Thread),
    Polling,
}

/// The first time after this on a beat that the whole process shares, so that one wake-up serves many.
pub(crate) fn next_beat(after: Instant, interval: Duration) -> Instant {
    static START: OnceBox<Instant> = OnceBox::new();
    let since_start = after.saturating_duration_since(*START.get_or_init(|| after.into()));
    after + interval - Duration::from_nanos((since_start.as_nanos() % interval.as_nanos()) as u64)
}

impl Diary {
    fn set_time(&mut self, key: usize, time: Option<Instant>) {
        let earlier = std::mem::replace(&mut self.watches[key].time, time);
        if let Some(earlier) = earlier {
            self.appointments.remove(&(earlier, key));
        }
        self.appointments.extend(time.map(|time| (time, key)));
    }
}

impl Backstop {
    fn get() -> Option<Arc<Self>> {
        static BACKSTOP: Global<Mutex<Option<Arc<Backstop>>>> = Global::new();
        let mut shared = lock(BACKSTOP.get());
        if shared.is_none() {
            let (poller, registry) = readiness::open().unzip();
            let backstop =
                Arc::new(Self { maker: Process::default(), registry, diary: Mutex::default() });
            let in_thread = Arc::clone(&backstop);
            let started = start_thread("zestmq-backstop", move || in_thread.run(poller));
            *shared = started.ok().map(|_| backstop);
        }
        shared.clone()
    }

    fn run(&self, mut poller: Option<Poller>) {
        let (mut ready, mut last_poll) = (Vec::new(), Instant::now());
        loop {
            let (mut diary, now) = (lock(&self.diary), Instant::now());
            while let Some(&(_, key)) = diary.appointments.first().filter(|first| first.0 <= now) {
                diary.set_time(key, None);
                ready.push(key);
            }
            let holders =
                ready.drain(..).filter_map(|key| diary.watches.get(key)?.holder.upgrade());
            let holders = Vec::from_iter(holders);
            let until = diary.appointments.first().map(|first| first.0);
            let time =
                if holders.is_empty() { until.map(|it| it - now) } else { Some(Duration::ZERO) };
            let polls = poller.is_some() && time.is_none_or(|time| time >= SHORTEST_POLL);
            let sleep = if polls { Sleep::Polling } else { Sleep::Parked(thread::current()) };
            diary.sleep = holders.is_empty().then_some((until, sleep));
            drop(diary);

            match (&mut poller, time) {
                (Some(poller), _) if polls || now - last_poll >= SHORTEST_POLL => {
                    poller.wait(if polls { time } else { Some(Duration::ZERO) }, &mut ready);
                    last_poll = now;
                }
                (_, Some(Duration::ZERO)) => {}
                (_, Some(time)) => thread::park_timeout(time),
                (_, None) => thread::park(),
            }
            // A visit may run the application's code, such as a buffer's destructor.
            holders.into_iter().for_each(|it| _ = catch_unwind(AssertUnwindSafe(|| it.visit())));
        }
    }
}

impl Watch {
    /// `None` if the system will start no thread for the backstop.
    pub fn new(holder: Weak<dyn Visit>) -> Option<Self> {
        let backstop = Backstop::get()?;
        let key = lock(&backstop.diary).watches.insert(Entry { holder, time: None });
        Some(Self { backstop, key })
    }

    /// False in a child made by `fork`, which has no such thread.
    pub fn is_kept(&self) -> bool {
        self.backstop.maker.is_current()
    }

    /// Asks for one visit at this time, in place of any that it has asked for before.
    pub fn visit_at(&self, time: Option<Instant>) {
        let mut diary = lock(&self.backstop.diary);
        diary.set_time(self.key, time);
        let oversleeps = |(until, _): &mut (Option<Instant>, _)| {
            time.is_some_and(|time| until.is_none_or(|until| time < until))
        };
        let sleep = diary.sleep.take_if(oversleeps);
        drop(diary);
        match sleep {
            Some((_, Sleep::Parked(thread))) => thread.unpark(),
            Some((_, Sleep::Polling)) => {
                self.backstop.registry.iter().for_each(Registry::interrupt)
            }
            None => {}
        }
    }

    /// Asks for a visit when the descriptor is ready, in place of what it asked for `before`. It must ask
    /// for nothing before the descriptor is closed. Returns false if the system cannot tell.
    pub fn visit_when(&self, descriptor: i64, before: Interest, now: Interest) -> bool {
        let registry = self.backstop.registry.as_ref();
        registry.is_some_and(|registry| registry.change(self.key, descriptor, before, now))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.is_kept() {
            let mut diary = lock(&self.backstop.diary);
            diary.set_time(self.key, None);
            diary.watches.remove(self.key);
        }
    }
}
