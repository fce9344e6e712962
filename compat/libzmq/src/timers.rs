//! Repeating timers that fire on the caller's thread.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{c_int, c_long, c_void};
use std::time::Instant;

use crate::errno::{Result, boundary, status};
use crate::foreign::Handle;

type Handler = unsafe extern "C" fn(id: c_int, argument: *mut c_void);

/// Times are whole milliseconds since `start`.
struct Timers {
    start: Instant,
    last_id: c_int,
    by_id: HashMap<c_int, Timer>,
    by_time: BTreeSet<(u64, c_int)>,
}

#[derive(Clone, Copy)]
struct Timer {
    due: u64,
    interval: usize,
    handler: Handler,
    argument: *mut c_void,
}

impl Handle for Timers {
    const TAG: u32 = u32::from_be_bytes(*b"\xE5ztm");
    const IMPOSTOR: c_int = libc::EFAULT;
}

impl Timers {
    fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    fn schedule(&mut self, id: c_int, mut timer: Timer) {
        timer.due = self.now().saturating_add(timer.interval as u64);
        self.by_time.insert((timer.due, id));
        self.by_id.insert(id, timer);
    }

    fn cancel(&mut self, id: c_int) -> Result<Timer> {
        let timer = self.by_id.remove(&id).ok_or(libc::EINVAL)?;
        self.by_time.remove(&(timer.due, id));
        Ok(timer)
    }

    fn restart(&mut self, id: c_int, interval: Option<usize>) -> Result<Timer> {
        let timer = self.cancel(id)?;
        self.schedule(id, Timer { interval: interval.unwrap_or(timer.interval), ..timer });
        Ok(timer)
    }
}

/// Makes an empty set of timers.
#[unsafe(no_mangle)]
pub extern "C" fn zmq_timers_new() -> *mut c_void {
    let (by_id, by_time) = Default::default();
    Timers { start: Instant::now(), last_id: 0, by_id, by_time }.into_handle()
}

/// Frees the set and nulls the pointer to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_timers_destroy(timers: *mut *mut c_void) -> c_int {
    status(|| unsafe {
        let handle = timers.as_mut().ok_or(libc::EFAULT)?;
        Timers::take(*handle).map(|_| *handle = std::ptr::null_mut())
    })
}

/// Starts a timer and returns its id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_timers_add(
    timers: *mut c_void,
    interval: usize,
    handler: Option<Handler>,
    argument: *mut c_void,
) -> c_int {
    boundary(|| {
        let (timers, handler) = (unsafe { Timers::borrow(timers) }?, handler.ok_or(libc::EFAULT)?);
        timers.last_id = timers.last_id.checked_add(1).ok_or(libc::ENOMEM)?;
        timers.schedule(timers.last_id, Timer { due: 0, interval, handler, argument });
        Ok(timers.last_id)
    })
}

/// Removes a timer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_timers_cancel(timers: *mut c_void, id: c_int) -> c_int {
    status(|| unsafe { Timers::borrow(timers) }?.cancel(id).map(drop))
}

/// Restarts a timer with a new interval.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_timers_set_interval(
    timers: *mut c_void,
    id: c_int,
    interval: usize,
) -> c_int {
    status(|| unsafe { Timers::borrow(timers) }?.restart(id, Some(interval)).map(drop))
}

/// Restarts a timer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_timers_reset(timers: *mut c_void, id: c_int) -> c_int {
    status(|| unsafe { Timers::borrow(timers) }?.restart(id, None).map(drop))
}

/// Milliseconds until the next timer is due, or -1 if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_timers_timeout(timers: *mut c_void) -> c_long {
    boundary(|| {
        let timers = unsafe { Timers::borrow(timers) }?;
        let wait = timers.by_time.first().map(|(due, _)| due.saturating_sub(timers.now()));
        Ok(wait.map_or(-1, |wait| wait.try_into().unwrap_or(c_long::MAX)))
    })
}

/// Calls the handlers that are due.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_timers_execute(timers: *mut c_void) -> c_int {
    status(|| unsafe {
        let set = Timers::borrow(timers)?;
        let due: Vec<_> = set.by_time.range(..=(set.now(), c_int::MAX)).copied().collect();
        for entry @ (_, id) in due {
            // Borrowed anew, because a handler may have changed the set.
            let set = Timers::borrow(timers)?;
            if set.by_time.contains(&entry) {
                let timer = set.restart(id, None)?;
                (timer.handler)(id, timer.argument);
            }
        }
        Ok(())
    })
}
