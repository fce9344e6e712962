//! Gives the codec's heartbeat a clock and a timer.

use std::pin::Pin;
use std::task::Context;
use std::time::{Duration, Instant};

use tokio::time::Sleep;
use zestmq_zmtp::{Beat, Heartbeat};

use crate::Options;

pub(super) struct Pulse {
    pub heartbeat: Heartbeat,
    timer: Pin<Box<Sleep>>,
}

pub(super) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Pulse {
    pub fn new(interval: Option<Duration>, timeout: Option<Duration>) -> Box<Self> {
        let heartbeat = Heartbeat::new(interval.filter(|time| !time.is_zero()), timeout, now());
        Box::new(Self { heartbeat, timer: Box::pin(tokio::time::sleep(Duration::MAX)) })
    }

    /// One that pings, if the options ask for that.
    pub fn pinging(options: &Options) -> Option<Box<Self>> {
        let interval = options.heartbeat_interval;
        interval.map(|_| Self::new(interval, options.heartbeat_timeout))
    }

    /// Returns what is due, or arranges for a wake-up when something will be.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Option<Beat> {
        if let Some(beat) = self.heartbeat.poll(now()) {
            return Some(beat);
        }
        let deadline = self.heartbeat.deadline()?.into();
        // Traffic postpones the deadline all the time; waking early once is cheaper than following.
        if self.timer.is_elapsed() || deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        None
    }
}
