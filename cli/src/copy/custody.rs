//! Confirming records to the input only once the output has them for good.
//!
//! This runs beside the copying, so that no batch waits for the confirmation of the one before.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::watch;

#[cfg(feature = "kafka")]
use super::kafka::{Deliveries, Offsets};
use super::tally::Tally;
use crate::socket::Socket;

/// Who must answer before a record that the output has taken is safe.
pub enum Keeper<'a> {
    /// It is safe when it is written.
    Nobody,
    Peers(&'a Socket),
    #[cfg(feature = "kafka")]
    Brokers(Rc<Deliveries<'a>>),
}

/// Who keeps a record until it is confirmed.
pub enum Source<'a> {
    Nobody,
    Peers(Rc<Receipts<'a>>),
    #[cfg(feature = "kafka")]
    Brokers(Rc<Offsets>),
}

pub struct Custody<'a> {
    pub source: Source<'a>,
    pub keeper: Keeper<'a>,
    pub tally: &'a Tally,
}

impl Custody<'_> {
    /// Confirms records as `passed` tells how many the output has taken, until that ends.
    pub async fn follow(&self, mut passed: watch::Receiver<u64>) -> Result<()> {
        let mut confirmed = 0;
        while passed.changed().await.is_ok() {
            let total = *passed.borrow_and_update();
            let (safe, outcome) = self.secure(total).await;
            let safe = safe.max(confirmed);
            match &self.source {
                Source::Nobody => {}
                Source::Peers(receipts) => receipts.confirm(safe - confirmed),
                #[cfg(feature = "kafka")]
                Source::Brokers(offsets) => offsets.confirm(safe - confirmed),
            }
            confirmed = safe;
            outcome?;
        }
        Ok(())
    }

    /// Waits until the first `total` records are safe. Returns how many are known to be.
    pub async fn secure(&self, total: u64) -> (u64, Result<()>) {
        match &self.keeper {
            Keeper::Nobody => (total, Ok(())),
            Keeper::Peers(socket) => match socket.flush().await {
                Ok(()) => (total, Ok(())),
                failed => (0, failed),
            },
            #[cfg(feature = "kafka")]
            Keeper::Brokers(deliveries) => {
                let outcome = deliveries.wait_for(total).await;
                (self.tally.accepted.get(), outcome)
            }
        }
    }
}

/// The messages that a socket has given, until all their records are confirmed.
pub struct Receipts<'a> {
    socket: &'a Socket,
    /// Oldest first.
    runs: RefCell<VecDeque<Run>>,
}

/// Neighbouring messages with the same number of records, so that most inputs need only one.
struct Run {
    messages: u64,
    records_each: u64,
    /// How many records of the first message are confirmed.
    confirmed: u64,
}

impl<'a> Receipts<'a> {
    pub fn new(socket: &'a Socket) -> Self {
        Self { socket, runs: RefCell::default() }
    }

    pub fn note_message(&self, records: usize) {
        let (mut runs, records_each) = (self.runs.borrow_mut(), records as u64);
        match runs.back_mut() {
            Some(run) if run.records_each == records_each => run.messages += 1,
            _ => runs.push_back(Run { messages: 1, records_each, confirmed: 0 }),
        }
    }

    fn confirm(&self, mut records: u64) {
        let (mut runs, mut messages) = (self.runs.borrow_mut(), 0);
        while let Some(run) = runs.front_mut() {
            records += run.confirmed;
            let whole = records.checked_div(run.records_each).unwrap_or(u64::MAX).min(run.messages);
            (messages, records) = (messages + whole, records - whole * run.records_each);
            run.messages -= whole;
            if run.messages > 0 {
                run.confirmed = records;
                break;
            }
            runs.pop_front();
        }
        _ = (self.socket, messages);
    }
}
