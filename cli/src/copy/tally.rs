//! Where every record went, and the report at the end.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use zestmq::{DropReason, SocketType};

use super::route::Route;
use crate::console::{self, counted};
use crate::socket::{Socket, UNCONFIRMED};

/// Written by the copying thread, and read by the main one even when the other is stuck.
#[derive(Default)]
pub struct Tally {
    /// Records that the input gave.
    pub read: Counter,
    /// Records that the output has dealt with in their turn, whatever became of them.
    pub passed: Counter,
    /// Those of them that it wrote, committed, queued in a socket, or had answered.
    pub accepted: Counter,
    /// Records published to nobody.
    pub unwanted: Counter,
    /// Records beyond `--count` in the last message.
    pub surplus: Counter,
    /// Lines taken from a pipe, and not yet read.
    pub lines_ahead: Counter,
    /// The most records in any message sent.
    pub largest_message: Counter,
    /// How many subscribers the output is waiting for now.
    pub awaited_subscribers: Counter,
    /// Messages that the output's socket counts as dropped, and as unconfirmed, whose records were read again.
    dropped_and_repeated: Counter,
    unconfirmed_and_repeated: Counter,
}

/// A number with one writer.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }

    pub fn set(&self, value: usize) {
        self.0.store(value as u64, Ordering::Release);
    }

    pub fn add(&self, amount: usize) {
        self.0.store(self.get() + amount as u64, Ordering::Release);
    }

    pub fn raise_to(&self, value: usize) {
        self.0.store(self.get().max(value as u64), Ordering::Release);
    }
}

impl Tally {
    pub fn accept(&self, records: usize) {
        self.passed.add(records);
        self.accepted.add(records);
    }

    /// Forgets all but the first `confirmed` records, since the input gives the others again.
    pub fn rewind(&self, confirmed: u64, route: &Route) {
        let unwanted = self.unwanted.get().min(confirmed);
        for (counter, value) in [
            (&self.read, confirmed),
            (&self.passed, confirmed),
            (&self.accepted, confirmed - unwanted),
            (&self.unwanted, unwanted),
            (&self.awaited_subscribers, 0),
        ] {
            counter.set(value as usize);
        }
        if let Some(stats) = route.output.socket().map(|it| it.stats()) {
            self.dropped_and_repeated.set(stats.dropped().messages() as usize);
            self.unconfirmed_and_repeated.set(stats.unconfirmed() as usize);
        }
    }

    /// Prints the counts. Fails as the copy did, or else if anything was left unsent.
    pub fn report(&self, route: &Route, outcome: Result<()>) -> Result<()> {
        let (accepted, unwanted) = (self.accepted.get(), self.unwanted.get());
        let read = self.read.get();
        let (lost_messages, missed) = route.output.socket().map_or((0, 0), |it| self.losses(it));
        let lost = accepted.min(lost_messages * self.largest_message.get());
        let (copied, dropped) = (accepted - lost, read - (accepted - lost));

        // Sockets count messages, once for each subscriber.
        let is_pub = route.output.socket().is_some_and(Socket::is_publisher);
        let none_left = route.output.socket().is_some_and(|it| it.stats().sent().messages() == 0);
        let is_exact = lost == 0 || none_left || (!is_pub && self.largest_message.get() == 1);
        let (at_least, at_most) = if is_exact { ("", "") } else { ("at least ", "at most ") };
        if outcome.is_ok() || read > 0 {
            let copied = counted(copied, "record");
            console::say(format_args!("copied {at_least}{copied}, dropped {at_most}{dropped}"));
        }

        let unconfirmed = route.output.socket().map_or(0, |it| self.unconfirmed(it));
        let unread = route.input.socket().map_or(0, Socket::unread);
        // Leaving the rest of a pipe is what --count asks for.
        let lines_ahead = if outcome.is_err() { self.lines_ahead.get() } else { 0 };
        for (count, noun, fate) in [
            (
                unwanted,
                "record",
                "published to nobody; wait_for_subscribers=1 waits for a subscriber",
            ),
            (missed, "message", "missed by slow subscribers; nodrop=true waits for them"),
            (unconfirmed, "message", UNCONFIRMED),
            (self.surplus.get(), "record", "beyond --count in the last message, and not copied"),
            (unread, "message", "received too late to be copied"),
            (lines_ahead, "line", "taken from the input and not copied"),
        ] {
            if count > 0 {
                console::warn(format_args!("{} {fate}", counted(count, noun)));
            }
        }
        outcome?;
        ensure!(dropped == unwanted && missed == 0, "not everything was sent");
        Ok(())
    }

    /// The messages that were accepted and are not known to have arrived, and those that full subscribers missed.
    fn losses(&self, output: &Socket) -> (u64, u64) {
        if output.socket_type() == SocketType::Req {
            // A request is accepted only with its reply.
            return (0, 0);
        }
        let missed = output.stats().dropped_for(DropReason::Hwm).messages();
        let unsent = output.unsent().saturating_sub(missed + self.dropped_and_repeated.get());
        (unsent + self.unconfirmed(output), missed)
    }

    fn unconfirmed(&self, output: &Socket) -> u64 {
        output.unconfirmed().saturating_sub(self.unconfirmed_and_repeated.get())
    }
}
