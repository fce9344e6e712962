//! Gives the codec's heartbeat a clock and a timer.

use std::pin::Pin;
use std::task::Context;
use std::time::{Duration, Instant};

use tokio::time::{Sleep, sleep_until};
use zestmq_zmtp::Heartbeat;

use crate::Options;

pub(super) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// One that pings, if the options ask for that.
pub(super) fn pinging(options: &Options) -> Option<Box<Heartbeat>> {
    let interval = Some(options.heartbeat_interval?).filter(|time| !time.is_zero());
    Some(Box::new(Heartbeat::new(interval, options.heartbeat_timeout, now())))
}

/// One for the ends of `rpc`, which ping each other unless the options say otherwise. Both always read, so only a
/// peer that is frozen or cut off stays silent.
pub(super) fn pinging_by_default(options: &Options) -> Option<Box<Heartbeat>> {
    const INTERVAL: Duration = Duration::from_secs(5);
    if options.heartbeat_interval.is_some() {
        return pinging(options);
    }
    let timeout = options.heartbeat_timeout.unwrap_or(3 * INTERVAL);
    Some(Box::new(Heartbeat::new(Some(INTERVAL), Some(timeout), now())))
}

#[derive(Default)]
pub(super) struct Timer(Option<Pin<Box<Sleep>>>);

impl Timer {
    pub fn wake_by(&mut self, deadline: Instant, cx: &mut Context<'_>) {
        let deadline = deadline.into();
        let timer = self.0.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        // Traffic postpones the deadline all the time; waking early once is cheaper than following.
        if timer.is_elapsed() || deadline < timer.deadline() {
            timer.as_mut().reset(deadline);
        }
        if timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    /// Frees a timer that has fired, which an idle connection would keep for ever.
    pub fn rest(&mut self) {
        self.0.take_if(|timer| timer.is_elapsed());
    }
}
