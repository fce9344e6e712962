//! Windows lets only one runtime wait for a socket or a pipe, so there the backstop looks at intervals.

use std::time::Duration;

use super::backstop::Interest;

pub(super) enum Poller {}

pub(super) enum Registry {}

pub(super) fn open() -> Option<(Poller, Registry)> {
    None
}

impl Poller {
    pub fn wait(&mut self, _: Option<Duration>, _: &mut Vec<usize>) {
        match *self {}
    }
}

impl Registry {
    pub fn interrupt(&self) {
        match *self {}
    }

    pub fn change(&self, _: usize, _: i64, _: Interest, _: Interest) -> bool {
        match *self {}
    }
}
