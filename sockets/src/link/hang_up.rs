//! Ending a connection without losing what the kernel has yet to deliver.
//!
//! Closing with unread input resets it. So the write side is shut down, and the rest is read until
//! the peer hangs up too.

use std::future::poll_fn;
use std::task::Poll;

use tokio::time::{Instant, timeout};
use zestmq_transport::ReadHalf;

use super::Owner;
use crate::process::spawn;
use crate::tuning::{BACKGROUND_DRAIN, QUIET_GRACE, TALKATIVE_GRACE};

/// Waits a while for the peer, for longer if it `is_talkative`, and then reads in the background.
pub(super) async fn hang_up(owner: &Owner, half: ReadHalf, descriptor: i64, is_talkative: bool) {
    let Owner { core, id, origin } = owner;
    let mut draining = Box::pin(drain(half));
    let mut hung_up = poll_fn(|cx| {
        let has_lost_pipe = core.with(|state| state.orders(*id, cx.waker()).is_none());
        match draining.as_mut().poll(cx) {
            Poll::Pending if has_lost_pipe => Poll::Ready(false),
            ended => ended.map(|()| true),
        }
    });
    let start = Instant::now();
    let is_delivered = || origin.quirks.is_delivered.is_some_and(|ask| ask(descriptor));
    loop {
        match timeout(QUIET_GRACE, &mut hung_up).await {
            Ok(true) => return,
            Err(_) if core.with(|state| state.pipes.options().linger_until_read) => {}
            Err(_) if is_talkative && start.elapsed() < TALKATIVE_GRACE && !is_delivered() => {}
            _ => break,
        }
    }
    spawn(&origin.runtime, async { drop(timeout(BACKGROUND_DRAIN, draining).await) });
}

/// Reads and discards to the end of the stream.
async fn drain(mut half: ReadHalf) {
    const SIZE: usize = 16 * 1024;
    let mut scrap = Vec::with_capacity(SIZE);
    while let Ok(1..) = poll_fn(|cx| half.poll_read(cx, &mut scrap, SIZE)).await {
        scrap.clear();
    }
}
