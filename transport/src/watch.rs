//! Waiting for streams on a thread of the caller's, with no runtime. Only on Linux.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use smallvec::SmallVec;

use crate::WriteHalf;

/// Ends another thread's [`await_input`].
#[derive(Debug)]
pub struct Alarm(OwnedFd);

impl Alarm {
    /// It takes a descriptor.
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// Ends the present wait, or else the next.
    pub fn raise(&self) {
        // It fails only if the application has closed our descriptor.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}

/// Blocks until any of at most 64 streams may have input, `alarm` is raised, or the time is up. It may return early.
/// Returns a bit for each stream that may have input.
///
/// No task can poll a [withdrawn](WriteHalf::withdraw) one of them meanwhile, so raise the alarm first.
pub fn await_input<'a>(
    streams: impl Iterator<Item = &'a WriteHalf>,
    alarm: Option<&Alarm>,
    limit: Duration,
) -> u64 {
    let held: SmallVec<[_; 4]> = streams.map(|stream| stream.socket().hold()).collect();
    let sockets = held.iter().map(|held| held.state().map(|state| state.socket()));
    let Ok(sockets) = sockets.collect::<io::Result<SmallVec<[_; 4]>>>() else { return u64::MAX };
    let files = sockets.iter().map(|it| it.as_fd()).chain(alarm.map(|it| it.0.as_fd()));
    let mut files: SmallVec<[_; 5]> =
        files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
    if poll(&mut files, Timespec::try_from(limit).ok().as_ref()).is_err() {
        return u64::MAX;
    }
    let (streams, raised) = files.split_at(sockets.len());
    if let Some(raised) = raised.first().filter(|it| !it.revents().is_empty()) {
        let _ = rustix::io::read(raised, &mut [0; 8]);
    }
    streams.iter().rev().fold(0, |bits, file| bits << 1 | u64::from(!file.revents().is_empty()))
}
