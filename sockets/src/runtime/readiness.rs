//! How the backstop waits for descriptors that also belong to a runtime.

use std::io::ErrorKind;
use std::os::fd::RawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Poll, Token, Waker};

use super::backstop::Interest;

const INTERRUPTION: Token = Token(usize::MAX);

pub(super) struct Poller(Poll, Events);

pub(super) struct Registry(mio::Registry, Waker);

pub(super) fn open() -> Option<(Poller, Registry)> {
    let poll = Poll::new().ok()?;
    let registry = Registry(
        poll.registry().try_clone().ok()?,
        Waker::new(poll.registry(), INTERRUPTION).ok()?,
    );
    Some((Poller(poll, Events::with_capacity(256)), registry))
}

impl Poller {
    /// Appends the keys of the descriptors that have become ready.
    pub fn wait(&mut self, limit: Option<Duration>, keys: &mut Vec<usize>) {
        match self.0.poll(&mut self.1, limit) {
            Ok(()) => keys.extend(self.1.iter().map(|event| event.token().0)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // The application has closed our descriptor, which must not make it spin.
            Err(_) => {
                std::thread::sleep(limit.unwrap_or(Duration::MAX).min(Duration::from_millis(10)))
            }
        }
    }
}

impl Registry {
    pub fn interrupt(&self) {
        // It fails only if the application has closed our descriptor.
        let _ = self.1.wake();
    }

    pub fn change(&self, key: usize, descriptor: i64, before: Interest, now: Interest) -> bool {
        let of = |it: Interest| {
            let wanted = [
                it.read.then_some(mio::Interest::READABLE),
                it.write.then_some(mio::Interest::WRITABLE),
            ];
            wanted.into_iter().flatten().reduce(mio::Interest::add)
        };
        let source = &mut SourceFd(&(descriptor as RawFd));
        match (of(before), of(now)) {
            (None, None) => true,
            (None, Some(now)) => self.0.register(source, Token(key), now).is_ok(),
            (Some(_), Some(now)) => self.0.reregister(source, Token(key), now).is_ok(),
            (Some(_), None) => self.0.deregister(source).is_ok(),
        }
    }
}
